//! The result of `audit`, with equal findings of several nodes merged.

mod markdown;
mod prometheus;
mod reference;
mod text;

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::invocation::Invocation;
use super::text::{count, grouped, some_names};
use crate::audit::{self, Audited, Fleet, Memory, cpu_reserved};
use crate::finding::{Code, Severity};
use crate::hint::Hint;

#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuditReport<'a> {
    #[serde(flatten)]
    scope: Scope<'a>,
    /// From the settings, or else the label that best explains how the nodes differ.
    class_label: Option<&'a str>,
    pub summary: Totals,
    /// The worst come first.
    findings: Vec<Finding<'a>>,
    nodes: Vec<NodeEntry<'a>>,
    not_checked: Vec<Gap<'a>>,
    #[serde(skip)]
    fleet: &'a Fleet,
    #[serde(skip)]
    audited: &'a [Audited],
    #[serde(skip)]
    invocation: &'a Invocation,
}

#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Scope<'a> {
    pub context: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_taken_at: Option<Timestamp>,
    /// How long the nodes were measured. It is 0 for a single sample.
    pub window_seconds: u64,
    pub files_checked: bool,
}

/// A severity counts its different codes, without accepted findings.
#[derive(Clone, Copy, Serialize, schemars::JsonSchema)]
#[schemars(rename = "AuditSummary")]
pub struct Totals {
    pub nodes: usize,
    pub unread: usize,
    /// Nodes that were read, but whose use of memory is not known.
    pub unmeasured: usize,
    pub fatal: usize,
    pub harmful: usize,
    pub advice: usize,
}

#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AuditFinding")]
struct Finding<'a> {
    code: Code,
    severity: Severity,
    /// The number of the related check in the CIS Kubernetes Benchmark.
    #[serde(skip_serializing_if = "Option::is_none")]
    cis: Option<&'static str>,
    nodes: Vec<&'a str>,
    message: String,
    fix: Option<String>,
    /// Whether `-o reference` has the fix.
    in_reference: bool,
    /// The reason that the settings give for accepting it.
    #[serde(skip_serializing_if = "Option::is_none")]
    accepted: Option<&'a str>,
    #[serde(skip)]
    hint: Option<&'a Hint>,
}

#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AuditedNode")]
struct NodeEntry<'a> {
    name: &'a str,
    class: Option<&'a str>,
    kubelet_version: &'a str,
    /// Why the node could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    unread: Option<&'a str>,
    /// How many different samples the kubelet gave.
    samples: usize,
    #[serde(skip)]
    is_unmeasured: bool,
    memory: MemoryEntry,
    cpu: Cpu,
}

#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AuditedMemory")]
struct MemoryEntry {
    #[serde(flatten)]
    fit: Memory,
    /// The reservation for a full node of this class and size. It may be lower than the current one.
    recommended_bytes: Option<i64>,
}

#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AuditedCpu")]
struct Cpu {
    reserved_millis: Option<i64>,
    /// Outside Pods, averaged over the window.
    used_millis: Option<i64>,
}

#[derive(Serialize, schemars::JsonSchema)]
#[schemars(rename = "AuditGap")]
struct Gap<'a> {
    what: &'a str,
    nodes: Vec<&'a str>,
}

impl<'a> AuditReport<'a> {
    pub fn new(
        scope: Scope<'a>,
        fleet: &'a Fleet,
        audited: &'a [Audited],
        invocation: &'a Invocation,
    ) -> Self {
        let both = || fleet.nodes.iter().zip(audited);
        let findings = merged(
            both().flat_map(|(node, it)| it.findings.iter().map(|it| (node.info.name.as_str(), it))),
            invocation,
        );
        let gaps = both().flat_map(|(node, it)| {
            it.not_checked.iter().map(|what| (what.as_str(), node.info.name.as_str()))
        });
        let nodes = Vec::from_iter(both().map(|(node, audited)| NodeEntry {
            name: &node.info.name,
            class: node.class.as_deref(),
            kubelet_version: &node.info.kubelet_version,
            unread: node.unread(),
            is_unmeasured: node.is_unmeasured(),
            samples: node.measured.seen().map_or(0, |measured| measured.samples),
            memory: MemoryEntry { fit: Memory::of(node), recommended_bytes: audited.recommended_memory },
            cpu: Cpu {
                reserved_millis: node.config.seen().map(|config| cpu_reserved(&config.values)),
                used_millis: node.measured.seen().and_then(|measured| measured.cpu()),
            },
        }));
        let codes = |severity| {
            let open = findings.iter().filter(|it| it.severity == severity && it.accepted.is_none());
            BTreeSet::from_iter(open.map(|it| it.code)).len()
        };
        let summary = Totals {
            nodes: nodes.len(),
            unread: nodes.iter().filter(|node| node.unread.is_some()).count(),
            unmeasured: fleet.nodes.iter().filter(|node| node.is_unmeasured()).count(),
            fatal: codes(Severity::Fatal),
            harmful: codes(Severity::Harmful),
            advice: codes(Severity::Advice),
        };
        let not_checked = grouped(gaps).into_iter().map(|(what, nodes)| Gap { what, nodes }).collect();
        Self {
            scope,
            class_label: fleet.class_label.as_deref(),
            summary,
            findings,
            nodes,
            not_checked,
            fleet,
            audited,
            invocation,
        }
    }

    /// "12 nodes in 2 classes, sampled once".
    fn heading(&self) -> String {
        let classes = match BTreeSet::from_iter(self.nodes.iter().filter_map(|node| node.class)).len() {
            ..2 => String::new(),
            classes => format!(" in {classes} classes"),
        };
        let window = match self.scope.window_seconds {
            _ if self.nodes.iter().all(|node| node.samples == 0) => "not sampled".to_owned(),
            0 => "sampled once".to_owned(),
            seconds => format!("sampled for {}", window_in_words(seconds)),
        };
        let taken = self
            .scope
            .snapshot_taken_at
            .map(|time| format!(", from a snapshot of {}", time.strftime("%F %R UTC")));
        format!("{}{classes}, {window}{}", count(self.nodes.len(), "node"), taken.unwrap_or_default())
    }

    /// "2 harmful, 3 advice".
    fn totals(&self) -> String {
        let Totals { fatal, harmful, advice, .. } = self.summary;
        let counts =
            [(fatal, "fatal"), (harmful, "harmful"), (advice, "advice")].into_iter().filter(|it| it.0 > 0);
        let counts = counts
            .map(|(number, name)| format!("{number} {name}"))
            .reduce(|all, next| format!("{all}, {next}"));
        match counts {
            Some(counts) => self.missed().iter().fold(counts, |all, missed| format!("{all}, {missed}")),
            None => self.qualified("No findings"),
        }
    }

    /// "2 nodes not read, 1 node not measured".
    fn missed(&self) -> Option<String> {
        let counts = [(self.summary.unread, "read"), (self.summary.unmeasured, "measured")];
        let counts = counts.into_iter().filter(|it| it.0 > 0);
        counts
            .map(|(nodes, verb)| format!("{} not {verb}", count(nodes, "node")))
            .reduce(|all, next| format!("{all}, {next}"))
    }

    /// Limits a claim to what was checked, if nodes were missed.
    fn qualified(&self, claim: &str) -> String {
        match self.missed() {
            Some(missed) => format!("{claim} in what was checked ({missed})"),
            None => claim.to_owned(),
        }
    }

    fn node(&self, name: &str) -> Option<&NodeEntry<'a>> {
        self.nodes.get(self.nodes.binary_search_by_key(&name, |node| node.name).ok()?)
    }

    /// Names a whole class or the whole fleet as such. `names` are sorted and different.
    fn place(&self, names: &[&str]) -> String {
        let classes =
            BTreeSet::from_iter(names.iter().map(|name| self.node(name).and_then(|node| node.class)));
        let members = self.nodes.iter().filter(|node| classes.contains(&node.class)).count();
        match names.len() {
            ..2 => some_names(names),
            all if all == self.nodes.len() => format!("all {all} nodes"),
            all if all == members => {
                format!("{}: {all} nodes", some_names(&Vec::from_iter(classes.into_iter().flatten())))
            }
            _ => some_names(names),
        }
    }

    fn unread(&self) -> Vec<(&'a str, Vec<&'a str>)> {
        grouped(self.nodes.iter().filter_map(|node| Some((node.unread?, node.name))))
    }
}

fn merged<'a>(
    all: impl Iterator<Item = (&'a str, &'a audit::Finding)>,
    invocation: &Invocation,
) -> Vec<Finding<'a>> {
    let keyed = all.map(|(node, it)| {
        ((it.code, &it.message, &it.fix, &it.accepted, it.is_in_reference), (node, &it.example))
    });
    let groups = grouped(keyed).into_iter().map(|((code, message, fix, accepted, in_reference), members)| {
        let example =
            members.iter().filter_map(|(_, example)| example.as_ref()).max_by_key(|(weight, _)| weight);
        let mut nodes = Vec::from_iter(members.iter().map(|(node, _)| *node));
        nodes.dedup();
        Finding {
            code,
            severity: code.severity(),
            cis: code.row().cis,
            nodes,
            message: example.map_or_else(|| message.clone(), |(_, example)| format!("{message} {example}")),
            fix: fix.as_ref().map(|fix| invocation.plain(fix)),
            in_reference,
            accepted: accepted.as_deref(),
            hint: fix.as_ref(),
        }
    });
    let mut findings = Vec::from_iter(groups);
    findings.sort_by_key(|it| (it.accepted.is_some(), it.severity, it.code));
    findings
}

/// "1h 30m".
pub fn window_in_words(seconds: u64) -> String {
    format!("{:#}", jiff::SignedDuration::try_from(Duration::from_secs(seconds)).unwrap_or_default())
}
