//! Writes down how a change ended: on the node first, then in the cluster.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::sleep;

use super::link::Link;
use super::machine::Conclusion;
use super::{Event, NodeReport, Operation};
use crate::cluster::client::ApiError;
use crate::cluster::records::last_change;
use crate::executor::transaction::NODE;
use crate::record::change::{Change, Ending, Journal, Outcome, Revision, Summary, Surroundings};
use crate::record::node::NodeInfo;

const CLOSE_ATTEMPTS: usize = 3;
const RETRY: Duration = Duration::from_millis(500);

/// A node's journal, with one operation in it that is to get its ending.
pub struct Books<'a> {
    pub journal: Journal,
    pub operation: &'a str,
    /// Those that the checks ran under, if they are known.
    pub surroundings: Option<Surroundings>,
    /// Whether an ending that is already written is to be replaced.
    pub amend: bool,
}

pub fn summary(node: &NodeInfo, (revision, change): (&Revision, &Change)) -> Summary {
    let addresses = node.addresses.iter().map(|address| address.address.clone()).collect();
    Summary::new(&node.name, addresses, revision, change)
}

impl Operation {
    pub(super) async fn record_start(&self, node: &NodeInfo, books: &Books<'_>) -> Result<(), ApiError> {
        let Some(entry) = books.journal.change(books.operation) else { return Ok(()) };
        let summary = summary(node, entry);
        self.observer.tell(&node.name, Event::Recorded(&summary));
        self.publish(node, &summary).await
    }

    pub(super) async fn record(
        &self,
        link: &Link,
        mut books: Books<'_>,
        conclusion: Conclusion,
    ) -> NodeReport {
        let node = link.node();
        let (ending, settled, channel_lost) = match conclusion {
            Conclusion::Settled(ending) => (ending, true, false),
            Conclusion::Open { ending, loss } => (ending, false, loss.is_some()),
            Conclusion::Held => return held(node, books.journal.change(books.operation)),
        };
        books.journal.end(books.operation, &ending, books.surroundings.take(), Timestamp::now());
        let closed = if settled { Some(close(link, &books).await) } else { None };
        let mut report = NodeReport::of(node, ending);
        report.needs_runbook = report.outcome().needs_attention() && (channel_lost || settled);
        if let Some(entry) = books.journal.change(books.operation) {
            self.record_in_cluster(&mut report, entry, closed == Some(Ok(()))).await;
        }
        if let Some(Err(error)) = closed {
            report.record_error = Some(format!("the node's journal could not be closed: {error}"));
        }
        report
    }

    /// Copies an ending from the node's journal. The annotation goes last: until it is there, the next
    /// run knows that something is missing, and keeps the same values from other nodes.
    pub(super) async fn record_in_cluster(
        &self,
        report: &mut NodeReport,
        entry: (&Revision, &Change),
        closed: bool,
    ) {
        let summary = Summary::closed_if(summary(&report.node, entry), closed);
        self.observer.tell(&summary.node, Event::Recorded(&summary));
        let recorded = async {
            let node = self.cluster.node(&summary.node).await?;
            let there = last_change(&node).and_then(Result::ok);
            if there.as_ref().is_some_and(|there| there.supersedes(&summary)) {
                return Ok(());
            }
            // A second look must not bring back what has been released since the first.
            if !there.is_some_and(|there| there.closed && there.terms == summary.terms) {
                report.quarantined = self.quarantine(&summary, entry.1, &report.ending).await?;
            }
            let notes = self.lift_precautions(&summary.node, report.outcome()).await?;
            report.ending.notes.extend(notes);
            self.publish(&node, &summary).await
        };
        let recorded: Result<(), ApiError> = recorded.await;
        self.refused.forget();
        report.record_error =
            recorded.err().map(|error| format!("the cluster's record is incomplete: {error}"));
        report.change = Some(summary);
    }

    async fn publish(&self, node: &NodeInfo, summary: &Summary) -> Result<(), ApiError> {
        let (recorded, announced) = tokio::join!(
            self.cluster.record_in_operation(summary),
            self.cluster.announce(summary, &node.uid)
        );
        recorded?;
        // Events expire, and nothing rests on them.
        if let Err(error) = announced {
            self.observer.tell(&node.name, Event::Warning(format!("no Event was recorded: {error}")));
        }
        self.cluster.annotate(summary).await
    }
}

async fn close(link: &Link, books: &Books<'_>) -> Result<(), String> {
    let call = NODE.close(books.operation, &books.journal, books.amend);
    let mut attempts = 1..CLOSE_ATTEMPTS;
    loop {
        match link.send(&call).await {
            Err(_) if attempts.next().is_some() => sleep(RETRY).await,
            closed => return closed.map_err(|error| error.to_string()),
        }
    }
}

fn held(node: &NodeInfo, entry: Option<(&Revision, &Change)>) -> NodeReport {
    let holder = entry.map(|(revision, change)| {
        format!(
            "{} {} by {}, since {:.0}",
            change.kind, change.terms.operation, change.author.by, revision.at
        )
    });
    let reason = format!("the node is locked by {}, which is still at work", holder.unwrap_or_default());
    NodeReport::of(node, Ending::new(Outcome::Refused, reason))
}
