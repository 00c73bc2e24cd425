//! Which nodes are changed together, and in what order.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;

use super::notes::KEEPS_READINESS;
use crate::drift::running_version;
use crate::record::node::NodeInfo;
use crate::record::workload::Service;

const ZONE: &str = "topology.kubernetes.io/zone";
const CONTROL_PLANE: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];

/// A node that is to be changed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Candidate {
    // The order of these fields is the order of a rollout.
    healthy: bool,
    control_plane: bool,
    zone: Option<String>,
    name: String,
    /// Its class, if its values have yet to be tried there.
    untried_in: Option<String>,
    resets_readiness: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Wave {
    pub nodes: Vec<String>,
    pub canary: bool,
}

/// Hands out one wave at a time, since each depends on how the last one went.
#[derive(Clone, Debug)]
pub struct Schedule {
    waiting: Vec<Candidate>,
    /// The classes that still need a canary.
    unproven: BTreeSet<String>,
    canary: Option<Candidate>,
    size: usize,
    most: usize,
}

impl Candidate {
    pub fn new(info: &NodeInfo) -> Self {
        Self {
            healthy: true,
            control_plane: CONTROL_PLANE.iter().any(|&label| info.labels.contains_key(label)),
            zone: info.labels.get(ZONE).cloned(),
            name: info.name.clone(),
            untried_in: None,
            resets_readiness: running_version(info) < KEEPS_READINESS,
        }
    }

    #[must_use]
    pub fn unhealthy(self, unhealthy: bool) -> Self {
        Self { healthy: !unhealthy, ..self }
    }

    /// Makes it fit to be the canary of this class.
    #[must_use]
    pub fn untried_in(self, class: &str) -> Self {
        Self { untried_in: Some(class.to_owned()), ..self }
    }
}

impl Schedule {
    /// A canary for each class, then waves that double up to `most` nodes.
    pub fn careful(nodes: Vec<Candidate>, most: usize) -> Self {
        // The control plane goes last, so it supplies a canary only when nothing else can.
        let has_workers = nodes.iter().any(|node| !node.control_plane);
        let classes = nodes
            .iter()
            .filter(|node| node.control_plane != has_workers)
            .filter_map(|node| node.untried_in.clone());
        Self { unproven: classes.collect(), size: most.clamp(1, 2), ..Self::urgent(nodes, most) }
    }

    /// No canary, full waves, and the unhealthy nodes first.
    pub fn urgent(mut nodes: Vec<Candidate>, most: usize) -> Self {
        nodes.sort();
        Self { waiting: nodes, unproven: BTreeSet::new(), canary: None, size: most.max(1), most: most.max(1) }
    }

    /// Says that the last wave's nodes run the change. A canary without this is followed by another.
    pub fn passed(&mut self) {
        if let Some(class) = self.canary.take().and_then(|canary| canary.untried_in) {
            self.unproven.remove(&class);
        }
    }

    pub fn has_canary(&self) -> bool {
        self.next_canary().is_some()
    }

    /// Whether the next wave depends on where the Services' endpoints are.
    pub fn needs_services(&self) -> bool {
        self.most > 1 && self.waiting.iter().filter(|node| node.resets_readiness).count() > 1
    }

    /// How many are still to come, if all goes well.
    pub fn canaries(&self) -> usize {
        self.unproven.len()
    }

    /// With `services` unknown, no two nodes that reset readiness share a wave.
    pub fn next(&mut self, services: Option<&[Service]>) -> Option<Wave> {
        self.next_with(services.map(by_node).as_ref())
    }

    /// Every wave, if all goes well.
    pub fn foresee(mut self, services: Option<&[Service]>) -> Vec<Wave> {
        let services = services.map(by_node);
        let next = || self.next_with(services.as_ref()).inspect(|_| self.passed());
        std::iter::from_fn(next).collect()
    }

    fn next_with(&mut self, services: Option<&ByNode<'_>>) -> Option<Wave> {
        self.canary = self.next_canary().map(|index| self.waiting.remove(index));
        if let Some(canary) = &self.canary {
            return Some(Wave { nodes: vec![canary.name.clone()], canary: true });
        }
        let first = self.waiting.first()?;
        let size = if first.control_plane { 1 } else { self.size };
        let peers = (self.waiting.iter()).take_while(|node| {
            (node.healthy, node.control_plane, &node.zone)
                == (first.healthy, first.control_plane, &first.zone)
        });
        let (mut chosen, mut unready) = (Vec::new(), BTreeSet::new());
        for (index, node) in peers.enumerate() {
            if chosen.len() == size {
                break;
            }
            if node.resets_readiness {
                if !unready.is_empty() && empties_a_service(&node.name, &unready, services) {
                    continue;
                }
                unready.insert(node.name.as_str());
            }
            chosen.push(index);
        }
        let mut nodes: Vec<_> =
            chosen.into_iter().rev().map(|index| self.waiting.remove(index).name).collect();
        nodes.reverse();
        self.size = self.size.saturating_mul(2).min(self.most);
        Some(Wave { nodes, canary: false })
    }

    fn next_canary(&self) -> Option<usize> {
        if self.unproven.is_empty() {
            return None;
        }
        let has_workers = self.waiting.iter().any(|node| !node.control_plane);
        self.waiting.iter().position(|node| {
            node.control_plane != has_workers
                && node.untried_in.as_ref().is_some_and(|class| self.unproven.contains(class))
        })
    }
}

type ByNode<'a> = HashMap<&'a str, Vec<&'a Service>>;

fn by_node(services: &[Service]) -> ByNode<'_> {
    let mut by_node = ByNode::new();
    for service in services {
        service.nodes.iter().for_each(|node| by_node.entry(node).or_default().push(service));
    }
    by_node
}

fn empties_a_service(node: &str, unready: &BTreeSet<&str>, services: Option<&ByNode<'_>>) -> bool {
    services.is_none_or(|services| {
        let mut served = services.get(node).into_iter().flatten();
        served.any(|service| {
            service.nodes.iter().all(|other| other == node || unready.contains(other.as_str()))
        })
    })
}
