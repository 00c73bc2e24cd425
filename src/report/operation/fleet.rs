//! A rollout over several nodes: its plan, with nodes that are alike shown once, and its closing table.

use std::time::Duration;

use owo_colors::OwoColorize;

use super::{node, outcome_words, plan};
use crate::plan::{Gate, NodePlan, NodeReport, Policy};
use crate::record::change::Outcome;
use crate::record::change::Role;
use crate::report::forecast;
use crate::report::text::{count, escape, grouped, indented, some_names, table};
use crate::rollout::{Outline, Wave};

/// Stands for the name of each node of a group.
const ANY_NODE: &str = "NODE";
const WAVES_SHOWN: usize = 12;
const LONG_ROLLOUT: Duration = Duration::from_secs(3600);

pub fn outline(outline: &Outline, policy: &Policy) -> String {
    let mut text = refusals(&outline.settled, &policy.allowed);
    let change = |plan: &NodePlan| {
        (
            plan.class.as_ref().map(|class| class.name.clone()),
            plan.target.written(&plan.host).into_iter().map(|(path, _)| path).collect::<Vec<_>>(),
            (plan.restarts, plan.assessment.checkpoints.clone()),
            plan::fields(&plan.fields),
        )
    };
    for ((class, ..), plans) in grouped(outline.plans.iter().map(|plan| (change(plan), &**plan))) {
        let class = class.map(|class| format!(" of {}", escape(&class))).unwrap_or_default();
        let title = format!("Plan for {}{class}: {}", count(plans.len(), "node"), names(&plans));
        text += &format!("{}\n{}\n", title.bold(), alike(&plans, policy));
    }
    text + &waves(&outline.waves) + &duration(outline, policy) + &mixed_operations(outline)
}

/// Each node's last apply may be another.
fn mixed_operations(outline: &Outline) -> String {
    let undone =
        outline.plans.iter().filter_map(|plan| Some((plan.route.as_ref()?.undoes.as_ref()?, &**plan)));
    let rows: Vec<_> =
        grouped(undone).iter().map(|(operation, plans)| vec![escape(operation), names(plans)]).collect();
    if rows.len() < 2 {
        return String::new();
    }
    let warning =
        format!("This takes back {}, the last apply of each node:", count(rows.len(), "different operation"));
    let table = table("  ", &["OPERATION", "NODES"], &rows);
    format!(
        "{}\n{table}  To take back only one: kubectl kubeletcfg rollback --operation OPERATION\n\n",
        warning.yellow().bold()
    )
}

/// The change once, then whatever sets some of its nodes apart.
fn alike(plans: &[&NodePlan], policy: &Policy) -> String {
    let mut text = String::new();
    if let Some(first) = plans.first() {
        if plans.iter().any(|plan| plan.files(Role::Found) != first.files(Role::Found)) && first.writes {
            text += &format!("  Their files differ. On {}:\n", first.info.name);
        }
        text += &plan::change(first);
    }
    let parts: [&dyn Fn(&NodePlan) -> String; 6] = [
        &plan::destination,
        &|plan| plan::safety(plan, policy.auto_rollback),
        &|plan| plan.assessment.forecast.as_ref().map(forecast::forecast).unwrap_or_default(),
        &|plan| forecast::findings(ANY_NODE, &plan.assessment.findings, &policy.allowed),
        &|plan| forecast::hazards(&plan.assessment),
        &|plan| forecast::notes(&plan.assessment.notes),
    ];
    for part in parts {
        for (lines, some) in grouped(plans.iter().map(|&plan| (part(plan), plan))) {
            text += &match some.len() == plans.len() || lines.is_empty() {
                true => lines,
                false => format!("  On {}:\n{}", names(&some), indented("  ", &lines)),
            };
        }
    }
    text
}

fn refusals(settled: &[NodeReport], allowed: &[Gate]) -> String {
    let gated = settled.iter().filter(|report| !report.findings.is_empty());
    let why = |report: &NodeReport| match &report.plan {
        Some(plan) => plan::fields(&plan.fields) + &forecast::assessment(ANY_NODE, &plan.assessment, allowed),
        None => forecast::findings(ANY_NODE, &report.findings, allowed),
    };
    let groups = grouped(gated.map(|report| (why(report), report)));
    let text = groups.iter().map(|(text, reports)| match reports[..] {
        [only] => node::report(only, allowed) + "\n",
        _ => format!(
            "{}  {}: {}\n{text}\n",
            count(reports.len(), "node"),
            "refused".yellow().bold(),
            reported(reports)
        ),
    });
    text.collect()
}

fn waves(waves: &[Wave]) -> String {
    let row = |(index, wave): (usize, &Wave)| {
        vec![format!("{}{}", index + 1, if wave.canary { " (canary)" } else { "" }), some_names(&wave.nodes)]
    };
    let rows: Vec<_> = waves.iter().enumerate().take(WAVES_SHOWN).map(row).collect();
    match waves.len().saturating_sub(WAVES_SHOWN) {
        _ if rows.is_empty() => String::new(),
        0 => table("", &["WAVE", "NODES"], &rows) + "\n",
        more => table("", &["WAVE", "NODES"], &rows) + &format!("and {}\n\n", count(more, "more wave")),
    }
}

fn duration(outline: &Outline, policy: &Policy) -> String {
    let Some(total) = outline.duration(policy.timings.soak) else { return String::new() };
    let (waves, soak) = (count(outline.waves.len(), "wave"), roughly(policy.timings.soak));
    let drains =
        outline.plans.iter().flat_map(|plan| &plan.assessment.forecast).any(|it| it.drained_pods.is_some());
    let more =
        if drains { "Drains, and Pods that are slow to be Ready," } else { "Pods that are slow to be Ready" };
    let mend = match total > LONG_ROLLOUT {
        true => " A higher --max-unavailable shortens it.",
        false => "",
    };
    format!(
        "It should take about {}: {waves} with a soak of {soak}. {more} add to that.{mend}\n\n",
        roughly(total)
    )
}

/// "45s", "12m", "9h 10m".
fn roughly(duration: Duration) -> String {
    let minutes = (duration.as_secs() + 30) / 60;
    match duration.as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        _ if minutes < 60 => format!("{minutes}m"),
        _ => format!("{}h {}m", minutes / 60, minutes % 60),
    }
}

/// What changed and what did not, in a row for each outcome and reason.
pub fn closing_table(reports: &[NodeReport]) -> String {
    let why = |report: &NodeReport| {
        let mut gates: Vec<_> = report.findings.iter().map(|finding| finding.gate.to_string()).collect();
        gates.dedup();
        let reason = match (&report.record_error, report.outcome()) {
            (Some(_), outcome) if outcome.exit_code() == 0 => "verified, but not recorded".to_owned(),
            (_, Outcome::Applied | Outcome::Restored) => "verified".to_owned(),
            _ if !gates.is_empty() => gates.join(", "),
            _ => report.ending.reason.clone(),
        };
        (report.outcome() as u8, outcome_words(Some(report.outcome())), reason)
    };
    let mut groups = grouped(reports.iter().map(|report| (why(report), report)));
    groups.sort_by_key(|((order, ..), _)| *order);
    let row = |((_, outcome, reason), reports): &((u8, String, String), Vec<&NodeReport>)| {
        vec![outcome.clone(), reports.len().to_string(), reported(reports), escape(reason)]
    };
    table("", &["OUTCOME", "COUNT", "NODES", "WHY"], &groups.iter().map(row).collect::<Vec<_>>())
}

fn names(plans: &[&NodePlan]) -> String {
    some_names(&plans.iter().map(|plan| &plan.info.name).collect::<Vec<_>>())
}

fn reported(reports: &[&NodeReport]) -> String {
    some_names(&reports.iter().map(|report| &report.node.name).collect::<Vec<_>>())
}

#[test]
fn a_duration_is_no_more_exact_than_an_estimate() {
    let shown = [0, 119, 150, 3590, 1000 * 33].map(|seconds| roughly(Duration::from_secs(seconds)));
    assert_eq!(shown, ["0s", "119s", "3m", "1h 0m", "9h 10m"]);
}
