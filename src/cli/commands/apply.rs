use std::path::{Path, PathBuf};

use crate::cli::arguments::{
    ChangeArgs, ConnectionArgs, DryRun, NodeArgs, PaceArgs, PodArgs, ReferenceArgs, TrialArgs, known_version,
};
use crate::cli::plan_file::PlanFile;
use crate::cli::session::{Purpose, Session};
use crate::cli::snapshot_file::SnapshotFile;
use crate::cli::ui;
use crate::error::{Error, Result};
use crate::kubelet::{Version, mask_urls};
use crate::plan::{Drafts, Goal, Intent, NoChange, Policy, Reach, class_of, exit_code};
use crate::record::node::NodeInfo;
use crate::reference::directory::{Assignment, Match, Origin, References, SetValues, Settings, Write};
use crate::report::document::Document;
use crate::report::invocation::{Group, Invocation};
use crate::report::operation::{self as text, OperationReport, Output, View};
use crate::rollout::{Fleet, Outline, Pace, RunResult};

const NOT_IN_A_SNAPSHOT: &str = "A snapshot has no history and no Services. Restore points, the quarantine, \
    the preflight, flag changes and the waves can only be checked against the cluster.";

/// Change the kubelet configuration of nodes to match your files
///
/// A reference is a file with the kubelet configuration that you want. apply shows the plan, including the
/// Pods that a restart would stop, and asks for confirmation. It changes one node of each class first (the
/// canary), then the other nodes in waves. The first failure stops the run.
///
/// On each node, a temporary systemd unit (the guard) replaces the files and restarts the kubelet. The guard
/// restores the old files unless the plugin confirms that every check passed.
///
/// Exits with 0 if the change was verified, 1 if it was refused, 2 on an error before any change, 3 if it
/// failed and was reverted automatically, 4 if a node is in a bad state, 5 if a node's state is unknown, and
/// 6 if the change was verified but could not be recorded.
#[derive(clap::Args)]
pub struct Args {
    /// Select all nodes in the cluster
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    change: ChangeArgs,

    #[command(flatten)]
    trial: TrialArgs,

    /// Where to write the fields on the node [default: file]
    #[arg(long, value_name = "WHERE")]
    write: Option<Write>,

    /// Set this field without references, such as maxPods=80 or 'evictionHard[memory.available]=500Mi'; may
    /// be repeated. The other entries of a map stay as they are. The value null removes a field or an entry. A
    /// rollback does not quarantine these values
    #[arg(long, value_name = "PATH=VALUE", conflicts_with_all = ["path", "mode", "fields", "migrate_flags", "plan"])]
    set: Vec<String>,

    /// Move kubelet flags into the configuration file where they have a matching field. No value changes, and
    /// no references are used
    #[arg(long, conflicts_with_all = ["path", "mode", "fields", "write", "snapshot", "reset_managers"])]
    migrate_flags: bool,

    /// Prepare for an upgrade to this kubelet version, such as 1.35: remove the flags and feature gates that
    /// it refuses, if the kubelet behaves the same without them. No references are used. Exits with 1 if
    /// something is left that needs a decision
    #[arg(long, value_name = "VERSION", conflicts_with_all = ["path", "mode", "fields", "write", "snapshot", "set", "migrate_flags", "plan"])]
    kubelet_version: Option<Version>,

    /// Apply a plan that was saved from a dry run with -o json. No references are used, and a node that has
    /// changed since the dry run is refused
    #[arg(long, value_name = "FILE", conflicts_with_all = ["path", "mode", "fields", "write", "snapshot", "migrate_flags"])]
    plan: Option<PathBuf>,

    /// Stop after the canaries. To continue, run the command again without this flag
    #[arg(long)]
    canary_only: bool,

    /// Plan from this snapshot instead of a cluster. Requires --dry-run=client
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
    pub async fn run(self, connection: &ConnectionArgs, invocation: &mut Invocation) -> Result<u8> {
        // Neither needs --all: planning from a snapshot changes nothing, and a plan file lists its nodes.
        let all = self.all || (self.snapshot.is_some() || self.plan.is_some()) && !self.nodes.is_chosen();
        self.nodes.require_choice(all, "apply")?;
        self.change.require_one_node_if_concurrent(&self.nodes)?;
        if self.snapshot.is_some() && self.change.dry_run() != Some(DryRun::Client) {
            return Err(
                Error::new("--snapshot can only be used for a client dry run").hint("add --dry-run=client")
            );
        }
        let reviewed = self.plan.as_deref().map(PlanFile::open).transpose()?;
        let values = (!self.set.is_empty()).then(|| SetValues::parse(&self.set)).transpose()?;
        let upgrade = self.kubelet_version.map(known_version).transpose()?;
        let takes_references =
            !self.migrate_flags && reviewed.is_none() && values.is_none() && upgrade.is_none();
        let mut references =
            takes_references.then(|| self.references.load(&self.nodes.class, invocation)).transpose()?;
        references.iter_mut().for_each(|references| references.are_planned = true);
        let settings = self.nodes.class.settings_of(references.as_ref())?;
        let settings = &reviewed.iter().fold(settings, |settings, plan| plan.complete(settings));
        let write = self.write.unwrap_or(settings.write);
        if references.is_some() && write == Write::DropIn && settings.mode == Match::Bytes {
            return Err(Error::new(
                "--match bytes applies to the main configuration file, so it cannot be used with a drop-in",
            )
            .hint("use --match all, or --write=file"));
        }
        let consent = self.change.consent(self.references.are_on_stdin());
        let is_one_off = values.is_some() || reviewed.as_ref().is_some_and(|plan| plan.intent.one_off);
        let policy =
            Policy { is_one_off, ..self.pace.add_to(self.change.policy(&self.trial, settings, consent)) };
        let source = match (&references, values) {
            (Some(references), _) => Source::References(references),
            (_, Some(values)) => Source::Set(values),
            _ => upgrade.map_or(Source::MigrateFlags, Source::KubeletVersion),
        };
        let request = Request { source, settings, write, named: &self.nodes.names };
        let pace = Pace {
            canary_only: self.canary_only,
            ..self.pace.pace(self.pods.concurrency(settings), settings)
        };
        if let Some(path) = &self.snapshot {
            return self.plan_snapshot(
                path,
                &request,
                &Policy { reach: Reach::Snapshot, ..policy },
                pace,
                invocation,
            );
        }

        let cluster = connection.connect_with(settings).await?;
        let mut purpose = Purpose::of(&self.change, policy);
        let choice = reviewed.is_none().then_some((&self.nodes, settings));
        let fleet = match reviewed {
            Some(plan) => {
                let (fleet, review) = plan.fleet(&cluster, &self.nodes, settings).await?;
                purpose.policy.review = Some(review);
                purpose.references = plan.references;
                purpose.change_cause = purpose.change_cause.or(plan.intent.change_cause);
                invocation.carry(Group::Namespace, "-n", &settings.namespace);
                fleet
            }
            None => {
                purpose.references = request.origin().cloned();
                request.fleet(self.nodes.select(&cluster, settings).await?)?
            }
        };
        let change_cause = purpose.change_cause.as_deref().map(crate::kubelet::mask_urls);
        let mut session =
            Session::start(&cluster, fleet.nodes(), invocation, settings, &self.pods, purpose).await?;
        let is_dry_run = matches!(self.change.dry_run(), Some(DryRun::Client | DryRun::Server));
        if is_dry_run && self.change.output == Some(Output::Json) {
            session.intent = Some(Intent {
                format: Intent::FORMAT,
                server: mask_urls(&cluster.identity().server),
                cluster_uid: cluster.uid().await,
                namespace: cluster.namespace().to_owned(),
                change_cause,
                one_off: is_one_off,
                goals: Intent::shared(&fleet.goals),
            });
        }
        session.conclude(&session.roll_out(fleet, pace, consent, choice).await)
    }

    fn plan_snapshot(
        &self,
        path: &Path,
        request: &Request<'_>,
        policy: &Policy,
        pace: Pace,
        invocation: &mut Invocation,
    ) -> Result<u8> {
        let mut file = SnapshotFile::open(path, request.settings, invocation)?;
        let mut drafts = Drafts::default();
        let mut plans = Vec::new();
        let mut settled = Vec::new();
        file.each_node(&self.nodes, |node| {
            match request.goal(&node.info)?.and_then(|goal| drafts.plan(node, &goal, policy)) {
                Ok(plan) => plans.push(plan),
                Err(why) => settled.push(why.into()),
            }
            Ok(())
        })?;
        let snapshot = file.head;
        let outline = Outline::recorded(plans, settled, pace);
        let origin = request.origin();
        let output = self.change.output;
        let view = View::new(policy, output, invocation);
        let images = self.pods.images(request.settings);
        let heading = format!(
            "{}, snapshot of {:.0}",
            text::heading(&snapshot.context, origin, &images),
            snapshot.taken_at
        );
        let plan = matches!(output, None | Some(Output::Wide)).then(|| text::outline(&outline, view));
        let account = RunResult::of_dry_run(outline);
        match (plan, output.and_then(Output::format)) {
            (Some(plan), _) => {
                ui::report(&format!("{heading}\n\n{plan}{}", text::closing_table(&account.reports, view)))
            }
            (None, Some(format)) => {
                let report =
                    OperationReport::new(None, &snapshot.context, origin, &images, &account, invocation);
                ui::result(&format.document(Document::OperationReport(report))?);
            }
            (None, None) => ui::result(&text::markdown(&heading, &account, view)),
        }
        ui::note(NOT_IN_A_SNAPSHOT);
        Ok(exit_code(&account.reports))
    }
}

/// What the command line asks for.
struct Request<'a> {
    source: Source<'a>,
    settings: &'a Settings,
    write: Write,
    /// The nodes that were selected by name.
    named: &'a [String],
}

enum Source<'a> {
    References(&'a References),
    Set(SetValues),
    MigrateFlags,
    KubeletVersion(Version),
}

impl Request<'_> {
    fn origin(&self) -> Option<&Origin> {
        if let Source::References(references) = self.source { Some(&references.origin) } else { None }
    }

    fn fleet(&self, nodes: Vec<NodeInfo>) -> Result<Fleet> {
        let mut fleet = Fleet { goals: Vec::new(), skipped: Vec::new() };
        for node in nodes {
            match self.goal(&node)? {
                Ok(goal) => fleet.goals.push((node, goal)),
                Err(skipped) => fleet.skipped.push(skipped.into()),
            }
        }
        Ok(fleet)
    }

    /// The node's goal, unless the node is skipped.
    fn goal(&self, node: &NodeInfo) -> Result<Result<Goal, NoChange>> {
        let class = class_of(self.settings, node);
        let desired = match &self.source {
            Source::MigrateFlags => return Ok(Ok(Goal::WithoutFlags(class))),
            Source::KubeletVersion(version) => return Ok(Ok(Goal::ForVersion(*version, class))),
            Source::Set(values) => values.for_node(node, self.named.contains(&node.name), self.settings),
            Source::References(references) => match references.assign(node)? {
                Assignment::Desired(desired) => match desired.reference.hides_everything() {
                    Some(setting) => {
                        Err(format!("none of the desired values is known; see {}", setting.source))
                    }
                    None => Ok(desired),
                },
                Assignment::Skipped(reason) => Err(reason),
            },
        };
        Ok(match desired {
            Ok(desired) => Ok(Goal::Reference { desired, class, write: self.write }),
            Err(reason) => Err(NoChange::not_started(node, reason)),
        })
    }
}
