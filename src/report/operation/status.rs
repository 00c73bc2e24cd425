//! The output of `status`: last outcomes, the health of changed nodes, unfinished work and the quarantine.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{ending_words, when};
use crate::hint::Next;
use crate::plan::shown;
use crate::record::change::{Quarantined, Summary};
use crate::report::fit::table;
use crate::report::invocation::Invocation;
use crate::report::text::{count, escape, grouped, some_names};
use crate::rollout::{Health, HealthState};

#[derive(Serialize, schemars::JsonSchema)]
pub struct StatusReport {
    pub context: String,
    pub nodes: Vec<NodeStatus>,
    pub quarantine: Vec<Quarantined>,
}

#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeStatus {
    pub name: String,
    /// Whether an operation may still hold the node's lock.
    pub unfinished: bool,
    pub cordoned: bool,
    pub last_change: Option<Summary>,
    /// `None` for a node with no recorded change.
    pub now: Option<Health>,
    /// Why the node's record cannot be read.
    pub error: Option<String>,
}

impl StatusReport {
    pub fn text(&self, invocation: &Invocation) -> String {
        let rows: Vec<_> = self.nodes.iter().filter_map(NodeStatus::row).collect();
        let header = ["NODE", "LAST OUTCOME", "NOW", "REVISION", "OPERATION", "KIND", "BY", "WHEN"];
        let mut text = if rows.is_empty() { String::new() } else { table("", &header, &rows) };
        if rows.len() < self.nodes.len() {
            text += &format!("No change is recorded for {}.\n", count(self.nodes.len() - rows.len(), "node"));
        }
        for node in &self.nodes {
            let name = &node.name;
            if let Some(change) = node.last_change.as_ref().filter(|change| change.is_in_doubt()) {
                let reason =
                    change.reason.as_deref().unwrap_or("its operation is still running, or was interrupted");
                text += &format!("\n{name}: {}\n", escape(reason));
                text += &invocation.suggest("  To check its state", Next::Resume(name.clone()));
                text += &invocation.suggest("  If the node does not answer", Next::Runbook(name.clone()));
            } else if let Some(now) = node.now.as_ref().filter(|now| now.state.is_suspect()) {
                text += &format!("\n{name}: {}\n", escape(&now.detail));
                let words = match now.state {
                    HealthState::Restarted => "  If it keeps restarting",
                    _ => "  To see the recovery steps",
                };
                text += &invocation.suggest(words, Next::Runbook(name.clone()));
            }
            text.extend(
                node.error
                    .iter()
                    .map(|error| format!("\n{name}: its record cannot be read: {}\n", escape(error))),
            );
        }
        let unread = self.nodes.iter().filter_map(|node| {
            let now = node.now.as_ref().filter(|now| now.state == HealthState::Unknown)?;
            Some((&now.detail, &node.name))
        });
        for (detail, names) in grouped(unread) {
            text += &format!("\n{}: {}\n", some_names(&names), escape(detail));
        }
        if !self.quarantine.is_empty() {
            text += &format!("\n{}", quarantine(&self.quarantine));
            let operations = BTreeSet::from_iter(self.quarantine.iter().map(|entry| &entry.operation));
            text.extend(operations.iter().map(|id| {
                invocation
                    .suggest("After you fix the cause, run", Next::Release { operation: id.to_string() })
            }));
        }
        text
    }
}

impl NodeStatus {
    fn row(&self) -> Option<Vec<String>> {
        let change = self.last_change.as_ref()?;
        let mut outcome = ending_words(change.outcome, change.is_manual);
        if self.unfinished && change.outcome.is_some() {
            outcome += ", unfinished";
        }
        if self.cordoned {
            outcome += ", cordoned";
        }
        Some(vec![
            self.name.clone(),
            outcome,
            self.now.as_ref().map_or("", |now| state_words(now.state)).to_owned(),
            change.revision.to_string(),
            change.terms.operation.clone(),
            change.kind.to_string(),
            escape(&change.author.by),
            when(change.at),
        ])
    }
}

fn state_words(state: HealthState) -> &'static str {
    match state {
        HealthState::Healthy => "healthy",
        HealthState::Restarted => "restarted",
        HealthState::NotAnswering => "not answering",
        HealthState::LeaseExpired => "Lease expired",
        HealthState::NotReady => "NotReady",
        HealthState::Unknown => "unknown",
    }
}

pub fn quarantine(entries: &[Quarantined]) -> String {
    let row = |entry: &Quarantined| {
        let reason = format!("on {}, {}", entry.node, entry.reason);
        [&entry.path, &shown(&entry.value), &entry.scope.to_string(), &entry.operation, &reason]
            .map(|it| escape(it))
            .into()
    };
    table(
        "",
        &["QUARANTINED", "VALUE", "FOR", "OPERATION", "REASON"],
        &entries.iter().map(row).collect::<Vec<_>>(),
    )
}
