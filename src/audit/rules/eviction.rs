//! Eviction settings that are valid, but do not do what they seem to.

use crate::audit::found::Found;
use crate::audit::full_node::working_set_when_full;
use crate::audit::node::{Config, Node};
use crate::audit::values::Values;
use crate::finding::Code;
use crate::kubelet::{FieldPath, SIGNALS, Threshold, Version, readable_bytes};

pub fn settings(node: &Node, _: &Config, values: Values<'_>) -> Vec<Found> {
    let mut found = Vec::new();
    let has_soft = SIGNALS.iter().any(|signal| values.threshold("evictionSoft", signal).is_some());
    if has_soft && values.get("evictionMaxPodGracePeriod").as_i64().unwrap_or_default() == 0 {
        let finding =
            Found::new(Code::SoftEvictionWithoutGrace, "a soft eviction gives a Pod no time to stop");
        found.push(finding.set("evictionMaxPodGracePeriod", 30));
    }
    let is_large = |signal: &&str| match values.threshold("evictionMinimumReclaim", signal) {
        Some(Threshold::Percent(percent)) => percent >= 10.0,
        Some(reclaim) => {
            node.level(signal).is_some_and(|level| reclaim.of(level.capacity) >= level.capacity / 10)
        }
        None => false,
    };
    if let large @ [_, ..] = &Vec::from_iter(SIGNALS.into_iter().filter(is_large))[..] {
        let message = format!(
            "pressure on {} ends only when 10% or more is free above the threshold, so evictions go on for long",
            large.join(" or ")
        );
        let lower = |found: Found, signal: &&str| {
            found.set_path(FieldPath::new("evictionMinimumReclaim").entry(*signal), "5%")
        };
        found.push(large.iter().fold(Found::new(Code::LargeMinimumReclaim, message), lower));
    }
    if values.get("kernelMemcgNotification") == true
        && node.metrics.seen().is_some_and(|it| it.cgroup_version == Some(2))
    {
        let finding =
            Found::new(Code::MemcgNotificationUnused, "kernelMemcgNotification has no effect with cgroup v2");
        found.push(finding.set("kernelMemcgNotification", false));
    }
    let Some(capacity) = node.capacity("memory") else { return found };
    let hard = values.hard_memory_threshold(capacity);
    if hard > 0 && node.huge_pages() > hard && node.info.version() < Version::minor(37) {
        let message = format!(
            "the kubelet counts {} of huge pages as available memory, so the node can run out before memory.available is crossed",
            readable_bytes(node.huge_pages())
        );
        found.push(
            Found::new(Code::HugePagesHideMemory, message)
                .advise("give Pods memory limits, or upgrade to 1.37"),
        );
    }
    if soft_memory_shortfall(node, values).is_some() {
        let margin = hard.saturating_add(values.reserved_memory());
        let message = "Pods reach the allocatable memory and are evicted without grace before the soft memory threshold is crossed";
        let advice =
            format!("raise evictionSoft[memory.available] towards {}, or remove it", readable_bytes(margin));
        found.push(Found::new(Code::SoftMemoryThresholdLate, message).advise(advice));
    }
    found
}

/// If the soft memory threshold comes too late even on a full node, the lowest one that would not.
pub fn soft_memory_shortfall(node: &Node, values: Values<'_>) -> Option<i64> {
    let capacity = node.capacity("memory")?;
    let hard = values.hard_memory_threshold(capacity);
    let soft = values.threshold("evictionSoft", "memory.available")?.of(capacity);
    let least =
        hard.saturating_add(values.reserved_memory()).saturating_sub(working_set_when_full(node, values)?);
    (hard > 0 && soft > hard && soft < least && values.lists("enforceNodeAllocatable", "pods"))
        .then_some(least)
}
