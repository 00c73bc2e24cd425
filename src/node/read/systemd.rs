//! The command line that a unit's files make, by the rules of systemd.service(5) and systemd.exec(5).
//!
//! The files are read, not systemd's memory of them, because any `daemon-reload` or boot makes
//! them count. What these rules do not cover is an error, never a guess.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use crate::record::node::{CommandLine, Content, HostFile, Preparation, UnitFiles};

#[derive(Debug)]
pub struct Start {
    pub command: CommandLine,
    pub flag_files: BTreeMap<String, String>,
    pub preparations: BTreeSet<Preparation>,
}

#[derive(Debug, thiserror::Error)]
pub enum NoStart {
    /// systemd would refuse to start the unit.
    #[error("{0}")]
    Fails(String),
    #[error("{0}")]
    Unclear(String),
}

impl From<String> for NoStart {
    fn from(reason: String) -> Self {
        Self::Unclear(reason)
    }
}

/// A piece of text, and the file that it came from.
type Sourced<'a> = (String, &'a str);

#[derive(Default)]
struct Service<'a> {
    exec_start: Vec<Sourced<'a>>,
    exec_start_pre: Vec<Sourced<'a>>,
    environment: Vec<Sourced<'a>>,
    environment_files: Vec<Sourced<'a>>,
    working_directory: Vec<Sourced<'a>>,
}

pub fn text(file: &HostFile) -> Cow<'_, str> {
    String::from_utf8_lossy(file.content.bytes().map_or(&[], |bytes| bytes))
}

/// Drop-ins apply in the order of their names; of two with one name, only the first counts.
pub fn in_order(files: &[HostFile]) -> impl Iterator<Item = &HostFile> {
    let by_name = files.iter().rev().map(|file| (file.path.rsplit('/').next(), file));
    let mut winners = BTreeMap::new();
    winners.extend(by_name);
    winners.into_values()
}

pub fn start(unit: &UnitFiles) -> Result<Start, NoStart> {
    let fragment = unit.fragments.first().ok_or_else(|| format!("no file defines {}", unit.name))?;
    if fragment.content.bytes().is_some_and(|bytes| bytes.is_empty()) {
        return Err(NoStart::Fails(format!("{} is masked by {}", unit.name, fragment.path)));
    }
    let mut service = Service::default();
    for file in std::iter::once(fragment).chain(in_order(&unit.drop_ins)) {
        service.read(file);
    }
    let [(line, unit_file)] = service.exec_start.as_slice() else {
        return Err(format!("{} has {} ExecStart lines", unit.name, service.exec_start.len()).into());
    };
    let variables = service.variables(unit)?;

    let mut words = split(&specifiers(line, unit)?, true).into_iter();
    let first = words.next().unwrap_or_default();
    let binary = first.trim_start_matches(['@', '-', ':', '+', '!']);
    let prefixes = &first[..first.len() - binary.len()];
    let mut args: Vec<Sourced<'_>> = Vec::new();
    for word in words.skip(usize::from(prefixes.contains('@'))) {
        if prefixes.contains(':') {
            args.push((word, unit_file));
        } else {
            args.extend(expand(&word, unit_file, &variables));
        }
    }

    let flags = args.iter().filter(|(word, _)| word.starts_with('-')).map(|(word, file)| {
        let name = word.split('=').next().unwrap_or(word).trim_start_matches('-');
        (format!("--{}", name.replace('_', "-")), (*file).to_owned())
    });
    let mut flag_files = BTreeMap::new();
    flag_files.extend(flags);
    let cwd = service.working_directory.last().map_or("/", |(folder, _)| folder.trim_start_matches('-'));
    let args = args.into_iter().map(|(word, _)| word).collect();
    Ok(Start {
        command: CommandLine { binary: binary.to_owned(), args, cwd: specifiers(cwd, unit)? },
        flag_files,
        preparations: service.preparations(),
    })
}

impl<'a> Service<'a> {
    fn read(&mut self, file: &'a HostFile) {
        let mut in_service = false;
        for line in logical_lines(&text(file)) {
            if line.starts_with('[') {
                in_service = line == "[Service]";
            }
            let Some((key, value)) = line.split_once('=').filter(|_| in_service) else { continue };
            let list = match key.trim() {
                "ExecStart" => &mut self.exec_start,
                "ExecStartPre" => &mut self.exec_start_pre,
                "Environment" => &mut self.environment,
                "EnvironmentFile" => &mut self.environment_files,
                "WorkingDirectory" => &mut self.working_directory,
                _ => continue,
            };
            match value.trim() {
                "" => list.clear(),
                value => list.push((value.to_owned(), &file.path)),
            }
        }
    }

    fn preparations(&self) -> BTreeSet<Preparation> {
        let signs = [
            ("swapoff", Preparation::Swap),
            ("sysctl", Preparation::Sysctls),
            ("cgroup", Preparation::Cgroups),
        ];
        let is_mentioned = |word| self.exec_start_pre.iter().any(|(line, _)| line.contains(word));
        signs
            .into_iter()
            .filter_map(|(word, preparation)| is_mentioned(word).then_some(preparation))
            .collect()
    }

    /// Environment files win over `Environment=`, wherever either stands.
    fn variables(&self, unit: &'a UnitFiles) -> Result<BTreeMap<String, Sourced<'a>>, NoStart> {
        let mut variables = BTreeMap::new();
        for (line, file) in &self.environment {
            for assignment in split(&specifiers(line, unit)?, true) {
                if let Some((name, value)) = assignment.split_once('=') {
                    variables.insert(name.to_owned(), (value.to_owned(), *file));
                }
            }
        }
        for (entry, _) in &self.environment_files {
            let path = entry.strip_prefix('-').unwrap_or(entry);
            let file = unit
                .environment
                .iter()
                .find(|file| file.path == path && !path.contains(['*', '?', '[', '%']));
            let file = file.ok_or_else(|| format!("EnvironmentFile={entry} names no single file"))?;
            if file.content == Content::Absent && path == entry {
                return Err(NoStart::Fails(format!("{} needs {path}, which is missing", unit.name)));
            }
            let assignments = environment_file(&text(file));
            variables
                .extend(assignments.into_iter().map(|(name, value)| (name, (value, file.path.as_str()))));
        }
        Ok(variables)
    }
}

/// Without comments, and with continued lines joined.
fn logical_lines(text: &str) -> Vec<String> {
    let (mut lines, mut pending) = (Vec::new(), String::new());
    for line in text.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
        pending.push_str(line);
        if line.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1 {
            pending.pop();
            pending.push(' ');
        } else {
            lines.push(std::mem::take(&mut pending).trim().to_owned());
        }
    }
    lines.push(pending.trim().to_owned());
    lines
}

fn specifiers(text: &str, unit: &UnitFiles) -> Result<String, String> {
    let mut expanded = String::new();
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        let specifier =
            characters.next_if(|next| character == '%' && (next.is_ascii_alphanumeric() || *next == '%'));
        match specifier {
            None | Some('%') => expanded.push(character),
            Some('H') => expanded.push_str(&unit.hostname),
            Some('n') => expanded.push_str(&unit.name),
            Some('N' | 'p') => expanded.push_str(unit.name.trim_end_matches(".service")),
            Some(other) => return Err(format!("{} uses the specifier %{other}", unit.name)),
        }
    }
    Ok(expanded)
}

/// Splits at spaces outside quotes. A unit file has C's escapes; a variable's value has none.
fn split(text: &str, c_escapes: bool) -> Vec<String> {
    let mut words = Vec::new();
    let (mut word, mut quote): (Option<String>, Option<char>) = (None, None);
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.get_or_insert_default().extend(characters.next().map(|escaped| match escaped {
                'n' if c_escapes => '\n',
                't' if c_escapes => '\t',
                's' if c_escapes => ' ',
                other => other,
            })),
            _ if quote == Some(character) => quote = None,
            '"' | '\'' if quote.is_none() => {
                quote = Some(character);
                word.get_or_insert_default();
            }
            _ if quote.is_none() && character.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    words
}

/// `$NAME` alone becomes any number of words; `${NAME}` stays inside its word.
fn expand<'a>(word: &str, unit_file: &'a str, variables: &BTreeMap<String, Sourced<'a>>) -> Vec<Sourced<'a>> {
    if let Some(name) = word.strip_prefix('$').filter(|name| !name.starts_with(['{', '$'])) {
        let Some((value, file)) = variables.get(name) else { return Vec::new() };
        return split(value, false).into_iter().map(|word| (word, *file)).collect();
    }
    let (mut expanded, mut source, mut rest) = (String::new(), unit_file, word);
    while let Some((before, after)) = rest.split_once('$') {
        expanded.push_str(before);
        if let Some((name, after)) = after.strip_prefix('{').and_then(|inner| inner.split_once('}')) {
            if let Some((value, file)) = variables.get(name) {
                expanded.push_str(value);
                source = file;
            }
            rest = after;
        } else {
            expanded.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
        }
    }
    vec![(expanded + rest, source)]
}

fn environment_file(text: &str) -> Vec<(String, String)> {
    let mut assignments = Vec::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let (line, next_line) = rest.split_once('\n').unwrap_or((rest, ""));
        rest = match line.split_once('=').filter(|_| !line.starts_with(['#', ';'])) {
            Some((name, _)) => {
                let mut characters = rest[name.len() + 1..].chars();
                assignments.push((name.trim().to_owned(), environment_value(&mut characters)));
                characters.as_str()
            }
            None => next_line,
        }
        .trim_start();
    }
    assignments
}

/// Quotes count only before the first bare character, and may span lines.
fn environment_value(characters: &mut std::str::Chars<'_>) -> String {
    let (mut value, mut bare, mut kept) = (String::new(), false, 0);
    while let Some(character) = characters.next() {
        match character {
            '\n' => break,
            ' ' | '\t' | '\r' => {
                value.extend(bare.then_some(character));
                continue;
            }
            '\'' if !bare => value.extend(characters.by_ref().take_while(|&inner| inner != '\'')),
            '"' if !bare => double_quoted(characters, &mut value),
            '\\' => {
                bare = true;
                value.extend(characters.next().filter(|&escaped| escaped != '\n'));
            }
            _ => {
                bare = true;
                value.push(character);
            }
        }
        kept = value.len();
    }
    value.truncate(kept);
    value
}

fn double_quoted(characters: &mut std::str::Chars<'_>, value: &mut String) {
    while let Some(character) = characters.next().filter(|&character| character != '"') {
        match (character, (character == '\\').then(|| characters.next()).flatten()) {
            (_, Some('\n')) => {}
            (_, Some(escaped @ ('"' | '\\' | '`' | '$'))) => value.push(escaped),
            (character, escaped) => value.extend(std::iter::once(character).chain(escaped)),
        }
    }
}
