//! Tells the cluster's history of every node that a run chose.

use crate::plan::{NodePlan, NodeReport};
use crate::record::change::{Entry, Kind, Outcome, Roster};
use crate::transaction::Operation;

pub fn waiting(plan: &NodePlan) -> Entry {
    let (nodes, reason) = (vec![plan.info.name.clone()], "the run has not reached it".to_owned());
    Entry {
        nodes,
        outcome: Some(Outcome::NotStarted),
        reason: Some(reason),
        fields: Some(plan.fields.clone()),
    }
}

pub fn ended(report: &NodeReport) -> Entry {
    let (outcome, planned) = (report.outcome(), report.plan.as_ref().map(|plan| plan.fields.clone()));
    let reason = (!outcome.is_verified_change()).then(|| report.ending.reason.clone());
    Entry {
        nodes: vec![report.node.name.clone()],
        outcome: Some(outcome),
        reason,
        fields: planned.or((outcome == Outcome::Unchanged).then(Vec::new)),
    }
}

/// No node's safety rests on it, so a failure stops nothing.
pub async fn write(operation: &Operation, kind: Kind, entries: Vec<Entry>) {
    let parts = Roster::parts(operation.id(), kind, &operation.author, entries);
    if let Err(error) = operation.cluster.record_roster(&parts).await {
        operation
            .observer
            .notice(&format!("warning: the history will lack this run's fields and untried nodes: {error}"));
    }
}
