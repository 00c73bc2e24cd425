//! The `workloads` check: what the kubelet did to the node's Pods.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::{PodFailure, PodSign, Sighting};
use crate::record::change::{Check, CheckName, Tolerated};
use crate::record::node::NodeInfo;

const PRESSURES: [&str; 3] = ["MemoryPressure", "DiskPressure", "PIDPressure"];
const EVICTED: &str = "Evicted";

/// Whether the kubelet ended a Pod for this reason, rather than the Pod's own containers.
pub fn is_rejection(failure: &PodFailure) -> bool {
    const REASONS: [&str; 9] = [
        EVICTED,
        "NodeAffinity",
        "NodePorts",
        "Preempting",
        "SMTAlignmentError",
        "SysctlForbidden",
        "TaintToleration",
        "TopologyAffinityError",
        "UnexpectedAdmissionError",
    ];
    failure.reason.starts_with("OutOf")
        || REASONS.contains(&failure.reason.as_str())
        || failure.message.starts_with("Pod was rejected")
}

/// The failed Pods and the pressure that a node has before we touch it.
pub fn already_there(node: &NodeInfo, pods: &[PodSign]) -> Tolerated {
    Tolerated {
        failed_pods: pods.iter().filter(|pod| pod.failure.is_some()).map(|pod| pod.uid.clone()).collect(),
        pressures: PRESSURES.into_iter().filter(|kind| node.has(kind)).map(str::to_owned).collect(),
        ..Tolerated::default()
    }
}

#[derive(Debug)]
struct LostPod {
    description: String,
    allowed: bool,
    /// When it was last seen unharmed.
    last_fine: Option<Duration>,
}

/// Remembers every loss, since a controller may delete a failed Pod between two rounds.
#[derive(Debug)]
pub struct Workloads {
    tolerated: Tolerated,
    fine: HashMap<String, Duration>,
    lost: BTreeMap<String, LostPod>,
    other_failures: BTreeMap<String, String>,
}

impl Workloads {
    pub fn new(tolerated: Tolerated) -> Self {
        Self { tolerated, fine: HashMap::new(), lost: BTreeMap::new(), other_failures: BTreeMap::new() }
    }

    pub fn observe(&mut self, sighting: &Sighting) {
        for pod in sighting.pods.seen().into_iter().flatten() {
            match &pod.failure {
                None => drop(self.fine.insert(pod.uid.clone(), sighting.began)),
                Some(_) if self.tolerated.failed_pods.contains(&pod.uid) => {}
                Some(failure) if is_rejection(failure) => {
                    let lost = LostPod {
                        description: format!("{} ({})", pod.name, failure.reason),
                        allowed: self.tolerated.doomed_pods.contains(&pod.name)
                            || self.tolerated.new_pressure && failure.reason == EVICTED,
                        last_fine: self.fine.get(&pod.uid).copied(),
                    };
                    self.lost.entry(pod.uid.clone()).or_insert(lost);
                }
                Some(_) => drop(self.other_failures.insert(pod.uid.clone(), pod.name.clone())),
            }
        }
    }

    /// `only_after` spares a return the blame for what its trial did: a loss then counts only if the Pod
    /// was seen unharmed after that moment. Conditions count once this kubelet has written them.
    pub fn check(
        &self,
        sighting: &Sighting,
        only_after: Option<Duration>,
        conditions_are_new: bool,
    ) -> Check {
        let name = CheckName::Workloads;
        let counts =
            |pod: &&LostPod| !pod.allowed && only_after.is_none_or(|start| pod.last_fine >= Some(start));
        let lost: Vec<_> = self.lost.values().filter(counts).map(|pod| pod.description.as_str()).collect();
        if !lost.is_empty() {
            return name.failed(format!("the kubelet rejected or evicted {}", lost.join(", ")));
        }
        let node = match (sighting.pods.as_result(), sighting.node.as_result()) {
            (Err(reason), _) | (_, Err(reason)) => return name.unknown(reason),
            (Ok(_), Ok(node)) if conditions_are_new => node,
            _ => return name.unknown("this kubelet has not reported its conditions"),
        };
        let is_new = |kind: &&str| node.has(kind) && !self.tolerated.pressures.iter().any(|old| old == kind);
        match PRESSURES.into_iter().find(is_new) {
            Some(pressure) if !self.tolerated.new_pressure => {
                name.failed(format!("the kubelet reports {pressure}"))
            }
            None if self.lost.is_empty() => {
                name.passed("no Pod was rejected or evicted, and no pressure is new")
            }
            _ if only_after.is_some() => name.passed("no further Pod was seen rejected or evicted"),
            _ => name.passed("nothing was lost beyond what was allowed"),
        }
    }

    pub fn lost_pods(&self) -> Vec<String> {
        self.lost.values().map(|pod| pod.description.clone()).collect()
    }

    pub fn notes(&self) -> Vec<String> {
        let note =
            |name| format!("Pod {name} failed meanwhile, but the kubelet neither rejected nor evicted it");
        self.other_failures.values().map(note).collect()
    }
}
