//! What the end of a change means for the cluster: the quarantine, and the Node's cordon.

use super::values::{is_same, recorded};
use crate::cluster::{Closing, Marks};
use crate::hint::{Hint, Next};
use crate::kubelet::FieldPath;
use crate::record::change::{
    Change, CheckName, CheckResult, Checks, Ending, FieldChange, Kind, NodeSet, OperationRecord, Outcome,
    Quarantined, Summary,
};
use crate::record::node::Configz;

/// Whether someone must log in to the node to continue. A check that could not run is no reason to log in
/// while the node is reachable.
pub fn needs_runbook(ending: &Ending, is_settled: bool, is_unreachable: bool) -> bool {
    let saw_a_failure = ending.rollback.as_ref().or(ending.apply.as_ref()).is_some_and(Checks::any_failed);
    ending.outcome.needs_attention() && (is_unreachable || is_settled && saw_a_failure)
}

/// What to do if only unready Pods prevent the node from being verified.
pub fn hint_for_unready_pods(ending: &Ending, node: &str) -> Option<Hint> {
    let checks = ending.rollback.as_ref().or(ending.apply.as_ref())?;
    let mut open = checks.iter().filter(|check| check.result != CheckResult::Passed).map(|check| check.name);
    let next = if ending.rollback.is_some() { Next::Resume } else { Next::ResumeUnready };
    (ending.outcome == Outcome::Unknown && open.next() == Some(CheckName::Readiness) && open.next().is_none())
        .then(|| {
            Hint::run(
                "every other check passed. To verify the node without waiting for its Pods",
                next(node.to_owned()),
            )
        })
}

/// The values that a finished change blames, and why.
pub fn blamed(change: &Change) -> Option<(&[FieldChange], String)> {
    let ending = change.ending.as_ref()?;
    match change.kind {
        Kind::Apply if ending.blames_values => Some((&change.fields[..], ending.reason.clone())),
        // A reverted rollback leaves those values active. Earlier releases stored no flag for a rollback.
        Kind::Rollback if ending.blames_values || ending.outcome == Outcome::Restored => {
            Some((&change.withdraws[..], format!("{} rolled it back", change.author.by)))
        }
        _ => None,
    }
    .filter(|(values, _)| !values.is_empty())
}

/// Whether the quarantine must still be written for a change that the node's journal closed as `first`. It is
/// written before the other records. Writing it twice would undo a later `release`.
pub fn owes_quarantine(
    first: &Summary,
    annotated: Option<&Summary>,
    record: Option<&OperationRecord>,
) -> bool {
    let annotated = annotated.filter(|on_node| on_node.terms == first.terms);
    match record.and_then(|record| record.nodes.get(&first.node)) {
        // The node has been recovered manually since then.
        _ if annotated.is_some_and(|on_node| on_node.outcome == Some(Outcome::Applied)) => true,
        _ if annotated.is_some_and(|on_node| on_node.closed) => false,
        Some(outcome) => *outcome != first.outcome,
        None => annotated.is_some(),
    }
}

/// If a peer runs with a value, that value is quarantined for this node only.
pub fn quarantine_entries(
    by: &Summary,
    (values, reason): (&[FieldChange], String),
    peers: &[Configz],
) -> Vec<Quarantined> {
    let entry = |FieldChange { path, to, .. }: &FieldChange| {
        let runs_it = |active: &Configz| {
            path.parse().is_ok_and(|it: FieldPath| is_same(path, &recorded(&it, active), to))
        };
        let scope = if peers.iter().any(runs_it) {
            NodeSet::Node(by.node.clone())
        } else {
            NodeSet::of(by.class.as_ref())
        };
        Quarantined::new(path, to, scope, by, &reason)
    };
    values.iter().map(entry).collect()
}

/// `ended` is the change that is being recorded, or `None` for an unchanged node that passed its checks.
/// `earlier` is the last change that the Node showed when this run first read it.
pub fn closing(marks: &Marks, ended: Option<&Summary>, earlier: Option<&Summary>) -> Closing {
    let is_new = |on_node: &Summary| {
        ended.into_iter().chain(earlier).all(|known| known.terms.operation != on_node.terms.operation)
    };
    let is_overtaken =
        |on_node: &Summary| is_new(on_node) || ended.is_some_and(|ended| on_node.supersedes(ended));
    // A change that never started has verified nothing, so it removes only its own cordon.
    let keeps = |by: &String| {
        ended.is_some_and(|ended| match ended.outcome {
            Some(Outcome::NotStarted) => ended.terms.operation != *by,
            outcome => outcome.is_none_or(Outcome::needs_attention) && ended.verified_since.is_none(),
        })
    };
    match &marks.cordoned_by {
        _ if marks.last_change.as_ref().is_some_and(is_overtaken) => Closing::LeaveAlone,
        Some(by) if keeps(by) => Closing::KeepCordon,
        Some(_) => Closing::Uncordon,
        None => Closing::NoCordon,
    }
}
