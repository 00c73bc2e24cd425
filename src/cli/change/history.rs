use std::time::Duration;

use serde_json::json;

use crate::cli::inspect::{PodArgs, tidily};
use crate::cli::{ConnectionArgs, ui};
use crate::cluster::client::{Cluster, node_name};
use crate::error::{Error, Result};
use crate::executor::pod::{ExecError, Executor};
use crate::executor::transaction::{History, NODE};
use crate::kubelet;
use crate::record::change::{Journal, Revision};
use crate::record::node::{Content, NodeInfo};
use crate::reference::folder::Settings;
use crate::report::document::Format;
use crate::report::operation as text;

const READ: Duration = Duration::from_secs(30);

/// List the cluster's operations, or one node's revisions
///
/// A node's history is read from the node itself, through a debug Pod. It keeps ten revisions, and the
/// last-known-good always.
#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = node_name)]
    node: Option<String>,

    /// Show this revision in detail, with its file
    #[arg(long, value_name = "N", requires = "node")]
    revision: Option<u32>,

    /// Print a report for programs
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,

    #[command(flatten)]
    pods: PodArgs,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Result<u8> {
        let settings = Settings::here()?;
        let cluster = connection.connect_with(&settings).await?;
        let report = match &self.node {
            None => self.operations(&cluster).await?,
            Some(name) => {
                let node =
                    super::named(&cluster, std::slice::from_ref(name)).await?.pop().unwrap_or_default();
                let executor = self.pods.executor(&cluster, &settings, 2 * READ);
                let history = tidily(&executor, self.read(&executor, &node)).await?.map_err(|error| {
                    Error::new(format!(
                        "the history of {name} is on the node, and could not be read: {error}"
                    ))
                    .hint(format!("its last change is in: kubectl kubeletcfg status {name}"))
                })?;
                self.revisions(name, &history)?
            }
        };
        ui::result(&report);
        Ok(0)
    }

    async fn operations(&self, cluster: &Cluster) -> Result<String> {
        let operations = cluster.operations().await?;
        match self.output {
            Some(format) => format.document("OperationList", &json!({"operations": operations})),
            None if operations.is_empty() => {
                ui::note(&format!("No operation is on record in namespace {}.", cluster.namespace()));
                Ok(String::new())
            }
            None => Ok(text::operations(&operations)),
        }
    }

    async fn read(&self, executor: &Executor, node: &NodeInfo) -> Result<History, ExecError> {
        let pod = executor.start(node).await?;
        let history = NODE.history(&[]).send(&pod, READ).await?;
        match history.journal.as_ref().ok().and_then(|journal| journal.revision(self.revision?)) {
            Some(revision) => NODE.history(&[&revision.sha256]).send(&pod, READ).await,
            None => Ok(history),
        }
    }

    fn revisions(&self, node: &str, history: &History) -> Result<String> {
        let journal = history
            .journal
            .as_ref()
            .map_err(|cause| Error::new(format!("the journal of {node} cannot be read: {cause}")))?;
        let document = |revisions: &[Revision], content: Option<&str>| {
            let good = journal.last_known_good().map(|good| good.number);
            json!({"node": node, "lastKnownGood": good, "revisions": revisions, "content": content})
        };
        let Some(number) = self.revision else {
            return match self.output {
                Some(format) => format.document("NodeHistory", &document(journal.revisions(), None)),
                None if *journal == Journal::default() => {
                    ui::note(&format!("{node} has no history: no change has been made to it."));
                    Ok(String::new())
                }
                None => Ok(text::revisions(journal)),
            };
        };
        let revision = journal.revision(number).ok_or_else(|| {
            Error::new(format!("{node} has no revision {number}"))
                .hint(format!("list them with: kubectl kubeletcfg history {node}"))
        })?;
        let file = match history.file(&revision.sha256) {
            Some(Content::Present { bytes, .. }) => Ok(kubelet::mask_file(&bytes)),
            Some(Content::Absent) => Err("there was no file"),
            None => Err("the node's copy is missing or damaged"),
        };
        let file = file.as_deref().map_err(|reason| *reason);
        match self.output {
            Some(format) => {
                format.document("NodeHistory", &document(std::slice::from_ref(revision), file.ok()))
            }
            None => Ok(text::revision(journal, revision, file)),
        }
    }
}
