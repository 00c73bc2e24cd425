//! Compares one node with what ran in a snapshot. The values are compared as the kubelets show them, so a
//! default that differs between two versions is a difference too.

use std::collections::BTreeSet;

use serde_json::Value;

use super::baseline::{OWN_ADDRESS, Ran, Software, set, shared_values};
use super::compare::{AsFound, Comparison, Excepted};
use super::disk::defaults;
use super::row::{Cell, Row, Seen, in_use, pending_upgrade};
use super::scope::is_per_node;
use crate::kubelet::{self, Change, Effective, FieldPath, File, Version, schema};
use crate::record::node::{Content, HostFile, HostState, NodeInfo};

const UNKNOWN_FOR_SIZE: &str = "it depends on the machine's size, and the snapshot has no node of this size";

/// If `fields` is not empty, only those are compared.
pub(super) fn compare_like(
    info: &NodeInfo,
    host: Option<(&HostState, &AsFound)>,
    active: Option<&Value>,
    ran: &Ran,
    fields: &[FieldPath],
) -> Comparison {
    let (host, as_found) = host.unzip();
    let mut found = Comparison { file: host.and_then(|host| host.config.clone()), ..Comparison::default() };
    let Some(active) = active else { return found };
    let disk = as_found.and_then(|it| it.start.loaded.clone().ok()).map(Effective::in_effect);
    let used = in_use(host, active);
    let seen = Seen::new(disk.as_ref().zip(host), Some(&used));
    // What a flag hides from `/configz` counts only if the flags of both sides are known.
    let flags_then = ran.software.flags.as_ref().filter(|_| host.is_some());
    let now = shared_values(info, if flags_then.is_some() { &used } else { active });
    let mut then = with_ties_settled(ran, &now);
    if flags_then.is_some_and(|flags| flags.contains("--seccomp-default")) {
        then["seccompDefault"] = true.into();
    }

    let mut paths = BTreeSet::from_iter(kubelet::differences(&then, &now).into_iter().map(|it| it.path));
    paths.extend(seen.pending.iter().filter(|path| !is_per_node(path)).cloned());
    let is_chosen = |path: &FieldPath| fields.is_empty() || fields.iter().any(|field| field.contains(path));
    let versions = [ran.software.version, info.version()];
    let defaults = versions.map(|version| (versions[0] != versions[1]).then(|| defaults(version)).flatten());
    let mut drifted = Vec::new();
    for path in paths.into_iter().filter(is_chosen) {
        let row = Row { desired: Cell::of(&path, Some(&then)), ..seen.row(&path, None) };
        let is_default = [(&defaults[0], &then), (&defaults[1], &now)].map(|(defaults, values)| {
            defaults.as_ref().is_some_and(|it| kubelet::same(&path, path.get(it.configz()), path.get(values)))
        });
        let exists = versions.map(|version| path.field().is_none_or(|field| field.exists_in(version)));
        let is_only_default = is_default == [true; 2] && !seen.pending.contains(&path);
        if is_only_default {
            found.notes.push(of_version(&row, versions, exists));
        }
        if ran.sized.contains(&path) && !seen.pending.contains(&path) {
            found.excepted.push(Excepted { row, reason: UNKNOWN_FOR_SIZE.to_owned(), expires: None });
        } else if !is_only_default || exists == [true; 2] {
            found.fields.push(row);
            drifted.extend(exists[1].then_some(path));
        }
    }
    let secrets = schema::leaves().map(schema::Field::path).filter(is_chosen);
    for path in secrets.filter(|path| kubelet::holds_secret(path, path.get(&then))) {
        found.notes.push(format!("{path} is masked in the snapshot, so its secret is not compared"));
    }
    found.notes.extend(ran.notes.iter().cloned());
    let upgrade = host.and_then(|host| pending_upgrade(&info.kubelet_version, host));
    found.fields.extend(upgrade.filter(|_| fields.is_empty()));
    if let Some((file, disk)) = found.file.as_ref().zip(disk.as_ref()) {
        found.wanted_file = restored(file, disk.configz(), &then, &drifted);
        found.wanted_is_masked = !drifted.is_empty() && file.content.is_masked();
    }
    found
}

/// If several values were equally common, any of them is right.
fn with_ties_settled(ran: &Ran, now: &Value) -> Value {
    let mut then = ran.values.as_object().cloned().unwrap_or_default();
    for (key, value) in &ran.ties {
        if kubelet::same(&FieldPath::new(key.clone()), value.as_ref(), now.get(key)) {
            set(&mut then, key, value.clone());
        }
    }
    then.into()
}

/// Explains a difference in a field that is at its default in both versions.
fn of_version(row: &Row, [then, now]: [Version; 2], exists: [bool; 2]) -> String {
    let Row { path, desired, active, .. } = row;
    match exists {
        [false, _] => format!("kubelet {then} did not have {path}, which is at its default, {active}"),
        [_, false] => format!("kubelet {now} does not have {path}, which was at its default, {desired}"),
        _ => format!("the default of {path} is {desired} in kubelet {then}, and {active} in kubelet {now}"),
    }
}

/// The node's file with the snapshot's values at `paths`. Secrets and addresses stay as they are.
fn restored(file: &HostFile, disk: &Value, then: &Value, paths: &[FieldPath]) -> Option<Content> {
    let mut changes: Vec<Change> = Vec::new();
    for path in paths {
        let value = path.get(then);
        let is_own = value.is_some_and(|value| value.to_string().contains(OWN_ADDRESS));
        if is_own || kubelet::holds_secret(path, value) || kubelet::same(path, value, path.get(disk)) {
            continue;
        }
        // One entry of `evictionHard` alone would turn the others off, so whole maps are written.
        let whole = path.whole();
        let earlier = changes.pop_if(|change| change.path == whole).and_then(|change| change.value);
        let value = match path.key() {
            None => Some(kubelet::or_zero(path, value.cloned().unwrap_or_default())),
            Some(key) => {
                let map = earlier.as_ref().or(whole.get(disk)).and_then(Value::as_object);
                let mut map = map.cloned().unwrap_or_default();
                set(&mut map, key, value.cloned());
                Some(map.into())
            }
        };
        changes.push(Change { path: whole, value: value.filter(|it| !it.is_null()) });
    }
    if changes.is_empty() {
        return Some(file.content.clone());
    }
    kubelet::edit(File { path: &file.path, bytes: file.content.bytes()? }, &changes).ok().map(Content::of)
}

/// Notes on what else a new node image has changed.
pub(super) fn software_changes(then: &Software, now: &Software) -> Vec<String> {
    let parts = [
        ("the kubelet", &then.kubelet, &now.kubelet),
        ("the OS image", &then.os_image, &now.os_image),
        ("the container runtime", &then.runtime, &now.runtime),
    ];
    let changed = parts.into_iter().filter(|(_, then, now)| then != now && !then.is_empty());
    let mut notes = Vec::from_iter(
        changed.map(|(what, then, now)| format!("{what} is {now}, and was {then} in the snapshot")),
    );
    if let (Some(then), Some(now)) = (&then.flags, &now.flags) {
        for (how, these, others) in [("has new flags", now, then), ("no longer has these flags", then, now)] {
            let names = Vec::from_iter(these.difference(others).map(String::as_str)).join(", ");
            notes.extend((!names.is_empty()).then(|| format!("the kubelet {how}: {names}")));
        }
    }
    notes
}
