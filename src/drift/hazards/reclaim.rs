//! Once a threshold is crossed, the kubelet evicts until the threshold plus the minimum reclaim is free.

use super::hazard::place;
use super::{Checker, Hazard, When};
use crate::finding::Code;
use crate::kubelet::{FieldPath, Quantity, Threshold};

/// Each signal with the resource that is its capacity. The Node does not report the capacity of the others.
const SIGNALS: [(&str, Option<&str>); 6] = [
    ("memory.available", Some("memory")),
    ("nodefs.available", Some("ephemeral-storage")),
    ("nodefs.inodesFree", None),
    ("imagefs.available", None),
    ("imagefs.inodesFree", None),
    ("pid.available", None),
];
/// Percentages can be added up whatever the capacity is.
const ANY_CAPACITY: i64 = 1 << 20;

pub(super) fn check(checker: &mut Checker<'_>) {
    for (signal, resource) in SIGNALS {
        let capacity = resource.and_then(|name| checker.info.capacity.get(name)?.parse().ok());
        let capacity = capacity.map(Quantity::units).filter(|capacity| *capacity > 0);
        let whole = capacity.unwrap_or(ANY_CAPACITY);
        let text = |field| checker.value(field)[signal].as_str();
        let amount = |threshold| match threshold {
            Threshold::Amount(_) if capacity.is_none() => 0,
            known => known.of(whole),
        };
        let Some(written) = text("evictionMinimumReclaim") else { continue };
        let reclaim = if written == "100%" { whole } else { written.parse().map_or(0, amount) };
        let thresholds = ["evictionHard", "evictionSoft"].into_iter().filter_map(|it| text(it)?.parse().ok());
        let highest = thresholds.filter(|it: &Threshold| !it.never_fires()).map(amount).max();
        if reclaim > 0 && highest.is_some_and(|threshold| threshold.saturating_add(reclaim) >= whole) {
            let path = FieldPath::new("evictionMinimumReclaim").entry(signal);
            let reason = format!(
                "{path} is {written}, which is more than the node can free, so every Pod would be evicted"
            );
            let hazard = Hazard::new(Code::ReclaimAboveCapacity, When::Restart, reason);
            let source = place(checker.effective.source(&path), checker.host);
            checker.add(hazard.at(source).fix("use a small part of the capacity, such as 5%"));
        }
    }
}
