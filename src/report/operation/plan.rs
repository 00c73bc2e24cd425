//! The plans of nodes that get the same change, as text. The most important lines come last.

use owo_colors::OwoColorize;

use super::View;
use crate::drift::{self, Hazard, When};
use crate::hint::Hint;
use crate::plan::{Forecast, NodePlan, Note, RestorePoint, field_change, shown};
use crate::record::change::{FieldChange, Kind, NodeSet, Role};
use crate::report::fit::{self, table};
use crate::report::text::{count, escape, grouped, indented, some_names};
use crate::report::{diff, forecast, hazards};

/// How many variants of an informational line are shown, such as Allocatable on machines of many sizes.
const VARIANTS_SHOWN: usize = 3;

/// Everything that the user agrees to by confirming one node.
pub fn plan(plan: &NodePlan, view: View<'_>) -> String {
    format!("{}\n{}{}", title(&[plan]).bold(), remarks("  ", &[plan], view), shared_change(&[plan], view))
}

/// Groups the plans that make the same change, regardless of class.
pub(super) fn groups<'a>(plans: impl Iterator<Item = &'a NodePlan>) -> Vec<Vec<&'a NodePlan>> {
    let change = |plan: &NodePlan| {
        let paths: Vec<_> = plan.target.written(&plan.host).into_iter().map(|(path, _)| path).collect();
        // Without a restart no active value changes, so only the edits to the file tell the plans apart.
        let edits: Vec<_> =
            plan.target.changed.iter().filter(|_| plan.fields.is_empty()).map(field_change).collect();
        (
            paths,
            field_rows(&edits),
            plan.restarts,
            plan.assessment.checkpoints.clone(),
            field_rows(&plan.fields),
        )
    };
    grouped(plans.map(|plan| (change(plan), plan))).into_iter().map(|(_, plans)| plans).collect()
}

pub(super) fn title(plans: &[&NodePlan]) -> String {
    let classes: Option<Vec<_>> = plans.iter().map(|plan| Some((&plan.class.as_ref()?.name, ()))).collect();
    let classes = classes.map(|all| some_names(&Vec::from_iter(grouped(all).into_iter().map(|it| it.0))));
    match (plans, classes) {
        ([only], None) => format!("Plan for node/{}", only.info.name),
        ([only], Some(class)) => format!("Plan for node/{} ({class})", only.info.name),
        (_, classes) => {
            let classes = classes.map(|classes| format!(" of {classes}")).unwrap_or_default();
            format!("Plan for {}{classes}: {}", count(plans.len(), "node"), names(plans))
        }
    }
}

/// Each note and hazard once, with the names of its nodes unless it applies to all of them.
pub(super) fn remarks(indent: &str, plans: &[&NodePlan], view: View<'_>) -> String {
    fn each<'a, T>(
        plans: &[&'a NodePlan],
        of: impl Fn(&'a NodePlan) -> Vec<T>,
        line: impl Fn(&T, &[&str]) -> String,
    ) -> String {
        let all = plans.iter().flat_map(|plan| of(plan).into_iter().map(|it| (it, plan.info.name.as_str())));
        let once = grouped(all.map(|(it, node)| (line(&it, &[]), (it, node))));
        let with_nodes = |(for_all, members): (String, Vec<(T, &str)>)| match members.first() {
            Some((it, _)) if members.len() < plans.len() => {
                line(it, &Vec::from_iter(members.iter().map(|it| it.1)))
            }
            _ => for_all,
        };
        once.into_iter().map(with_nodes).collect()
    }
    let notes = |plan: &'_ NodePlan| {
        let is_shown = |note: &&Note| view.is_wide || !note.is_routine();
        plan.assessment.notes.iter().filter(is_shown).cloned().collect()
    };
    let is_relevant = |hazard: &&Hazard| view.is_wide || hazard.when != When::Upgrade;
    let lines = [
        each(plans, notes, |Note { code, text }: &Note, nodes| {
            // A command ends its line, so the code cannot follow it.
            let words = match text.command {
                None => format!("{} [{code}]", text.words),
                Some(_) => format!("[{code}] {}", text.words),
            };
            let text = Hint { words, command: text.command.clone() };
            format!("{}{} {}\n", "note:".cyan(), hazards::names(nodes), view.invocation.line(&text))
        }),
        each(
            plans,
            |plan| plan.assessment.hazards.iter().filter(is_relevant).collect(),
            |it, nodes| hazards::hazard(it, nodes, view.invocation),
        ),
        each(
            plans,
            |plan| plan.assessment.unjudged_hazards.iter().collect(),
            |it, nodes| hazards::unjudged(it, nodes),
        ),
    ];
    indented(indent, &lines.concat())
}

/// The shared change once, then what differs between its nodes.
fn shared_change(plans: &[&NodePlan], view: View<'_>) -> String {
    let Some(first) = plans.first() else { return String::new() };
    let differ = whose_diff(plans).map(|line| format!("  {line}\n")).unwrap_or_default();
    let change = indented("  ", &fit::diff(&files(first, view))) + &fields(&first.fields);
    differ + &change + &effects(plans, view)
}

pub(super) fn group(plans: &[&NodePlan], view: View<'_>) -> String {
    format!("{}\n{}", title(plans).bold(), shared_change(plans, view))
}

pub(super) fn whose_diff(plans: &[&NodePlan]) -> Option<String> {
    let first = plans.first().filter(|first| first.writes)?;
    let files = |plan: &NodePlan| [Role::Found, Role::Candidate].map(|role| plan.files(role));
    let own = files(first);
    let differ = plans.iter().any(|plan| files(plan) != own);
    differ.then(|| format!("The files differ between these nodes. This is the diff for {}:", first.info.name))
}

pub(super) fn files(plan: &NodePlan, view: View<'_>) -> String {
    let context = if view.is_wide { 3 } else { 1 };
    let mut host = plan.host.clone();
    let mut text = String::new();
    for file in plan.target.written(&plan.host) {
        let (path, new) = &file;
        if host.is_main(path) || host.drop_in_name(path).is_some() {
            text += &diff::unified(path, drift::found(&host, path), new, context);
        } else if let Ok(after) = drift::with_files(&host, std::slice::from_ref(&file)) {
            text += &diff::flag_changes(path, &host.command().args, &after.command().args);
            host = after;
        } else {
            text += &format!("# {} changes, and is not shown\n", escape(path));
        }
    }
    text
}

/// What the plan does besides writing files, how a failure is reverted, and the forecast.
pub(super) fn effects(plans: &[&NodePlan], view: View<'_>) -> String {
    let destination = |plan: &NodePlan| {
        plan.route.iter().map(|it| format!("  Rolls back to {}.\n", it.destination)).collect()
    };
    let limit = if view.is_wide { usize::MAX } else { VARIANTS_SHOWN };
    [
        variants(plans, limit, &destination),
        variants(plans, usize::MAX, &|plan| action(plan, view)),
        variants(plans, usize::MAX, &quarantine),
        variants(plans, usize::MAX, &|plan| safety(plan, view)),
        costs(plans, view),
    ]
    .concat()
}

/// The forecast and the safety gates.
pub(super) fn costs(plans: &[&NodePlan], view: View<'_>) -> String {
    let of = |part: fn(&Forecast) -> String| {
        move |plan: &NodePlan| plan.assessment.forecast.as_ref().map(part).unwrap_or_default()
    };
    let forecasts: Vec<_> = plans.iter().flat_map(|plan| &plan.assessment.forecast).collect();
    let mut text =
        variants(plans, if view.is_wide { usize::MAX } else { VARIANTS_SHOWN }, &of(forecast::allocatable));
    text += &forecast::removals(&forecasts);
    text += &variants(plans, usize::MAX, &of(forecast::cautions));
    text += &variants(plans, usize::MAX, &of(forecast::lost_pods));
    for (_, some) in
        grouped(plans.iter().map(|&plan| (forecast::likeness(&plan.assessment.objections), plan)))
    {
        let objections =
            forecast::objections(&some[0].assessment.objections, &view.policy.allowed, view.invocation);
        text += &on_nodes(&some, plans, &objections);
    }
    text
}

fn variants(plans: &[&NodePlan], limit: usize, part: &dyn Fn(&NodePlan) -> String) -> String {
    let mut groups = grouped(plans.iter().map(|&plan| (part(plan), plan)));
    groups.retain(|(lines, _)| !lines.is_empty());
    let hidden: usize = groups.iter().skip(limit).map(|(_, some)| some.len()).sum();
    let more =
        (hidden > 0).then(|| format!("  Use -o wide to see this for {}.\n", count(hidden, "more node")));
    groups.iter().take(limit).map(|(lines, some)| on_nodes(some, plans, lines)).chain(more).collect()
}

fn on_nodes(some: &[&NodePlan], all: &[&NodePlan], lines: &str) -> String {
    match lines.lines().count() {
        _ if some.len() == all.len() => lines.to_owned(),
        0 => String::new(),
        1 => format!("  On {}: {}", names(some), lines.trim_start()),
        _ => format!("  On {}:\n{}", names(some), indented("  ", lines)),
    }
}

fn action(plan: &NodePlan, view: View<'_>) -> String {
    let deletes = plan.assessment.checkpoints.iter().map(|checkpoint| {
        format!(
            "  Deletes {} while the kubelet is stopped, and again if the change is reverted.\n",
            escape(checkpoint)
        )
    });
    let action = match (plan.kind, plan.restarts, plan.writes) {
        (Kind::Drill, ..) => {
            "Stops the kubelet on purpose. The guard must start it again. The file is not changed."
        }
        (Kind::Restart, ..) | (_, true, true) => "Restarts the kubelet.",
        (_, true, false) => "Restarts the kubelet. The file already has these values.",
        (_, false, _) => "Does not restart the kubelet, which already runs with these values.",
    };
    let has_restore_point = plan.restore_point.as_ref().and_then(RestorePoint::files).is_some();
    let on_failure = match (view.policy.auto_rollback, plan.kind) {
        _ if !has_restore_point => "",
        (false, _) => {
            " If it fails, nothing is reverted (--no-auto-rollback), and you must fix the node by hand."
        }
        (true, Kind::Drill) => "",
        (true, Kind::Restart) if plan.files(Role::RestorePoint) == plan.files(Role::Found) => {
            " If it fails, a guard on the node starts it again, even without this plugin."
        }
        (true, Kind::Rollback) => {
            " If it exits or cannot be reached, a guard on the node undoes the rollback."
        }
        (true, _) => " If it fails, a guard on the node reverts the change, even without this plugin.",
    };
    deletes.chain([format!("  {action}{on_failure}\n")]).collect()
}

/// What a rollback will quarantine.
fn quarantine(plan: &NodePlan) -> String {
    let values: Vec<_> = plan.withdraws.iter().map(|it| format!("{}: {}", it.path, shown(&it.to))).collect();
    match plan.kind {
        Kind::Rollback if values.is_empty() => "  Quarantines nothing.\n".to_owned(),
        Kind::Rollback => format!(
            "  Quarantines {} for {}, or only for the node if other nodes still run the value.\n",
            escape(&values.join(", ")),
            escape(&NodeSet::of(plan.class.as_ref()).to_string())
        ),
        _ => String::new(),
    }
}

/// The result of the preflight, and the restore point. The usual results are shown only with `-o wide`.
fn safety(plan: &NodePlan, view: View<'_>) -> String {
    let preflight = plan.preflight().into_iter().filter(|result| view.is_wide || !result.has_passed());
    let text: String = preflight
        .map(|it| format!("  Preflight by the node's kubelet: {}\n", escape(&it.verdict())))
        .collect();
    let restore_point = match &plan.restore_point {
        Some(RestorePoint::None { reason }) => format!(
            "{}. With the current file, {}\n  \
             If the kubelet then fails, nothing is reverted, and you must fix the node by hand.",
            "none".red().bold(),
            escape(reason)
        ),
        Some(RestorePoint::Found { revision, .. }) if view.is_wide => {
            format!("the current file (revision {revision}), which has just passed every check")
        }
        Some(RestorePoint::LastKnownGood { revision, .. }) => {
            format!("revision {revision}, the last-known-good")
        }
        // A rollback does not check the node first, so its restore point is normally unverified.
        Some(RestorePoint::Unverified { .. }) if view.is_wide || plan.kind != Kind::Rollback => {
            format!("the current file, {}", "not verified".yellow())
        }
        _ => return text,
    };
    format!("{text}  Restore point: {restore_point}\n")
}

pub(super) fn fields(fields: &[FieldChange]) -> String {
    let escaped = |row: [String; 3]| row.iter().map(|cell| escape(cell)).collect();
    let rows: Vec<_> = field_rows(fields).into_iter().map(escaped).collect();
    if rows.is_empty() { String::new() } else { table("  ", &["FIELD", "FROM", "TO"], &rows) }
}

pub(super) fn field_rows(fields: &[FieldChange]) -> Vec<[String; 3]> {
    fields.iter().map(|field| [field.path.clone(), shown(&field.from), shown(&field.to)]).collect()
}

pub(super) fn names(plans: &[&NodePlan]) -> String {
    some_names(&plans.iter().map(|plan| &plan.info.name).collect::<Vec<_>>())
}
