//! A node's plan as text: what the restart would do, and what stops it. Its JSON is the plan's own.

use owo_colors::OwoColorize;

use super::text::{count, escape, indented, some_names, table};
use crate::kubelet::Quantity;
use crate::plan::{Assessment, Finding, Forecast, Gate, readable};

/// Lines that are indented by two spaces. `node` stands in the procedures.
pub fn assessment(node: &str, assessment: &Assessment, allowed: &[Gate]) -> String {
    let mut text = assessment.forecast.as_ref().map(forecast).unwrap_or_default();
    text += &findings(node, &assessment.findings, allowed);
    text + &hazards(assessment) + &notes(&assessment.notes)
}

pub fn hazards(assessment: &Assessment) -> String {
    let unjudged = assessment.unjudged_hazards.iter().map(|what| super::hazards::unjudged(what, &[]));
    let lines = assessment.hazards.iter().map(|hazard| super::hazards::hazard(hazard, &[])).chain(unjudged);
    indented("  ", &lines.collect::<String>())
}

pub fn notes(notes: &[String]) -> String {
    notes.iter().map(|note| format!("  {} {}\n", "note:".cyan(), escape(note))).collect()
}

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
                finding
                    .procedure
                    .iter()
                    .map(|step| format!("    - {}\n", escape(&step.replace("NODE", node)))),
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

pub fn forecast(forecast: &Forecast) -> String {
    let mut text = String::new();
    let mut line = |line: String| text += &format!("  {line}\n");
    let shifts =
        forecast.allocatable.resources().into_iter().filter(|(_, shift)| shift.before != shift.after);
    let shifts: Vec<_> =
        shifts.map(|(resource, shift)| from_to(resource, shift.before, shift.after)).collect();
    if !shifts.is_empty() {
        line(format!("Allocatable: {}", shifts.join(", ")));
    }
    match forecast.drained_pods.as_deref() {
        Some([]) => line("Drained first.".to_owned()),
        Some(pods) => line(format!("Drained first, of {}: {}", count(pods.len(), "Pod"), some_names(pods))),
        None if forecast.raises_allocatable => {
            line(
                "Cordoned during the trial, so that no Pod fills room that a restore would take away."
                    .to_owned(),
            );
        }
        None => {}
    }
    for objection in &forecast.blocking_budgets {
        line(format!("{} {}", "The drain would wait for".yellow(), escape(objection)));
    }
    if !forecast.disabled_signals.is_empty() {
        line(format!("Hard eviction would be off for: {}", forecast.disabled_signals.join(", ")));
    }
    if !forecast.collected_images.is_empty() {
        line(format!("Image collection may now remove: {}", some_names(&forecast.collected_images)));
    }
    if forecast.drained_pods.is_some() {
        forecast
            .crossed_thresholds
            .iter()
            .for_each(|crossing| line(format!("The drain must free enough: {crossing}")));
    }
    for blind in forecast.not_forecast.iter().filter(|blind| blind.hides.is_none()) {
        line(format!("Not forecast: {}", escape(&blind.reason)));
    }
    if forecast.lost_pods.is_empty() {
        return text;
    }
    let rows: Vec<_> = forecast
        .lost_pods
        .iter()
        .map(|lost| vec![escape(&lost.pod), lost.reason.clone(), escape(&lost.detail)])
        .collect();
    text + &table("  ", &["POD THAT WOULD BE LOST", "REASON", "WHY"], &rows)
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
