//! The top-level `--help`, with the commands grouped by task. clap has no headings for subcommands.

use clap::Command;

const GROUPS: &[(&str, &[&str])] = &[
    ("Start here", &["audit", "diff", "apply", "rollback"]),
    ("Inspect nodes", &["status", "get", "show", "history", "snapshot"]),
    ("Write reference files", &["init", "explain", "lint", "render", "export"]),
    ("Restart kubelets", &["restart", "drill"]),
    ("Recover from a failure", &["resume", "runbook", "release"]),
    ("Other commands", &["doctor", "cleanup", "completion"]),
];

const FOOTER: &str = "For the flags and examples of a command, run: kubectl kubeletcfg COMMAND --help";

pub fn group_commands(plugin: Command) -> Command {
    let header = *plugin.get_styles().get_header();
    let literal = *plugin.get_styles().get_literal();
    let width = plugin.get_subcommands().map(|command| command.get_name().len()).max().unwrap_or(0);
    let mut template = "{about-with-newline}\n{usage-heading} {usage}\n".to_owned();
    for (heading, names) in GROUPS {
        template += &format!("\n{header}{heading}:{header:#}\n");
        for command in names.iter().filter_map(|name| plugin.find_subcommand(*name)) {
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            template += &format!("  {literal}{:width$}{literal:#}  {about}\n", command.get_name());
        }
    }
    template += &format!("\n{header}Options:{header:#}\n{{options}}\n\n{FOOTER}");
    plugin.help_template(template)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_visible_command_is_in_exactly_one_group() {
        let plugin = crate::cli::command();
        let visible = plugin.get_subcommands().filter(|command| !command.is_hide_set());
        let mut visible: Vec<&str> = visible.map(Command::get_name).collect();
        let mut grouped: Vec<&str> = GROUPS.iter().flat_map(|(_, names)| names.iter().copied()).collect();
        visible.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, visible);
    }

    /// clap does not wrap the text of a template.
    #[test]
    fn every_command_is_listed_with_a_summary_that_fits_in_80_columns() {
        let help = crate::cli::command().render_help().to_string();
        for command in crate::cli::command().get_subcommands() {
            let start = format!("  {} ", command.get_name());
            let line = help.lines().find(|line| line.starts_with(&start)).unwrap();
            assert!(line.ends_with(&command.get_about().unwrap().to_string()), "{line}");
            assert!(line.len() <= 80, "{line}");
        }
    }
}
