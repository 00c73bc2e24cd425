//! Commands that read a cluster and change no node.

mod arguments;
mod cleanup;
mod diff;
mod doctor;
mod external;
mod interrupt;
pub mod recorded;
mod show;
mod snapshot;
mod survey;

use super::ConnectionArgs;
use crate::error::Result;
pub use arguments::{ClassArgs, NodeArgs, PodArgs, ReferenceArgs};
pub use interrupt::{stop_signal, tidily};

#[derive(clap::Subcommand)]
pub enum Command {
    Diff(diff::Args),
    Show(show::Args),
    Snapshot(snapshot::Args),
    Doctor(doctor::Args),
    Cleanup(cleanup::Args),
}

impl Command {
    pub async fn run(self, connection: &ConnectionArgs) -> Result<u8> {
        match self {
            Self::Diff(args) => args.run(connection).await,
            Self::Show(args) => args.run(connection).await,
            Self::Snapshot(args) => args.run(connection).await,
            Self::Doctor(args) => args.run(connection).await,
            Self::Cleanup(args) => args.run(connection).await,
        }
    }
}
