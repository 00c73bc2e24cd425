use std::collections::BTreeMap;

use super::INCOMPLETE;
use crate::cli::arguments::{ClassArgs, ConnectionArgs, PodArgs, ReferenceArgs};
use crate::cli::interrupt::with_pod_cleanup;
use crate::cli::ui;
use crate::cluster::node_name;
use crate::drift::{self, Findings, FutureStart, KnownGood, States, Target};
use crate::error::{Error, Result};
use crate::kubelet::FieldPath;
use crate::node::DebugPod;
use crate::node::guard::NODE;
use crate::record::change::StartConditions;
use crate::record::node::{Files, HostState, NodeInfo, NodeState};
use crate::reference::directory::Assignment;
use crate::report::diff::NodeStates;
use crate::report::document::{Document, Format};
use crate::report::hazards;
use crate::report::invocation::Invocation;
use crate::scan::{self, Scan};

/// Show one node's configuration and the source of each value
///
/// Shows up to four states side by side: desired (the reference, if there is one), disk (what a restart would
/// load), active (what is running now) and last-known-good. Fields that have their default value in all
/// states are hidden.
///
/// Exits with 2 if the files or /configz could not be read.
#[derive(clap::Args)]
pub struct Args {
    /// The node's name
    #[arg(value_parser = node_name)]
    node: String,

    /// Also show the fields that have their default value
    #[arg(long)]
    all_fields: bool,

    /// Print a machine-readable report
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,

    #[command(flatten)]
    states: scan::States,

    #[command(flatten)]
    references: ReferenceArgs,

    #[command(flatten)]
    class: ClassArgs,

    #[command(flatten)]
    pods: PodArgs,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs, invocation: &mut Invocation) -> Result<u8> {
        let references = self.references.load_whole_if_any(&self.class, invocation)?;
        let settings = self.class.settings_of(references.as_ref())?;
        let cluster = connection.connect_with(&settings).await?;
        let info = cluster.named_node(&self.node).await?;
        let mut unknown = BTreeMap::new();
        let desired = match references.as_ref().map(|references| references.assign(&info)).transpose()? {
            Some(Assignment::Desired(desired)) => Some(desired),
            Some(Assignment::Skipped(reason)) => {
                unknown.insert("desired", reason);
                None
            }
            None => None,
        };

        let scan = self.pods.scan(&cluster, &settings, self.states);
        let (state, known_good) = with_pod_cleanup(&scan.debug_pods, invocation, read(&scan, info)).await?;
        let host = state.host.seen();
        unknown.extend(state.host.as_result().err().map(|reason| ("disk", reason.to_owned())));
        unknown.extend(state.active.as_result().err().map(|reason| ("active", reason.to_owned())));
        unknown.extend(known_good.as_ref().err().map(|reason| ("lastKnownGood", reason.clone())));
        let known_good = known_good.unwrap_or_default();
        let good_config = known_good.as_ref().and_then(|good| good.config.as_deref());
        let fields =
            States::of(&state, desired.as_ref(), good_config, self.references.fields(), self.all_fields);
        let is_shown = |field: &&FieldPath| fields.iter().any(|it| it.row.path.starts_with(field.name()));
        if let Some(field) = self.references.fields().iter().find(|field| !is_shown(field)) {
            return Err(Error::new(format!("this kubelet has no field {field}"))
                .hint("list the fields with --all-fields"));
        }

        let services = if host.is_some() { Some(cluster.service_addresses().await) } else { None };
        let server = cluster.server_version().await;
        let active = state.active.seen().map(AsRef::as_ref);
        let findings = host.map(|host| {
            let start = FutureStart::of_disk(&state.info, host, active, None);
            start.with_skew(start.judge(&state.info, host, services.as_ref()), &state.info, &server)
        });
        let findings =
            findings.or_else(|| Some(Findings::of_active(&state.info, active?))).unwrap_or_default();
        let findings = findings.accepting(&settings.accept, &state.info).with_commands(active);
        let config = host.and_then(|host| host.config.as_ref());
        let drop_ins = host.iter().flat_map(|host| &host.drop_ins).flat_map(|drop_ins| &drop_ins.files);
        let report = NodeStates {
            context: cluster.context(),
            name: &state.info.name,
            class: settings.class_of(&state.info),
            ready: state.info.ready(),
            kubelet_version: &state.info.kubelet_version,
            references: references.as_ref().map(|references| &references.origin),
            unit: host.and_then(|host| Some(host.unit.as_ref()?.name.as_str())),
            config_path: config.map(|file| file.path.as_str()),
            actual_sha256: config.and_then(|file| file.content.sha256()),
            drop_ins: drop_ins.map(|file| file.path.as_str()).collect(),
            last_known_good: known_good.as_ref(),
            unknown,
            hazards: Some(hazards::entries(&findings.hazards, &[], invocation))
                .filter(|it| host.is_some() || !it.is_empty()),
            unjudged_hazards: [&findings.doubts[..], &findings.unjudged].concat(),
            notes: host.map(|host| drift::disk_notes(&state.info, host)).unwrap_or_default(),
            fields,
        };
        ui::present(self.output, Document::NodeReport(&report), || {
            report.text(&findings.hazards, invocation)
        })?;
        Ok(if self.states.gaps(&state).is_empty() { 0 } else { INCOMPLETE })
    }
}

async fn read(scan: &Scan, info: NodeInfo) -> (NodeState, Result<Option<KnownGood>, String>) {
    let (state, pod) = scan.read(info).await;
    let known_good = match (state.host.as_result(), pod) {
        // The plugin cannot have changed a node that has no shell.
        (Ok(host), Some(pod)) if host.facts.has_shell => known_good(&pod, &state.info, host).await,
        (Ok(_), _) => Ok(None),
        (Err(reason), _) => Err(reason.to_owned()),
    };
    (state, known_good)
}

async fn known_good(pod: &DebugPod, info: &NodeInfo, host: &HostState) -> Result<Option<KnownGood>, String> {
    let history = NODE.history().send(pod).await.map_err(|error| error.to_string())?;
    let history =
        history.map_err(|cause| format!("the node's journal cannot be read: {cause}"))?.of_node(&info.name);
    let Some(revision) = history.journal.last_known_good() else { return Ok(None) };
    let copies = revision.files.iter().map(|file| Some((file.path.clone(), history.file(&file.sha256)?)));
    let files: Files = (copies.collect::<Option<_>>())
        .ok_or_else(|| format!("the node's copy of revision {} is damaged or missing", revision.number))?;
    let sha256 = files.first().and_then(|(_, content)| content.sha256()).map(str::to_owned);
    let loaded = Target::of_files(info, host, files).ok().and_then(|target| target.expected.ok());
    Ok(Some(KnownGood {
        revision: revision.number,
        sha256,
        stale: revision.surroundings.changed_in(&StartConditions::of(info, host, &revision.paths())),
        config: loaded.map(|effective| effective.in_effect().configz().clone().into()),
    }))
}
