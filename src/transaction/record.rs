//! Records a change: on the node first, then in the cluster.

use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use tokio::time::sleep;

use super::gather::Visit;
use super::machine::Conclusion;
use super::operation::{Event, Operation};
use crate::cluster::{Closing, Marked};
use crate::drift;
use crate::error::Result;
use crate::hint::{Hint, Next};
use crate::node::guard::{Call, NODE};
use crate::plan::{self, NoChange, NodeReport};
use crate::record::change::{Change, Class, Journal, Kind, Outcome, Quarantined, Revision, Summary};
use crate::record::node::{Configz, Files, NodeInfo};

const CLOSE_ATTEMPTS: usize = 3;
const RETRY: Duration = Duration::from_millis(500);
/// How many nodes of a class are checked for whether they already run a value.
const MAX_PEERS: usize = 32;
/// A rollback of more nodes than this quarantines for the whole class, whatever its other nodes run.
const LARGE_ROLLBACK: u32 = 100;

/// Records the newest change in `journal` before its handover, protects the node from autoscalers, and
/// cordons it if requested. Returns whether the node has a cordon that the plugin set.
pub async fn start(visit: &Visit<'_>, journal: &Journal, cordons: bool) -> Result<bool, String> {
    let Some(summary) = journal.changes().next().map(|entry| Summary::new(&visit.facts.info, entry)) else {
        return Ok(false);
    };
    visit.operation.observer.tell(&summary.node, Event::Recorded(&summary));
    let Operation { cluster, records, .. } = visit.operation;
    let (published, held) =
        tokio::join!(publish(visit, &summary, true), cluster.hold(&summary, records, cordons));
    let held = published.and_then(|()| Ok(held?));
    held.map_err(|error| format!("the change could not be recorded in the cluster: {error}"))
}

/// Records the ending of the newest change in `journal`. The files are its candidate and its restore point.
/// `is_restarted` means that the checked kubelet was started on the node state that this visit read.
pub async fn end(
    visit: &Visit<'_>,
    mut journal: Journal,
    conclusion: Conclusion,
    [candidate, restore_point]: &[Option<Files>; 2],
    is_restarted: bool,
) -> NodeReport {
    let node = &visit.facts.info;
    let Some(before) = journal.changes().next().map(|entry| Summary::new(node, entry)) else {
        return NoChange::error(node, "the node's journal contains no change").into();
    };
    let (ending, is_settled, is_cut_off) = match conclusion {
        Conclusion::Settled(ending) => (ending, true, false),
        Conclusion::Open { ending, loss } => (ending, false, loss.is_some()),
        Conclusion::Held => {
            let reason = format!(
                "the node is locked by {}, which started at {:.0} and is still running",
                before.title(),
                before.at
            );
            return NoChange::refused(node, reason).into();
        }
    };
    let (ending, is_healthy_now) = plan::rechecked_ending(&visit.facts, &before, ending);
    let id = &before.terms.operation;
    tracing::debug!("{}: recording {id} as {}", node.name, ending.outcome);
    let checked = if ending.outcome == Outcome::RolledBack { restore_point } else { candidate };
    let mut verified = None;
    let verified_under = |revision: &Revision| {
        let files = checked.as_ref()?;
        let conditions = visit.facts.verified_under(files, &revision.paths(), is_restarted)?;
        verified = drift::with_files(&visit.facts.host, files).ok();
        Some(conditions)
    };
    journal.end(id, &ending, verified_under, Timestamp::now());
    let closed = if is_settled {
        Some(close(visit, &NODE.close(id, &journal, before.closed, verified.as_ref())).await)
    } else {
        None
    };

    let needs_runbook = !is_healthy_now && plan::needs_runbook(&ending, is_settled, is_cut_off);
    let mut report = NodeReport { needs_runbook, ..NodeReport::of(node, ending) };
    report.hints.extend(plan::hint_for_unready_pods(&report.ending, &node.name));
    if let Some(entry @ (_, change)) = journal.change(id) {
        let mut summary = Summary::new(node, entry);
        (summary.closed, summary.verified_since) =
            (before.closed || closed == Some(Ok(())), is_healthy_now.then(Timestamp::now));
        in_cluster(visit, &mut report, summary, change, Some(&before).filter(|before| before.closed)).await;
    }
    if let Some(Err(error)) = closed {
        report.record_error =
            Some(format!("the change could not be marked as finished in the node's journal: {error}"));
    }
    report
}

/// Copies an ending from the node's journal to the cluster. `first` is the ending of an earlier run, if any.
/// The annotation is written last: without it, the next run knows that the record is incomplete, and does not
/// apply the same values to other nodes. The node is uncordoned even if the rest could not be written.
pub async fn in_cluster(
    visit: &Visit<'_>,
    report: &mut NodeReport,
    mut summary: Summary,
    change: &Change,
    first: Option<&Summary>,
) {
    let operation = visit.operation;
    let namespace = &mut summary.author.namespace;
    let current = operation.records.home();
    if namespace != current
        && (operation.records.have_left(namespace) || operation.cluster.namespace_is_deleted(namespace).await)
    {
        operation.remark(
            &summary.node,
            format!("namespace {namespace} no longer holds the records, so they are written to {current}"),
        );
        current.clone_into(namespace);
    }
    operation.observer.tell(&summary.node, Event::Recorded(&summary));
    let mut seen = None;
    let published: Result<()> = async {
        let annotated = seen.insert(operation.cluster.marked(&summary.node).await?).last_change();
        if annotated.as_ref().is_some_and(|annotated| annotated.supersedes(&summary)) {
            return Ok(());
        }
        report.quarantined = quarantine(visit, &summary, change, first, annotated.as_ref()).await?;
        // A Node that was created again gets no Event about what happened to the old Node.
        publish(visit, &summary, first.is_none() || annotated.is_some()).await
    }
    .await;
    let released =
        release_node(visit, report, seen, Some(&summary), published.is_ok().then_some(&summary)).await;
    operation.survey.forget_failures().await;
    report.record_error =
        published.and(released).err().map(|error| format!("the cluster's record is incomplete: {error}"));
    report.change = Some(summary);
}

/// Removes the plugin's cordon and autoscaler protection if `ended` allows it, and writes `annotation`.
pub async fn release_node(
    visit: &Visit<'_>,
    report: &mut NodeReport,
    seen: Option<Marked>,
    ended: Option<&Summary>,
    annotation: Option<&Summary>,
) -> Result<()> {
    let operation = visit.operation;
    let node = &visit.facts.info.name;
    let earlier = Summary::on(&visit.facts.info);
    let closing = operation
        .cluster
        .close(node, seen, annotation, |marks| plan::closing(marks, ended, earlier.as_ref()))
        .await;
    let mut stays_cordoned = || {
        report.ending.notes.push("the node stays cordoned until it is verified".to_owned());
        report.hints.push(Hint::run("to verify and uncordon it", Next::Resume(node.clone())));
    };
    match closing {
        Ok(Closing::Uncordon) => operation.remark(node, "uncordoned"),
        Ok(Closing::KeepCordon) => stays_cordoned(),
        Err(_) if visit.has_cordoned => stays_cordoned(),
        _ => {}
    }
    Ok(closing.map(drop)?)
}

async fn publish(visit: &Visit<'_>, summary: &Summary, announce: bool) -> Result<()> {
    let cluster = &visit.operation.cluster;
    let event =
        async { if announce { cluster.announce(summary, &visit.facts.info.uid).await } else { Ok(()) } };
    let (recorded, announced) = tokio::join!(cluster.record_in_operation(summary), event);
    recorded?;
    // Events expire, so nothing depends on this one.
    if let Err(error) = announced {
        visit.operation.remark(&summary.node, format!("warning: no Event was recorded: {error}"));
    }
    Ok(())
}

/// Returns the entries that it added to the quarantine.
async fn quarantine(
    visit: &Visit<'_>,
    by: &Summary,
    change: &Change,
    first: Option<&Summary>,
    annotated: Option<&Summary>,
) -> Result<Vec<Quarantined>> {
    let cluster = &visit.operation.cluster;
    let namespace = &by.author.namespace;
    let Some(blamed) = plan::blamed(change) else { return Ok(Vec::new()) };
    if let Some(first) = first
        && !plan::owes_quarantine(
            first,
            annotated,
            cluster.operation(namespace, &by.terms.operation).await?.as_ref(),
        )
    {
        return Ok(Vec::new());
    }
    let entries = plan::quarantine_entries(by, blamed, &peers(visit, by).await?);
    cluster.add_to_quarantine(namespace, &entries).await?;
    Ok(entries)
}

/// The active configuration of some other nodes of the class. Missing a node only widens the quarantine.
async fn peers(visit: &Visit<'_>, of: &Summary) -> Result<Vec<Configz>> {
    let Operation { cluster, staged, .. } = visit.operation;
    let selector = match &of.class {
        None => String::new(),
        Some(Class { name, label: Some(label) }) => format!("{label}={name}"),
        Some(_) => return Ok(Vec::new()),
    };
    if staged.load(Ordering::Relaxed) > LARGE_ROLLBACK && of.kind == Kind::Rollback {
        return Ok(Vec::new());
    }
    // A node whose own change is not verified proves nothing yet.
    let is_peer = |peer: &&NodeInfo| {
        peer.name != of.node && peer.ready() && !Summary::on(peer).is_some_and(|it| it.is_in_doubt())
    };
    let nodes = cluster.some_nodes(&selector, 2 * MAX_PEERS).await?;
    let reads = nodes.iter().filter(is_peer).take(MAX_PEERS).map(|peer| cluster.configz(&peer.name));
    Ok(join_all(reads).await.into_iter().flatten().collect())
}

async fn close(visit: &Visit<'_>, call: &Call<()>) -> Result<(), String> {
    let mut attempts = 1..CLOSE_ATTEMPTS;
    loop {
        match call.send(visit.channel.pod()).await {
            Err(_) if attempts.next().is_some() => sleep(RETRY).await,
            closed => return closed.map_err(|error| error.to_string()),
        }
    }
}
