//! One node's outcome, as text.

use owo_colors::OwoColorize;

use super::{View, ending_words, outcome_words, plan, sentence};
use crate::hint::{Hint, Next};
use crate::plan::{NodeReport, shown};
use crate::record::change::{CheckResult, Checks, FieldChange, Kind, Outcome, Summary};
use crate::report::forecast;
use crate::report::invocation::Invocation;
use crate::report::text::{escape, grouped, indented, some_names};
use crate::transaction::exit_message;

const LOG_LINES_SHOWN: usize = 5;

/// What happened, what is known, and what to do next.
pub fn report(report: &NodeReport, view: View<'_>) -> String {
    let name = &report.node.name;
    let ending = &report.ending;
    let words = ending_words(Some(ending.outcome), ending.is_manual);
    let mut text = match ending.outcome.exit_code() {
        0 => format!("node/{name}  {}\n", words.green()),
        1 | 3 => format!("node/{name}  {}\n", words.yellow().bold()),
        _ => format!("node/{name}  {}\n", words.red().bold()),
    };
    let invocation = view.invocation;
    let mut lines = Vec::new();
    match (&report.change, ending.outcome) {
        _ if !report.objections.is_empty() => text += &refusal(&[report], view),
        (Some(change), outcome) if outcome.is_verified_change() && change.kind != Kind::Drill => {
            lines.push(format!("Revision {} of operation {}.", change.revision, change.terms.operation));
        }
        _ => lines.push(sentence(&ending.reason)),
    }
    let log = &ending.kubelet_log[ending.kubelet_log.len().saturating_sub(LOG_LINES_SHOWN)..];
    // The log is left out if the reason already quotes it.
    if !log.is_empty() && exit_message(&ending.kubelet_log).is_none() {
        lines.push("The kubelet's last log lines:".to_owned());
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
            "These Pods were lost, and a restore does not bring them back: {}",
            escape(&ending.lost_pods.join(", "))
        ));
    }
    lines.extend(quarantine(&[report], invocation));
    lines.extend(ending.notes.iter().map(|note| format!("{} {}", "note:".cyan(), escape(note))));
    lines.extend(report.hints.iter().map(|hint| format!("{} {}", "hint:".cyan(), invocation.line(hint))));
    if let Some(error) = &report.record_error {
        lines.push(format!("{} {}", "The outcome was not recorded:".yellow().bold(), escape(error)));
        lines.push(invocation.line(&Hint::run("To complete the record", Next::Resume(name.to_owned()))));
    }
    text + &indented("  ", &lines.join("\n"))
}

/// One line for a verified node of a rollout. `None` if it has details that [`shared_by_verified`] omits.
pub fn verified_line(report: &NodeReport) -> Option<String> {
    let ending = &report.ending;
    let is_plain = ending.notes.is_empty() && ending.lost_pods.is_empty() && report.record_error.is_none();
    let change = report.change.as_ref().filter(|_| is_plain && ending.outcome.is_verified_change())?;
    let outcome = outcome_words(Some(ending.outcome));
    Some(format!("node/{}  {}, as revision {}\n", report.node.name, outcome.green(), change.revision))
}

pub fn shared_by_verified(reports: &[NodeReport], invocation: &Invocation) -> String {
    let verified: Vec<_> = reports.iter().filter(|report| verified_line(report).is_some()).collect();
    let checked = verified
        .iter()
        .map(|it| (it.ending.apply.iter().flat_map(checks).collect::<Vec<_>>(), &it.node.name));
    let checked = grouped(checked);
    let on = |(lines, nodes): &(Vec<String>, Vec<&String>)| match checked.len() {
        1 => lines.join("\n"),
        _ => format!("On {}: {}", some_names(nodes), lines.join(". ")),
    };
    let lines = checked.iter().map(on).chain(thresholds(&verified)).chain(quarantine(&verified, invocation));
    lines.map(|line| line + "\n").collect()
}

/// Why these nodes were refused. They have the same change, or no plan and the same findings.
pub(super) fn refusal(reports: &[&NodeReport], view: View<'_>) -> String {
    let plans: Vec<_> = reports.iter().filter_map(|report| report.plan.as_deref()).collect();
    match (plans.first(), reports.first()) {
        (Some(first), _) => {
            plan::remarks("  ", &plans, view) + &plan::fields(&first.fields) + &plan::costs(&plans, view)
        }
        (None, Some(first)) => forecast::objections(&first.objections, &view.policy.allowed, view.invocation),
        (None, None) => String::new(),
    }
}

pub(super) fn destination(change: &Summary) -> String {
    match change.restore_revision {
        Some(revision) => format!("revision {revision}"),
        None if !change.terms.can_be_reverted() => "the file that this change wrote".to_owned(),
        None => "the file from before the change".to_owned(),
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
    lines.extend((!unknown.is_empty()).then(|| format!("Could not be checked: {}", unknown.join(", "))));
    lines
}

fn thresholds(reports: &[&NodeReport]) -> Option<String> {
    let is_threshold =
        |field: &FieldChange| ["eviction", "imageGC"].iter().any(|it| field.path.starts_with(it));
    let applied = reports.iter().filter(|report| report.outcome() == Outcome::Applied);
    let has_any =
        applied.flat_map(|report| &report.change).flat_map(|change| &change.fields).any(is_threshold);
    has_any.then(|| {
        "The new thresholds are active, but the trial did not test what happens when they are reached."
            .to_owned()
    })
}

fn quarantine(reports: &[&NodeReport], invocation: &Invocation) -> Vec<String> {
    let entries = || reports.iter().flat_map(|report| &report.quarantined);
    let values =
        entries().map(|it| ((it.scope.to_string(), format!("{}: {}", it.path, shown(&it.value))), ()));
    let by_scope = grouped(grouped(values).into_iter().map(|(scoped, _)| scoped));
    let by_values = grouped(by_scope.into_iter().map(|(scope, values)| (values.join(", "), scope)));
    let lines = by_values
        .into_iter()
        .map(|(values, scopes)| format!("Now quarantined for {}: {}", some_names(&scopes), escape(&values)));
    let operations = grouped(entries().map(|entry| (&entry.operation, ()))).into_iter();
    lines
        .chain(operations.map(|(id, _)| {
            invocation
                .line(&Hint::run("After you fix the cause, run", Next::Release { operation: id.to_string() }))
        }))
        .collect()
}
