//! Reports of drift.

mod doctor;
mod fields;
mod listing;
mod markdown;
mod node;
mod patches;
mod prometheus;
mod unified;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use crate::drift::{Excepted, NodeDiff, Row, Status};
use crate::reference::folder::{Match, Origin};
use crate::report::text::{count, escape};
pub use doctor::{Check, DoctorReport, NodeCheck};
pub use node::NodeReport;
pub use patches::file_change;
pub use prometheus::Bookkeeping;
pub use unified::unified;

#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DiffReport<'a> {
    pub context: &'a str,
    /// When the snapshot was taken, if the nodes were read from one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_taken_at: Option<Timestamp>,
    pub references: &'a Origin,
    #[serde(rename = "match")]
    pub mode: Match,
    /// `disk`, `active` or both.
    pub compared: Vec<&'static str>,
    pub summary: Summary,
    #[serde(serialize_with = "entries")]
    #[schemars(with = "Vec<Entry>")]
    pub nodes: &'a [NodeDiff],
}

#[derive(Clone, Copy, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub in_sync: usize,
    pub drift_detected: usize,
    pub unknown: usize,
    pub skipped: usize,
}

#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Entry<'a> {
    name: &'a str,
    class: Option<&'a str>,
    ready: bool,
    kubelet_version: &'a str,
    status: Status,
    reason: Option<String>,
    config_path: Option<&'a str>,
    desired_sha256: Option<&'a str>,
    actual_sha256: Option<&'a str>,
    fields: &'a [Row],
    problems: &'a [String],
    excepted: &'a [Excepted],
    notes: &'a [String],
}

fn entries<S: Serializer>(nodes: &[NodeDiff], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(nodes.iter().map(|node| Entry {
        name: &node.name,
        class: node.class.as_deref(),
        ready: node.ready,
        kubelet_version: &node.kubelet_version,
        status: node.status,
        reason: (!node.reasons.is_empty()).then(|| node.reasons.join("; ")),
        config_path: node.comparison.file.as_ref().map(|file| file.path.as_str()),
        desired_sha256: node.desired_sha256(),
        actual_sha256: node.actual_sha256(),
        fields: &node.comparison.fields,
        problems: &node.problems,
        excepted: &node.comparison.excepted,
        notes: &node.notes,
    }))
}

impl Summary {
    pub fn of(nodes: &[NodeDiff]) -> Self {
        let with = |status| nodes.iter().filter(|node| node.status == status).count();
        Self {
            in_sync: with(Status::InSync),
            drift_detected: with(Status::DriftDetected),
            unknown: with(Status::Unknown),
            skipped: with(Status::Skipped),
        }
    }
}

impl DiffReport<'_> {
    fn drifted(&self) -> impl Iterator<Item = &NodeDiff> {
        self.nodes.iter().filter(|node| node.status == Status::DriftDetected)
    }

    /// What was compared with what.
    pub fn heading(&self) -> String {
        let cluster = match self.snapshot_taken_at {
            Some(time) => format!("Snapshot of {} at {time:.0}", escape(self.context)),
            None => format!("Context {}", escape(self.context)),
        };
        let only = match self.compared.as_slice() {
            [state] => format!(", {state} state only"),
            _ => String::new(),
        };
        format!("{cluster}, references from {}, match {}{only}\n", origin(self.references), self.mode)
    }

    pub fn totals(&self) -> String {
        let Summary { in_sync, drift_detected, unknown, skipped } = self.summary;
        let parts =
            [(in_sync, "in sync"), (drift_detected, "drifted"), (unknown, "unknown"), (skipped, "skipped")];
        let parts =
            parts.iter().filter(|(number, _)| *number > 0).map(|(number, word)| format!("{number} {word}"));
        format!("{}: {}\n", count(self.nodes.len(), "node"), parts.collect::<Vec<_>>().join(", "))
    }
}

/// `refs at commit 1a2b3c4d5e with uncommitted changes`.
pub fn origin(origin: &Origin) -> String {
    let commit = origin.git.as_ref().map(|git| {
        format!(
            " at commit {}{}",
            git.short_commit(),
            if git.dirty { " with uncommitted changes" } else { "" }
        )
    });
    escape(&origin.path) + &commit.unwrap_or_default()
}
