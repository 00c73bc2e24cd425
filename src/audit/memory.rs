//! Whether the memory reservation fits what the system uses, and what it should be on a full node.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::found::Found;
use super::full_node::{ASSUMED_PER_POD, on_full_node};
use super::node::Node;
use super::planner::Planner;
use super::room;
use super::rules::soft_memory_shortfall;
use super::values::{RESERVATIONS, Values};
use crate::finding::Code;
use crate::kubelet::{FieldPath, Quantity, readable_bytes};

const MI: i64 = 1 << 20;
const GI: i64 = 1 << 30;
/// Daemons also need their binaries in memory, and kernel memory. Cache beyond this is not reserved.
const MOST_CACHE: i64 = 256 * MI;
/// A shorter sample may have missed the daily peak, so it never lowers a reservation.
const LONG_WINDOW: Duration = Duration::from_secs(24 * 60 * 60);
/// How much of that window a node's own samples may miss.
const MOST_MISSED: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "MemoryVerdict")]
pub enum Verdict {
    Short,
    Tight,
    Unknown,
    Fits,
    Generous,
}

/// A figure that was not read is `null`.
#[derive(Clone, Copy, Debug, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "MemoryFit")]
pub struct Memory {
    /// The sum of `kubeReserved` and `systemReserved`.
    pub reserved_bytes: Option<i64>,
    /// The highest anonymous memory outside Pods. It is a lower bound: cache and kernel memory are not in it.
    pub needed_bytes: Option<i64>,
    /// The highest working set outside Pods. It includes active page cache.
    pub working_set_bytes: Option<i64>,
    pub verdict: Verdict,
}

impl Verdict {
    /// As in JSON.
    pub fn name(self) -> &'static str {
        ["short", "tight", "unknown", "fits", "generous"][self as usize]
    }
}

impl Memory {
    pub fn of(node: &Node) -> Self {
        let values = node.config.seen().map(|config| Values::running(&config.values));
        let measured = node.linux_config().and(node.measured.seen());
        let needed_bytes = measured.and_then(|measured| measured.peak.rss_bytes);
        let verdict = || {
            let (values, needed) = values.zip(needed_bytes)?;
            let reserved = values.reserved_memory();
            let on_full_node = on_full_node(node, values, ASSUMED_PER_POD)?;
            Some(match needed - reserved {
                missing if missing > values.hard_memory_threshold(node.capacity("memory")?) => Verdict::Short,
                1.. => Verdict::Tight,
                _ if measured?.has_just_booted() => Verdict::Unknown,
                _ if reserved / 2 > on_full_node && reserved - on_full_node > GI => Verdict::Generous,
                _ => Verdict::Fits,
            })
        };
        Self {
            reserved_bytes: values.map(Values::reserved_memory),
            needed_bytes,
            working_set_bytes: measured.and_then(|measured| measured.peak.working_set_bytes),
            verdict: verdict().unwrap_or(Verdict::Unknown),
        }
    }
}

/// The slope of memory over Pods, if the nodes differ enough to show it.
fn measured_per_pod(nodes: &[&Node]) -> Option<i64> {
    let peaks = nodes.iter().filter_map(|node| node.measured.seen()).map(|measured| measured.peak);
    let points = Vec::from_iter(peaks.filter_map(|peak| Some((peak.pods as f64, peak.rss_bytes? as f64))));
    let count = points.len() as f64;
    let mean_pods = points.iter().map(|(pods, _)| pods).sum::<f64>() / count;
    let spread: f64 = points.iter().map(|(pods, _)| (pods - mean_pods).powi(2)).sum();
    let slope = points.iter().map(|(pods, bytes)| (pods - mean_pods) * bytes).sum::<f64>() / spread;
    // Outside this range, something other than the Pods explains the difference.
    Some(slope as i64)
        .filter(|slope| count >= 5.0 && spread / count >= 100.0 && (2 * MI..=24 * MI).contains(slope))
}

fn recommended(node: &Node, values: Values<'_>, per_pod: i64) -> Option<i64> {
    let peak = node.measured.seen()?.peak;
    let cache =
        peak.working_set_bytes.unwrap_or_default().saturating_sub(peak.rss_bytes?).clamp(0, MOST_CACHE);
    let needed = on_full_node(node, values, per_pod)?.saturating_add(cache);
    let with_margin = needed.saturating_add((needed / 100 * 15).max(100 * MI));
    Some(with_margin.saturating_add(64 * MI - 1) / (64 * MI) * (64 * MI))
}

/// Whether the node may get a higher reservation, for which the requests of the Pods must be known.
pub fn may_be_raised(node: &Node) -> bool {
    let values = node.linux_config().map(|config| Values::running(&config.values));
    values.is_some_and(|values| Some(values.reserved_memory()) < on_full_node(node, values, 24 * MI))
}

/// The finding of one node. `per_pod` is given if it was measured.
fn code_of(node: &Node, values: Values<'_>, per_pod: Option<i64>, window: Duration) -> Option<Code> {
    let Memory { reserved_bytes, needed_bytes, working_set_bytes, verdict } = Memory::of(node);
    let capacity = node.capacity("memory")?;
    let margin = reserved_bytes?.saturating_add(values.hard_memory_threshold(capacity));
    // Every default kubeadm node is short. That is only harmful with far more than the usual daemons.
    let is_usual = needed_bytes.is_none_or(|needed| needed <= GI.min(capacity / 4));
    let watched = node.measured.seen().map_or(Duration::ZERO, |measured| measured.watched);
    let is_long = window >= LONG_WINDOW && watched + MOST_MISSED >= LONG_WINDOW;
    Some(match verdict {
        _ if reserved_bytes == Some(0) && (is_usual || verdict != Verdict::Short) => {
            Code::NoMemoryReservation
        }
        Verdict::Short => Code::MemoryReservationShort,
        Verdict::Tight => Code::MemoryReservationTight,
        _ if on_full_node(node, values, per_pod.unwrap_or(ASSUMED_PER_POD)) > Some(margin) => {
            Code::MemoryReservationTight
        }
        _ if working_set_bytes > Some(margin) => Code::SystemCacheLarge,
        Verdict::Generous if is_long => Code::MemoryReservationGenerous,
        _ => return None,
    })
}

/// Judges nodes of one class and size, and gives them all the reservation that the worst of them needs.
pub fn size(planner: &mut Planner<'_>, alike: &[usize], window: Duration) {
    let per_pod = measured_per_pod(&Vec::from_iter(alike.iter().map(|index| planner.node(*index))));
    let for_node = |index: &usize| {
        recommended(planner.node(*index), planner.planned(*index), per_pod.unwrap_or(ASSUMED_PER_POD))
    };
    let total = alike.iter().filter_map(for_node).max();
    let code = |index: &usize| code_of(planner.node(*index), planner.running(*index), per_pod, window);
    let mut codes = Vec::from_iter(alike.iter().map(code));
    // One node that needs the memory, or was not measured, keeps the reservation of all.
    if codes.iter().any(|code| *code != Some(Code::MemoryReservationGenerous)) {
        codes.iter_mut().for_each(|code| _ = code.take_if(|code| *code == Code::MemoryReservationGenerous));
    }
    let room = total.map(|total| room::check(planner, alike, total));
    let mut for_peers = None;
    let mut described = BTreeMap::new();
    for (&index, code) in alike.iter().zip(&codes) {
        planner.audited[index].recommended_memory = total;
        let Some(code) = *code else { continue };
        let members =
            alike.iter().zip(&codes).filter(|(_, other)| **other == Some(code)).map(|(index, _)| *index);
        let key = (code, planner.running(index).reserved_memory());
        let mut found =
            described.entry(key).or_insert_with(|| describe(planner, code, index, members)).clone();
        found = match total.zip(room.as_ref()) {
            _ if code == Code::SystemCacheLarge => found
                .advise("look for a tmpfs or a daemon that reads much, and reserve more if Pods are evicted"),
            None => found.advise(
                "set kubeReserved[memory]. The system's memory was not measured, so the amount is not known",
            ),
            Some((total, Err(why))) => {
                found.advise(format!("reserve {}Mi in all, but add capacity first: {why}", total / MI))
            }
            Some((total, Ok(remark))) => {
                let basis = match per_pod {
                    Some(bytes) => format!("the measured {} for each further Pod", readable_bytes(bytes)),
                    None => format!("an assumed {} for each further Pod", readable_bytes(ASSUMED_PER_POD)),
                };
                let found = found
                    .advise(format!("the new value is for a full node, with {basis} and a margin. {remark}"));
                if code != Code::MemoryReservationGenerous && !planner.accepts(index, code) {
                    for_peers = Some(found.clone());
                }
                reserve(found, planner.planned(index), total)
            }
        };
        planner.add(index, found);
    }
    let Some((found, total)) = for_peers.zip(total) else { return };
    for &index in alike {
        let planned = planner.planned(index);
        if planned.reserved_memory() < total {
            let found = reserve(found.clone(), planned, total);
            planner.align(index, &found);
        }
    }
}

/// A higher reservation can leave the soft memory threshold without effect, so that rises with it.
pub fn keep_soft_threshold(planner: &mut Planner<'_>, alike: &[usize]) {
    let soft = |values: Values<'_>| values.get("evictionSoft")["memory.available"].clone();
    let newly_late = |index: &usize| {
        let node = planner.node(*index);
        let least = soft_memory_shortfall(node, planner.planned(*index))?;
        soft_memory_shortfall(node, planner.running(*index)).is_none().then_some((*index, least))
    };
    let late = BTreeMap::from_iter(alike.iter().filter_map(newly_late));
    let Some(least) = late.values().max() else { return };
    // At least 64Mi more than is needed, because the system's use varies.
    let raised = (least / (64 * MI) + 2) * 64;
    let old = Vec::from_iter(late.keys().map(|index| soft(planner.planned(*index))));
    let message = "with the new reservation, Pods would be evicted without grace before the soft memory threshold is crossed";
    for &index in alike {
        let found = Found::new(Code::SoftMemoryThresholdLate, message);
        let found = match planner.node(index).level("memory.available") {
            Some(level) if level.available > raised.saturating_mul(MI) => found
                .set_path(FieldPath::new("evictionSoft").entry("memory.available"), format!("{raised}Mi")),
            _ => found.advise(format!(
                "raise evictionSoft[memory.available] to {raised}Mi when more than that is free"
            )),
        };
        if late.contains_key(&index) {
            planner.add(index, found);
        } else if old.contains(&soft(planner.planned(index))) {
            planner.align(index, &found);
        }
    }
}

/// The message names the worst of the nodes that have this finding, and is the same for all of them.
fn describe(planner: &Planner<'_>, code: Code, index: usize, members: impl Iterator<Item = usize>) -> Found {
    let figure = |index: usize| {
        let peak = planner.node(index).measured.seen()?.peak;
        if code == Code::SystemCacheLarge { peak.working_set_bytes } else { peak.rss_bytes }
    };
    let reserved_bytes = planner.running(index).reserved_memory();
    let members = members.filter(|other| planner.running(*other).reserved_memory() == reserved_bytes);
    let worst = members.filter_map(|index| Some((figure(index)?, index))).max_by_key(|(bytes, _)| *bytes);
    let used = worst
        .map(|(bytes, index)| format!("up to {} ({})", readable_bytes(bytes), planner.node(index).info.name));
    let Some(used) = used else { return Found::new(code, "no memory is reserved for the system") };
    let reserved = readable_bytes(reserved_bytes);
    let only = if reserved_bytes == 0 { "nothing".to_owned() } else { format!("only {reserved}") };
    let message = match code {
        Code::NoMemoryReservation => format!("system daemons use {used}, but no memory is reserved for them"),
        Code::MemoryReservationShort => format!(
            "system daemons use {used}, but {only} is reserved. The node can run out of memory before its Pods reach their limits"
        ),
        Code::MemoryReservationTight => format!(
            "system daemons use {used}, and {reserved} is reserved. On a full node, evictions can start before Pods reach the allocatable memory"
        ),
        Code::SystemCacheLarge => format!(
            "the system's working set is {used}, and {reserved} is reserved, so evictions can start early. Page cache may be the cause"
        ),
        _ => format!("system daemons use {used}, but {reserved} is reserved. Pods could have the difference"),
    };
    Found::new(code, message)
}

/// Only the sum matters, so one entry changes: one that is not enforced, and else one that is in use.
fn reserve(found: Found, values: Values<'_>, total: i64) -> Found {
    let own = |field| values.quantity(field, "memory");
    let is_enforced =
        |field: &str| values.lists("enforceNodeAllocatable", &field.replace("Reserved", "-reserved"));
    let rest = |field| values.reserved_memory().saturating_sub(own(field).units());
    let rank =
        |field: &&'static str| (rest(field) >= total, is_enforced(field), own(field) == Quantity::ZERO);
    let field = RESERVATIONS.into_iter().min_by_key(rank).unwrap_or(RESERVATIONS[0]);
    let mebibytes = total.saturating_sub(rest(field)).max(0).saturating_add(MI - 1) / MI;
    found.set_path(FieldPath::new(field).entry("memory"), format!("{mebibytes}Mi"))
}
