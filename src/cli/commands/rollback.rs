use crate::cli::arguments::{ChangeArgs, ConnectionArgs, NodeArgs, PaceArgs, PodArgs, TrialArgs};
use crate::cli::session::{Purpose, Session};
use crate::cli::ui;
use crate::cluster::{Cluster, Records, Selection};
use crate::error::{Error, Result};
use crate::hint::{Hint, Next};
use crate::plan::{Goal, RollbackTarget};
use crate::record::change::Outcome;
use crate::record::node::NodeInfo;
use crate::reference::directory::Settings;
use crate::report::invocation::Invocation;
use crate::report::text::some_names;
use crate::rollout::Fleet;

/// Undo the last apply on nodes
///
/// Restores the files from the node's own history, with the same guard and checks as apply. It needs no
/// references. If a file was edited after the apply, only the fields that the apply changed are restored. The
/// values that were rolled back are quarantined: apply refuses them until you run release. Values from apply
/// --set are not quarantined.
///
/// The exit codes are the same as for apply.
#[derive(clap::Args)]
pub struct Args {
    /// Select all nodes in the cluster
    #[arg(long)]
    all: bool,

    /// Restore this revision, as listed by `history NODE`; 0 means the state before the last apply
    #[arg(long, value_name = "N", conflicts_with = "operation")]
    to_revision: Option<u32>,

    /// Undo this operation, as listed by `history`, on all of its nodes or only on the selected nodes
    #[arg(long, value_name = "ID")]
    operation: Option<String>,

    #[command(flatten)]
    change: ChangeArgs,

    #[command(flatten)]
    trial: TrialArgs,

    #[command(flatten)]
    pace: PaceArgs,

    #[command(flatten)]
    nodes: NodeArgs,

    #[command(flatten)]
    pods: PodArgs,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs, invocation: &Invocation) -> Result<u8> {
        if self.operation.is_none() {
            self.nodes.require_choice(self.all, "rollback")?;
        }
        self.change.require_one_node_if_concurrent(&self.nodes)?;
        let settings = self.nodes.class.settings()?;
        let cluster = connection.connect_with(&settings).await?;
        let (nodes, toward) = match (&self.operation, self.to_revision) {
            (Some(id), _) => {
                (self.nodes_of(id, &cluster, &settings).await?, RollbackTarget::BeforeOperation(id.clone()))
            }
            (None, None | Some(0)) => {
                (self.nodes.select(&cluster, &settings).await?, RollbackTarget::BeforeLastApply)
            }
            (None, Some(number)) => {
                (self.nodes.select(&cluster, &settings).await?, RollbackTarget::Revision(number))
            }
        };
        if matches!(toward, RollbackTarget::Revision(_)) && nodes.len() > 1 {
            return Err(Error::new(
                "--to-revision takes one node, since each node numbers its own revisions",
            )
            .hint(Hint::run(
                "to roll back one change on many nodes, pass --operation with its ID from",
                Next::History(None),
            )));
        }
        let consent = self.change.consent(false);
        let pace = self.pace.pace(self.pods.concurrency(&settings), &settings);
        let policy = self.pace.add_to(self.change.policy(&self.trial, &settings, consent));
        let purpose = Purpose::of(&self.change, policy);
        let session = Session::start(&cluster, &nodes, invocation, &settings, &self.pods, purpose).await?;
        let goals = nodes.into_iter().map(|node| (node, Goal::Back(toward.clone()))).collect();
        session.conclude(&session.roll_out(Fleet { goals, skipped: Vec::new() }, pace, consent, None).await)
    }

    /// Selected nodes need no record in the cluster, because their own journals have the operation.
    async fn nodes_of(&self, id: &str, cluster: &Cluster, settings: &Settings) -> Result<Vec<NodeInfo>> {
        let mut nodes =
            if self.nodes.is_chosen() { self.nodes.select(cluster, settings).await? } else { Vec::new() };
        let records = Records::locate(cluster, &nodes).await?;
        let record = records.operation(id).await?;
        if self.nodes.is_chosen() {
            let is_in =
                |node: &NodeInfo| record.as_ref().is_none_or(|record| record.nodes.contains_key(&node.name));
            nodes.retain(|node| is_in(node) || self.nodes.names.contains(&node.name));
            return non_empty(nodes, id);
        }
        let Some(record) = record else {
            return non_empty(records.chosen_by(id).await.map(|_| Vec::new())?, id);
        };
        let mut touched = record.nodes;
        touched.retain(|_, outcome| *outcome != Some(Outcome::NotStarted));
        let mut nodes = cluster.nodes(&Selection::default()).await?;
        nodes.retain(|node| touched.remove(&node.name).is_some());
        if !touched.is_empty() {
            ui::warning(&format!(
                "these nodes are no longer in the cluster: {}",
                some_names(&touched.keys().collect::<Vec<_>>())
            ));
        }
        non_empty(nodes, id)
    }
}

fn non_empty(nodes: Vec<NodeInfo>, id: &str) -> Result<Vec<NodeInfo>> {
    if nodes.is_empty() {
        return Err(Error::new(format!("operation {id} changed none of these nodes"))
            .hint(Hint::run("list the operations with", Next::History(None))));
    }
    Ok(nodes)
}
