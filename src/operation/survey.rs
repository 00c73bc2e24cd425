//! Gets onto a node and reads it: its files, its `/configz` and its history.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::link::Link;
use super::{Event, NodeReport, Operation, Reach};
use crate::cluster::client::Failure;
use crate::cluster::records::last_change;
use crate::executor::pod::ExecError;
use crate::executor::transaction::History;
use crate::plan::{Gate, not_ours};
use crate::record::change::{FileHash, Journal, Kind, Outcome, STATE_DIR, Summary, Unreadable};
use crate::record::node::{Content, HostState, NodeInfo, NodeState};
use crate::record::reading::Reading;

/// A kubelet that somebody has just recovered by hand needs a moment.
const GRACE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(1);

/// A node's report, where the work on it ends early.
pub type Early<T> = Result<T, Box<NodeReport>>;

pub struct Survey {
    pub link: Link,
    pub host: HostState,
    pub history: History,
    pub journal: Journal,
}

impl Operation {
    /// `kind` is `None` for a command that only wants to find out.
    pub(super) async fn survey(&self, node: &NodeInfo, kind: Option<Kind>) -> Early<Survey> {
        let node = &match self.cluster.node(&node.name).await {
            Ok(fresh) => fresh,
            Err(error) if error.failure == Failure::NotFound => {
                return Err(NodeReport::new(node, Outcome::NotStarted, "the node has been deleted").into());
            }
            Err(error) => return Err(NodeReport::error(node, error).into()),
        };
        let unread = || String::from("not read");
        let by_its_object = NodeState {
            info: node.clone(),
            host: Reading::Unknown(unread()),
            active: Reading::Unknown(unread()),
        };
        if let Some(finding) = not_ours(&by_its_object) {
            return Err(NodeReport::stopped_by(node, vec![finding]).into());
        }
        let in_doubt = last_change(node).and_then(Result::ok).filter(Summary::is_in_doubt);
        if in_doubt.is_none() && !node.ready() && matches!(kind, Some(Kind::Apply | Kind::Drill)) {
            return Err(unhealthy(node, "it is not Ready").into());
        }
        let patience = in_doubt.as_ref().filter(|_| self.options.reach == Reach::Change).map(patience);
        let (until, mut told) = (Instant::now() + patience.unwrap_or_default(), false);
        loop {
            let error = match self.read(node).await {
                Ok(survey) => return survey,
                Err(error) => error,
            };
            let may_pass = !matches!(
                error,
                ExecError::Refused(_) | ExecError::ImagePull(_) | ExecError::ApiUnreachable(_)
            );
            match &in_doubt {
                Some(summary) if may_pass && Instant::now() < until => {
                    if !std::mem::replace(&mut told, true) {
                        self.observer.tell(&node.name, Event::AwaitingNode(summary));
                    }
                    sleep(RETRY).await;
                }
                _ => return Err(out_of_reach(node, kind, in_doubt.is_some(), &error).into()),
            }
        }
    }

    async fn read(&self, node: &NodeInfo) -> Result<Early<Survey>, ExecError> {
        let (link, host) = Link::open(&self.cluster, &self.executor, node).await?;
        let state = NodeState {
            info: node.clone(),
            host: Reading::Seen(host.clone()),
            active: Reading::Unknown(String::new()),
        };
        if let Some(finding) = not_ours(&state) {
            link.close().await;
            return Ok(Err(NodeReport::stopped_by(node, vec![finding]).into()));
        }
        match link.history(&[]).await.map(|history| (history.journal.clone(), history)) {
            Ok((Ok(journal), history)) => Ok(Ok(Survey { link, host, history, journal })),
            Ok((Err(cause), _)) => {
                link.close().await;
                Ok(Err(unreadable_journal(node, &cause).into()))
            }
            Err(error) => {
                link.close().await;
                Err(error)
            }
        }
    }
}

impl Survey {
    /// Reads the node again, with these stored files.
    pub async fn refresh(&mut self, files: &[&FileHash], host_too: bool) -> Early<()> {
        let node = self.link.node().clone();
        let failed = |error| Box::new(NodeReport::error(&node, error));
        if host_too {
            self.host = self.link.read_host().await.map_err(failed)?;
        }
        self.history = self.link.history(files).await.map_err(failed)?;
        self.journal = self.history.journal.clone().map_err(|cause| unreadable_journal(&node, &cause))?;
        Ok(())
    }
}

/// A file with this hash: one that the kubelet reads now, or else a stored copy.
pub fn copy_of(hash: &FileHash, host: &HostState, history: &History) -> Option<Content> {
    let mut in_use = host.config.iter().chain(host.drop_ins.iter().flat_map(|folder| &folder.files));
    in_use
        .find(|file| *hash == (&file.content).into())
        .map(|file| file.content.clone())
        .or_else(|| history.file(hash))
}

pub fn unhealthy(node: &NodeInfo, why: &str) -> NodeReport {
    NodeReport::new(node, Outcome::Refused, format!("the node is unhealthy and was left alone: {why}"))
}

/// How long the guard of this change may still need to bring the channel back.
fn patience(summary: &Summary) -> Duration {
    let timings = summary.terms.timings;
    let whole = timings.guard_lifetime() + timings.start_timeout;
    let passed = Duration::try_from(Timestamp::now().duration_since(summary.at)).unwrap_or_default();
    let guarded = summary.terms.guard_restores && !summary.closed;
    GRACE.max(if guarded { whole.saturating_sub(passed) } else { Duration::ZERO })
}

fn out_of_reach(node: &NodeInfo, kind: Option<Kind>, in_doubt: bool, error: &ExecError) -> NodeReport {
    match error {
        ExecError::Unsupported(reason) if !in_doubt => {
            NodeReport::stopped_by(node, vec![Gate::Unsupported.because(reason)])
        }
        ExecError::Refused(_) | ExecError::ImagePull(_) | ExecError::ApiUnreachable(_) => {
            NodeReport::error(node, error)
        }
        _ if !in_doubt && matches!(kind, Some(Kind::Apply | Kind::Drill)) => {
            unhealthy(node, &error.to_string())
        }
        _ => {
            let stored =
                if node.ready() { ". The Node still says Ready, which is only what was stored" } else { "" };
            let reason =
                format!("the in-cluster channel is gone, so the node's state is not known ({error}){stored}");
            let change = last_change(node).and_then(Result::ok);
            NodeReport { change, needs_runbook: true, ..NodeReport::new(node, Outcome::Unknown, reason) }
        }
    }
}

fn unreadable_journal(node: &NodeInfo, cause: &Unreadable) -> NodeReport {
    let mend = match cause {
        Unreadable::Newer(_) => "upgrade the plugin".to_owned(),
        Unreadable::Damaged(_) => format!("once no change is under way, move {STATE_DIR} aside on the node"),
    };
    NodeReport::new(
        node,
        Outcome::Refused,
        format!("the node's journal was left as it is, since {cause}; {mend}"),
    )
}
