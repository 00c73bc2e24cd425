//! What a computed value may depend on.

use crate::kubelet::{NodeFacts, Quantity};
use crate::record::node::NodeInfo;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Cpu,
    MemoryMiB,
    DiskGiB,
    MaxPods,
}

/// A node's capacity, in whole units. What the Node does not report is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Machine([Option<i64>; 4]);

impl Measure {
    pub const ALL: [Self; 4] = [Self::Cpu, Self::MemoryMiB, Self::DiskGiB, Self::MaxPods];

    /// As an expression names it.
    pub fn name(self) -> &'static str {
        ["cpu", "memoryMiB", "diskGiB", "maxPods"][self as usize]
    }

    /// As a Node's capacity names it.
    pub fn resource(self) -> &'static str {
        ["cpu", "memory", "ephemeral-storage", "pods"][self as usize]
    }

    fn of(self, node: &NodeInfo) -> Option<i64> {
        Some(node.capacity.get(self.resource())?.parse::<Quantity>().ok()?.units())
            .filter(|amount| *amount > 0)
    }

    fn unit(self) -> i64 {
        [1, 1 << 20, 1 << 30, 1][self as usize]
    }
}

impl Machine {
    pub fn of(node: &NodeInfo) -> Self {
        Self(Measure::ALL.map(|measure| Some(measure.of(node)? / measure.unit())))
    }

    pub fn get(self, measure: Measure) -> Result<i64, Measure> {
        self.0[measure as usize].ok_or(measure)
    }

    pub fn set_max_pods(&mut self, pods: i64) {
        self.0[Measure::MaxPods as usize] = Some(pods);
    }

    /// What fits these fits every node that rounds to this machine.
    pub fn facts(self) -> NodeFacts {
        facts(|measure| Some(self.get(measure).ok()? * measure.unit()))
    }
}

pub fn exact_facts(node: &NodeInfo) -> NodeFacts {
    facts(|measure| measure.of(node))
}

fn facts(amount: impl Fn(Measure) -> Option<i64>) -> NodeFacts {
    NodeFacts {
        cpus: amount(Measure::Cpu).and_then(|cpus| cpus.try_into().ok()),
        memory_bytes: amount(Measure::MemoryMiB),
        ephemeral_storage_bytes: amount(Measure::DiskGiB),
        cgroup_version: None,
    }
}

/// `cpu=4, memoryMiB=16384, diskGiB=100`.
impl std::fmt::Display for Machine {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let known = |measure: Measure| Some(format!("{}={}", measure.name(), self.get(measure).ok()?));
        out.write_str(&Measure::ALL.into_iter().filter_map(known).collect::<Vec<_>>().join(", "))
    }
}
