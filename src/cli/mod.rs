//! The command line: the commands, the arguments that they share, and the terminal.

mod arguments;
mod commands;
mod completion;
mod console;
mod examples;
mod external_diff;
mod files;
mod help;
mod interrupt;
mod like_snapshot;
#[cfg(test)]
mod manual_tests;
mod plan_file;
mod saved_runbook;
mod session;
mod snapshot_file;
mod source;
mod typed;
mod ui;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use arguments::ConnectionArgs;
use commands::Command;

use crate::report::invocation::Invocation;

/// The exit code of a usage, input or connection error.
const COULD_NOT_RUN: u8 = 2;

/// Diff, apply and roll back kubelet configuration
#[derive(Parser)]
#[command(name = "kubectl-kubeletcfg", bin_name = "kubectl kubeletcfg", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Log each request and step to stderr, with its time
    #[arg(short, long, global = true, help_heading = "Connection")]
    verbose: bool,

    #[command(flatten)]
    connection: ConnectionArgs,
}

/// Runs the plugin with these arguments, the first of which is the program's name.
pub fn run(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let args: Vec<_> = args.into_iter().collect();
    if let Some(words) = completion::request(&args) {
        completion::answer(&words);
        return ExitCode::SUCCESS;
    }
    let mut plugin = command();
    let parsed = plugin
        .try_get_matches_from_mut(args)
        .and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, typed::of(&plugin, &matches))));
    let code = match parsed {
        Ok((cli, mut invocation)) => dispatch(cli, &mut invocation).unwrap_or_else(|error| {
            ui::error(&error, &invocation);
            COULD_NOT_RUN
        }),
        Err(usage) => {
            // A closed pipe, as in `--help | head`, is not an error.
            let _ = usage.print();
            if usage.use_stderr() { COULD_NOT_RUN } else { 0 }
        }
    };
    ExitCode::from(code)
}

fn command() -> clap::Command {
    help::group_commands(examples::add(Cli::command()))
}

fn dispatch(cli: Cli, invocation: &mut Invocation) -> crate::error::Result<u8> {
    if cli.verbose {
        ui::trace();
    }
    crate::report::fit::set_width(ui::width());
    cli.command.run(&cli.connection, invocation)
}
