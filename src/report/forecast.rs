//! A node's plan as text: what the restart would do, and what stops it. Its JSON is the plan's own.

use owo_colors::OwoColorize;

use super::fit::table;
use super::text::{count, escape, some_names};
use crate::kubelet::Quantity;
use crate::plan::{Finding, Forecast, Gate, readable};
use crate::suggest::for_node;

/// Lines that are indented by two spaces, as all here are. `node` stands in the procedures.
pub fn findings(node: &str, findings: &[Finding], allowed: &[Gate]) -> String {
    let mut text = String::new();
    for (index, finding) in findings.iter().enumerate() {
        let (gate, detail) = (finding.gate, escape(&finding.detail));
        if !finding.stops(allowed) {
            text += &format!("  {} {detail}\n", format!("allowed ({gate}):").yellow());
            continue;
        }
        text += &format!("  {} {detail}\n", format!("{gate}:").red().bold());
        let next = findings.get(index + 1).filter(|next| next.gate == gate);
        if next.is_none_or(|next| next.procedure != finding.procedure) {
            text.extend(
                finding.procedure.iter().map(|step| format!("    - {}\n", escape(&for_node(step, node)))),
            );
        }
        if next.is_none() && findings.iter().all(|other| other.gate != gate || other.liftable) {
            text += &format!(
                "    - {}to accept this: --allow {gate}\n",
                if finding.procedure.is_empty() { "" } else { "or, " }
            );
        }
    }
    text
}

pub fn allocatable(forecast: &Forecast) -> String {
    let shifts =
        forecast.allocatable.resources().into_iter().filter(|(_, shift)| shift.before != shift.after);
    let shifts: Vec<_> =
        shifts.map(|(resource, shift)| from_to(resource, shift.before, shift.after)).collect();
    let is_cordoned = forecast.raises_allocatable && forecast.drained_pods.is_none();
    match (shifts.join(", "), is_cordoned) {
        (shifts, false) if shifts.is_empty() => shifts,
        (shifts, false) => format!("  Allocatable: {shifts}\n"),
        (shifts, true) if shifts.is_empty() => "  Cordoned during the trial.\n".to_owned(),
        (shifts, true) => format!("  Allocatable: {shifts}. Cordoned during the trial.\n"),
    }
}

/// What would leave these nodes, in one list for all of them.
pub fn removals(forecasts: &[&Forecast]) -> String {
    let drained: Vec<_> = forecasts.iter().filter_map(|it| it.drained_pods.as_ref()).collect();
    let pods: Vec<_> = drained.iter().copied().flatten().collect();
    let which = match drained.len() == forecasts.len() {
        true => "Drained first".to_owned(),
        false => format!("{} drained first", count(drained.len(), "node")),
    };
    let mut text = match (drained.len(), pods.len()) {
        (0, _) => String::new(),
        (_, 0) => format!("  {which}.\n"),
        (_, number) => format!("  {which}, of {}: {}\n", count(number, "Pod"), some_names(&pods)),
    };
    let images = std::collections::BTreeSet::from_iter(forecasts.iter().flat_map(|it| &it.collected_images));
    if !images.is_empty() {
        text += &format!("  Image collection may now remove: {}\n", some_names(&Vec::from_iter(images)));
    }
    text
}

pub fn cautions(forecast: &Forecast) -> String {
    let mut lines = Vec::new();
    for objection in &forecast.blocking_budgets {
        lines.push(format!("{} {}", "The drain would wait for".yellow(), escape(objection)));
    }
    if !forecast.disabled_signals.is_empty() {
        lines.push(format!("Hard eviction would be off for: {}", forecast.disabled_signals.join(", ")));
    }
    if forecast.drained_pods.is_some() {
        let crossed = forecast.crossed_thresholds.iter();
        lines.extend(crossed.map(|crossing| format!("The drain must free enough: {crossing}")));
    }
    for blind in forecast.not_forecast.iter().filter(|blind| blind.hides.is_none()) {
        lines.push(format!("Not forecast: {}", escape(&blind.reason)));
    }
    lines.iter().map(|line| format!("  {line}\n")).collect()
}

pub fn lost_pods(forecast: &Forecast) -> String {
    let rows: Vec<_> = forecast
        .lost_pods
        .iter()
        .map(|lost| vec![escape(&lost.pod), lost.reason.clone(), escape(&lost.detail)])
        .collect();
    if rows.is_empty() {
        String::new()
    } else {
        table("  ", &["POD THAT WOULD BE LOST", "REASON", "WHY"], &rows)
    }
}

fn from_to(resource: &str, before: Option<Quantity>, after: Option<Quantity>) -> String {
    let shown = |amount: Option<Quantity>| amount.map_or("unknown".to_owned(), |it| readable(resource, it));
    let text = format!("{resource} {} -> {}", shown(before), shown(after));
    match before.zip(after).filter(|_| !matches!(resource, "pods" | "cpu")) {
        Some((before, after)) if after > before => {
            format!("{text} (+{})", readable(resource, after - before))
        }
        Some((before, after)) => format!("{text} ({})", readable(resource, after - before)),
        None => text,
    }
}
