//! The diff of many nodes: the status of each node, and how it differs from the rest of its class.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::alike::{Cache, likeness};
use super::baseline::{Ran, Software, shared_values};
use super::compare::{AsFound, Asked, Comparison, compare};
use super::hazards::{Findings, Hazard};
use super::like::{compare_like, software_changes};
use super::row::Cell;
use crate::kubelet::{FieldPath, Version, mask_args};
use crate::record::node::{HostState, NodeInfo, NodeState, ServiceAddresses, Trouble};
use crate::record::reading::Reading;
use crate::reference::directory::{Accepted, Desired};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    InSync,
    DriftDetected,
    Unknown,
    Skipped,
}

impl Status {
    pub const ALL: [Self; 4] = [Self::InSync, Self::DriftDetected, Self::Unknown, Self::Skipped];

    /// As in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::InSync => "in_sync",
            Self::DriftDetected => "drift_detected",
            Self::Unknown => "unknown",
            Self::Skipped => "skipped",
        }
    }
}

#[derive(Debug)]
pub struct NodeDiff {
    pub name: String,
    pub class: Option<String>,
    pub ready: bool,
    pub kubelet_version: String,
    pub status: Status,
    /// Why the node was skipped, or what could not be read or checked.
    pub reasons: Vec<String>,
    pub trouble: Option<Trouble>,
    /// Without the files, `findings` has only the findings in the running values.
    pub has_files: bool,
    pub findings: Findings,
    pub notes: Vec<String>,
    pub comparison: Arc<Comparison>,
}

/// What a node is compared with.
#[derive(Clone, Copy)]
enum Standard<'a> {
    Nothing,
    Reference(&'a Desired),
    /// If there are fields, only those are compared.
    Snapshot(&'a Ran, &'a [FieldPath]),
}

/// Takes nodes one at a time, so that their states need not be kept.
pub struct FleetDiff {
    asked: Asked,
    /// Another kubelet version to check each node's files and flags against.
    pub upgrade: Option<Version>,
    pub services: Option<ServiceAddresses>,
    pub server_version: Reading<String>,
    pub accepted: Accepted,
    nodes: Vec<NodeDiff>,
    comparisons: Cache<Arc<Comparison>>,
    files: Cache<Arc<AsFound>>,
    running: Cache<Findings>,
}

impl FleetDiff {
    pub fn new(asked: Asked) -> Self {
        let (upgrade, services, accepted, nodes, comparisons, files, running) = Default::default();
        let server_version = Reading::Unknown("the API server's version was not read".to_owned());
        Self { asked, upgrade, services, server_version, accepted, nodes, comparisons, files, running }
    }

    pub fn skip(&mut self, info: &NodeInfo, class: Option<&str>, reason: String) {
        self.nodes.push(NodeDiff { reasons: vec![reason], ..NodeDiff::new(info, class) });
    }

    /// Without `desired`, the node is only checked for hazards.
    pub fn add(&mut self, state: &NodeState, class: Option<&str>, desired: Option<&Desired>) {
        self.add_against(state, class, desired.map_or(Standard::Nothing, Standard::Reference));
    }

    /// Compares the node with what ran in a snapshot. If there are `fields`, only those are compared.
    pub fn add_like(&mut self, state: &NodeState, class: Option<&str>, ran: &Ran, fields: &[FieldPath]) {
        self.add_against(state, class, Standard::Snapshot(ran, fields));
    }

    fn add_against(&mut self, state: &NodeState, class: Option<&str>, standard: Standard<'_>) {
        let info = &state.info;
        let mut reasons = Vec::new();
        let host = if_asked(self.asked.disk, &state.host, &mut reasons);
        let active = if_asked(self.asked.active, &state.active, &mut reasons).map(Arc::as_ref);
        let key = self.files.digest(likeness(info, host, active));
        let as_found =
            host.map(|host| self.files.get_or(key, || AsFound::new(info, host, active, self.upgrade).into()));
        let on_disk = host.zip(as_found.as_deref());
        let comparison = match standard {
            Standard::Nothing => self.comparisons.get_or(key, || {
                Comparison { file: host.and_then(|host| host.config.clone()), ..Comparison::default() }.into()
            }),
            Standard::Reference(it) => {
                let wanted = (Arc::as_ptr(&it.reference), it.mode, &it.fields, &it.exceptions);
                self.comparisons
                    .get_or((wanted, key), || compare(info, on_disk, active, it, self.asked).into())
            }
            Standard::Snapshot(ran, fields) => {
                // The same address is one node's own, and not another's.
                let shared = active.map(|active| shared_values(info, active));
                let compare = || compare_like(info, on_disk, active, ran, fields).into();
                self.comparisons.get_or((ran.id, shared, key), compare)
            }
        };
        let findings = match (on_disk, active) {
            (Some((host, AsFound { start, .. })), _) => {
                start.with_skew(start.judge(info, host, self.services.as_ref()), info, &self.server_version)
            }
            (None, Some(active)) => self.running.get_or(key, || Findings::of_active(info, active)),
            (None, None) => Findings::default(),
        };
        let findings = findings.accepting(&self.accepted, info).with_commands(active);
        let mut notes = comparison.notes.clone();
        if let Standard::Snapshot(ran, _) = standard {
            notes.extend(software_changes(&ran.software, &Software::of(info, host)));
        }
        reasons.extend(findings.open_questions().chain(comparison.doubts.iter().cloned()));
        if let Some(host) = host {
            notes.extend(next_start_note(host));
            let version = host.next.seen().map(|next| next.version.as_result());
            reasons.extend(
                version
                    .and_then(Result::err)
                    .map(|why| format!("the installed kubelet's version is not known: {why}")),
            );
        }
        let node = NodeDiff {
            reasons,
            trouble: state.trouble,
            has_files: host.is_some(),
            findings,
            notes,
            comparison,
            ..NodeDiff::new(info, class)
        };
        let status = match (
            node.comparison.fields.is_empty() && node.problems().is_empty(),
            node.reasons.is_empty(),
        ) {
            (false, _) => Status::DriftDetected,
            (true, false) => Status::Unknown,
            (true, true) => Status::InSync,
        };
        self.nodes.push(NodeDiff { status, ..node });
    }

    /// All nodes sorted by name, with a note for each value that differs from most of the node's class.
    pub fn finish(mut self) -> Vec<NodeDiff> {
        self.nodes.sort_by(|a, b| a.name.cmp(&b.name));
        let mut classes: BTreeMap<Option<String>, Vec<&mut NodeDiff>> = BTreeMap::new();
        for node in self.nodes.iter_mut().filter(|node| node.comparison.free.is_some()) {
            classes.entry(node.class.clone()).or_default().push(node);
        }
        classes.into_values().for_each(|mut class| note_outliers(&mut class));
        self.nodes
    }
}

impl NodeDiff {
    fn new(info: &NodeInfo, class: Option<&str>) -> Self {
        Self {
            name: info.name.clone(),
            class: class.map(str::to_owned),
            ready: info.ready(),
            kubelet_version: info.kubelet_version.clone(),
            status: Status::Skipped,
            reasons: Vec::new(),
            trouble: None,
            has_files: false,
            findings: Findings::default(),
            notes: Vec::new(),
            comparison: Arc::default(),
        }
    }

    pub fn serious_hazards(&self) -> impl Iterator<Item = &Hazard> {
        self.findings.hazards.iter().filter(|hazard| hazard.is_serious())
    }

    /// Drift that is not in any one field.
    pub fn problems(&self) -> Vec<String> {
        self.serious_hazards().map(Hazard::in_full).chain(self.comparison.problems.iter().cloned()).collect()
    }

    pub fn desired_sha256(&self) -> Option<&str> {
        self.comparison.wanted_file.as_ref().filter(|_| !self.comparison.wanted_is_masked)?.sha256()
    }

    pub fn actual_sha256(&self) -> Option<&str> {
        self.comparison.file.as_ref()?.content.sha256()
    }
}

fn if_asked<'a, T>(asked: bool, reading: &'a Reading<T>, reasons: &mut Vec<String>) -> Option<&'a T> {
    match reading {
        _ if !asked => None,
        Reading::Seen(state) => Some(state),
        Reading::Unknown(reason) => {
            reasons.extend((!reasons.contains(reason)).then(|| reason.clone()));
            None
        }
    }
}

pub(super) fn next_start_note(host: &HostState) -> Option<String> {
    let next = match &host.next {
        Reading::Seen(next) => host.has_new_flags().then_some(next)?,
        Reading::Unknown(why) => return Some(format!("the running kubelet's flags were used: {why}")),
    };
    let old = mask_args(&host.running.command.args);
    let new = mask_args(&next.command.args);
    let only = |verb: &str, these: &[String], others: &[String]| {
        let words: Vec<_> = these.iter().filter(|word| !others.contains(word)).map(String::as_str).collect();
        (!words.is_empty()).then(|| format!("{verb} {}", words.join(" ")))
    };
    let changes: Vec<_> = only("adds", &new, &old).into_iter().chain(only("drops", &old, &new)).collect();
    let changes = if changes.is_empty() { "has different flags".to_owned() } else { changes.join(" and ") };
    Some(format!("pending restart: the next start {changes}"))
}

/// The usual value of a field is the most common one; in a tie, the default.
fn note_outliers(class: &mut [&mut NodeDiff]) {
    let comparisons: Vec<Arc<Comparison>> = class.iter().map(|node| node.comparison.clone()).collect();
    let nodes: Vec<_> = comparisons.iter().filter_map(|comparison| comparison.free.as_ref()).collect();
    let paths: BTreeSet<&FieldPath> = nodes.iter().flat_map(|free| free.keys()).collect();
    for path in paths {
        let values: Vec<_> = nodes.iter().map(|free| free.get(path)).collect();
        let mut counts: HashMap<Option<&Value>, usize> = HashMap::new();
        for value in &values {
            *counts.entry(canonical(*value)).or_default() += 1;
        }
        let count = |value: UnmanagedValue<'_>| counts.get(&canonical(value)).copied().unwrap_or_default();
        let usual =
            values.iter().rev().max_by_key(|value| (count(**value), value.is_none())).copied().flatten();
        let show =
            |value: UnmanagedValue<'_>| value.map_or("the default".to_owned(), |(_, cell)| cell.to_string());
        for (node, value) in
            class.iter_mut().zip(&values).filter(|(_, value)| canonical(**value) != canonical(usual))
        {
            let own = show(*value);
            let share = count(usual);
            let usual = show(usual);
            let all = values.len();
            let peers = node.class.as_ref().map(|class| format!(" of class {class}")).unwrap_or_default();
            node.notes.push(format!("{path} is {own} here, and {usual} on {share} of {all} nodes{peers}"));
        }
    }
}

type UnmanagedValue<'a> = Option<&'a (Value, Cell)>;

fn canonical(value: UnmanagedValue<'_>) -> Option<&Value> {
    value.map(|(canonical, _)| canonical)
}

#[cfg(test)]
#[path = "tests.rs"]
mod tests;
