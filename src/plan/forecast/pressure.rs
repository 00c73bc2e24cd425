//! Checks eviction thresholds and image garbage collection against the node's current usage.

use serde::Serialize;
use serde_json::Value;

use super::allocatable::reserved;
use super::{Forecast, Harm};
use crate::kubelet::{Duration, Quantity, SIGNALS, Threshold, readable_bytes};
use crate::plan::transition::{Transition, parsed, texts};
use crate::record::reading::Reading;
use crate::record::workload::{Level, Usage, Workloads};

const POD_MEMORY: &str = "allocatableMemory.available";

/// An eviction threshold that would be crossed immediately.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, schemars::JsonSchema)]
pub struct Crossing {
    #[schemars(extend("enum" = ["evictionHard", "evictionSoft"]))]
    pub field: &'static str,
    pub signal: &'static str,
    /// This and `available` are in bytes, inodes or processes.
    pub threshold: i64,
    pub available: i64,
}

pub fn thresholds(forecast: &mut Forecast, transition: &Transition<'_>, usage: &Reading<Usage>) {
    let (before, after) = (transition.before, transition.after.configz());
    // The kubelet derives the containerfs thresholds from the others.
    for signal in SIGNALS.into_iter().filter(|signal| !signal.starts_with("containerfs")) {
        // A larger reservation shrinks the cgroup that all Pods share.
        let shrinks = match signal {
            POD_MEMORY => (reserved(after, "memory") - reserved(before, "memory")).units(),
            _ => 0,
        };
        for field in ["evictionHard", "evictionSoft"] {
            let old = threshold(before, field, signal);
            // Without a threshold, the cgroup limit itself kills Pods.
            let is_limit = shrinks > 0 && field == "evictionHard" && enforces_pods(after);
            let limit = is_limit.then_some(Threshold::Amount(Quantity::ZERO));
            let Some(new) = threshold(after, field, signal).or(limit) else {
                if old.is_some() && field == "evictionHard" && signal != POD_MEMORY {
                    forecast.disabled_signals.push(signal.to_owned());
                }
                continue;
            };
            if old.is_some_and(|old| no_higher(new, old)) && shrinks <= 0 {
                continue;
            }
            let Some(&Level { available, capacity }) = usage.seen().and_then(|usage| usage.get(signal))
            else {
                let reason =
                    usage.as_result().err().unwrap_or("the stats summary has no data for this signal");
                forecast.omit(Harm::Pressure, format!("whether {field}[{signal}] is crossed: {reason}"));
                continue;
            };
            let margin_now = available.saturating_sub(old.map_or(0, |old| old.of(capacity)));
            let (available, threshold) =
                (available.saturating_sub(shrinks), new.of(capacity.saturating_sub(shrinks)));
            if available.saturating_sub(threshold) < margin_now.min(0) {
                forecast.crossed_thresholds.push(Crossing {
                    field,
                    signal,
                    threshold,
                    available: available.max(0),
                });
            }
        }
    }
}

fn threshold(config: &Value, field: &str, signal: &str) -> Option<Threshold> {
    let set = |signal| parsed(&config[field][signal]).filter(|&threshold| threshold != Threshold::Off);
    match set(signal) {
        None if signal == POD_MEMORY && field == "evictionHard" && enforces_pods(config) => {
            set("memory.available")
        }
        own => own,
    }
}

fn enforces_pods(config: &Value) -> bool {
    texts(&config["enforceNodeAllocatable"]).any(|level| level == "pods")
}

/// Whether `new` is certainly not higher than `old`, at any capacity.
fn no_higher(new: Threshold, old: Threshold) -> bool {
    match (new, old) {
        (Threshold::Percent(new), Threshold::Percent(old)) => new <= old,
        (Threshold::Amount(new), Threshold::Amount(old)) => new <= old,
        _ => false,
    }
}

pub fn images(forecast: &mut Forecast, transition: &Transition<'_>, workloads: &Workloads) {
    let (before, after) = (transition.before, transition.after.configz());
    let age = |config: &Value| parsed::<Duration>(&config["imageMaximumGCAge"]).filter(|age| age.nanos > 0);
    let expires_sooner = age(after).is_some_and(|new| age(before).is_none_or(|old| new.nanos < old.nanos));

    // 100 switches collection off.
    let high_threshold = |config: &Value| config["imageGCHighThresholdPercent"].as_i64().unwrap_or(100);
    let disk = workloads.usage.seen().and_then(|usage| usage.get("imagefs.available"));
    let percent_used =
        disk.and_then(|disk| Some(100 - disk.available.checked_mul(100)?.checked_div(disk.capacity)?));
    let lowered = high_threshold(after) < high_threshold(before);
    if lowered && percent_used.is_none() {
        forecast.omit(None, "whether image garbage collection starts: the image disk's usage is not known");
    }
    if expires_sooner || lowered && percent_used >= Some(high_threshold(after)) {
        match workloads.unused_images.as_result() {
            Ok(images) => forecast.collected_images = images.to_vec(),
            Err(reason) => {
                forecast.omit(None, format!("which images garbage collection would remove: {reason}"))
            }
        }
    }
}

impl std::fmt::Display for Crossing {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let figure = |amount: i64| match self.signal {
            "pid.available" | "nodefs.inodesFree" | "imagefs.inodesFree" => amount.to_string(),
            _ => readable_bytes(amount),
        };
        let (threshold, available) = (figure(self.threshold), figure(self.available));
        match self.signal {
            POD_MEMORY if self.threshold == 0 => {
                write!(out, "Pods use more memory than they would be allowed")
            }
            POD_MEMORY => write!(
                out,
                "Pods would have {available} of memory left, and eviction starts below {threshold}"
            ),
            signal => {
                write!(out, "{}[{signal}] would be {threshold}, and only {available} is free", self.field)
            }
        }
    }
}
