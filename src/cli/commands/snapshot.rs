use futures::{StreamExt, stream};
use jiff::Timestamp;

use super::INCOMPLETE;
use crate::cli::arguments::{ConnectionArgs, NodeArgs, PodArgs};
use crate::cli::interrupt::{scan_all, with_pod_cleanup};
use crate::cli::ui;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::record::node::{NodeState, Recorded, Snapshot};
use crate::report::document::Format;
use crate::report::invocation::Invocation;
use crate::report::text::{grouped, some_names};
use crate::scan::States;

/// Print the state of the nodes, for later use without a cluster
///
/// Save the output to a file, and pass it to audit, diff, get, init or apply with --snapshot. Secrets in
/// headers and URLs are masked. For each Pod, the snapshot has only the data needed to forecast whether a
/// restart would stop it.
///
/// Exits with 2 if a node's configuration could not be read. The snapshot is still printed, and includes the
/// reason.
#[derive(clap::Args)]
pub struct Args {
    /// The snapshot's format
    #[arg(short, long, value_name = "FORMAT", default_value = "json")]
    output: Format,

    /// Omit Pods and resource usage. Only audit and the forecast of a restart need them
    #[arg(long)]
    no_workloads: bool,

    #[command(flatten)]
    states: States,

    #[command(flatten)]
    nodes: NodeArgs,

    #[command(flatten)]
    pods: PodArgs,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs, invocation: &Invocation) -> Result<u8> {
        let settings = self.nodes.class.settings()?;
        let cluster = connection.connect_with(&settings).await?;
        let chosen = self.nodes.select(&cluster, &settings).await?;
        let taken_at = Timestamp::now();

        let scan = self.pods.scan(&cluster, &settings, self.states);
        let mut nodes = Vec::new();
        let mut unread = Vec::new();
        let take = |state: NodeState, ()| {
            unread
                .extend(self.states.gaps(&state).into_iter().map(|reason| (state.info.name.clone(), reason)));
            nodes.push(Recorded::new(state));
        };
        scan_all(&scan, invocation, chosen.into_iter().map(|node| (node, ())).collect(), take).await?;
        nodes.sort_by(|a, b| a.info.name.cmp(&b.info.name));
        let is_complete = unread.is_empty();
        if !self.no_workloads {
            unread.extend(
                with_pod_cleanup(
                    &scan.debug_pods,
                    invocation,
                    add_workloads(&cluster, &mut nodes, scan.concurrency),
                )
                .await?,
            );
        }
        unread.sort();

        let mut snapshot = Snapshot::new(cluster.context(), cluster.names().await, taken_at, nodes);
        snapshot.server_version = cluster.server_version().await;
        if !self.states.active_only {
            snapshot.service_addresses = cluster.service_addresses().await;
        }
        ui::result(&self.output.value(&snapshot)?);
        for (reason, names) in grouped(unread.iter().map(|(name, reason)| (reason, name.as_str()))) {
            ui::warning(&format!("{}: {reason}", some_names(&names)));
        }
        Ok(if is_complete { 0 } else { INCOMPLETE })
    }
}

/// Returns each node whose Pods could not be listed, with the reason.
async fn add_workloads(
    cluster: &Cluster,
    nodes: &mut [Recorded],
    concurrency: usize,
) -> Vec<(String, String)> {
    let names: Vec<&str> = nodes.iter().map(|node| node.info.name.as_str()).collect();
    let all = cluster.workloads_of(&names).await;
    // `audit` says so if they are missing, and nothing else uses them.
    let measured = nodes.iter_mut().zip(&all).filter(|(_, workloads)| workloads.usage.seen().is_some());
    let add_metrics =
        async |node: &mut Recorded| node.metrics = cluster.kubelet_metrics(&node.info.name).await.ok();
    stream::iter(measured).for_each_concurrent(concurrency, |(node, _)| add_metrics(node)).await;
    let mut unlisted = Vec::new();
    for (node, workloads) in nodes.iter_mut().zip(all) {
        if let Err(reason) = workloads.pods.as_result() {
            unlisted.push((node.info.name.clone(), format!("the Pods could not be listed: {reason}")));
        }
        node.workloads = Some(workloads);
    }
    unlisted
}
