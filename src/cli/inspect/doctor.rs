use futures::future::try_join_all;

use super::survey::{StateArgs, Survey};
use super::{NodeArgs, PodArgs};
use crate::cli::{ConnectionArgs, ui};
use crate::cluster::client::{Access, ApiError, Cluster};
use crate::drift::NoTarget;
use crate::error::Result;

use crate::plan;
use crate::record::node::NodeState;
use crate::report::diff::{Check, DoctorReport, NodeCheck};
use crate::report::document::Format;

const FAULTS_FOUND: u8 = 1;

const MANIFEST: [&str; 4] = [
    include_str!("../../../plugin-manifest/namespace.yaml"),
    include_str!("../../../plugin-manifest/viewer.yaml"),
    include_str!("../../../plugin-manifest/reader.yaml"),
    include_str!("../../../plugin-manifest/operator.yaml"),
];

#[derive(Clone, Copy)]
enum Place {
    Cluster,
    OurNamespace,
    Namespace(&'static str),
}

/// Where, on which resource, and which verbs.
type Needs = [(Place, &'static str, &'static [&'static str])];

const LEASES: &str = "leases.coordination.k8s.io";

const READING: &Needs = &[
    (Place::Cluster, "nodes", &["get", "list"]),
    (Place::Cluster, "nodes/proxy", &["get"]),
    (Place::OurNamespace, "pods", &["create", "get", "list", "delete"]),
    (Place::OurNamespace, "pods/exec", &["get", "create"]),
    (Place::OurNamespace, "configmaps", &["get", "list"]),
];

const CHANGING: &Needs = &[
    (Place::Cluster, "nodes", &["patch"]),
    (Place::Cluster, "pods", &["list"]),
    (Place::Cluster, "events", &["list"]),
    (Place::Namespace("default"), "events", &["create"]),
    (Place::Namespace("kube-node-lease"), LEASES, &["get"]),
    (Place::OurNamespace, "configmaps", &["create", "patch", "delete"]),
    (Place::OurNamespace, LEASES, &["get", "create", "update", "delete"]),
];

/// Check access, admission and the image, and tell what can be read and changed on each node
///
/// Starts a debug Pod on every chosen node, and changes none. Exits 1 if something stands in the way of
/// reading. What only stands in the way of changing is reported, and is no fault.
#[derive(clap::Args)]
pub struct Args {
    /// Print the namespace and the roles that the plugin needs, for `kubectl apply -f -`
    #[arg(long, conflicts_with = "output")]
    print_manifest: bool,

    /// Print a report for programs
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,

    #[command(flatten)]
    nodes: NodeArgs,

    #[command(flatten)]
    pods: PodArgs,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Result<u8> {
        if self.print_manifest {
            ui::result(&MANIFEST.join("---\n"));
            return Ok(0);
        }
        let settings = self.nodes.class.settings()?;
        let cluster = connection.connect_with(&settings).await?;
        let (reading, changing) = tokio::try_join!(access(&cluster, READING), access(&cluster, CHANGING))?;
        let chosen = match self.nodes.select(&cluster, &settings).await {
            // The report names the access that is missing.
            Err(error) if !reading.ok && error.cause.contains("forbidden") => Vec::new(),
            chosen => chosen?,
        };

        let survey = Survey::new(&cluster, &settings, &self.pods, StateArgs::default());
        let admission = match chosen.first() {
            Some(node) => survey.executor.admission(node).await.map_err(|error| error.to_string()),
            None => Err("not tried, since the nodes cannot be listed".to_owned()),
        };
        let mut nodes = Vec::new();
        survey.each(chosen, |info| survey.read(info), |state| nodes.push(check_node(&state))).await?;
        nodes.sort_by(|a, b| a.name.cmp(&b.name));

        let can_read =
            reading.ok && admission.is_ok() && nodes.iter().all(|node| node.configz.ok && node.files.ok);
        let report = DoctorReport {
            context: cluster.context(),
            namespace: cluster.namespace(),
            read_access: reading,
            change_access: changing,
            admission: admission.into(),
            nodes,
        };
        ui::result(&match self.output {
            Some(format) => format.document("DoctorReport", &report)?,
            None => report.text(),
        });
        Ok(if can_read { 0 } else { FAULTS_FOUND })
    }
}

async fn access(cluster: &Cluster, needs: &Needs) -> Result<Check> {
    let reviews = needs.iter().map(|&(place, resource, verbs)| async move {
        let namespace = match place {
            Place::Cluster => None,
            Place::OurNamespace => Some(cluster.namespace()),
            Place::Namespace(name) => Some(name),
        };
        let wanted: Vec<_> = verbs.iter().map(|verb| Access::new(verb, resource)).collect();
        let denied: Vec<_> = cluster.denied(&wanted, namespace).await?.iter().map(|it| it.verb).collect();
        let place = namespace.map(|name| format!(" in namespace {name}")).unwrap_or_default();
        Ok::<_, ApiError>((!denied.is_empty()).then(|| format!("{} {resource}{place}", denied.join(", "))))
    });
    let missing: Vec<String> = try_join_all(reviews).await?.into_iter().flatten().collect();
    Ok(if missing.is_empty() { Ok(()) } else { Err(format!("you may not {}", missing.join("; "))) }.into())
}

fn check_node(state: &NodeState) -> NodeCheck {
    let obstacle = plan::not_ours(state).map(|finding| finding.detail).or_else(|| match state.host.seen() {
        Some(host) => host.config.is_none().then(|| NoTarget::NoConfigFlag.to_string()),
        None => Some("its files cannot be read".to_owned()),
    });
    let obstacle =
        obstacle.or_else(|| state.active.seen().is_none().then(|| "no change could be verified".to_owned()));
    NodeCheck {
        name: state.info.name.clone(),
        configz: state.active.as_result().map(drop).map_err(str::to_owned).into(),
        files: state.host.as_result().map(drop).map_err(str::to_owned).into(),
        change: obstacle.map_or(Ok(()), Err).into(),
    }
}
