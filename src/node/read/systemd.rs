//! Derives the command line from a unit's files, following systemd.service(5) and systemd.exec(5).
//!
//! This reads the files, not systemd's loaded state, because any `daemon-reload` or boot loads
//! them. Anything that these rules do not cover is an error, never a guess.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use crate::record::node::{CommandLine, Content, HostFile, Preparation, UnitFiles};

const LONGEST_UNIT_NAME: usize = 255;

#[derive(Debug)]
pub struct Start {
    pub command: CommandLine,
    pub flag_files: BTreeMap<String, String>,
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

/// One line of a unit. A line that is not a setting has an empty key.
pub struct Directive<'a> {
    pub section: String,
    pub key: String,
    pub value: String,
    pub file: &'a str,
}

/// The effective lines of a unit's files, in order.
pub struct ServiceUnit<'a> {
    pub directives: Vec<Directive<'a>>,
}

pub fn text(file: &HostFile) -> Cow<'_, str> {
    String::from_utf8_lossy(file.content.bytes().map_or(&[], |bytes| bytes))
}

/// Drop-ins apply in the order of their names. If two have the same name, only the first applies.
pub fn in_order(files: &[HostFile]) -> impl Iterator<Item = &HostFile> {
    let by_name = files.iter().rev().map(|file| (file.path.rsplit('/').next(), file));
    let mut winners = BTreeMap::new();
    winners.extend(by_name);
    winners.into_values()
}

pub fn start(unit: &UnitFiles) -> Result<Start, NoStart> {
    match unit.fragments.first() {
        None if unit.name.contains('@') => {
            return Err(format!("{} is an instance of a template unit", unit.name).into());
        }
        None => return Err(NoStart::Fails(format!("{} has no unit file", unit.name))),
        Some(file) if file.content.bytes().is_some_and(|bytes| bytes.is_empty()) => {
            return Err(NoStart::Fails(format!("{} is masked by {}", unit.name, file.path)));
        }
        Some(_) => {}
    }
    let service = ServiceUnit::of(unit);
    let starts: Vec<_> = service.all("ExecStart").collect();
    let [Directive { value: line, file: unit_file, .. }] = starts[..] else {
        let reason = format!("{} has {} ExecStart lines", unit.name, starts.len());
        let may_have_any = service.all("Type").last().is_some_and(|it| it.value == "oneshot");
        return Err(if may_have_any { NoStart::Unclear(reason) } else { NoStart::Fails(reason) });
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
    let cwd = service.all("WorkingDirectory").last().map_or("/", |it| it.value.trim_start_matches('-'));
    let args = args.into_iter().map(|(word, _)| word).collect();
    Ok(Start {
        command: CommandLine { binary: binary.to_owned(), args, cwd: specifiers(cwd, unit)? },
        flag_files,
    })
}

impl<'a> ServiceUnit<'a> {
    pub fn of(unit: &'a UnitFiles) -> Self {
        let mut directives: Vec<Directive<'a>> = Vec::new();
        for file in unit.fragments.first().into_iter().chain(in_order(&unit.drop_ins)) {
            let mut section = String::new();
            for line in logical_lines(&text(file)).iter().filter(|line| !line.is_empty()) {
                if let Some(name) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
                    name.clone_into(&mut section);
                    continue;
                }
                let (key, value) =
                    line.split_once('=').map_or(("", ""), |(key, value)| (key.trim(), value.trim()));
                // An empty value resets the earlier ones, except for dependencies.
                if value.is_empty() && !key.is_empty() {
                    let is_dependency = matches!(key, "Requires" | "Requisite" | "BindsTo");
                    directives.retain(|it| is_dependency || it.key != key || it.section != section);
                } else if matches!(section.as_str(), "Unit" | "Service" | "Install") || key.is_empty() {
                    let section = section.clone();
                    directives.push(Directive {
                        section,
                        key: key.into(),
                        value: value.into(),
                        file: &file.path,
                    });
                }
            }
        }
        Self { directives }
    }

    /// The lines of `[Service]` with this key.
    pub fn all<'s>(&'s self, key: &'s str) -> impl Iterator<Item = &'s Directive<'a>> {
        self.directives.iter().filter(move |it| it.section == "Service" && it.key == key)
    }

    pub fn preparations(&self) -> BTreeSet<Preparation> {
        let patterns: [(&[&str], _); 5] = [
            (&["swapoff"], Preparation::Swap),
            (&["sysctl"], Preparation::Sysctls),
            (&["cgroup"], Preparation::Cgroups),
            (&["rm ", "/cpu_manager_state"], Preparation::CpuCheckpoint),
            (&["rm ", "/memory_manager_state"], Preparation::MemoryCheckpoint),
        ];
        let is_mentioned = |words: &[&str]| {
            self.all("ExecStartPre").any(|it| words.iter().all(|word| it.value.contains(word)))
        };
        patterns
            .into_iter()
            .filter_map(|(words, preparation)| is_mentioned(words).then_some(preparation))
            .collect()
    }

    /// Environment files override `Environment=` in any order, and both override systemd's own variables.
    pub fn variables(&self, unit: &'a UnitFiles) -> Result<BTreeMap<String, Sourced<'a>>, NoStart> {
        let inherited = unit.systemd_variables.iter();
        let mut variables: BTreeMap<_, _> = inherited
            .map(|(name, (value, source))| (name.clone(), (value.clone(), source.as_str())))
            .collect();
        for Directive { value: line, file, .. } in self.all("Environment") {
            for assignment in split(line, true) {
                let Some((name, value)) = assignment.split_once('=') else { continue };
                let is_argument = self.all("ExecStart").any(|it| it.value.contains(name));
                let value = match specifiers(value, unit) {
                    Err(_) if is_argument => {
                        return Err(format!("{name} uses an unsupported systemd specifier").into());
                    }
                    expanded => expanded.unwrap_or_else(|_| value.to_owned()),
                };
                variables.insert(name.to_owned(), (value, *file));
            }
        }
        for entry in self.all("EnvironmentFile") {
            for file in environment_files(&entry.value, unit)? {
                let assignments = environment_file(&text(file)).into_iter();
                variables.extend(assignments.map(|(name, value)| (name, (value, file.path.as_str()))));
            }
        }
        let is_name = |name: &str| {
            name.starts_with(|it: char| !it.is_ascii_digit())
                && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
        };
        variables.retain(|name, _| is_name(name));
        Ok(variables)
    }
}

/// The files that one `EnvironmentFile=` names.
fn environment_files<'a>(entry: &str, unit: &'a UnitFiles) -> Result<Vec<&'a HostFile>, NoStart> {
    let path = entry.strip_prefix('-').unwrap_or(entry);
    let single = (!path.contains(['*', '?', '['])).then(|| vec![path.to_owned()]);
    let paths = unit.wildcards.get(path).or(single.as_ref()).filter(|_| !path.contains('%'));
    let read = |path: &String| unit.environment.iter().find(|file| file.path == *path);
    let files: Option<Vec<_>> = paths.and_then(|paths| paths.iter().map(read).collect());
    let files =
        files.ok_or_else(|| format!("the files of EnvironmentFile={entry} could not be determined"))?;
    if path == entry && files.iter().all(|file| file.content == Content::Absent) {
        return Err(NoStart::Fails(format!("{} needs {path}, which is missing", unit.name)));
    }
    Ok(files)
}

/// The names of the units that would mount this absolute path or a directory above it, other than `/`.
pub fn mount_units(path: &str) -> impl Iterator<Item = String> {
    let escape = |byte: u8| match byte {
        b'.' | b'_' | b':' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => char::from(byte).to_string(),
        _ => format!("\\x{byte:02x}"),
    };
    let parts = path.split('/').filter(|part| !part.is_empty());
    let names = parts.scan(String::new(), move |name, part| {
        name.extend((!name.is_empty()).then_some('-'));
        name.extend(part.bytes().map(escape));
        Some(format!("{name}.mount"))
    });
    names.filter(|name| name.len() <= LONGEST_UNIT_NAME && !name.starts_with('.'))
}

/// Removes comments and joins continuation lines.
pub fn logical_lines(text: &str) -> Vec<String> {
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
            Some(other) => return Err(format!("{} uses the unsupported specifier %{other}", unit.name)),
        }
    }
    Ok(expanded)
}

/// Splits at spaces outside quotes. Unit files use C escapes, but the values of variables do not.
pub fn split(text: &str, c_escapes: bool) -> Vec<String> {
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

#[test]
fn a_mount_unit_is_named_as_systemd_escapes_its_path() {
    let units = Vec::from_iter(mount_units("/data-1//my kubelet/.d"));
    let expected =
        [r"data\x2d1.mount", r"data\x2d1-my\x20kubelet.mount", r"data\x2d1-my\x20kubelet-.d.mount"];
    assert_eq!(units, expected);
}
