//! One node's plan as text.

use owo_colors::OwoColorize;

use crate::drift;
use crate::plan::{NodePlan, Policy, RestorePoint, shown};
use crate::record::change::{FieldChange, Kind};
use crate::report::text::{escape, indented, table};
use crate::report::{diff, forecast};

/// All that a yes would agree to, without the node's name.
pub fn plan(plan: &NodePlan, policy: &Policy) -> String {
    let assessment = forecast::assessment(&plan.info.name, &plan.assessment, &policy.allowed);
    [destination(plan), change(plan), safety(plan, policy.auto_rollback), assessment].concat()
}

pub(super) fn destination(plan: &NodePlan) -> String {
    plan.route.iter().map(|route| format!("  Goes back to {}.\n", route.destination)).collect()
}

pub(super) fn change(plan: &NodePlan) -> String {
    let mut text = String::new();
    for (path, content) in plan.target.written(&plan.host) {
        text += &indented("  ", &diff::unified(&path, drift::found(&plan.host, &path), &content));
    }
    text += &fields(&plan.fields);
    for checkpoint in &plan.assessment.checkpoints {
        text += &format!(
            "  Deletes {} while the kubelet is stopped, and again for a return.\n",
            escape(checkpoint)
        );
    }
    text + match (plan.kind, plan.restarts, plan.writes) {
        (Kind::Drill, ..) => {
            "  Stops the kubelet on purpose. The guard must start it again; the file stays as it is.\n"
        }
        (_, true, true) => "  Restarts the kubelet.\n",
        (_, true, false) => "  Restarts the kubelet. The file is right already.\n",
        (_, false, _) => "  Restarts nothing: the kubelet already runs with these values.\n",
    }
}

/// What has checked the change, and who undoes a failure.
pub(super) fn safety(plan: &NodePlan, auto_rollback: bool) -> String {
    let mut text = String::new();
    if let Some(preflight) = &plan.preflight {
        text += &format!("  Preflight by the node's kubelet: {}\n", escape(preflight));
    }
    let way_back = match &plan.restore_point {
        None => return text,
        Some(RestorePoint::None { reason }) => {
            let consequence =
                "If the kubelet then fails, nothing is restored: that would be up to you, on the node.";
            return format!(
                "{text}  Restore point: {}. With the file as it is, {}\n  {consequence}\n",
                "none".red().bold(),
                escape(reason)
            );
        }
        Some(RestorePoint::Found { revision, .. }) => {
            format!("the file as it is (revision {revision}), which has just passed every check")
        }
        Some(RestorePoint::LastKnownGood { revision, .. }) => {
            format!("revision {revision}, the last-known-good")
        }
        Some(RestorePoint::Unverified { .. }) => format!("the file as it is, {}", "not verified".yellow()),
    };
    let who = match (auto_rollback, plan.kind) {
        (false, _) => {
            "If it fails, nothing is restored (--no-auto-rollback): that would be up to you, on the node."
        }
        (true, Kind::Rollback) => {
            "If the kubelet exits or cannot be reached, a guard on the node returns to it."
        }
        (true, _) => "If it fails, a guard on the node returns to it, even without this plugin.",
    };
    format!("{text}  Restore point: {way_back}\n  {who}\n")
}

pub(super) fn fields(fields: &[FieldChange]) -> String {
    let row = |field: &FieldChange| {
        [field.path.clone(), shown(&field.from), shown(&field.to)].map(|it| escape(&it)).into()
    };
    let rows: Vec<Vec<String>> = fields.iter().map(row).collect();
    if rows.is_empty() { String::new() } else { table("  ", &["FIELD", "FROM", "TO"], &rows) }
}
