use crate::cli::arguments::{ConnectionArgs, PodArgs};
use crate::cli::interrupt::tidily;
use crate::cli::ui;
use crate::cluster::{Cluster, node_name};
use crate::error::{Error, Result};
use crate::kubelet;
use crate::node::guard::NODE;
use crate::record::change::{History, Journal};
use crate::record::node::Content;
use crate::reference::folder::Settings;
use crate::report::document::{Document, Format};
use crate::report::operation as text;
use crate::scan::States;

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
                let (node, pods) = (
                    cluster.named_node(name).await?,
                    self.pods.scan(&cluster, &settings, States::default()).debug_pods,
                );
                let read =
                    async { NODE.history().send_first(&pods, &node).await.map(|(_, history)| history) };
                let history = tidily(&pods, read).await?.map_err(|error| {
                    Error::new(format!(
                        "the history of {name} is on the node, and could not be read: {error}"
                    ))
                    .hint(format!("its last change is in: kubectl kubeletcfg status {name}"))
                })?;
                let unreadable = |cause| Error::new(format!("the journal of {name} cannot be read: {cause}"));
                self.revisions(name, &history.map_err(unreadable)?)?
            }
        };
        ui::result(&report);
        Ok(0)
    }

    async fn operations(&self, cluster: &Cluster) -> Result<String> {
        let operations = cluster.operations().await?;
        match self.output {
            Some(format) => format.document(Document::OperationList { operations: &operations }),
            None if operations.is_empty() => {
                ui::note(&format!("No operation is on record in namespace {}.", cluster.namespace()));
                Ok(String::new())
            }
            None => Ok(text::operations(&operations)),
        }
    }

    fn revisions(&self, node: &str, history: &History) -> Result<String> {
        let journal = &history.journal;
        let last_known_good = journal.last_known_good().map(|good| good.number);
        let document =
            |revisions, content| Document::NodeHistory { node, last_known_good, revisions, content };
        let Some(number) = self.revision else {
            return match self.output {
                Some(format) => format.document(document(journal.revisions(), None)),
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
            Some(format) => format.document(document(std::slice::from_ref(revision), file.ok())),
            None => Ok(text::revision(journal, revision, file)),
        }
    }
}
