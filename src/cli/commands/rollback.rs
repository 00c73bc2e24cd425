use crate::cli::arguments::{ChangeArgs, ConnectionArgs, NodeArgs, PaceArgs, PodArgs, TrialArgs};
use crate::cli::session::{Purpose, Session};
use crate::cli::ui;
use crate::cluster::{Cluster, Selection};
use crate::error::{Error, Result};
use crate::plan::{Goal, Toward};
use crate::record::change::Outcome;
use crate::record::node::NodeInfo;
use crate::reference::folder::Settings;
use crate::report::text::some_names;
use crate::rollout::Fleet;
use crate::suggest::Next;

/// Take nodes back to the state before their last apply
///
/// The same guarded and verified change as apply, toward files from the node's own history. It needs no
/// references. If the file has been edited since, only the apply's fields go back. The values that it
/// takes away are quarantined. Exit codes are those of apply.
#[derive(clap::Args)]
pub struct Args {
    /// Every node of the cluster
    #[arg(long)]
    all: bool,

    /// Go to this revision of `history NODE`; 0 means the state before the last apply
    #[arg(long, value_name = "N", conflicts_with = "operation")]
    to_revision: Option<u32>,

    /// Take back this operation of `history`, on all its nodes or on those chosen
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
    pub async fn run(self, connection: &ConnectionArgs) -> Result<u8> {
        if self.operation.is_none() {
            self.nodes.require_choice(self.all, "rollback")?;
        }
        let settings = self.nodes.class.settings()?;
        let cluster = connection.connect_with(&settings).await?;
        let (nodes, toward) = match (&self.operation, self.to_revision) {
            (Some(id), _) => {
                (self.nodes_of(id, &cluster, &settings).await?, Toward::BeforeOperation(id.clone()))
            }
            (None, None | Some(0)) => {
                (self.nodes.select(&cluster, &settings).await?, Toward::BeforeLastApply)
            }
            (None, Some(number)) => (self.nodes.select(&cluster, &settings).await?, Toward::Revision(number)),
        };
        if matches!(toward, Toward::Revision(_)) && nodes.len() > 1 {
            return Err(Error::new(
                "--to-revision takes one node, since each node numbers its own revisions",
            )
            .hint(format!(
                "to take back one change on many nodes, pass --operation with its ID from: {}",
                Next::History(None)
            )));
        }
        let (consent, pace) =
            (self.change.consent(false), self.pace.pace(self.pods.concurrency(&settings), &settings));
        let policy = self.pace.add_to(self.change.policy(&self.trial, &settings, consent));
        let purpose = Purpose::of(&self.change, policy);
        let session = Session::start(&cluster, &settings, &self.pods, purpose).await?;
        let goals = nodes.into_iter().map(|node| (node, Goal::Back(toward.clone()))).collect();
        session.conclude(&session.roll_out(Fleet { goals, skipped: Vec::new() }, pace, consent, None).await)
    }

    /// Chosen nodes need no record in the cluster: their own journals know the operation.
    async fn nodes_of(&self, id: &str, cluster: &Cluster, settings: &Settings) -> Result<Vec<NodeInfo>> {
        let record = cluster.operation(cluster.namespace(), id).await?;
        if self.nodes.is_chosen() {
            let mut nodes = self.nodes.select(cluster, settings).await?;
            let is_in =
                |node: &NodeInfo| record.as_ref().is_none_or(|record| record.nodes.contains_key(&node.name));
            nodes.retain(|node| is_in(node) || self.nodes.names.contains(&node.name));
            return some(nodes, id);
        }
        let Some(record) = record else { return some(cluster.chosen_by(id).await.map(|_| Vec::new())?, id) };
        let mut touched = record.nodes;
        touched.retain(|_, outcome| *outcome != Some(Outcome::NotStarted));
        let mut nodes = cluster.nodes(&Selection::default()).await?;
        nodes.retain(|node| touched.remove(&node.name).is_some());
        if !touched.is_empty() {
            ui::warning(&format!(
                "no longer in the cluster: {}",
                some_names(&touched.keys().collect::<Vec<_>>())
            ));
        }
        some(nodes, id)
    }
}

fn some(nodes: Vec<NodeInfo>, id: &str) -> Result<Vec<NodeInfo>> {
    if nodes.is_empty() {
        return Err(Error::new(format!("operation {id} changed none of these nodes"))
            .hint(format!("see: {}", Next::History(None))));
    }
    Ok(nodes)
}
