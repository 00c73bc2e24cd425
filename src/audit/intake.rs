//! Cuts a node down to what an audit needs. Nodes with the same values share one copy of them.

use std::rc::Rc;

use super::host::Hosts;
use super::node::{Config, Measured, Node, next_version};
use crate::drift::Cache;
use crate::kubelet::{self, Effective, NodeFacts, schema};
use crate::record::node::{Configz, NodeInfo, Recorded, ServiceAddresses};
use crate::record::reading::Reading;
use crate::record::workload::{Requested, SystemUse, Usage};
use crate::reference::adopt::proposal::Sample;

#[derive(Default)]
pub struct Intake {
    configs: Cache<Rc<Config>>,
    pub hosts: Hosts,
}

impl Intake {
    /// Everything but the configuration is unknown until it is filled in.
    pub fn node(&mut self, info: NodeInfo, active: Reading<Configz>) -> Node {
        let config = match active {
            Reading::Seen(configz) => Reading::Seen(self.config(&info, configz)),
            Reading::Unknown(reason) => Reading::Unknown(reason),
        };
        Node {
            info,
            class: None,
            config,
            trouble: None,
            measured: unknown("it was not read"),
            failed_samples: None,
            metrics: unknown("they were not read"),
            busiest_pod: None,
            requested: unknown("the Pods were not listed"),
            host: None,
        }
    }

    /// `services` is given if the node's files are to be checked too.
    pub fn recorded(&mut self, mut recorded: Recorded, services: Option<&ServiceAddresses>) -> Node {
        let workloads = recorded.workloads.take();
        let metrics = recorded.metrics.take();
        let state = recorded.into_state();
        let host = services
            .map(|services| self.hosts.judge(&state, services, Err("a snapshot does not have them".into())));
        let mut node = Node { host, trouble: state.trouble, ..self.node(state.info, state.active) };
        node.metrics = metrics.map_or_else(|| unknown("the snapshot does not have them"), Reading::Seen);
        node.busiest_pod = Some(unknown("a snapshot does not have them"));
        let Some(workloads) = workloads else {
            node.measured = unknown("the snapshot was taken with --no-workloads");
            return node;
        };
        let system = |levels: &Usage| workloads.system.unwrap_or_else(|| system_of_older_snapshot(levels));
        node.measured =
            workloads.usage.as_result().map(|levels| Measured::new(levels.clone(), system(levels))).into();
        let sum = |pods: &Vec<_>| {
            let mut requested = Requested::default();
            pods.iter().for_each(|pod| requested.add(pod));
            requested
        };
        node.requested = workloads.pods.as_result().map(sum).into();
        node
    }

    fn config(&mut self, info: &NodeInfo, configz: Configz) -> Rc<Config> {
        let mut values = Configz::unwrap_or_clone(configz);
        if let Some(fields) = values.as_object_mut() {
            fields.retain(|name, _| schema::field(name).is_none_or(|field| !field.per_node));
        }
        let version = info.version();
        let key = self.configs.digest((version, &values));
        self.configs.get_or(key, || {
            kubelet::mask_config(&mut values);
            let running = Effective::of_configz(version, &values);
            let exits = |effective: &Effective| effective.exits(&NodeFacts::default());
            let mut refused_by_next = Vec::new();
            if let Some(next) = next_version(info) {
                // A vendor's kubelet may accept what the model does not.
                let now = exits(&running);
                refused_by_next = exits(&Effective::of_configz(next, &values));
                refused_by_next.retain(|fault| now.iter().all(|it| it.path != fault.path));
            }
            let versioned = NodeInfo { kubelet_version: info.kubelet_version.clone(), ..NodeInfo::default() };
            let sample = Sample::new(versioned, &values).ok();
            Rc::new(Config { suspects: running.suspects(), refused_by_next, sample, values })
        })
    }
}

fn unknown<T>(reason: &str) -> Reading<T> {
    Reading::Unknown(reason.to_owned())
}

/// Earlier releases recorded only the eviction signals, which give the working set.
fn system_of_older_snapshot(levels: &Usage) -> SystemUse {
    let used = |signal: &str| levels.get(signal).map(|level| level.capacity.saturating_sub(level.available));
    let both = used("memory.available").zip(used("allocatableMemory.available"));
    let working_set_bytes = both.map(|(node, pods)| node.saturating_sub(pods)).filter(|bytes| *bytes >= 0);
    SystemUse { working_set_bytes, ..SystemUse::default() }
}
