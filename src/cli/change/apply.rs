use super::arguments::{ChangeArgs, TrialArgs, require_choice};
use super::session::{Purpose, Session};
use crate::cli::ConnectionArgs;
use crate::cli::inspect::{NodeArgs, PodArgs, ReferenceArgs};
use crate::error::Result;
use crate::operation::{Goal, NodeReport};
use crate::record::change::{Class, Outcome};
use crate::reference::folder::Assignment;

/// Bring nodes in line with their references
///
/// Shows each node's plan and asks. A guard on the node then replaces the file and restarts the
/// kubelet, and puts the old file back unless this plugin sees every check pass.
///
/// Exits 0 when verified, 1 when refused, 2 on an error before any change, 3 when rolled back, 4 when a
/// node was seen in a bad state, 5 when its state is unknown, and 6 when only the record failed.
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
    references: ReferenceArgs,

    #[command(flatten)]
    nodes: NodeArgs,

    #[command(flatten)]
    pods: PodArgs,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Result<u8> {
        require_choice(&self.nodes, self.all, "apply")?;
        let references = self.references.load(&self.nodes.class)?;
        let settings = &references.settings;
        let cluster = connection.connect_with(settings).await?;
        let (mut goals, mut skipped) = (Vec::new(), Vec::new());
        for node in self.nodes.select(&cluster, settings).await? {
            match references.assign(&node)? {
                Assignment::Desired(desired) => {
                    let class = settings.class_of(&node);
                    let class = class
                        .map(|name| Class { name: name.to_owned(), label: settings.class_label.clone() });
                    goals.push((node, Goal::Reference { desired, class }));
                }
                Assignment::Skipped(reason) => {
                    skipped.push(NodeReport::new(&node, Outcome::NotStarted, reason))
                }
            }
        }
        let purpose = Purpose {
            options: self.change.options(&self.trial, settings),
            change_cause: self.change.change_cause.clone(),
            references: Some(references.origin.clone()),
            output: self.change.output,
        };
        let session = Session::start(cluster, settings, &self.pods, purpose).await?;
        session.roll_out(&goals, skipped, self.change.consent()).await
    }
}
