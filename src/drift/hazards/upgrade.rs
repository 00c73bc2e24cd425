//! How another kubelet version would treat the same files and flags.

use super::hazard::place;
use super::{Checker, Hazard, When, runtime};
use crate::drift::disk::{Loaded, summary};
use crate::drift::for_version::{fix_for, new_faults};
use crate::drift::row::Cell;
use crate::finding::Code;
use crate::hint::{Hint, Next};
use crate::kubelet::{self, Difference, Effective, Fault, FieldPath, Version};

/// Values whose meaning changes: the minor version, the field, the value, and the new meaning.
const NEW_MEANINGS: [(u16, &str, &str, &str); 2] = [
    (37, "eventRecordQPS", "0", "means no limit"),
    (37, "memoryThrottlingFactor", "0.9", "is no longer the default, and turns throttling on"),
];

pub(super) fn check(checker: &mut Checker<'_>, version: Version, upgraded: &Loaded) {
    let info = checker.info;
    let host = checker.host;
    let (refused, unread) = new_faults(info, host, checker.effective, upgraded);
    for fault in &refused {
        let fix = fix_for(fault, host, checker.effective, version);
        checker.add(Hazard { fix, ..Hazard::of_fault(When::Upgrade, fault, host) });
    }
    if !unread.is_empty() {
        checker
            .findings
            .doubts
            .push(format!("the files cannot be checked for kubelet {version}: {}", summary(&unread)));
    }
    // Announced, but not seen in a release's source, so it is a doubt and not a hazard.
    if version >= Version::minor(38) && runtime::is_containerd_1(info) {
        let doubt = "Kubernetes has announced that kubelets from 1.38 do not start with containerd 1.x; upgrade containerd first";
        checker.findings.doubts.push(doubt.to_owned());
    }
    if version > Version::NEWEST {
        let newest = Version::NEWEST;
        checker
            .findings
            .doubts
            .push(format!("kubelet {version} is newer than the plugin, so it was checked only as {newest}"));
    }
    if let Ok(upgraded) = upgraded {
        changed_values(checker, upgraded, &refused);
        new_meanings(checker, upgraded);
    }
}

fn changed_values(checker: &mut Checker<'_>, upgraded: &Effective, refused: &[Fault]) {
    let before = checker.effective;
    let version = upgraded.version();
    for Difference { path, .. } in kubelet::differences(before.configz(), upgraded.configz()) {
        let sources = [upgraded.source(&path), before.source(&path)];
        let source = sources.into_iter().find_map(|source| place(source, checker.host));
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
        checker.add(Hazard::new(Code::UpgradeChangesValue, When::Upgrade, reason).at(source));
    }
}

fn new_meanings(checker: &mut Checker<'_>, upgraded: &Effective) {
    for (minor, field, value, meaning) in NEW_MEANINGS {
        let since = Version::minor(minor);
        let source = checker.source(field);
        let has_value = Cell::of(&FieldPath::new(field), Some(upgraded.configz())).to_string() == value;
        if checker.effective.version() < since && since <= upgraded.version() && has_value && source.is_some()
        {
            let hazard = Hazard::new(
                Code::UpgradeChangesValue,
                When::Upgrade,
                format!("from kubelet {since}, `{field}: {value}` {meaning}"),
            );
            let remove = Next::SetOnChosen { setting: format!("{field}=null"), writes_auto: true };
            checker.add(hazard.at(source).fix(Hint::run("remove it, unless you want that behavior", remove)));
        }
    }
}
