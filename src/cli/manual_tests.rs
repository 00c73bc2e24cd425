//! Generates docs/reference/commands.md from the commands' own help.

use std::collections::BTreeMap;

use clap::{Arg, Command};

use super::examples;

const TABLE: &str = "| Argument | Meaning |\n|---|---|\n";

/// The rows of the arguments that several commands share, by their heading.
type Shared = BTreeMap<String, Vec<String>>;

fn name(arg: &Arg) -> String {
    let value =
        arg.get_value_names().and_then(|names| names.first()).map(ToString::to_string).unwrap_or_default();
    arg.get_long().map_or(value, |long| format!("--{long}"))
}

fn row(arg: &Arg) -> String {
    let choices: Vec<_> = arg.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
    let value = match arg.get_value_names().and_then(|names| names.first()) {
        _ if !arg.get_action().takes_values() => String::new(),
        _ if !choices.is_empty() => choices.join("|"),
        name => name.map(ToString::to_string).unwrap_or_default(),
    };
    let short = arg.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
    let usage = match (arg.is_positional(), arg.is_require_equals_set()) {
        (true, _) => value,
        (false, true) => format!("{}[={value}]", name(arg)),
        (false, false) => format!("{short}{} {value}", name(arg)),
    };
    let help = arg.get_help().map(ToString::to_string).unwrap_or_default();
    format!("| `{}` | {} |\n", usage.trim().replace('|', "\\|"), help.replace('|', "\\|"))
}

/// The heading of an argument. Those that `apply` and `restart` share are also listed only once.
fn heading<'a>(plugin: &Command, arg: &'a Arg) -> Option<&'a str> {
    let commands = ["apply", "restart"].map(|name| plugin.find_subcommand(name).unwrap());
    let is_shared = commands.iter().all(|it| it.get_arguments().any(|other| row(other) == row(arg)));
    arg.get_help_heading().or(is_shared.then_some("Changes"))
}

fn section(plugin: &Command, command: &Command, shared: &mut Shared) -> String {
    let about = command.get_long_about().or(command.get_about()).unwrap();
    let mut text =
        format!("\n## {}\n\n{about}\n\n```sh\n{}```\n", command.get_name(), examples::of(command.get_name()));
    let (mut own, mut shared_names) = (String::new(), BTreeMap::<_, Vec<_>>::new());
    for arg in command.get_arguments().filter(|arg| !arg.is_hide_set() && arg.get_id() != "help") {
        let Some(heading) = heading(plugin, arg) else {
            own += &row(arg);
            continue;
        };
        let rows = shared.entry(heading.to_owned()).or_default();
        if !rows.contains(&row(arg)) {
            rows.push(row(arg));
        }
        if !arg.is_global_set() {
            shared_names.entry(heading).or_default().push(format!("`{}`", name(arg)));
        }
    }
    if !own.is_empty() {
        text += &format!("\n{TABLE}{own}");
    }
    if !shared_names.is_empty() {
        text += "\n";
    }
    for (heading, names) in shared_names {
        text +=
            &format!("- [{heading}](#{}): {}\n", heading.to_lowercase().replace(' ', "-"), names.join(", "));
    }
    text
}

#[test]
fn the_command_reference_is_current() {
    let mut plugin = super::command();
    plugin.build();
    let mut page = "# Commands\n\nGenerated from `--help`, with `UPDATE_DOCS=1 cargo test --lib current`. \
        Every command takes the [connection flags](#connection).\n"
        .to_owned();
    let mut shared = Shared::new();
    for command in plugin.get_subcommands().filter(|command| command.get_name() != "help") {
        page += &section(&plugin, command, &mut shared);
    }
    for (heading, rows) in shared {
        page += &format!("\n## {heading}\n\n{TABLE}{}", rows.concat());
    }
    crate::generated::assert_current("reference/commands.md", &page);
}

/// The guides' commands are run by tests/fast/manual. Those of the other pages are only examples.
#[test]
fn the_examples_in_the_concepts_and_the_reference_parse() {
    let docs = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    for page in ["concepts", "reference"].iter().flat_map(|kind| docs.join(kind).read_dir().unwrap()) {
        let text = std::fs::read_to_string(page.unwrap().path()).unwrap();
        let lines = text.lines().map(|line| line.trim_start_matches("$ "));
        for line in lines.filter(|line| line.starts_with("kubectl kubeletcfg ")) {
            let words = line.split_whitespace().skip(1).take_while(|word| ![">", "|", "#"].contains(word));
            let parsed = super::command().try_get_matches_from(words.map(|word| word.trim_matches('\'')));
            parsed.unwrap_or_else(|error| panic!("{line}: {error}"));
        }
    }
}
