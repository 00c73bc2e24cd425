use crate::cli::arguments::ConnectionArgs;
use crate::cli::saved::{self, Saved};
use crate::cli::ui;
use crate::cluster::{Failure, node_name};
use crate::error::Result;
use crate::record::change::Summary;
use crate::record::node::NodeInfo;
use crate::report::document::{Document, Format};
use crate::report::operation::Runbook;

const CLUSTER: &str = "the cluster's record";

/// Print what to do on a node whose kubelet cannot be reached
///
/// The commands are for SSH or a console. They come from the cluster's record of the node's last change,
/// or from the copy that was saved on this machine before it, so the API server need not answer. For a
/// node that was never changed, the procedure is a general one.
#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = node_name)]
    node: String,

    /// Print a script, or a report for programs
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Output>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    /// For `ssh NODE sudo sh`: it restores, and never confirms
    Script,
    Json,
    Yaml,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Result<u8> {
        let name = &self.node;
        let (node, copy) = self.look_up(connection).await?;
        let recorded = node.as_ref().and_then(Summary::annotated).and_then(|recorded| {
            recorded
                .inspect_err(|cause| ui::warning(&format!("the cluster's record cannot be read: {cause}")))
                .ok()
        });
        let change = match (&recorded, &copy) {
            (Some(recorded), Some(copy)) if copy.supersedes(recorded) => Some((copy, saved::SOURCE)),
            (Some(recorded), _) => Some((recorded, CLUSTER)),
            (None, copy) => copy.as_ref().map(|copy| (copy, saved::SOURCE)),
        };
        let runbook = Runbook { name, node: node.as_ref(), change };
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

    /// This is needed most when least works, so only a node that is known not to exist is an error.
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
