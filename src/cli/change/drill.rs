use super::arguments::{ChangeArgs, PaceArgs, TrialArgs};
use super::session::{Purpose, Session};
use crate::cli::ConnectionArgs;
use crate::cli::inspect::PodArgs;
use crate::cluster::client::node_name;
use crate::error::Result;
use crate::operation::Goal;
use crate::operation::rollout::Fleet;
use crate::reference::folder::Settings;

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
        let goals: Vec<_> =
            super::named(&cluster, &[self.node]).await?.into_iter().map(|node| (node, Goal::Drill)).collect();
        let purpose = Purpose {
            options: self.change.options(&TrialArgs::default(), &settings),
            change_cause: self.change.change_cause.clone(),
            references: None,
            output: self.change.output,
        };
        let session = Session::start(cluster, &settings, &self.pods, purpose).await?;
        let course = PaceArgs::default().course(&self.change, &self.pods, &settings);
        session.roll_out(Fleet { goals, skipped: Vec::new() }, course).await
    }
}
