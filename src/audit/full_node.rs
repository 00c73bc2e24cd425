//! What the system would use on a node that runs as many Pods as it may.

use super::node::Node;
use super::values::Values;

/// For the shim of each Pod and its share of the kubelet. Vendors assume 6.5Mi to 11Mi.
pub const ASSUMED_PER_POD: i64 = 8 << 20;
const DEFAULT_MAX_PODS: i64 = 110;

fn max_pods(node: &Node, values: Values<'_>) -> i64 {
    let per_core = values.get("podsPerCore").as_i64().filter(|pods| *pods > 0).zip(node.capacity("cpu"));
    let most = values.get("maxPods").as_i64().unwrap_or(DEFAULT_MAX_PODS);
    per_core.map_or(most, |(pods, cpus)| most.min(pods.saturating_mul(cpus)))
}

/// What the system would need with `maxPods` Pods. A small machine is full long before that.
pub fn on_full_node(node: &Node, values: Values<'_>, per_pod: i64) -> Option<i64> {
    let peak = node.measured.seen()?.peak;
    let growth = max_pods(node, values).saturating_sub(peak.pods).max(0).saturating_mul(per_pod);
    Some(peak.rss_bytes?.saturating_add(growth.min(node.capacity("memory")? / 8)))
}

/// The working set outside Pods that a full node would have at least.
pub fn working_set_when_full(node: &Node, values: Values<'_>) -> Option<i64> {
    let now = node.measured.seen()?.peak.working_set_bytes?;
    Some(on_full_node(node, values, ASSUMED_PER_POD).map_or(now, |full| full.max(now)))
}
