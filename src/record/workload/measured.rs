//! What a kubelet reports about its node, beyond the eviction signals.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// What the node uses outside its Pods. A figure that the stats summary lacks is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct SystemUse {
    /// When the kubelet measured it, by the node's clock.
    pub time: Option<Timestamp>,
    pub booted: Option<Timestamp>,
    /// Anonymous memory, which the kernel cannot reclaim as it can page cache.
    pub rss_bytes: Option<i64>,
    /// What the kubelet counts for evictions. It includes active page cache.
    pub working_set_bytes: Option<i64>,
    pub cpu_millis: Option<i64>,
    /// A counter.
    pub cpu_nanoseconds: Option<i64>,
    /// The percentage of the last five minutes in which the kubelet waited for a CPU.
    pub cpu_stall_percent: Option<i64>,
    /// The runtime's figure for its own data.
    pub image_bytes: Option<i64>,
    /// How many Pods and containers were running.
    pub pods: i64,
    pub containers: i64,
}

/// The few figures that the plugin takes from a kubelet's metrics.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct KubeletMetrics {
    pub cgroup_version: Option<u8>,
    /// Only a kubelet that rotates a certificate reports it.
    pub client_certificate: Option<Rotation>,
    pub serving_certificate: Option<Rotation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rotation {
    pub seconds_left: i64,
    /// Since the kubelet started.
    pub failed_renewals: i64,
}

/// The Pod with the most threads on its node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct BusiestPod {
    /// `NAMESPACE/NAME`.
    pub name: String,
    pub threads: i64,
}

/// The memory that the Pods of one node request, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Requested {
    pub total: i64,
    /// The part that needs no other node after a drain: DaemonSets and static Pods.
    pub bound_to_node: i64,
}

impl Requested {
    pub fn add(&mut self, pod: &super::pod::Pod) {
        use super::pod::Owner;
        if pod.finished() || pod.owner == Owner::Plugin {
            return;
        }
        self.total = self.total.saturating_add(pod.requests.memory);
        if matches!(pod.owner, Owner::DaemonSet | Owner::Node) {
            self.bound_to_node = self.bound_to_node.saturating_add(pod.requests.memory);
        }
    }
}
