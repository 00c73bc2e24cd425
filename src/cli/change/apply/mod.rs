mod recorded;

use std::path::PathBuf;

use super::arguments::{ChangeArgs, DryRun, PaceArgs, TrialArgs, require_choice};
use super::session::{Purpose, Session};
use crate::cli::ConnectionArgs;
use crate::cli::inspect::{NodeArgs, PodArgs, ReferenceArgs};
use crate::error::{Error, Result};
use crate::operation::rollout::Fleet;
use crate::operation::{Goal, NodeReport, Write};
use crate::record::change::{Class, Outcome};
use crate::record::node::NodeInfo;
use crate::reference::folder::{Assignment, Match, References};

/// Bring nodes in line with their references
///
/// Shows the plan, with the Pods that a restart would cost, and asks. Then one canary of each class is
/// changed, and the other nodes in waves. On each, a guard replaces the file and restarts the kubelet,
/// and puts the old file back unless this plugin sees every check pass. The first failure stops the run.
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

    /// Where the managed fields go
    #[arg(long, value_name = "WHERE", default_value = "file")]
    write: Write,

    /// Stop after the canaries; a run without this flag goes on from there
    #[arg(long)]
    canary_only: bool,

    /// With --dry-run=client: plan from this snapshot, and need no cluster
    #[arg(long, value_name = "FILE")]
    snapshot: Option<PathBuf>,

    #[command(flatten)]
    pace: PaceArgs,

    #[command(flatten)]
    references: ReferenceArgs,

    #[command(flatten)]
    nodes: NodeArgs,

    #[command(flatten)]
    pods: PodArgs,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Result<u8> {
        // A plan from a snapshot only reads, so it needs no choice of nodes.
        let all = self.all || self.snapshot.is_some() && !self.nodes.is_chosen();
        require_choice(&self.nodes, all, "apply")?;
        if self.snapshot.is_some() && self.change.dry_run() != Some(DryRun::Client) {
            return Err(Error::new("a snapshot can only be planned from").hint("add --dry-run=client"));
        }
        let references = self.references.load(&self.nodes.class)?;
        let settings = &references.settings;
        if self.write == Write::DropIn && settings.mode == Match::Bytes {
            return Err(Error::new(
                "match bytes is about the main file, so it cannot be written as a drop-in",
            )
            .hint("use --match all, or --write=file"));
        }
        let (options, output) = (self.change.options(&self.trial, settings), self.change.output);
        let mut course = self.pace.course(&self.change, &self.pods, settings);
        course.pace.canary_only = self.canary_only;
        if let Some(path) = &self.snapshot {
            let (references, nodes, drain, pace) = (&references, &self.nodes, course.drain, course.pace);
            return recorded::plan(
                path,
                &recorded::Request { references, nodes, options, drain, pace, output, write: self.write },
            );
        }

        let cluster = connection.connect_with(settings).await?;
        let mut fleet = Fleet { goals: Vec::new(), skipped: Vec::new() };
        for node in self.nodes.select(&cluster, settings).await? {
            match goal(&references, &node, self.write)? {
                Ok(goal) => fleet.goals.push((node, goal)),
                Err(skipped) => fleet.skipped.push(*skipped),
            }
        }
        let change_cause = self.change.change_cause.clone();
        let purpose = Purpose { options, change_cause, references: Some(references.origin.clone()), output };
        course.choice = Some((&self.nodes, settings));
        Session::start(cluster, settings, &self.pods, purpose).await?.roll_out(fleet, course).await
    }
}

/// What the references want of a node, or its report if they say nothing of it.
fn goal(references: &References, node: &NodeInfo, write: Write) -> Result<Result<Goal, Box<NodeReport>>> {
    let settings = &references.settings;
    let class = |name: &str| Class { name: name.to_owned(), label: settings.class_label.clone() };
    Ok(match references.assign(node)? {
        Assignment::Desired(desired) => {
            Ok(Goal::Reference { desired, class: settings.class_of(node).map(class), write })
        }
        Assignment::Skipped(reason) => Err(NodeReport::new(node, Outcome::NotStarted, reason).into()),
    })
}
