//! Reports of drift.

mod doctor;
mod fields;
mod listing;
mod markdown;
mod node;
mod patches;
mod prometheus;
mod shared_rows;
mod unified;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use crate::drift::{Excepted, Hazard, NodeDiff, Row, Status};
use crate::reference::directory::{Match, Origin};
use crate::report::hazards::{self, HazardEntry};
use crate::report::invocation::Invocation;
use crate::report::text::{count, escape, grouped};
pub use doctor::{DoctorCheck, DoctorReport, NodeCheck};
pub use node::NodeStates;
pub use patches::file_change;
pub use prometheus::ClusterRecords;
pub use unified::{flag_changes, unified};

#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DiffReport<'a> {
    pub context: &'a str,
    /// When the snapshot was taken, if the nodes were read from one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_taken_at: Option<Timestamp>,
    /// `None` if only hazards were checked.
    pub references: Option<&'a Origin>,
    /// The snapshot that the nodes were compared with, for `--like SNAPSHOT`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub like: Option<LikeReport<'a>>,
    /// The version that was given with `--kubelet-version`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upgrade_to: Option<String>,
    #[serde(rename = "match")]
    pub mode: Match,
    /// `disk`, `active` or both.
    pub compared: Vec<&'static str>,
    pub summary: Summary,
    #[schemars(with = "Vec<Entry>")]
    pub nodes: Nodes<'a>,
}

#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LikeReport<'a> {
    pub context: &'a str,
    pub taken_at: Timestamp,
    /// The snapshot's classes that have no node now. Empty if only some nodes were selected.
    pub missing_classes: Vec<&'a str>,
}

/// Serializes one node at a time, so that a large cluster needs little memory.
pub struct Nodes<'a> {
    pub all: &'a [NodeDiff],
    pub invocation: &'a Invocation,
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
    problems: Vec<String>,
    /// `None` if the node's files were not read, and its running values have no finding.
    hazards: Option<Vec<HazardEntry<'a>>>,
    unjudged_hazards: &'a [String],
    excepted: &'a [Excepted],
    notes: &'a [String],
}

impl Serialize for Nodes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.all.iter().map(|node| {
            Entry {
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
                problems: node.problems(),
                hazards: Some(hazards::entries(&node.findings.hazards, &[&node.name], self.invocation))
                    .filter(|found| node.has_files || !found.is_empty()),
                unjudged_hazards: &node.findings.unjudged,
                excepted: &node.comparison.excepted,
                notes: &node.notes,
            }
        }))
    }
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
        self.nodes.all.iter().filter(|node| node.status == Status::DriftDetected)
    }

    /// Each hazard once, with the nodes that have it. The fatal ones come first.
    fn hazards(&self) -> Vec<(&Hazard, Vec<&str>)> {
        let of_nodes =
            self.nodes.all.iter().flat_map(|node| node.findings.hazards.iter().map(|it| (it, &*node.name)));
        let mut groups = grouped(of_nodes);
        groups.sort_by_key(|(hazard, _)| hazard.rank());
        groups
    }

    fn unjudged_hazards(&self) -> Vec<(String, Vec<&str>)> {
        self.by_remark(|node| node.findings.unjudged.clone())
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
        let references = self.references.map(|it| match &self.like {
            Some(LikeReport { context, taken_at, .. }) => {
                format!("compared with {} ({} at {taken_at:.0})", origin(it), escape(context))
            }
            None => format!("references from {}, match {}", origin(it), self.mode),
        });
        let upgrade = self.upgrade_to.as_ref().map(|version| format!(", upgrade to kubelet {version}"));
        format!(
            "{cluster}, {}{}{only}\n",
            references.as_deref().unwrap_or("no references"),
            upgrade.unwrap_or_default()
        )
    }

    pub fn totals(&self) -> String {
        let Summary { in_sync, drift_detected, unknown, skipped } = self.summary;
        let [good, bad] = match self.references {
            Some(_) => ["in sync", "drifted"],
            None => ["with no fatal hazard", "would fail"],
        };
        let parts = [(in_sync, good), (drift_detected, bad), (unknown, "unknown"), (skipped, "skipped")];
        let parts =
            parts.iter().filter(|(number, _)| *number > 0).map(|(number, word)| format!("{number} {word}"));
        format!("{}: {}\n", count(self.nodes.all.len(), "node"), parts.collect::<Vec<_>>().join(", "))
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
