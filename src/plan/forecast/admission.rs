//! A kubelet that starts admits every Pod again, oldest first. One that it rejects is gone for good.

use serde::Serialize;

use super::{Allocatable, Blind, Harm, placement, readable};
use crate::kubelet::Quantity;
use crate::plan::transition::Transition;
use crate::record::workload::{Owner, Pod};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, schemars::JsonSchema)]
pub struct LostPod {
    /// `NAMESPACE/NAME`.
    pub pod: String,
    /// As the kubelet will put it in the Pod's status.
    pub reason: String,
    pub detail: String,
}

#[derive(Default)]
pub struct Verdict {
    pub lost: Vec<LostPod>,
    /// Pods that are as old as a lost one, and may go in its place.
    pub stand_ins: Vec<String>,
    pub loses_own_pod: bool,
    pub blind: Vec<Blind>,
}

/// An amount of each of [`Allocatable::resources`].
type Amounts = [Quantity; 4];

pub fn readmit(transition: &Transition<'_>, allocatable: &Allocatable, pods: &[&Pod]) -> Verdict {
    let mut queue = pods.to_vec();
    queue.sort_by_key(|pod| (pod.owner != Owner::Node, pod.created));
    let debug_pod = Pod { owner: Owner::Plugin, created: jiff::Timestamp::MAX, ..Pod::default() };
    if !queue.iter().any(|pod| pod.owner == Owner::Plugin) {
        queue.push(&debug_pod);
    }

    let mut verdict = Verdict::default();
    let mut room = Room { allocatable, used: Amounts::default(), admitted: Vec::new() };
    for pod in queue {
        if let Some((reason, detail)) =
            placement::objection(transition, pod).filter(|_| pod.owner != Owner::Plugin)
        {
            verdict.lose(pod, reason, detail);
            continue;
        }
        while pod.critical
            && let Some(victim) = room.victim_for(pod)
        {
            verdict.lose(victim, "Preempting", format!("killed to make room for the critical Pod {pod}"));
            verdict.doubt(format!("which Pod the kubelet picks to make room for {pod}"));
        }
        let Some(shortage) = room.shortage(pod) else {
            room.admit(pod);
            continue;
        };
        let peers =
            room.admitted.iter().filter(|peer| peer.created == pod.created && peer.owner != Owner::Plugin);
        let peers: Vec<_> = peers.map(ToString::to_string).collect();
        if !peers.is_empty() {
            verdict.doubt(format!(
                "whether {} goes instead: Pods created in the same second have no order",
                peers.join(" or ")
            ));
            verdict.stand_ins.extend(peers);
        }
        let resource = allocatable.resources()[shortage].0;
        let amounts = [needs(pod)[shortage], room.used[shortage], room.limit(shortage).unwrap_or_default()];
        let [need, used, limit] = amounts.map(|amount| readable(resource, amount));
        let detail = match resource {
            "pods" => format!("the node takes no more than {limit}"),
            _ => format!("it requests {need} of {resource}, and older Pods hold {used} of {limit}"),
        };
        verdict.lose(pod, &format!("OutOf{resource}"), detail);
    }
    verdict.blind.extend(numa(transition).filter(|_| pods.iter().any(|pod| pod.owner != Owner::Plugin)));
    verdict
}

fn numa(transition: &Transition<'_>) -> Option<Blind> {
    let policy = transition.next("topologyManagerPolicy").as_str()?;
    let fields = ["topologyManagerPolicy", "topologyManagerScope", "topologyManagerPolicyOptions"];
    matches!(policy, "restricted" | "single-numa-node").then(|| Blind {
        reason: format!("whether each Pod fits the NUMA nodes under the topology policy {policy}"),
        hides: fields.into_iter().any(|field| transition.changes(field)).then_some(Harm::PodLoss),
    })
}

impl Verdict {
    pub fn is_harmful(&self) -> bool {
        !self.lost.is_empty() || self.loses_own_pod || self.blind.iter().any(|blind| blind.hides.is_some())
    }

    fn lose(&mut self, pod: &Pod, reason: &str, detail: String) {
        if pod.owner == Owner::Plugin {
            self.loses_own_pod = true;
        } else if pod.deleted.is_none() {
            self.lost.push(LostPod { pod: pod.to_string(), reason: reason.to_owned(), detail });
        }
    }

    fn doubt(&mut self, reason: String) {
        let blind = Blind { reason, hides: None };
        if !self.blind.contains(&blind) {
            self.blind.push(blind);
        }
    }
}

struct Room<'a> {
    allocatable: &'a Allocatable,
    used: Amounts,
    admitted: Vec<&'a Pod>,
}

impl<'a> Room<'a> {
    fn limit(&self, resource: usize) -> Option<Quantity> {
        self.allocatable.resources()[resource].1.least()
    }

    /// The first resource of which the Pod asks for more than is left.
    fn shortage(&self, pod: &Pod) -> Option<usize> {
        needs(pod).into_iter().enumerate().position(|(resource, need)| {
            need > Quantity::ZERO
                && self.limit(resource).is_some_and(|limit| self.used[resource] + need > limit)
        })
    }

    fn admit(&mut self, pod: &'a Pod) {
        self.used.iter_mut().zip(needs(pod)).for_each(|(used, need)| *used = *used + need);
        self.admitted.push(pod);
    }

    /// Takes out a Pod that holds what this one lacks. The kubelet prefers those that request least.
    fn victim_for(&mut self, pod: &Pod) -> Option<&'a Pod> {
        let lacking = self.shortage(pod)?;
        let holders = self
            .admitted
            .iter()
            .enumerate()
            .filter(|(_, it)| !it.critical && needs(it)[lacking] > Quantity::ZERO);
        let (index, _) = holders.min_by_key(|(_, it)| (it.requests.memory, it.requests.cpu_millis))?;
        let victim = self.admitted.remove(index);
        self.used.iter_mut().zip(needs(victim)).for_each(|(used, need)| *used = *used - need);
        Some(victim)
    }
}

fn needs(pod: &Pod) -> Amounts {
    [
        Quantity::from_units(1),
        Quantity::from_millis(pod.requests.cpu_millis),
        Quantity::from_units(pod.requests.memory),
        Quantity::from_units(pod.requests.ephemeral_storage),
    ]
}
