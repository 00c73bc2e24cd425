use crate::cli::arguments::{ConnectionArgs, NodeArgs};
use crate::cli::ui;
use crate::error::Result;
use crate::record::change::Summary;
use crate::record::node::NodeInfo;
use crate::report::document::{Document, Format};
use crate::report::operation::{NodeStatus, StatusReport};

/// Show each node's last outcome, unfinished work and the quarantine
///
/// Reads only the cluster's records, and makes no Pod. They say how the last change ended, not how the
/// node is now: for that there are diff and resume.
#[derive(clap::Args)]
pub struct Args {
    /// Print a report for programs
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,

    #[command(flatten)]
    nodes: NodeArgs,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Result<u8> {
        let settings = self.nodes.class.settings()?;
        let cluster = connection.connect_with(&settings).await?;
        let (nodes, mut quarantine) =
            tokio::try_join!(self.nodes.select(&cluster, &settings), cluster.quarantine())?;
        if self.nodes.is_chosen() {
            quarantine.retain(|entry| nodes.iter().any(|node| entry.concerns(node, settings.class_of(node))));
        }
        let report = StatusReport {
            context: cluster.context().to_owned(),
            nodes: nodes.iter().map(status).collect(),
            quarantine,
        };
        ui::present(self.output, Document::StatusReport(&report), || report.text())?;
        Ok(0)
    }
}

fn status(node: &NodeInfo) -> NodeStatus {
    let (last_change, error) = match Summary::annotated(node).transpose() {
        Ok(change) => (change, None),
        Err(cause) => (None, Some(cause.to_string())),
    };
    let unfinished = last_change.as_ref().is_some_and(|change| !change.closed);
    NodeStatus { name: node.name.clone(), unfinished, cordoned: node.unschedulable, last_change, error }
}
