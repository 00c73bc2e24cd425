//! One file a command, named as the command is.

mod apply;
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

const FAULTS_FOUND: u8 = 1;
/// Something could not be read or done, although the rest was.
const INCOMPLETE: u8 = 2;

#[derive(clap::Subcommand)]
pub enum Command {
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
    pub fn run(self, connection: &ConnectionArgs) -> Result<u8> {
        match self {
            Self::Diff(args) => block_on(args.run(connection)),
            Self::Get(args) => block_on(args.run(connection)),
            Self::Show(args) => block_on(args.run(connection)),
            Self::Snapshot(args) => block_on(args.run(connection)),
            Self::Doctor(args) => block_on(args.run(connection)),
            Self::Cleanup(args) => block_on(args.run(connection)),
            Self::Apply(args) => block_on(args.run(connection)),
            Self::Rollback(args) => block_on(args.run(connection)),
            Self::Restart(args) => block_on(args.run(connection)),
            Self::Status(args) => block_on(args.run(connection)),
            Self::History(args) => block_on(args.run(connection)),
            Self::Resume(args) => block_on(args.run(connection)),
            Self::Release(args) => block_on(args.run(connection)),
            Self::Runbook(args) => block_on(args.run(connection)),
            Self::Drill(args) => block_on(args.run(connection)),
            Self::Init(args) => block_on(args.run(connection)),
            Self::Explain(args) => args.run(),
            Self::Lint(args) => args.run(),
            Self::Render(args) => args.run(),
            Self::Export(args) => args.run(),
            Self::Completion(args) => args.run(),
        }
    }
}
