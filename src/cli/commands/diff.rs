use std::path::PathBuf;

use jiff::Timestamp;

use crate::cli::arguments::{ConnectionArgs, Like, NodeArgs, PodArgs, ReferenceArgs, known_version};
use crate::cli::external_diff::ExternalDiff;
use crate::cli::interrupt::scan_all;
use crate::cli::like_snapshot::LikeSnapshot;
use crate::cli::snapshot_file::SnapshotFile;
use crate::cli::source::Source;
use crate::cli::ui;
use crate::cluster::{Cluster, Records};
use crate::drift::{Asked, FleetDiff, idle_exceptions};
use crate::error::{Error, Result};
use crate::kubelet::Version;
use crate::record::change;
use crate::record::node::{NodeInfo, NodeState};
use crate::reference::adopt::proposal::Sample;
use crate::reference::directory::{Assignment, Budget, Desired, Match, References, Settings};
use crate::report::diff::{ClusterRecords, DiffReport, Nodes, Summary};
use crate::report::document::{Document, Format};
use crate::report::invocation::Invocation;
use crate::report::text::some_names;
use crate::scan::States;

const IN_SYNC: u8 = 0;
const DRIFT: u8 = 1;
const NOT_KNOWN: u8 = 2;

/// Compare the kubelet configuration of nodes with your files
///
/// A reference is a file with the kubelet configuration that you want. diff compares each node's reference
/// with the configuration that its kubelet is running now (active) and would load after a restart (disk). It
/// also reports hazards: problems that would stop a kubelet at its next restart or after a reboot. It does
/// not change any node.
///
/// Exits with 0 if every node is in sync, 1 if there is drift or a fatal hazard, and 2 on an error or if a
/// node is unknown or skipped.
#[derive(clap::Args)]
pub struct Args {
    /// Show the change to each file as a unified diff
    #[arg(short, long, conflicts_with_all = ["output", "active_only"])]
    unified: bool,

    /// Output format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Output>,

    #[command(flatten)]
    states: States,

    /// Also check whether this kubelet version, such as 1.35, would accept each node's files and flags.
    /// References are optional with this flag
    #[arg(long, value_name = "VERSION", conflicts_with = "active_only")]
    kubelet_version: Option<Version>,

    /// Compare with what this node runs, or compare each class with what it ran in this snapshot.
    /// Node-specific values are left out. If a name could be both, write node/NAME or ./FILE
    #[arg(long, value_name = "NODE|SNAPSHOT", value_parser = Like::parse, conflicts_with_all = ["path", "mode", "files_only"])]
    like: Option<Like>,

    /// Read the nodes from this snapshot instead of a cluster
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

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Output {
    Json,
    Yaml,
    /// A table with one row per node
    Wide,
    /// Only the names of the nodes with drift
    Name,
    /// Markdown for a pull request
    Markdown,
    /// Metrics in the Prometheus text format
    Prometheus,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs, invocation: &mut Invocation) -> Result<u8> {
        let upgrade = self.kubelet_version.map(known_version).transpose()?;
        let references = match upgrade {
            _ if self.like.is_some() => None,
            Some(_) => self.references.load_if_any(&self.nodes.class, invocation)?,
            None => Some(self.references.load(&self.nodes.class, invocation)?),
        };
        let settings = &self.nodes.class.settings_of(references.as_ref())?;
        let mut earlier = match &self.like {
            Some(Like::Snapshot(path)) if path == "-" && self.snapshot.as_ref() == Some(path) => {
                return Err(Error::new("--like and --snapshot cannot both read stdin")
                    .hint("save one of the snapshots in a file"));
            }
            Some(Like::Snapshot(path)) => {
                Some(LikeSnapshot::read(path, settings, &self.nodes, self.references.fields())?)
            }
            _ => None,
        };
        let mut source = Source::open(connection, self.snapshot.as_deref(), settings, invocation).await?;
        let (like_version, references) = match &self.like {
            Some(Like::Node(name)) => self
                .references_like(name, &mut source, settings)
                .await
                .map(|(it, like)| (Some(it), Some(like)))?,
            _ => (None, references),
        };
        let references = references.as_ref();
        let States { active_only, files_only } = self.states;
        let asked = Asked { disk: !active_only, active: !files_only, masked: self.snapshot.is_some() };
        let mut fleet = FleetDiff::new(asked);
        fleet.upgrade = upgrade;
        fleet.accepted = settings.accept.clone();
        let mut comparer = Comparer { references, earlier: earlier.as_mut(), settings, fleet: &mut fleet };
        let records = match &mut source {
            Source::Snapshot(file) => self.compare_snapshot(file, &mut comparer)?,
            Source::Cluster(cluster, _) => self.compare_cluster(cluster, &mut comparer, invocation).await?,
        };

        let nodes = fleet.finish();
        let compared = [asked.disk.then_some("disk"), asked.active.then_some("active")];
        let report = DiffReport {
            context: source.context(),
            snapshot_taken_at: source.snapshot_taken_at(),
            references: earlier.as_ref().map(|it| &it.origin).or(references.map(|it| &it.origin)),
            like: earlier.as_ref().map(|it| it.report(&nodes, &self.nodes)),
            upgrade_to: upgrade.map(|version| version.to_string()),
            mode: if self.like.is_some() { Match::All } else { settings.mode },
            compared: compared.into_iter().flatten().collect(),
            summary: Summary::of(&nodes),
            nodes: Nodes { all: &nodes, invocation },
        };
        self.print(&report, &records)?;
        for missing in report.like.iter().map(|it| &it.missing_classes).filter(|it| !it.is_empty()) {
            ui::warning(&format!("these classes of the snapshot have no node now: {}", some_names(missing)));
        }
        let idle = references
            .filter(|_| self.like.is_none())
            .map(|it| idle_exceptions(it, &nodes, asked, !self.nodes.is_chosen()));
        idle.iter().flatten().for_each(|warning| ui::warning(warning));
        let is_other_version = |version: &str| {
            like_version.is_some_and(|like_version| {
                version.parse().is_ok_and(|it: Version| it.minor != like_version.minor)
            })
        };
        let others: Vec<_> = nodes
            .iter()
            .filter(|node| is_other_version(&node.kubelet_version))
            .map(|node| &node.name)
            .collect();
        if !others.is_empty() {
            ui::warning(&format!(
                "these nodes run another kubelet version, so differences in defaults are not shown: {}",
                some_names(&others)
            ));
        }
        let tolerated = self.max_unknown.or(settings.max_unknown).map_or(0, |it| it.of(nodes.len()));
        Ok(exit_code(report.summary, tolerated))
    }

    /// Builds the references for `--like`. Also returns the kubelet version of that node.
    async fn references_like(
        &self,
        name: &str,
        source: &mut Source<'_>,
        settings: &Settings,
    ) -> Result<(Version, References)> {
        let read = source.active(&NodeArgs::named(name), |info, active| (info, active)).await?;
        let Some((info, active)) = read.into_iter().next() else { return Err(self.nodes.matches_none()) };
        let active = active.as_result().map_err(|reason| {
            Error::new(format!("could not read the running configuration of {name}: {reason}"))
                .hint("compare with another node")
        })?;
        let version = info.version();
        let sample = Sample::new(info, active)?;
        let text = sample.reference()?;
        Ok((version, References::like(name, &text, &sample.secrets, settings, self.references.fields())?))
    }

    async fn compare_cluster(
        &self,
        cluster: &Cluster,
        comparer: &mut Comparer<'_, '_>,
        invocation: &Invocation,
    ) -> Result<ClusterRecords> {
        let settings = comparer.settings;
        let nodes = self.nodes.select(cluster, settings).await?;
        let mut records =
            ClusterRecords { unfinished: nodes.iter().filter_map(unfinished).collect(), quarantined: None };
        if self.output == Some(Output::Prometheus) {
            match async { Records::locate(cluster, &nodes).await?.quarantine().await }.await {
                Ok(entries) => records.quarantined = Some(entries.len()),
                Err(error) => ui::warning(&format!("the quarantine could not be read: {error}")),
            }
        }
        let mut assigned = Vec::with_capacity(nodes.len());
        for node in nodes {
            assigned.extend(comparer.assign(&node)?.map(|desired| (node, desired)));
        }
        if !self.states.active_only {
            let (services, version) = tokio::join!(cluster.service_addresses(), cluster.server_version());
            comparer.fleet.services = Some(services);
            comparer.fleet.server_version = version;
        }
        let add = |state: NodeState, desired: Option<Desired>| comparer.add(&state, desired.as_ref());
        scan_all(&self.pods.scan(cluster, settings, self.states), invocation, assigned, add).await?;
        Ok(records)
    }

    fn compare_snapshot(
        &self,
        file: &mut SnapshotFile<'_>,
        comparer: &mut Comparer<'_, '_>,
    ) -> Result<ClusterRecords> {
        comparer.fleet.services = Some(file.head.service_addresses.clone());
        comparer.fleet.server_version = file.head.server_version.clone();
        let mut records = ClusterRecords { unfinished: Vec::new(), quarantined: None };
        file.each_node(&self.nodes, |node| {
            records.unfinished.extend(unfinished(&node.info));
            if let Some(desired) = comparer.assign(&node.info)? {
                comparer.add(&node.into_state(), desired.as_ref());
            }
            Ok(())
        })?;
        Ok(records)
    }

    fn print(&self, report: &DiffReport<'_>, records: &ClusterRecords) -> Result<()> {
        let external = ExternalDiff::from_environment().filter(|_| !self.states.active_only);
        match (self.output, external) {
            (Some(Output::Json), _) => ui::result(&Format::Json.document(Document::DiffReport(report))?),
            (Some(Output::Yaml), _) => ui::result(&Format::Yaml.document(Document::DiffReport(report))?),
            (Some(Output::Wide), _) => ui::report(&report.wide()),
            (Some(Output::Markdown), _) => ui::result(&report.markdown()),
            (Some(Output::Prometheus), _) => ui::result(&report.prometheus(records, Timestamp::now())),
            (Some(Output::Name), _) => {
                ui::result(&report.names());
                report.remarks().iter().for_each(|remark| ui::note(remark));
            }
            (None, Some(external)) => {
                // Files alone would not show a flag or a pending restart.
                ui::note(&report.text());
                external.show(report.nodes.all)?;
            }
            (None, None) if self.unified => {
                ui::note(&report.heading());
                ui::result(&report.patches());
                ui::note(&(report.remarks().concat() + &report.totals()));
            }
            (None, None) => ui::report(&report.text()),
        }
        Ok(())
    }
}

/// The node's name, if its last change is unfinished.
fn unfinished(node: &NodeInfo) -> Option<String> {
    (!change::Summary::annotated(node)?.is_ok_and(|it| it.closed)).then(|| node.name.clone())
}

/// Compares nodes with references, with an earlier snapshot, or with neither.
struct Comparer<'a, 'b> {
    references: Option<&'a References>,
    earlier: Option<&'a mut LikeSnapshot<'b>>,
    settings: &'a Settings,
    fleet: &'a mut FleetDiff,
}

impl Comparer<'_, '_> {
    /// The node's reference, if references are used. A skipped node is added to the fleet and gives `None`.
    fn assign(&mut self, node: &NodeInfo) -> Result<Option<Option<Desired>>> {
        let reason = match self.references.map(|references| references.assign(node)).transpose()? {
            Some(Assignment::Desired(desired)) => return Ok(Some(Some(desired))),
            Some(Assignment::Skipped(reason)) => Some(reason),
            None => self.earlier.as_mut().and_then(|earlier| earlier.lacks(node)),
        };
        let Some(reason) = reason else { return Ok(Some(None)) };
        self.fleet.skip(node, self.settings.class_of(node), reason);
        Ok(None)
    }

    fn add(&mut self, state: &NodeState, desired: Option<&Desired>) {
        match &mut self.earlier {
            Some(earlier) => earlier.compare(state, self.fleet),
            None => self.fleet.add(state, self.settings.class_of(&state.info), desired),
        }
    }
}

/// A run that could read no node fails, whatever `--max-unknown` allows.
fn exit_code(summary: Summary, tolerated: usize) -> u8 {
    if summary.unknown + summary.skipped > tolerated || summary.in_sync + summary.drift_detected == 0 {
        NOT_KNOWN
    } else if summary.drift_detected > 0 {
        DRIFT
    } else {
        IN_SYNC
    }
}
