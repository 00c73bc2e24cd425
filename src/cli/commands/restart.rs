use crate::cli::arguments::{ChangeArgs, ConnectionArgs, NodeArgs, PaceArgs, PodArgs, TrialArgs};
use crate::cli::session::{Purpose, Session};
use crate::error::Result;
use crate::plan::{Goal, class_of};
use crate::rollout::Fleet;

/// Restart kubelets safely, with their files as they are
///
/// The same forecast, gates, waves, guard and checks as apply. A node is refused if its kubelet would not
/// start, would lose Pods, or would take up an edit that nobody has tried. Exit codes are those of apply.
#[derive(clap::Args)]
pub struct Args {
    /// Every node of the cluster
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
    pub async fn run(self, connection: &ConnectionArgs) -> Result<u8> {
        self.nodes.require_choice(self.all, "restart")?;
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
        let session =
            Session::start(&cluster, &settings, &self.pods, Purpose::of(&self.change, policy)).await?;
        session.conclude(&session.roll_out(fleet, pace, consent, Some((&self.nodes, &settings))).await)
    }
}
