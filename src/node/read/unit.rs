//! What a unit needs in order to start, and which of its settings are untested by the running kubelet.
//!
//! A file counts as tested if systemd had loaded it when the kubelet started and it has not changed since.
//! In any other file, each setting must be harmless, checked elsewhere, or already loaded at that start.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::environment;
use super::files::{files, headed, texts};
use super::systemd::{self, Directive, ServiceUnit};
use crate::kubelet::clean_path;
use crate::node::protocol::Reply;
use crate::record::node::{NeedKind, UnitFiles, UnitInputs, UnitNeed};

/// Settings that are always harmless, are compared with the process, or are checked as the unit's needs.
const SAFE_OR_CHECKED: &[&str] = &[
    "Description",
    "Documentation",
    "Before",
    "PartOf",
    "OnFailure",
    "Requires",
    "Requisite",
    "BindsTo",
    "ExecStart",
    "ExecReload",
    "Environment",
    "EnvironmentFile",
    "WorkingDirectory",
    "User",
    "Restart",
    "RestartSec",
    "RestartForceExitStatus",
    "SuccessExitStatus",
    "StartLimitInterval",
    "StartLimitIntervalSec",
    "StartLimitBurst",
    "TimeoutStopSec",
    "TimeoutStopFailureMode",
    "SendSIGKILL",
    "LimitMEMLOCK",
    "SyslogIdentifier",
    "LogRateLimitIntervalSec",
    "LogRateLimitBurst",
    "OOMScoreAdjust",
    "Nice",
    "CPUWeight",
    "CPUShares",
    "LimitCORE",
    "Delegate",
];
/// If one of these fails, so does the start.
const START_COMMANDS: [&str; 4] = ["ExecCondition", "ExecStartPre", "ExecStart", "ExecStartPost"];
const SYSTEM_DIRECTORIES: [&str; 4] = ["/usr/bin/", "/usr/sbin/", "/bin/", "/sbin/"];
const INTERPRETERS: [&str; 6] = ["sh", "bash", "dash", "python", "python3", "perl"];
const LIMITS: [&str; 3] = ["LimitNOFILE", "LimitNPROC", "TasksMax"];
/// A limit on files or tasks that is high enough for any kubelet.
const SUFFICIENT_LIMIT: u64 = 65535;

/// `has_command` tells whether the next command line is known. If not, a wrapper may have set the environment.
pub fn of(reply: &Reply, unit: &UnitFiles, changed: &BTreeMap<String, i64>, has_command: bool) -> UnitInputs {
    let service = ServiceUnit::of(unit);
    let files =
        unit.fragments.first().into_iter().chain(systemd::in_order(&unit.drop_ins)).chain(&unit.environment);
    let mut inputs =
        UnitInputs { files: files.map(|file| file.path.clone()).collect(), ..UnitInputs::default() };
    for directive in &service.directives {
        let Directive { key, file, .. } = directive;
        let is_replaced = matches!(key.as_str(), "User" | "WorkingDirectory")
            && service.all(key).last().is_some_and(|last| !std::ptr::eq(last, directive));
        let is_the_kubelet = has_command && key == "ExecStart";
        if !is_replaced && !is_the_kubelet {
            let need = |(name, kind)| UnitNeed { setting: key.clone(), file: (*file).to_owned(), name, kind };
            inputs.needs.extend(needs(reply, directive, changed).into_iter().map(need));
        }
        if (changed.contains_key(*file) || was_never_loaded(reply, directive))
            && !is_harmless(reply, &service, directive)
            && !was_loaded_at_start(reply, directive)
        {
            let is_setting = !key.is_empty() && key.chars().all(|it| it.is_ascii_alphanumeric());
            let name = if is_setting { key } else { "a line that is not a setting" };
            inputs.unproven_settings.entry((*file).to_owned()).or_default().insert(name.to_owned());
        }
    }
    inputs.needs.extend(texts(reply, "required-link").map(|link| {
        let (name, setting) = (base_name(link).to_owned(), "Requires".to_owned());
        UnitNeed { setting, file: link.to_owned(), kind: NeedKind::Unit(unit_state(reply, &name)), name }
    }));
    // The start waits for such a unit if that one has `Before=`.
    inputs.needs.extend(texts(reply, "wanted-link").filter(|link| changed.contains_key(*link)).filter_map(
        |link| {
            let (name, setting) = (base_name(link).to_owned(), "Wants".to_owned());
            let state = unit_state(reply, &name);
            (!is_settled(state.as_deref())).then(|| UnitNeed {
                setting,
                file: link.to_owned(),
                kind: NeedKind::Unit(state),
                name,
            })
        },
    ));
    for (file, name) in low_default_limits(reply, changed) {
        inputs.unproven_settings.entry(file).or_default().insert(name);
    }
    if has_command {
        inputs.changed_variables = environment::differences(reply, unit, changed);
    }
    inputs
}

fn needs(
    reply: &Reply,
    directive: &Directive<'_>,
    changed: &BTreeMap<String, i64>,
) -> Vec<(String, NeedKind)> {
    let value = &directive.value;
    match directive.key.as_str() {
        key if START_COMMANDS.contains(&key) && !command(value).0 => programs(reply, value),
        // These may fail, but a new script can still hang, or delete what the next start needs.
        key if key.starts_with("ExecStop") || START_COMMANDS.contains(&key) => {
            let is_new = |(path, kind): &(String, NeedKind)| {
                *kind != NeedKind::SystemProgram && changed.contains_key(&clean_path(path))
            };
            programs(reply, value)
                .into_iter()
                .filter(is_new)
                .map(|(path, _)| (path, NeedKind::Script))
                .collect()
        }
        "RequiresMountsFor" => {
            let units = value.split_whitespace().filter_map(|path| systemd::mount_units(path).last());
            let inactive = units.filter(|name| unit_state(reply, name).as_deref() == Some("inactive"));
            inactive.map(|name| (name, NeedKind::Unit(Some("not mounted yet".to_owned())))).collect()
        }
        "Requires" | "Requisite" | "BindsTo" => {
            let names = value.split_whitespace().filter(|name| !name.contains('%'));
            // A unit that only runs once is inactive afterwards.
            let has_run = directive.key != "Requisite" && was_loaded_at_start(reply, directive);
            let states = names.map(|name| (name.to_owned(), unit_state(reply, name)));
            let open = states.filter(|(_, state)| !has_run || state.as_deref() != Some("inactive"));
            open.map(|(name, state)| (name, NeedKind::Unit(state))).collect()
        }
        "User" => vec![(value.clone(), NeedKind::User)],
        "WorkingDirectory" if is_plain_path(value) => vec![(value.clone(), NeedKind::Directory)],
        // These conditions need the path to exist. The rest of each condition is not checked.
        key if ["DirectoryNotEmpty", "PathIsMountPoint", "PathIsReadWrite"]
            .iter()
            .any(|test| key.ends_with(test))
            && is_plain_path(value) =>
        {
            vec![(value.clone(), NeedKind::Present)]
        }
        _ => path_condition(directive).into_iter().collect(),
    }
}

fn is_plain_path(text: &str) -> bool {
    text.starts_with('/') && !text.contains(['%', '$'])
}

fn path_condition(Directive { key, value, .. }: &Directive<'_>) -> Option<(String, NeedKind)> {
    let test = key.strip_prefix("Condition").or(key.strip_prefix("Assert"))?;
    let (path, kind) = match (test, value.strip_prefix('!')) {
        ("PathExists", Some(path)) => (path, NeedKind::Absent),
        ("PathExists", None) => (value.as_str(), NeedKind::Present),
        ("PathIsDirectory", None) => (value.as_str(), NeedKind::Directory),
        ("FileNotEmpty", None) => (value.as_str(), NeedKind::Content),
        ("FileIsExecutable", None) => (value.as_str(), NeedKind::SystemProgram),
        _ => return None,
    };
    is_plain_path(path).then(|| (path.to_owned(), kind))
}

/// Returns whether systemd ignores the command's failure, and the command's words.
fn command(line: &str) -> (bool, Vec<String>) {
    let words = line.trim_start_matches(['@', '-', ':', '+', '!']);
    (line[..line.len() - words.len()].contains('-'), systemd::split(words, true))
}

fn programs(reply: &Reply, line: &str) -> Vec<(String, NeedKind)> {
    let (_, words) = command(line);
    let Some((name, arguments)) = words.split_first().filter(|(name, _)| !name.contains('%')) else {
        return Vec::new();
    };
    let found = texts(reply, "unit-program").find_map(|it| it.strip_prefix(name)?.strip_prefix(' '));
    let Some(path) = found.or(name.starts_with('/').then_some(name)) else {
        return vec![(name.clone(), NeedKind::UnknownProgram)];
    };
    let is_system = SYSTEM_DIRECTORIES.iter().any(|it| path.starts_with(it))
        && texts(reply, "compiled").any(|it| it == path);
    let program = (path.to_owned(), if is_system { NeedKind::SystemProgram } else { NeedKind::Program });
    let is_inline = |word: &&String| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
    let script = (arguments.iter().take_while(|word| !is_inline(word)).find(|word| !word.starts_with('-')))
        .filter(|word| is_plain_path(word) && INTERPRETERS.contains(&base_name(path)));
    let inline = arguments
        .iter()
        .skip_while(|word| !is_inline(word))
        .nth(1)
        .filter(|_| base_name(path).ends_with("sh"));
    let called =
        inline.into_iter().flat_map(|text| called_programs(text)).map(|it| (it.to_owned(), NeedKind::Called));
    let interpreter = headed(reply, "interpreter").find(|(script, _)| *script == path);
    let interpreter = interpreter.map(|(_, path)| (path.to_owned(), NeedKind::SystemProgram));
    let script = script.map(|path| (path.clone(), NeedKind::Script));
    [program].into_iter().chain(interpreter).chain(script).chain(called).collect()
}

/// The programs that an inline script calls by path, except system programs and those it tests for.
fn called_programs(script: &str) -> impl Iterator<Item = &str> {
    let first_words = script.split([';', '&', '|']).filter_map(|command| {
        command.split_whitespace().find(|word| !matches!(*word, "then" | "else" | "do" | "exec"))
    });
    first_words.filter(move |word| {
        is_plain_path(word)
            && script.matches(word).count() == 1
            && !SYSTEM_DIRECTORIES.iter().any(|it| word.starts_with(it))
    })
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn unit_state(reply: &Reply, name: &str) -> Option<String> {
    let property =
        |unit: &'_ str, key| unit.lines().find_map(|line| line.strip_prefix(key)).map(str::to_owned);
    let mut units = texts(reply, "required").flat_map(|text| text.split("\n\n"));
    let unit = units
        .find(|unit| property(unit, "Names=").is_some_and(|names| names.split(' ').any(|it| it == name)))?;
    // If the kubelet's own unit needs a reload, the guard makes one, and that loads every other edit too.
    let is_edited = |unit| property(unit, "NeedDaemonReload=").as_deref() == Some("yes");
    let kubelet = texts(reply, "required").next()?.split("\n\n").next()?;
    let edited =
        (is_edited(kubelet) && is_edited(unit)).then(|| "edited, and not yet loaded by systemd".to_owned());
    property(unit, "LoadState=")
        .filter(|state| state != "loaded")
        .or(edited)
        .or(property(unit, "ActiveState="))
}

/// Whether there is nothing to start for a unit that is only wanted.
fn is_settled(state: Option<&str>) -> bool {
    matches!(state, Some("active" | "not-found" | "masked"))
}

fn is_sufficient(limits: &str) -> bool {
    limits
        .split(':')
        .all(|limit| limit == "infinity" || limit.parse().is_ok_and(|it: u64| it >= SUFFICIENT_LIMIT))
}

/// The limits for all services that a changed file of systemd's own settings lowers, each with its file.
fn low_default_limits(reply: &Reply, changed: &BTreeMap<String, i64>) -> Vec<(String, String)> {
    let mut found = Vec::new();
    let settings = files(reply, "systemd-settings").unwrap_or_default();
    for file in settings.iter().filter(|file| changed.contains_key(&file.path)) {
        for line in systemd::logical_lines(&systemd::text(file)) {
            let Some((key, value)) = line.split_once('=') else { continue };
            let is_limit = key.trim().strip_prefix("Default").is_some_and(|it| LIMITS.contains(&it));
            // A kubelet raises its soft limit to the hard one.
            if is_limit && !value.rsplit(':').next().is_some_and(|hard| is_sufficient(hard.trim())) {
                found.push((file.path.clone(), key.trim().to_owned()));
            }
        }
    }
    found
}

fn is_harmless(reply: &Reply, service: &ServiceUnit<'_>, directive: &Directive<'_>) -> bool {
    let (key, value) = (directive.key.as_str(), directive.value.as_str());
    match key {
        _ if directive.section == "Install"
            || SAFE_OR_CHECKED.contains(&key)
            || key.ends_with("Accounting") =>
        {
            true
        }
        _ if key.starts_with("Exec") => is_harmless_command(reply, value),
        // The start waits for a unit that is listed in both, unless there is nothing to start.
        "Wants" | "After" => value.split_whitespace().all(|name| {
            let lists = |key| {
                service
                    .directives
                    .iter()
                    .any(|it| it.key == key && it.value.split_whitespace().any(|it| it == name))
            };
            !lists("Wants") || !lists("After") || is_settled(unit_state(reply, name).as_deref())
        }),
        "Type" => matches!(value, "simple" | "exec" | "notify"),
        "KillMode" => matches!(value, "process" | "mixed" | "control-group"),
        "Group" => matches!(value, "root" | "0"),
        "StandardOutput" | "StandardError" => matches!(value, "journal" | "inherit" | "null"),
        "Slice" => texts(reply, "own-cgroups").any(|groups| groups.contains(&format!("/{value}/"))),
        _ if LIMITS.contains(&key) => is_sufficient(value),
        _ => path_condition(directive).is_some(),
    }
}

fn is_harmless_command(reply: &Reply, line: &str) -> bool {
    let (may_fail, words) = command(line);
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let is_directory = |path: &&str| texts(reply, "path").any(|it| it.strip_prefix("folder ") == Some(path));
    // With `-`, systemd ignores a failure, but a script that hangs still blocks the start.
    let is_script = |program: &&str| {
        INTERPRETERS.contains(&base_name(program))
            || texts(reply, "path").any(|it| it.strip_prefix("program ") == Some(program))
                && !texts(reply, "compiled").any(|it| it == *program)
    };
    may_fail && !words.first().is_some_and(is_script)
        || words.split_first().is_some_and(|(program, arguments)| match (base_name(program), arguments) {
            ("true", [])
            | ("swapoff", ["-a"])
            | ("iptables", ["-P", "FORWARD", "ACCEPT"] | ["-P", "FORWARD", "ACCEPT", "-w", _]) => true,
            ("mkdir", ["-p" | "--parents", paths @ ..]) => paths.iter().all(is_directory),
            _ => false,
        })
}

/// The values that systemd has loaded for a setting of the unit.
fn loaded<'a>(reply: &'a Reply, key: &str) -> Vec<&'a str> {
    let lines = texts(reply, "loaded").flat_map(str::lines);
    lines.filter_map(|line| line.strip_prefix(key)?.strip_prefix('=')).collect()
}

/// After a restart without `daemon-reload`, a file can be older than the kubelet and still be untested.
fn was_never_loaded(reply: &Reply, directive @ Directive { key, value, file, .. }: &Directive<'_>) -> bool {
    let files = [loaded(reply, "FragmentPath"), loaded(reply, "DropInPaths")].concat();
    let is_known = files
        .iter()
        .any(|paths| paths.ends_with(base_name(file)) || paths.contains(&format!("{} ", base_name(file))));
    // systemd shows a command as it was written only if it has no specifiers or escapes.
    let is_comparable = key.starts_with("Exec") && !value.contains(['%', '\\']);
    loaded(reply, "NeedDaemonReload") == ["yes"]
        && (!is_known || is_comparable && !was_loaded_at_start(reply, directive))
}

/// Until the next `daemon-reload`, systemd keeps the old unit and remembers which commands it has run.
fn was_loaded_at_start(reply: &Reply, Directive { key, value, .. }: &Directive<'_>) -> bool {
    let loaded = |key: &str| loaded(reply, key);
    let has_run = |command: &&str| !command.contains(" ; pid=0 ; ");
    let is_old = loaded("NeedDaemonReload") == ["yes"] && loaded("ExecStart").iter().any(has_run);
    if let Some(name) = key.strip_suffix("Sec") {
        // A bare number is seconds, and systemd shows a duration in its own format.
        let time = |text: &str| text.parse().map(SignedDuration::from_secs).or_else(|_| text.parse()).ok();
        let is_same = |it: &&str| it == value || time(it).is_some_and(|it| Some(it) == time(value));
        return is_old && loaded(&format!("{name}USec")).iter().any(is_same);
    }
    if matches!(key.as_str(), "Requires" | "BindsTo" | "Wants" | "After") {
        let is_loaded = |name| loaded(key).iter().any(|names| names.split(' ').any(|it| it == name));
        return is_old && value.split_whitespace().all(is_loaded);
    }
    if !key.starts_with("Exec") {
        let value = if value == "true" {
            "yes"
        } else if value == "false" {
            "no"
        } else {
            value
        };
        return is_old && loaded(key).contains(&value);
    }
    let words = format!(" ; argv[]={} ; ", command(value).1.join(" "));
    loaded(key).iter().any(|command| command.contains(&words) && (is_old || has_run(command)))
}
