use crate::cli::arguments::ConnectionArgs;
use crate::cli::saved_runbook::{self, Saved};
use crate::cli::ui;
use crate::cluster::{Failure, node_name};
use crate::error::Result;
use crate::record::change::Summary;
use crate::record::node::NodeInfo;
use crate::report::document::{Document, Format};
use crate::report::invocation::Invocation;
use crate::report::operation::Runbook;

const CLUSTER: &str = "the cluster's record";

/// Print the steps to recover a node whose kubelet is unreachable
///
/// Send the script from `-o script` to the node over SSH. It finds the cause first. If files are the cause, it
/// saves them aside and restores the last-known-good. If that does not help, it puts back what it found. It
/// exits with 0 only if it saw the kubelet run and reach the API server.
///
/// This command also works when the API server is down, and for a node that the plugin has never changed.
#[derive(clap::Args)]
pub struct Args {
    /// The node's name
    #[arg(value_parser = node_name)]
    node: String,

    /// Print a script or a machine-readable report
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Output>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    /// A script for `ssh NODE sudo sh`. It never confirms a change
    Script,
    Json,
    Yaml,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs, invocation: &Invocation) -> Result<u8> {
        let name = &self.node;
        let (node, copy) = self.look_up(connection).await?;
        let recorded = node.as_ref().and_then(Summary::annotated).and_then(|recorded| {
            recorded
                .inspect_err(|cause| ui::warning(&format!("the cluster's record cannot be read: {cause}")))
                .ok()
        });
        let change = match (&recorded, &copy) {
            (Some(recorded), Some(copy)) if copy.supersedes(recorded) => Some((copy, saved_runbook::SOURCE)),
            (Some(recorded), _) => Some((recorded, CLUSTER)),
            (None, copy) => copy.as_ref().map(|copy| (copy, saved_runbook::SOURCE)),
        };
        let runbook = Runbook { name, node: node.as_ref(), change, invocation };
        let last_change = change.map(|(it, _)| it);
        let document = || Document::Runbook { node: name, last_change, text: runbook.to_string() };
        ui::result(&match self.output {
            None => runbook.to_string(),
            Some(Output::Script) => runbook.script(),
            Some(Output::Json) => Format::Json.document(document())?,
            Some(Output::Yaml) => Format::Yaml.document(document())?,
        });
        Ok(0)
    }

    /// The runbook is needed during outages, so the only error is a node that is known not to exist.
    async fn look_up(&self, connection: &ConnectionArgs) -> Result<(Option<NodeInfo>, Option<Summary>)> {
        let name = &self.node;
        // With a namespace given, connecting makes no request.
        let cluster = match connection.connect(Some("default")).await {
            Ok(cluster) => cluster,
            Err(error) => {
                ui::warning(&format!("the cluster's record was not read: {error}"));
                return Ok((None, Saved::load_from_any_cluster(name)));
            }
        };
        let copy = Saved::for_server(&cluster.identity().server).load(name);
        match cluster.node(name).await {
            // A change is annotated before it starts, so this copy is from an earlier Node of the same name.
            Ok(node) if Summary::annotated(&node).is_none() => Ok((Some(node), None)),
            Ok(node) => Ok((Some(node), copy)),
            Err(error) if error.failure == Failure::NotFound && copy.is_none() => {
                Err(cluster.no_such_node(name))
            }
            Err(error) => {
                ui::warning(&format!("the cluster's record was not read: {error}"));
                Ok((None, copy))
            }
        }
    }
}
