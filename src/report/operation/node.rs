//! One node's outcome, as text.

use owo_colors::OwoColorize;

use super::{View, outcome_words, plan, sentence};
use crate::plan::{NodeReport, shown};
use crate::record::change::{CheckResult, Checks, FieldChange, Kind, Outcome, Summary};
use crate::report::forecast;
use crate::report::text::{escape, grouped, indented, some_names};
use crate::suggest::Next;
use crate::transaction::last_words;

const LOG_LINES_SHOWN: usize = 5;

/// What happened, what is known, and what to do next.
pub fn report(report: &NodeReport, view: View<'_>) -> String {
    let (name, ending) = (&report.node.name, &report.ending);
    let words = outcome_words(Some(ending.outcome));
    let mut text = match ending.outcome.exit_code() {
        0 => format!("node/{name}  {}\n", words.green()),
        1 | 3 => format!("node/{name}  {}\n", words.yellow().bold()),
        _ => format!("node/{name}  {}\n", words.red().bold()),
    };
    let mut lines = Vec::new();
    match (&report.change, ending.outcome) {
        _ if !report.findings.is_empty() => text += &refusal(&[report], view),
        (Some(change), outcome) if outcome.is_verified_change() && change.kind != Kind::Drill => {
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
    lines.extend(thresholds(&[report]));
    if !ending.lost_pods.is_empty() {
        lines.push(format!(
            "Pods lost, which no restore brings back: {}",
            escape(&ending.lost_pods.join(", "))
        ));
    }
    lines.extend(quarantine(&[report]));
    lines.extend(ending.notes.iter().map(|note| format!("{} {}", "note:".cyan(), escape(note))));
    if let Some(error) = &report.record_error {
        lines.push(format!("{} {}", "Not recorded:".yellow().bold(), escape(error)));
        lines.push(format!("To complete the record: {}", Next::Resume(name)));
    }
    text + &indented("  ", &lines.join("\n"))
}

/// One line for a node of a fleet, if [`shared_by_verified`] has all the rest.
pub fn verified_line(report: &NodeReport) -> Option<String> {
    let ending = &report.ending;
    let is_plain = ending.notes.is_empty() && ending.lost_pods.is_empty() && report.record_error.is_none();
    let change = report.change.as_ref().filter(|_| is_plain && ending.outcome.is_verified_change())?;
    let outcome = outcome_words(Some(ending.outcome));
    Some(format!("node/{}  {}, as revision {}\n", report.node.name, outcome.green(), change.revision))
}

pub fn shared_by_verified(reports: &[NodeReport]) -> String {
    let verified: Vec<_> = reports.iter().filter(|report| verified_line(report).is_some()).collect();
    let checked = verified
        .iter()
        .map(|it| (it.ending.apply.iter().flat_map(checks).collect::<Vec<_>>(), &it.node.name));
    let checked = grouped(checked);
    let on = |(lines, nodes): &(Vec<String>, Vec<&String>)| match checked.len() {
        1 => lines.join("\n"),
        _ => format!("On {}: {}", some_names(nodes), lines.join(". ")),
    };
    let lines = checked.iter().map(on).chain(thresholds(&verified)).chain(quarantine(&verified));
    lines.map(|line| line + "\n").collect()
}

/// Of nodes with the same change, or with none and the same findings.
pub(super) fn refusal(reports: &[&NodeReport], view: View<'_>) -> String {
    let plans: Vec<_> = reports.iter().filter_map(|report| report.plan.as_deref()).collect();
    match (plans.first(), reports.first()) {
        (Some(first), _) => {
            plan::remarks("  ", &plans, view) + &plan::fields(&first.fields) + &plan::costs(&plans, view)
        }
        (None, Some(first)) => forecast::findings(&first.node.name, &first.findings, &view.policy.allowed),
        (None, None) => String::new(),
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

fn thresholds(reports: &[&NodeReport]) -> Option<String> {
    let is_threshold =
        |field: &FieldChange| ["eviction", "imageGC"].iter().any(|it| field.path.starts_with(it));
    let applied = reports.iter().filter(|report| report.outcome() == Outcome::Applied);
    let has_any =
        applied.flat_map(|report| &report.change).flat_map(|change| &change.fields).any(is_threshold);
    has_any.then(|| "The new thresholds are active; nothing has exercised them.".to_owned())
}

fn quarantine(reports: &[&NodeReport]) -> Vec<String> {
    let entries = || reports.iter().flat_map(|report| &report.quarantined);
    let values =
        entries().map(|it| ((it.scope.to_string(), format!("{}: {}", it.path, shown(&it.value))), ()));
    let by_scope = grouped(grouped(values).into_iter().map(|(scoped, _)| scoped));
    let by_values = grouped(by_scope.into_iter().map(|(scope, values)| (values.join(", "), scope)));
    let lines = by_values
        .into_iter()
        .map(|(values, scopes)| format!("Now quarantined for {}: {}", some_names(&scopes), escape(&values)));
    let operations = grouped(entries().map(|entry| (&entry.operation, ()))).into_iter();
    lines.chain(operations.map(|(id, _)| format!("After mending the cause: {}", Next::Release(id)))).collect()
}
