//! The command line: one file per command, grouped by what a command may touch.

mod adopt;
mod change;
mod completion;
mod connection;
mod examples;
mod inspect;
#[cfg(test)]
mod manual_tests;
mod offline;
mod ui;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::error::{Error, Result};
use connection::ConnectionArgs;

/// The exit code of a usage, input or connection error.
const COULD_NOT_RUN: u8 = 2;

/// Diff, apply and roll back kubelet configuration
#[derive(Parser)]
#[command(name = "kubectl-kubeletcfg", bin_name = "kubectl kubeletcfg", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Inspect(inspect::Command),
    #[command(flatten)]
    Change(change::Command),
    #[command(flatten)]
    Offline(offline::Command),
    #[command(flatten)]
    Adopt(adopt::Command),
    Completion(completion::Args),
}

/// Runs the plugin with these arguments, the first of which is the program's name.
pub fn run(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let args: Vec<_> = args.into_iter().collect();
    if let Some(words) = completion::request(&args) {
        completion::answer(&words);
        return ExitCode::SUCCESS;
    }
    let code = match command().try_get_matches_from(args).and_then(|matches| Cli::from_arg_matches(&matches))
    {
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

fn dispatch(cli: Cli) -> Result<u8> {
    match cli.command {
        Command::Inspect(command) => block_on(command.run(&cli.connection)),
        Command::Change(command) => block_on(command.run(&cli.connection)),
        Command::Offline(command) => command.run(),
        Command::Adopt(command) => block_on(command.run(&cli.connection)),
        Command::Completion(args) => {
            args.run();
            Ok(0)
        }
    }
}

fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Runtime::new()
        .map_err(|cause| Error::new(format!("could not start the async runtime: {cause}")))?;
    let result = runtime.block_on(command);
    // A prompt that was interrupted still blocks on the terminal.
    runtime.shutdown_background();
    result
}
