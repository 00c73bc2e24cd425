use std::path::{Path, PathBuf};

use crate::cli::arguments::{
    ChangeArgs, ConnectionArgs, DryRun, NodeArgs, PaceArgs, PodArgs, ReferenceArgs, TrialArgs,
};
use crate::cli::plan_file::PlanFile;
use crate::cli::session::{Purpose, Session};
use crate::cli::snapshot_file::SnapshotFile;
use crate::cli::ui;
use crate::error::{Error, Result};
use crate::plan::{Drafts, Goal, Intent, NodeReport, Policy, Reach, class_of, exit_code};
use crate::record::change::Outcome;
use crate::record::node::NodeInfo;
use crate::reference::folder::{Assignment, Match, References, Settings, Write};
use crate::report::document::Document;
use crate::report::operation::{self as text, OperationReport, Output, View};
use crate::rollout::{Account, Fleet, Outline, Pace};
use crate::suggest::Group;

const NOT_IN_A_SNAPSHOT: &str = "A snapshot has no history and no Services: restore points, quarantine, the preflight, \
    changes to flags and the waves are settled only against the cluster.";

/// Bring nodes in line with their references
///
/// Shows the plan, with the Pods that a restart would cost, and asks. Then one canary of each class is
/// changed, and the other nodes in waves. On each, a guard replaces the files and restarts the kubelet,
/// and puts the old ones back unless this plugin sees every check pass. The first failure stops the run.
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

    /// Where the managed fields go [default: file]
    #[arg(long, value_name = "WHERE")]
    write: Option<Write>,

    /// Move the flags that have a field into the file, and change no value. Takes no references
    #[arg(long, conflicts_with_all = ["path", "mode", "fields", "write", "snapshot", "reset_managers"])]
    migrate_flags: bool,

    /// Carry out what a dry run printed with -o json. Takes no references, and refuses a node that has changed since
    #[arg(long, value_name = "FILE", conflicts_with_all = ["path", "mode", "fields", "write", "snapshot", "migrate_flags"])]
    plan: Option<PathBuf>,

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
        // A plan from a snapshot only reads, and a reviewed one names its nodes.
        let all = self.all || (self.snapshot.is_some() || self.plan.is_some()) && !self.nodes.is_chosen();
        self.nodes.require_choice(all, "apply")?;
        if self.snapshot.is_some() && self.change.dry_run() != Some(DryRun::Client) {
            return Err(Error::new("a snapshot can only be planned from").hint("add --dry-run=client"));
        }
        let reviewed = self.plan.as_deref().map(PlanFile::open).transpose()?;
        let takes_references = !self.migrate_flags && reviewed.is_none();
        let references = takes_references.then(|| self.references.load(&self.nodes.class)).transpose()?;
        let settings = self.nodes.class.settings_of(references.as_ref())?;
        let settings = &reviewed.iter().fold(settings, |settings, plan| plan.complete(settings));
        let write = self.write.unwrap_or(settings.write);
        if references.is_some() && write == Write::DropIn && settings.mode == Match::Bytes {
            return Err(Error::new(
                "match bytes is about the main file, so it cannot be written as a drop-in",
            )
            .hint("use --match all, or --write=file"));
        }
        let consent = self.change.consent(self.references.are_on_stdin());
        let policy = self.pace.add_to(self.change.policy(&self.trial, settings, consent));
        let pace = Pace {
            canary_only: self.canary_only,
            ..self.pace.pace(self.pods.concurrency(settings), settings)
        };
        if let Some((path, references)) = self.snapshot.as_ref().zip(references.as_ref()) {
            return self.plan_snapshot(
                path,
                references,
                write,
                &Policy { reach: Reach::Snapshot, ..policy },
                pace,
            );
        }

        let cluster = connection.connect_with(settings).await?;
        let mut purpose = Purpose::of(&self.change, policy);
        let choice = reviewed.is_none().then_some((&self.nodes, settings));
        let fleet = match reviewed {
            Some(plan) => {
                let (fleet, review) = plan.fleet(&cluster, &self.nodes, settings).await?;
                (purpose.policy.review, purpose.references) = (Some(review), plan.references);
                purpose.change_cause = purpose.change_cause.or(plan.intent.change_cause);
                crate::suggest::carry(Group::Namespace, "-n", &settings.namespace);
                fleet
            }
            None => {
                purpose.references = references.as_ref().map(|references| references.origin.clone());
                fleet(self.nodes.select(&cluster, settings).await?, references.as_ref(), settings, write)?
            }
        };
        let change_cause = purpose.change_cause.clone();
        let mut session = Session::start(&cluster, settings, &self.pods, purpose).await?;
        let is_dry_run = matches!(self.change.dry_run(), Some(DryRun::Client | DryRun::Server));
        if is_dry_run && self.change.output == Some(Output::Json) {
            session.intent = Some(Intent {
                format: Intent::FORMAT,
                server: cluster.identity().server.clone(),
                cluster_uid: cluster.uid().await,
                namespace: cluster.namespace().to_owned(),
                change_cause,
                goals: Intent::shared(&fleet.goals),
            });
        }
        session.conclude(&session.roll_out(fleet, pace, consent, choice).await)
    }

    fn plan_snapshot(
        &self,
        path: &Path,
        references: &References,
        write: Write,
        policy: &Policy,
        pace: Pace,
    ) -> Result<u8> {
        let mut file = SnapshotFile::open(path, &references.settings)?;
        let (mut drafts, mut plans, mut settled) = (Drafts::default(), Vec::new(), Vec::new());
        file.each_node(&self.nodes, |node| {
            match goal(references, &node.info, write)?.and_then(|goal| drafts.plan(node, &goal, policy)) {
                Ok(plan) => plans.push(plan),
                Err(report) => settled.push(*report),
            }
            Ok(())
        })?;
        let snapshot = file.head;
        let (outline, origin) = (Outline::recorded(plans, settled, pace), Some(&references.origin));
        let (output, view) = (self.change.output, View::new(policy, self.change.output));
        let heading =
            format!("{}, snapshot of {:.0}", text::heading(&snapshot.context, origin), snapshot.taken_at);
        let plan = matches!(output, None | Some(Output::Wide)).then(|| text::outline(&outline, view));
        let account = Account::of_dry_run(outline);
        match (plan, output.and_then(Output::format)) {
            (Some(plan), _) => {
                ui::report(&format!("{heading}\n\n{plan}{}", text::closing_table(&account.reports, view)))
            }
            (None, Some(format)) => {
                let report = OperationReport::new(None, &snapshot.context, origin, &account);
                ui::result(&format.document(Document::OperationReport(report))?);
            }
            (None, None) => ui::result(&text::markdown(&heading, &account, view)),
        }
        ui::note(NOT_IN_A_SNAPSHOT);
        Ok(exit_code(&account.reports))
    }
}

/// Without references, the flags move to the file.
fn fleet(
    nodes: Vec<NodeInfo>,
    references: Option<&References>,
    settings: &Settings,
    write: Write,
) -> Result<Fleet> {
    let mut fleet = Fleet { goals: Vec::new(), skipped: Vec::new() };
    for node in nodes {
        let goal = match references {
            Some(references) => goal(references, &node, write)?,
            None => Ok(Goal::WithoutFlags(class_of(settings, &node))),
        };
        match goal {
            Ok(goal) => fleet.goals.push((node, goal)),
            Err(skipped) => fleet.skipped.push(*skipped),
        }
    }
    Ok(fleet)
}

/// What the references want of a node, or its report if they say nothing of it.
fn goal(references: &References, node: &NodeInfo, write: Write) -> Result<Result<Goal, Box<NodeReport>>> {
    Ok(match references.assign(node)? {
        Assignment::Desired(desired) => {
            Ok(Goal::Reference { desired, class: class_of(&references.settings, node), write })
        }
        Assignment::Skipped(reason) => Err(NodeReport::new(node, Outcome::NotStarted, reason).into()),
    })
}
