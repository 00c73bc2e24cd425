//! The command line: one file per command, grouped by what a command may touch.

mod adopt;
mod change;
mod connection;
mod inspect;
mod offline;
mod ui;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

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
}

/// Runs the plugin with these arguments, the first of which is the program's name.
pub fn run(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let code = match Cli::try_parse_from(args) {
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

fn dispatch(cli: Cli) -> Result<u8> {
    match cli.command {
        Command::Inspect(command) => block_on(command.run(&cli.connection)),
        Command::Change(command) => block_on(command.run(&cli.connection)),
        Command::Offline(command) => command.run(),
        Command::Adopt(command) => block_on(command.run(&cli.connection)),
    }
}

fn block_on(command: impl Future<Output = Result<u8>>) -> Result<u8> {
    let runtime = tokio::runtime::Runtime::new()
        .map_err(|cause| Error::new(format!("could not start the async runtime: {cause}")))?;
    let result = runtime.block_on(command);
    // A prompt that was interrupted still blocks on the terminal.
    runtime.shutdown_background();
    result
}
