//! One node's outcome, as text.

use std::collections::BTreeMap;

use owo_colors::OwoColorize;

use super::plan::fields;
use super::{outcome_words, sentence};
use crate::plan::{Gate, NodeReport, shown};
use crate::record::change::{CheckResult, Checks, FieldChange, Kind, Outcome, Summary};
use crate::report::forecast;
use crate::report::text::{escape, indented};
use crate::transaction::last_words;

const LOG_LINES_SHOWN: usize = 5;

/// What happened, what is known, and what to do next.
pub fn report(report: &NodeReport, allowed: &[Gate]) -> String {
    let (name, ending) = (&report.node.name, &report.ending);
    let words = outcome_words(Some(ending.outcome));
    let mut text = match ending.outcome.exit_code() {
        0 => format!("node/{name}  {}\n", words.green()),
        1 | 3 => format!("node/{name}  {}\n", words.yellow().bold()),
        _ => format!("node/{name}  {}\n", words.red().bold()),
    };
    let mut lines = Vec::new();
    match (&report.change, ending.outcome) {
        _ if !report.findings.is_empty() => text += &findings(report, allowed),
        (Some(change), Outcome::Applied | Outcome::Restored) if change.kind != Kind::Drill => {
            lines.push(format!("Revision {} of operation {}.", change.revision, change.terms.operation));
        }
        _ => lines.push(sentence(&ending.reason)),
    }
    let log = &ending.kubelet_log[ending.kubelet_log.len().saturating_sub(LOG_LINES_SHOWN)..];
    // A reason that quotes the kubelet makes its log needless.
    if !log.is_empty() && last_words(&ending.kubelet_log).is_none() {
        lines.push("Its last log lines:".to_owned());
        lines.extend(
            log.iter()
                .map(|line| format!("  {}", escape(&line.chars().take(200).collect::<String>()).dimmed())),
        );
    }
    if let (Some(change), Outcome::RolledBack) = (&report.change, ending.outcome) {
        lines.push(format!("The node is back on {}.", destination(change)));
    }
    lines.extend(ending.rollback.as_ref().or(ending.apply.as_ref()).into_iter().flat_map(checks));
    if ending.outcome == Outcome::Applied && report.change.iter().flat_map(|it| &it.fields).any(is_threshold)
    {
        lines.push("The new thresholds are active; nothing has exercised them.".to_owned());
    }
    if !ending.lost_pods.is_empty() {
        lines.push(format!(
            "Pods lost, which no restore brings back: {}",
            escape(&ending.lost_pods.join(", "))
        ));
    }
    lines.extend(quarantine(report));
    lines.extend(ending.notes.iter().map(|note| format!("{} {}", "note:".cyan(), escape(note))));
    if let Some(error) = &report.record_error {
        lines.push(format!("{} {}", "Not recorded:".yellow().bold(), escape(error)));
        lines.push(format!("To complete the record: kubectl kubeletcfg resume {name}"));
    }
    text + &indented("  ", &lines.join("\n"))
}

fn findings(report: &NodeReport, allowed: &[Gate]) -> String {
    let name = &report.node.name;
    match &report.plan {
        Some(plan) => fields(&plan.fields) + &forecast::assessment(name, &plan.assessment, allowed),
        None => forecast::findings(name, &report.findings, allowed),
    }
}

pub(super) fn destination(change: &Summary) -> String {
    match change.restore_revision {
        Some(revision) => format!("revision {revision}"),
        None if !change.terms.has_way_back() => "the file that it was given".to_owned(),
        None => "the file as it was found".to_owned(),
    }
}

pub(super) fn checks(checks: &Checks) -> Vec<String> {
    let passed: Vec<_> = checks.with(CheckResult::Passed).map(|check| check.name.to_string()).collect();
    let mut lines: Vec<_> =
        (!passed.is_empty()).then(|| format!("Verified: {}", passed.join(", "))).into_iter().collect();
    lines.extend(
        checks
            .with(CheckResult::Failed)
            .map(|check| format!("Failed: {}: {}", check.name, escape(&check.detail))),
    );
    let unknown: Vec<_> = checks.with(CheckResult::Unknown).map(|check| check.name.to_string()).collect();
    lines.extend((!unknown.is_empty()).then(|| format!("Not known: {}", unknown.join(", "))));
    lines
}

fn is_threshold(field: &FieldChange) -> bool {
    ["eviction", "imageGC"].iter().any(|prefix| field.path.starts_with(prefix))
}

fn quarantine(report: &NodeReport) -> Vec<String> {
    let Some(first) = report.quarantined.first() else { return Vec::new() };
    let mut by_scope = BTreeMap::<String, Vec<String>>::new();
    for entry in &report.quarantined {
        by_scope.entry(entry.scope.to_string()).or_default().push(format!(
            "{}: {}",
            entry.path,
            shown(&entry.value)
        ));
    }
    let line = |(scope, values): (String, Vec<String>)| {
        escape(&format!("Now quarantined for {scope}: {}", values.join(", ")))
    };
    let mut lines: Vec<_> = by_scope.into_iter().map(line).collect();
    lines
        .push(format!("After mending the cause: kubectl kubeletcfg release --operation {}", first.operation));
    lines
}
