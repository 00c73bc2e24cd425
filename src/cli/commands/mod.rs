//! One file per command, named after the command.

mod apply;
mod audit;
mod cleanup;
mod completion;
mod diff;
mod doctor;
mod drill;
mod explain;
mod export;
mod get;
mod history;
mod init;
mod lint;
mod release;
mod render;
mod restart;
mod resume;
mod rollback;
mod runbook;
mod show;
mod snapshot;
mod status;

use super::arguments::ConnectionArgs;
use super::interrupt::block_on;
use crate::error::Result;
use crate::report::invocation::Invocation;

const FAULTS_FOUND: u8 = 1;
/// Part of the work could not be done.
const INCOMPLETE: u8 = 2;

#[derive(clap::Subcommand)]
pub enum Command {
    Audit(audit::Args),
    Diff(diff::Args),
    Get(get::Args),
    Show(show::Args),
    Snapshot(snapshot::Args),
    Doctor(doctor::Args),
    Cleanup(cleanup::Args),
    Apply(apply::Args),
    Rollback(rollback::Args),
    Restart(restart::Args),
    Status(status::Args),
    History(history::Args),
    Resume(resume::Args),
    Release(release::Args),
    Runbook(runbook::Args),
    Drill(drill::Args),
    Explain(explain::Args),
    Lint(lint::Args),
    Render(render::Args),
    Init(init::Args),
    Export(export::Args),
    Completion(completion::Args),
}

impl Command {
    pub fn run(self, connection: &ConnectionArgs, invocation: &mut Invocation) -> Result<u8> {
        match self {
            Self::Audit(args) => block_on(args.run(connection, invocation)),
            Self::Diff(args) => block_on(args.run(connection, invocation)),
            Self::Get(args) => block_on(args.run(connection, invocation)),
            Self::Show(args) => block_on(args.run(connection, invocation)),
            Self::Snapshot(args) => block_on(args.run(connection, invocation)),
            Self::Doctor(args) => block_on(args.run(connection, invocation)),
            Self::Cleanup(args) => block_on(args.run(connection)),
            Self::Apply(args) => block_on(args.run(connection, invocation)),
            Self::Rollback(args) => block_on(args.run(connection, invocation)),
            Self::Restart(args) => block_on(args.run(connection, invocation)),
            Self::Status(args) => block_on(args.run(connection, invocation)),
            Self::History(args) => block_on(args.run(connection, invocation)),
            Self::Resume(args) => block_on(args.run(connection, invocation)),
            Self::Release(args) => block_on(args.run(connection)),
            Self::Runbook(args) => block_on(args.run(connection, invocation)),
            Self::Drill(args) => block_on(args.run(connection, invocation)),
            Self::Init(args) => block_on(args.run(connection, invocation)),
            Self::Explain(args) => args.run(),
            Self::Lint(args) => args.run(),
            Self::Render(args) => args.run(),
            Self::Export(args) => args.run(),
            Self::Completion(args) => args.run(),
        }
    }
}
