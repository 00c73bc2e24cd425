//! Hazards as text and as JSON, for every report that shows them.

use std::ops::Not;

use owo_colors::OwoColorize;
use serde::Serialize;

use super::invocation::Invocation;
use super::text::{escape, some_names};
use crate::drift::{Evidence, Hazard, When};
use crate::finding::{Code, Severity};

#[derive(Serialize, schemars::JsonSchema)]
#[schemars(rename = "Hazard")]
pub struct HazardEntry<'a> {
    code: Code,
    severity: Severity,
    when: When,
    /// Whether it was shown that the kubelet would exit, or could start no Pod.
    fatal: bool,
    /// Whether a startup input has changed since the kubelet started, and is not known to be harmless.
    #[serde(skip_serializing_if = "Not::not")]
    pending: bool,
    /// Whether something on the node may remove the cause in time.
    #[serde(skip_serializing_if = "Not::not")]
    unsettled: bool,
    reason: &'a str,
    /// Where it is set: a file, perhaps with its line, or a flag and its file.
    source: Option<&'a str>,
    /// How to fix it.
    mend: Option<String>,
    /// The reason that the settings give for accepting it.
    #[serde(skip_serializing_if = "Option::is_none")]
    accepted: Option<&'a str>,
}

/// `nodes` is empty in a report about one node.
pub fn entries<'a>(hazards: &'a [Hazard], nodes: &[&str], invocation: &Invocation) -> Vec<HazardEntry<'a>> {
    let entry = |hazard: &'a Hazard| HazardEntry {
        code: hazard.code,
        severity: hazard.code.severity(),
        when: hazard.when,
        fatal: hazard.is_fatal(),
        pending: hazard.evidence == Evidence::Pending,
        unsettled: hazard.evidence == Evidence::Unsettled,
        reason: &hazard.reason,
        source: hazard.source.as_deref(),
        mend: hazard.fix.as_ref().map(|fix| invocation.plain(&fix.for_nodes(nodes))),
        accepted: hazard.accepted.as_deref(),
    };
    hazards.iter().map(entry).collect()
}

/// `nodes` is empty in a report about one node.
pub fn hazard(hazard: &Hazard, nodes: &[&str], invocation: &Invocation) -> String {
    let Hazard { code, when, reason, .. } = hazard;
    let names = names(nodes);
    if let Some(why) = &hazard.accepted {
        return format!("{}{names} {} [{code}] ({})\n", "accepted:".cyan(), escape(reason), escape(why));
    }
    let fix =
        hazard.fix.as_ref().map(|fix| format!("  To fix it: {}\n", invocation.line(&fix.for_nodes(nodes))));
    if hazard.is_serious() {
        let source = hazard.source.as_ref().map(|source| format!("  Set by: {}\n", escape(source)));
        let title = format!("{}:", title(hazard)).red().bold().to_string();
        let details = source.unwrap_or_default() + &fix.unwrap_or_default();
        return format!("{title}{}\n  {} [{code}]\n{details}", names.trim_end_matches(':'), escape(reason));
    }
    let label = match (code.severity(), when) {
        (Severity::Fatal, _) => format!("unsettled ({}):", when.name()),
        (severity, When::Now) => format!("{}:", severity.name()),
        (severity, _) => format!("{} ({}):", severity.name(), when.name()),
    };
    let command = fix.filter(|_| hazard.fix.as_ref().is_some_and(|fix| fix.command.is_some()));
    format!("{}{names} {}\n{}", label.yellow(), escape(&hazard.to_string()), command.unwrap_or_default())
}

/// The title of a hazard that is fatal or pending.
pub fn title(hazard: &Hazard) -> String {
    format!("The kubelet {} fail {}", if hazard.is_fatal() { "would" } else { "may" }, hazard.when.occasion())
}

pub fn unjudged(what: &str, nodes: &[&str]) -> String {
    format!("{}{} {}\n", "not checked:".cyan(), names(nodes), escape(what))
}

pub fn names(nodes: &[&str]) -> String {
    if nodes.is_empty() { String::new() } else { format!(" {}:", some_names(nodes)) }
}
