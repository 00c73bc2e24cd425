use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::survey::{StateArgs, Survey};
use super::{NodeArgs, PodArgs, ReferenceArgs, recorded};
use crate::cli::{ConnectionArgs, ui};
use crate::drift::{Asked, Fleet};
use crate::error::Result;
use crate::record::node::{NodeInfo, Recorded};
use crate::reference::folder::{Assignment, Budget, Desired, References};
use crate::report::diff::{DiffReport, Summary};
use crate::report::document::Format;

const IN_SYNC: u8 = 0;
const DRIFT: u8 = 1;
const NOT_KNOWN: u8 = 2;

/// Show where nodes differ from their references
///
/// Compares each node's reference with what its kubelet would run with after a restart (disk) and
/// with what it runs with now (active). Changes no node.
///
/// Exits 0 if every node is in sync, 1 on drift, and 2 on an error or a node that is unknown or skipped.
#[derive(clap::Args)]
pub struct Args {
    /// Show the change to each file as a unified diff
    #[arg(short, long, conflicts_with_all = ["output", "active_only"])]
    unified: bool,

    /// Print a report for programs
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,

    #[command(flatten)]
    states: StateArgs,

    /// Read the nodes from this snapshot, and need no cluster
    #[arg(long, value_name = "FILE")]
    snapshot: Option<PathBuf>,

    /// How many nodes may be unknown or skipped before the exit code is 2 [default: 0]
    #[arg(long, value_name = "N|N%")]
    max_unknown: Option<Budget>,

    #[command(flatten)]
    references: ReferenceArgs,

    #[command(flatten)]
    nodes: NodeArgs,

    #[command(flatten)]
    pods: PodArgs,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Result<u8> {
        let references = self.references.load(&self.nodes.class)?;
        let StateArgs { active_only, files_only } = self.states;
        let asked = Asked { disk: !active_only, active: !files_only, masked: self.snapshot.is_some() };
        let mut fleet = Fleet::new(asked);
        let (context, snapshot_taken_at) = match &self.snapshot {
            Some(path) => self.compare_snapshot(path, &references, &mut fleet)?,
            None => (self.compare_cluster(connection, &references, &mut fleet).await?, None),
        };

        let nodes = fleet.finish();
        let compared = [asked.disk.then_some("disk"), asked.active.then_some("active")];
        let report = DiffReport {
            context: &context,
            snapshot_taken_at,
            references: &references.origin,
            mode: references.settings.mode,
            compared: compared.into_iter().flatten().collect(),
            summary: Summary::of(&nodes),
            nodes: &nodes,
        };
        self.print(&report)?;
        let tolerated =
            self.max_unknown.or(references.settings.max_unknown).map_or(0, |it| it.of(nodes.len()));
        Ok(exit_code(report.summary, tolerated))
    }

    async fn compare_cluster(
        &self,
        connection: &ConnectionArgs,
        references: &References,
        fleet: &mut Fleet,
    ) -> Result<String> {
        let settings = &references.settings;
        let cluster = connection.connect_with(settings).await?;
        let nodes = assign(self.nodes.select(&cluster, settings).await?, |node| node, references, fleet)?;
        let survey = &Survey::new(&cluster, settings, &self.pods, self.states);
        let read = |(info, desired)| async move { (survey.read(info).await, desired) };
        survey
            .each(nodes, read, |(state, desired)| fleet.add(&state, settings.class_of(&state.info), &desired))
            .await?;
        Ok(cluster.context().to_owned())
    }

    fn compare_snapshot(
        &self,
        path: &Path,
        references: &References,
        fleet: &mut Fleet,
    ) -> Result<(String, Option<Timestamp>)> {
        let snapshot = recorded::open(path, &self.nodes, &references.settings)?;
        for (node, desired) in assign(snapshot.nodes, |node: &Recorded| &node.info, references, fleet)? {
            let state = node.into_state();
            fleet.add(&state, references.settings.class_of(&state.info), &desired);
        }
        Ok((snapshot.context, Some(snapshot.taken_at)))
    }

    fn print(&self, report: &DiffReport<'_>) -> Result<()> {
        if let Some(format) = self.output {
            ui::result(&format.document("DiffReport", report)?);
        } else if self.unified {
            ui::note(&report.heading());
            ui::result(&report.patches());
            ui::note(&(report.remarks().concat() + &report.totals()));
        } else {
            ui::result(&report.text());
        }
        Ok(())
    }
}

/// The nodes that have a reference, each with it. The others are entered as skipped.
fn assign<T>(
    nodes: Vec<T>,
    info: impl Fn(&T) -> &NodeInfo,
    references: &References,
    fleet: &mut Fleet,
) -> Result<Vec<(T, Desired)>> {
    let mut assigned = Vec::with_capacity(nodes.len());
    for node in nodes {
        match references.assign(info(&node))? {
            Assignment::Desired(desired) => assigned.push((node, desired)),
            Assignment::Skipped(reason) => {
                fleet.skip(info(&node), references.settings.class_of(info(&node)), reason)
            }
        }
    }
    Ok(assigned)
}

/// No tolerance turns a run that saw nothing into a success.
fn exit_code(summary: Summary, tolerated: usize) -> u8 {
    if summary.unknown + summary.skipped > tolerated || summary.in_sync + summary.drift_detected == 0 {
        NOT_KNOWN
    } else if summary.drift_detected > 0 {
        DRIFT
    } else {
        IN_SYNC
    }
}
