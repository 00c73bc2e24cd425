use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::ProgressStyle;
use jiff::Timestamp;
use tokio::time::{Instant, sleep_until};

use super::{FAULTS_FOUND, INCOMPLETE};
use crate::audit::{self, Fleet, Intake, Node, Reader};
use crate::cli::arguments::{ConnectionArgs, NodeArgs, PodArgs};
use crate::cli::interrupt::{reading_bar, stop_signal, with_pod_cleanup};
use crate::cli::source::Source;
use crate::cli::ui;
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::reference::directory::{SETTINGS_FILE, Settings, parse_duration};
use crate::report::audit::{AuditReport, Scope, window_in_words};
use crate::report::document::{Document, Format};
use crate::report::invocation::Invocation;
use crate::scan::States;

/// A kubelet refreshes its figures every 10 to 15 seconds.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(15);
const LONGEST_INTERVAL: Duration = Duration::from_secs(60);

/// Find what is wrong with the kubelets, and what to set
///
/// Checks each running kubelet for an open API, for reservations and thresholds that do not fit what its
/// node uses, for valid settings that behave badly, and for values that differ from its class. It needs no
/// reference, changes nothing, and creates no Pod unless you add --files.
///
/// Exits with 0 if there is nothing above advice, 1 if there is a fatal or harmful finding, and 2 on an error
/// or if a node could not be read.
#[derive(clap::Args)]
pub struct Args {
    /// Output format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Output>,
    /// Measure for this long, such as 30m, and judge the peaks. Ctrl-C ends the sample early [default: measure
    /// once]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, conflicts_with = "snapshot")]
    sample: Option<Duration>,
    /// Also check the files, the flags, the next restart and the next boot, with a debug Pod on each node
    #[arg(long)]
    files: bool,
    /// Read the nodes from this snapshot instead of a cluster
    #[arg(long, value_name = "FILE")]
    snapshot: Option<PathBuf>,
    #[command(flatten)]
    nodes: NodeArgs,
    #[command(flatten)]
    pods: PodArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Json,
    Yaml,
    /// Also explain the advice, and show the measurements
    Wide,
    /// Markdown for an issue or a pull request
    Markdown,
    /// Metrics in the Prometheus text format
    Prometheus,
    /// The fixes, as a reference for apply -f
    Reference,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs, invocation: &mut Invocation) -> Result<u8> {
        let settings = self.nodes.class.settings()?;
        settings.expired().iter().for_each(|message| ui::warning(message));
        let mut source = Source::open(connection, self.snapshot.as_deref(), &settings, invocation).await?;
        let (nodes, window, server_version) = match &mut source {
            Source::Cluster(cluster, _) => {
                let (read, version) =
                    tokio::join!(self.read(cluster, &settings, invocation), cluster.server_version());
                read.map(|(nodes, window)| (nodes, window, version))?
            }
            Source::Snapshot(file) => {
                let services = self.files.then(|| file.head.service_addresses.clone());
                let mut intake = Intake::default();
                let mut nodes = Vec::new();
                file.each_node(&self.nodes, |node| {
                    nodes.push(intake.recorded(node, services.as_ref()));
                    Ok(())
                })?;
                (nodes, Duration::ZERO, file.head.server_version.clone())
            }
        };
        let fleet = Fleet::new(nodes, &settings);
        let audited = audit::audit(&fleet, &settings, &server_version, window);
        let scope = Scope {
            context: source.context(),
            snapshot_taken_at: source.snapshot_taken_at(),
            window_seconds: window.as_secs(),
            files_checked: self.files,
        };
        let report = AuditReport::new(scope, &fleet, &audited, invocation);
        self.print(&report, &settings)?;
        Ok(match report.summary {
            summary if summary.unread > 0 => INCOMPLETE,
            summary if summary.fatal + summary.harmful > 0 => FAULTS_FOUND,
            _ => 0,
        })
    }

    /// Also returns how long the nodes were measured.
    async fn read(
        &self,
        cluster: &Cluster,
        settings: &Settings,
        invocation: &Invocation,
    ) -> Result<(Vec<Node>, Duration)> {
        let chosen = self.nodes.select(cluster, settings).await?;
        let mut reader =
            Reader { cluster, concurrency: self.pods.concurrency(settings), intake: Intake::default() };
        let bar = reading_bar(chosen.len());
        let mut nodes = reader.kubelets(chosen, move || bar.inc(1)).await;
        let window = self
            .sample
            .filter(|window| !window.is_zero() && nodes.iter().any(|node| node.config.seen().is_some()));
        let window = match window {
            Some(window) => sample(&reader, &mut nodes, window).await,
            None => Duration::ZERO,
        };
        // The signal handlers of a sample stay installed, so a later signal must be handled too.
        tokio::select! {
            () = reader.pods(&mut nodes) => {}
            () = stop_signal(), if !window.is_zero() => return Err(Error::new("interrupted")),
        }
        if self.files {
            let scan = self.pods.scan(cluster, settings, States::default());
            let bar = reading_bar(nodes.len());
            with_pod_cleanup(
                &scan.debug_pods,
                invocation,
                reader.files(&scan, &mut nodes, move || bar.inc(1)),
            )
            .await?;
        }
        Ok((nodes, window))
    }

    fn print(&self, report: &AuditReport<'_>, settings: &Settings) -> Result<()> {
        match self.output {
            None => ui::report(&report.text(false)),
            Some(Output::Wide) => ui::report(&report.text(true)),
            Some(Output::Json) => ui::result(&Format::Json.document(Document::AuditReport(report))?),
            Some(Output::Yaml) => ui::result(&Format::Yaml.document(Document::AuditReport(report))?),
            Some(Output::Markdown) => ui::result(&report.markdown()),
            Some(Output::Prometheus) => ui::result(&report.prometheus(Timestamp::now())),
            Some(Output::Reference) => {
                let has_classes = settings.class_label.is_some() || settings.default_class.is_some();
                let beside_classes = has_classes && Path::new(SETTINGS_FILE).exists();
                ui::result(&report.reference(!self.nodes.is_chosen(), beside_classes));
                ui::note(&report.left_out_of_reference());
            }
        }
        Ok(())
    }
}

/// Samples until the window ends or a signal arrives, and returns how long that was.
async fn sample(reader: &Reader<'_>, nodes: &mut [Node], window: Duration) -> Duration {
    let interval = (window / 40).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
    let rounds = window.as_millis().div_ceil(interval.as_millis()) as usize;
    let began = Instant::now();
    let end = began + window;
    let mut measured = Duration::ZERO;
    let work = async {
        ui::note(&format!(
            "Sampling for {}. Press Ctrl-C to end the sample early.",
            window_in_words(window.as_secs())
        ));
        let bar = reading_bar(rounds);
        let style = ProgressStyle::with_template("Sampling [{bar:30}] {pos}/{len} {elapsed}");
        bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> "));
        let mut due = began;
        while due < end {
            // A round that takes longer than the interval delays the next one.
            due = (due + interval).max(Instant::now()).min(end);
            sleep_until(due).await;
            reader.sample(nodes).await;
            measured = due - began;
            bar.inc(1);
        }
    };
    tokio::select! {
        biased;
        () = stop_signal() => {}
        () = work => {}
    }
    measured
}
