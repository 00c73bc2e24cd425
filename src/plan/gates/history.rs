//! The gates that rest on history: what else a restart would activate, and what has failed before.

use super::gate::{Finding, Gate};
use crate::kubelet::Difference;
use crate::plan::values::{describe_mismatch, shown};
use crate::record::change::{FieldChange, Quarantined, Scope, Summary};
use crate::record::node::NodeInfo;
use crate::suggest::Next;

/// `foreign` are the values that the restart would activate and that we did not ask for.
pub fn of_pending_edits(foreign: &[&Difference], pending_start: Option<String>) -> Vec<Finding> {
    let edits = foreign
        .iter()
        .map(|difference| format!("the kubelet's {} as on disk", describe_mismatch(difference)));
    let finding = |what| {
        Gate::PendingChange.because(format!("the restart would also activate somebody else's edit: {what}"))
    };
    edits.chain(pending_start).map(finding).collect()
}

pub fn of_failures(
    quarantined: &[Quarantined],
    unresolved: &[Summary],
    node: &NodeInfo,
    class: Option<&str>,
    fields: &[FieldChange],
) -> Vec<Finding> {
    let covers = |scope: &Scope| scope.covers(node, class);
    let sets = |path: &str, value: &serde_json::Value| {
        fields.iter().any(|field| field.path == path && field.to == *value)
    };
    let failed = quarantined.iter().filter(|entry| covers(&entry.scope) && sets(&entry.path, &entry.value));
    let failed = failed.map(|Quarantined { path, value, scope, node, operation, reason, .. }| {
        Gate::Quarantined
            .because(format!("{path}: {} is quarantined for {scope}. On {node}, {reason}", shown(value)))
            .then(format!("after mending the cause: {}", Next::Release(operation)))
    });
    let elsewhere =
        unresolved.iter().filter(|other| other.node != node.name && covers(&Scope::of(other.class.as_ref())));
    let unresolved = elsewhere.filter_map(|other| {
        let field = other.fields.iter().find(|field| sets(&field.path, &field.to))?;
        let (value, on) = (format!("{}: {}", field.path, shown(&field.to)), &other.node);
        Some(
            Gate::Quarantined
                .because(format!(
                    "{value} went to {on} in operation {}, whose end nobody has seen",
                    other.terms.operation
                ))
                .then(format!("find out first: {}", Next::Resume(on))),
        )
    });
    failed.chain(unresolved).collect()
}
