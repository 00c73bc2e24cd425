//! The gates that rest on history: what else a restart would activate, and what has failed before. No I/O.

use super::values::{describe_mismatch, shown};
use crate::drift;
use crate::kubelet::Difference;
use crate::plan::{Finding, Gate};
use crate::record::change::{FieldChange, Quarantined, Scope, Summary};
use crate::record::node::{Configz, HostState, NodeInfo};

/// What a restart of the node as it is would change, beyond its values.
pub fn pending_start(info: &NodeInfo, host: &HostState) -> Option<String> {
    let next = host.next.seen()?;
    match next.version.seen().filter(|version| **version != info.kubelet_version) {
        Some(version) => Some(format!("kubelet {version} is installed, and {} runs", info.kubelet_version)),
        None if next.binary_replaced => {
            Some(format!("{} has been replaced since it started", next.command.binary))
        }
        None => {
            host.has_new_flags().then(|| "the unit's flags have changed since the kubelet started".to_owned())
        }
    }
}

/// Why the disk is not what the kubelet runs with, if it is not.
pub fn pending(info: &NodeInfo, host: &HostState, active: &Configz) -> Option<String> {
    let Ok(disk) = drift::disk(info, host) else {
        return Some("the kubelet could not load the files as they are".to_owned());
    };
    let waiting: Vec<_> =
        disk.mismatches(active).iter().map(|difference| difference.path.to_string()).collect();
    let values =
        (!waiting.is_empty()).then(|| format!("no kubelet has run with the disk's {}", waiting.join(", ")));
    values.or_else(|| pending_start(info, host))
}

/// `foreign` are the values that the restart would activate and that we did not ask for.
pub fn pending_change(info: &NodeInfo, host: &HostState, foreign: &[&Difference]) -> Vec<Finding> {
    let edits = foreign
        .iter()
        .map(|difference| format!("the kubelet's {} as on disk", describe_mismatch(difference)));
    let finding = |what| {
        Gate::PendingChange.because(format!("the restart would also activate somebody else's edit: {what}"))
    };
    edits.chain(pending_start(info, host)).map(finding).collect()
}

/// Values that failed, and values whose trial on another node nobody has seen to its end.
#[derive(Clone, Debug, Default)]
pub struct Refused {
    pub quarantined: Vec<Quarantined>,
    pub unresolved: Vec<Summary>,
}

impl Refused {
    pub fn findings(&self, node: &NodeInfo, class: Option<&str>, fields: &[FieldChange]) -> Vec<Finding> {
        let covers = |scope: &Scope| scope.covers(node, class);
        let sets = |path: &str, value: &serde_json::Value| {
            fields.iter().any(|field| field.path == path && field.to == *value)
        };
        let failed =
            self.quarantined.iter().filter(|entry| covers(&entry.scope) && sets(&entry.path, &entry.value));
        let failed = failed.map(|Quarantined { path, value, scope, node, operation, reason, .. }| {
            Gate::Quarantined
                .because(format!("{path}: {} is quarantined for {scope}. On {node}, {reason}", shown(value)))
                .then(format!("after mending the cause: kubectl kubeletcfg release --operation {operation}"))
        });
        let elsewhere = self
            .unresolved
            .iter()
            .filter(|other| other.node != node.name && covers(&Scope::of(other.class.as_ref())));
        let unresolved = elsewhere.filter_map(|other| {
            let field = other.fields.iter().find(|field| sets(&field.path, &field.to))?;
            let (value, on) = (format!("{}: {}", field.path, shown(&field.to)), &other.node);
            Some(
                Gate::Quarantined
                    .because(format!(
                        "{value} went to {on} in operation {}, whose end nobody has seen",
                        other.terms.operation
                    ))
                    .then(format!("find out first: kubectl kubeletcfg resume {on}")),
            )
        });
        failed.chain(unresolved).collect()
    }
}
