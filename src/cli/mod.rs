//! The command line: the commands, the arguments that they share, and the terminal.

mod arguments;
mod commands;
mod completion;
mod console;
mod examples;
mod external_diff;
mod files;
mod interrupt;
#[cfg(test)]
mod manual_tests;
mod plan_file;
mod saved;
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

/// The exit code of a usage, input or connection error.
const COULD_NOT_RUN: u8 = 2;

/// Diff, apply and roll back kubelet configuration
#[derive(Parser)]
#[command(name = "kubectl-kubeletcfg", bin_name = "kubectl kubeletcfg", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Tell each request and step with its time, on stderr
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
    let parsed = plugin.try_get_matches_from_mut(args).and_then(|matches| {
        crate::suggest::start(typed::of(&plugin, &matches));
        Cli::from_arg_matches(&matches)
    });
    let code = match parsed {
        Ok(cli) => dispatch(cli).unwrap_or_else(|error| {
            ui::error(&error);
            COULD_NOT_RUN
        }),
        Err(usage) => {
            // Help that nobody reads to its end is no failure.
            let _ = usage.print();
            if usage.use_stderr() { COULD_NOT_RUN } else { 0 }
        }
    };
    ExitCode::from(code)
}

fn command() -> clap::Command {
    examples::add(Cli::command())
}

fn dispatch(cli: Cli) -> crate::error::Result<u8> {
    if cli.verbose {
        ui::trace();
    }
    crate::report::fit::set_width(ui::width());
    cli.command.run(&cli.connection)
}
