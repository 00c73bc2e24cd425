//! Commands that change nodes, or tell what a change did.

mod apply;
mod arguments;
mod console;
mod drill;
mod history;
mod release;
mod resume;
mod rollback;
mod runbook;
mod saved;
mod session;
mod status;

use super::ConnectionArgs;
use crate::cluster::client::{Cluster, Selection};
use crate::error::Result;
use crate::record::node::NodeInfo;

#[derive(clap::Subcommand)]
pub enum Command {
    Apply(apply::Args),
    Rollback(rollback::Args),
    Status(status::Args),
    History(history::Args),
    Resume(resume::Args),
    Release(release::Args),
    Runbook(runbook::Args),
    Drill(drill::Args),
}

impl Command {
    pub async fn run(self, connection: &ConnectionArgs) -> Result<u8> {
        match self {
            Self::Apply(args) => args.run(connection).await,
            Self::Rollback(args) => args.run(connection).await,
            Self::Status(args) => args.run(connection).await,
            Self::History(args) => args.run(connection).await,
            Self::Resume(args) => args.run(connection).await,
            Self::Release(args) => args.run(connection).await,
            Self::Runbook(args) => args.run(connection).await,
            Self::Drill(args) => args.run(connection).await,
        }
    }
}

async fn named(cluster: &Cluster, names: &[String]) -> Result<Vec<NodeInfo>> {
    cluster.nodes(&Selection { names: names.to_vec(), selector: None }).await
}
