//! What another version of the kubelet would make of the same files and flags.

use super::hazard::place;
use super::{Hazard, Judge, When};
use crate::drift::disk::{Loaded, exits, summary};
use crate::drift::row::Cell;
use crate::kubelet::{self, Difference, Effect, Effective, Fault, FieldPath, Source, Version};

/// A value that stays and means something else: from which minor version, the field, the value, and what then.
const NEW_MEANINGS: [(u16, &str, &str, &str); 2] = [
    (37, "eventRecordQPS", "0", "means no limit"),
    (37, "memoryThrottlingFactor", "0.9", "is no longer the default, and turns throttling on"),
];

pub(super) fn check(judge: &mut Judge<'_>, version: Version, upgraded: &Loaded) {
    let (info, host) = (judge.info, judge.host);
    // A fault of both versions is a hazard of the restart, or our model's mistake about a vendor's kubelet.
    let faults = |loaded: Result<&Effective, &Vec<Fault>>| {
        [exits(info, host, loaded), loaded.map(Effective::unclassified).unwrap_or_default()].concat()
    };
    let present = faults(Ok(judge.effective));
    let is_new =
        |fault: &Fault| !present.iter().any(|it| (&it.path, &it.source) == (&fault.path, &fault.source));
    let (refused, unread): (Vec<_>, Vec<_>) =
        faults(upgraded.as_ref()).into_iter().filter(is_new).partition(|it| it.effect == Effect::Exits);
    for fault in &refused {
        let hazard = Hazard { fatal: true, ..Hazard::of_fault(When::Upgrade, fault, host) };
        let is_flag = matches!(fault.source, Source::Flag(_)) && fault.path.is_none();
        judge.add(if is_flag && hazard.mend.is_none() { hazard.mend("remove it first") } else { hazard });
    }
    if !unread.is_empty() {
        judge
            .outlook
            .doubts
            .push(format!("what kubelet {version} makes of its files is not known: {}", summary(&unread)));
    }
    if version > Version::NEWEST {
        let newest = Version::NEWEST;
        judge
            .outlook
            .doubts
            .push(format!("of kubelet {version}, this release knows only what {newest} refuses"));
    }
    if let Ok(upgraded) = upgraded {
        changed_values(judge, upgraded, &refused);
        new_meanings(judge, upgraded);
    }
}

fn changed_values(judge: &mut Judge<'_>, upgraded: &Effective, refused: &[Fault]) {
    let (before, version) = (judge.effective, upgraded.version());
    for Difference { path, .. } in kubelet::differences(before.configz(), upgraded.configz()) {
        let sources = [upgraded.source(&path), before.source(&path)];
        let source = sources.into_iter().find_map(|source| place(source, judge.host));
        let is_in_both =
            path.field().is_some_and(|it| it.exists_in(version) && it.exists_in(before.version()));
        if source.is_none() && !is_in_both || refused.iter().any(|fault| fault.path.as_ref() == Some(&path)) {
            continue;
        }
        let [from, to] = [before, upgraded].map(|effective| Cell::of(&path, Some(effective.configz())));
        let reason = match source {
            Some(_) => format!("in kubelet {version} {path} changes from {from} to {to}"),
            None => format!("in kubelet {version} the default of {path} changes from {from} to {to}"),
        };
        judge.add(Hazard::minor(When::Upgrade, reason).at(source));
    }
}

fn new_meanings(judge: &mut Judge<'_>, upgraded: &Effective) {
    for (minor, field, value, meaning) in NEW_MEANINGS {
        let (since, source) = (Version::minor(minor), judge.source(field));
        let has_it = Cell::of(&FieldPath::new(field), Some(upgraded.configz())).to_string() == value;
        if judge.effective.version() < since && since <= upgraded.version() && has_it && source.is_some() {
            let hazard =
                Hazard::minor(When::Upgrade, format!("from kubelet {since}, `{field}: {value}` {meaning}"));
            judge.add(hazard.at(source).mend("remove it, unless that is meant"));
        }
    }
}
