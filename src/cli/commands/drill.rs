use crate::cli::arguments::{ChangeArgs, ConnectionArgs, PaceArgs, PodArgs, TrialArgs};
use crate::cli::session::{Purpose, Session};
use crate::cluster::node_name;
use crate::error::Result;
use crate::plan::Goal;
use crate::reference::folder::Settings;
use crate::rollout::Fleet;

/// Stop a kubelet on purpose, to prove that the guard brings it back
///
/// The same gates, guard and checks as apply, with the file unchanged. The kubelet restarts once. A drill
/// that passes ends as restored, with exit code 0.
#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = node_name)]
    node: String,

    #[command(flatten)]
    change: ChangeArgs,

    #[command(flatten)]
    pods: PodArgs,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Result<u8> {
        let settings = Settings::here()?;
        let cluster = connection.connect_with(&settings).await?;
        let fleet =
            Fleet { goals: vec![(cluster.named_node(&self.node).await?, Goal::Drill)], skipped: Vec::new() };
        let consent = self.change.consent(false);
        let policy = self.change.policy(&TrialArgs::default(), &settings, consent);
        let purpose = Purpose::of(&self.change, policy);
        let session = Session::start(&cluster, &settings, &self.pods, purpose).await?;
        session
            .conclude(&session.roll_out(fleet, PaceArgs::default().pace(1, &settings), consent, None).await)
    }
}
