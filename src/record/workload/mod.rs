//! What runs on a node and what it uses, as far as a forecast needs to know.

mod measured;
mod pod;
mod warning;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::reading::Reading;
pub use measured::{BusiestPod, KubeletMetrics, Requested, Rotation, SystemUse};
pub use pod::{
    DrainFate, DrainRules, Exit, HostPort, Owner, Phase, Placement, Pod, Requests, Requirement, Term,
    Toleration,
};
pub use warning::{Trigger, Warning};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Workloads {
    pub pods: Reading<Vec<Pod>>,
    pub usage: Reading<Usage>,
    /// From the same stats summary as `usage`. A snapshot of an earlier release does not have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub system: Option<SystemUse>,
    /// The images that no Pod uses. The Node lists only its largest images, so others are missing.
    pub unused_images: Reading<Vec<String>>,
    /// The static Pods that the kubelet has rejected and would admit first after a restart. They are read
    /// only if a Pod uses a host port.
    #[serde(default = "not_recorded")]
    pub waiting_static_pods: Reading<Vec<Pod>>,
}

fn not_recorded() -> Reading<Vec<Pod>> {
    Reading::Unknown("the snapshot is from an earlier release".to_owned())
}

/// How often a readiness probe has passed, by its Pod's UID and its container.
pub type ProbeSuccesses = BTreeMap<(String, String), u64>;

/// What is left of each resource, by its eviction signal. A signal without figures is missing.
pub type Usage = BTreeMap<String, Level>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Level {
    pub available: i64,
    pub capacity: i64,
}

/// A Service whose ready endpoints are spread over several nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    /// `NAMESPACE/NAME`.
    pub name: String,
    pub nodes: BTreeSet<String>,
}

impl Workloads {
    pub fn unknown(reason: &str) -> Self {
        Self {
            pods: Reading::Unknown(reason.to_owned()),
            usage: Reading::Unknown(reason.to_owned()),
            system: None,
            unused_images: Reading::Unknown(reason.to_owned()),
            waiting_static_pods: Reading::Unknown(reason.to_owned()),
        }
    }
}
