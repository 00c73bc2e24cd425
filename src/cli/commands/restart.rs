use crate::cli::arguments::{ChangeArgs, ConnectionArgs, NodeArgs, PaceArgs, PodArgs, TrialArgs};
use crate::cli::session::{Purpose, Session};
use crate::error::Result;
use crate::plan::{Goal, class_of};
use crate::report::invocation::Invocation;
use crate::rollout::Fleet;

/// Restart kubelets safely, without changing their files
///
/// Uses the same forecast, safety gates, waves, guard and checks as apply. A node is refused if its kubelet
/// would not start, if it would lose Pods, or if the restart would activate an untested edit to its files.
///
/// The exit codes are the same as for apply.
#[derive(clap::Args)]
pub struct Args {
    /// Select all nodes in the cluster
    #[arg(long)]
    all: bool,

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
        self.nodes.require_choice(self.all, "restart")?;
        self.change.require_one_node_if_concurrent(&self.nodes)?;
        let settings = self.nodes.class.settings()?;
        let cluster = connection.connect_with(&settings).await?;
        let nodes = self.nodes.select(&cluster, &settings).await?.into_iter();
        let goals = nodes
            .map(|node| (Goal::Restart(class_of(&settings, &node)), node))
            .map(|(goal, node)| (node, goal));
        let fleet = Fleet { goals: goals.collect(), skipped: Vec::new() };
        let consent = self.change.consent(false);
        let policy = self.pace.add_to(self.change.policy(&self.trial, &settings, consent));
        let pace = self.pace.pace(self.pods.concurrency(&settings), &settings);
        let session = Session::start(
            &cluster,
            fleet.nodes(),
            invocation,
            &settings,
            &self.pods,
            Purpose::of(&self.change, policy),
        )
        .await?;
        session.conclude(&session.roll_out(fleet, pace, consent, Some((&self.nodes, &settings))).await)
    }
}
