//! Values that are on disk, but that the kubelet does not run with yet.

use serde_json::Value;

use super::found::Found;
use super::planner::Planner;
use super::rules::{security_rule_field, security_settings};
use super::values::Values;
use crate::kubelet::{self, FieldPath};
use crate::reference::adopt::written_value;

/// Reports what `--files` found, and what the security rules find only in the values of the next start.
pub fn judge(planner: &mut Planner<'_>, index: usize) {
    let node = planner.node(index);
    let Some(host) = &node.host else { return };
    let mut all = host.found.clone();
    let next = host.start.as_ref().and_then(|start| start.effective());
    if let Some((config, next)) = node.linux_config().zip(next) {
        let now = security_settings(node, config, planner.running(index));
        let later = security_settings(node, config, Values::running(next.configz()));
        for mut found in later.into_iter().filter(|found| now.iter().all(|it| it.code != found.code)) {
            if let Some(initial) = found.message.get_mut(..1) {
                initial.make_ascii_lowercase();
            }
            let message = format!("After the next restart, {}", found.message);
            let field = security_rule_field(found.code).map(FieldPath::new);
            all.push((Found { message, settings: Vec::new(), ..found }, field));
        }
    }
    for (found, field) in all {
        let found = match field.and_then(|field| written_back(planner, index, &found, field.whole())) {
            Some(setting) => Found { settings: vec![setting], advice: None, ..found },
            None => found,
        };
        planner.add(index, found);
    }
}

/// The kubelet already runs with this value, or another fix sets it, so writing it cannot lock anybody out.
fn written_back(
    planner: &Planner<'_>,
    index: usize,
    found: &Found,
    path: FieldPath,
) -> Option<(FieldPath, Value)> {
    if let Some(planned) = planner.audited[index].changes.get(&path) {
        return Some((path, planned.clone()));
    }
    let node = planner.node(index);
    let config = node.linux_config()?;
    let is_pending = node.host.as_ref()?.pending_fields.iter().any(|it| it.overlaps(&path));
    let is_known = !path.field()?.per_node && !config.sample.as_ref()?.secrets.contains(&path);
    let is_sound = config.suspects.iter().all(|it| it.code() != found.code);
    let value = kubelet::or_zero(&path, written_value(&path, &config.values));
    (is_pending && is_known && is_sound).then_some((path, value))
}

/// Says so if applying the node's reference would also activate an edit that the reference does not undo.
pub fn warn_of_other_edits(planner: &mut Planner<'_>, index: usize) {
    let Some(host) = &planner.node(index).host else { return };
    let audited = &mut planner.audited[index];
    let others = host.pending_fields.iter().filter(|path| !audited.changes.contains_key(&path.whole()));
    let mut edits = Vec::from_iter(others.map(ToString::to_string));
    edits.extend(host.has_pending_input.then(|| "what the kubelet starts with".to_owned()));
    if edits.is_empty() || audited.changes.is_empty() {
        return;
    }
    audited.activates_other_edits = true;
    let fixes = audited.findings.iter_mut().filter(|it| it.is_in_reference).filter_map(|it| it.fix.as_mut());
    for fix in fixes {
        fix.words += &format!(
            " That needs apply --allow pending-change, because a restart also activates a change to {}.",
            edits.join(", ")
        );
    }
}
