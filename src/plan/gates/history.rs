//! The safety gates that depend on history: pending edits, and values that have failed before.

use super::gate::{Gate, Objection};
use crate::hint::{Hint, Next};
use crate::kubelet::{Difference, FieldPath};
use crate::plan::values::{describe_mismatch, is_same, shown};
use crate::record::change::{FieldChange, NodeSet, Quarantined, Summary};
use crate::record::node::NodeInfo;

/// `foreign` are the values that the restart would activate, but that were not requested.
pub fn of_pending_edits(foreign: &[&Difference], pending_start: Option<String>) -> Vec<Objection> {
    let edits = foreign
        .iter()
        .map(|difference| format!("the running kubelet's {} as on disk", describe_mismatch(difference)));
    let objection = |what| {
        Gate::PendingChange.because(format!("the restart would also activate someone else's edit: {what}"))
    };
    edits.chain(pending_start).map(objection).collect()
}

/// `separable` are the changes that can be applied without the others.
pub fn of_failures(
    quarantined: &[Quarantined],
    unresolved: &[Summary],
    node: &NodeInfo,
    class: Option<&str>,
    fields: &[FieldChange],
    separable: &[FieldPath],
) -> Vec<Objection> {
    let covers = |scope: &NodeSet| scope.covers(node, class);
    let sets = |path: &str, value: &serde_json::Value| {
        fields.iter().any(|field| field.path == path && is_same(path, &field.to, value))
    };
    let failed = quarantined.iter().filter(|entry| covers(&entry.scope) && sets(&entry.path, &entry.value));
    let is_free = |path: &&FieldPath| {
        !failed.clone().any(|entry| entry.path.parse().is_ok_and(|blocked| path.overlaps(&blocked)))
    };
    let others: Vec<_> = separable.iter().filter(is_free).map(ToString::to_string).collect();
    let apply_others = (!others.is_empty())
        .then(|| Hint::run("or apply only the other values", Next::AgainWithOnly { fields: others }));
    let failed = failed.map(|Quarantined { path, value, scope, node, operation, reason, .. }| {
        let objection = Gate::Quarantined
            .because(format!("{path}: {} is quarantined for {scope}. On {node}, {reason}", shown(value)))
            .then(Hint::run(
                "after you fix the cause, run",
                Next::Release { operation: operation.to_string() },
            ));
        apply_others.iter().cloned().fold(objection, Objection::then)
    });
    let elsewhere = unresolved
        .iter()
        .filter(|other| other.node != node.name && covers(&NodeSet::of(other.class.as_ref())));
    let unresolved = elsewhere.filter_map(|other| {
        let field = other.fields.iter().find(|field| sets(&field.path, &field.to))?;
        let (value, on) = (format!("{}: {}", field.path, shown(&field.to)), &other.node);
        Some(
            Gate::Quarantined
                .because(format!(
                    "{value} was applied to {on} in operation {}, and the result is not known yet",
                    other.terms.operation
                ))
                .then(Hint::run(
                    "if that operation is still running, wait for it. If it is not, check that node first",
                    Next::Resume(on.to_owned()),
                )),
        )
    });
    failed.chain(unresolved).collect()
}
