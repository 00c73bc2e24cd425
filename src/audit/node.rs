//! The little that is kept of each node. Nodes with the same values share one copy of them.

use std::rc::Rc;

use jiff::Timestamp;
use serde_json::Value;

use super::host::{HostFindings, Hosts};
use crate::drift::Cache;
use crate::kubelet::{self, Effective, Fault, NodeFacts, Quantity, Version, schema};
use crate::record::node::{Configz, NodeInfo, Recorded, ServiceAddresses, Trouble};
use crate::record::reading::Reading;
use crate::record::workload::{BusiestPod, KubeletMetrics, Level, Requested, SystemUse, Usage};
use crate::reference::adopt::proposal::Sample;

pub struct Node {
    pub info: NodeInfo,
    pub class: Option<String>,
    pub config: Reading<Rc<Config>>,
    pub trouble: Option<Trouble>,
    pub measured: Reading<Measured>,
    pub metrics: Reading<KubeletMetrics>,
    /// Read only where a Pod could be near `podPidsLimit`.
    pub busiest_pod: Option<Reading<Option<BusiestPod>>>,
    pub requested: Reading<Requested>,
    /// Only with `--files`.
    pub host: Option<HostFindings>,
}

/// A running configuration, without secrets and without the values that identify a node.
pub struct Config {
    pub values: Value,
    pub suspects: Vec<Fault>,
    /// Why the next minor version would exit with these values.
    pub refused_by_next: Vec<Fault>,
    pub sample: Option<Sample>,
}

/// The worst of a node's samples.
pub struct Measured {
    pub levels: Usage,
    /// From the sample with the most anonymous memory, but with the highest working set of any sample.
    pub peak: SystemUse,
    pub samples: usize,
    first: SystemUse,
    last: SystemUse,
}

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

/// `None` if the plugin does not know that version.
pub fn next_version(info: &NodeInfo) -> Option<Version> {
    Some(Version::minor(info.version().minor.checked_add(1)?)).filter(|next| next.is_known())
}

/// Earlier releases recorded only the eviction signals, which give the working set.
fn system_of_older_snapshot(levels: &Usage) -> SystemUse {
    let used = |signal: &str| levels.get(signal).map(|level| level.capacity.saturating_sub(level.available));
    let both = used("memory.available").zip(used("allocatableMemory.available"));
    let working_set_bytes = both.map(|(node, pods)| node.saturating_sub(pods)).filter(|bytes| *bytes >= 0);
    SystemUse { working_set_bytes, ..SystemUse::default() }
}

impl Node {
    /// The rules describe Linux kubelets.
    pub fn linux_config(&self) -> Option<&Rc<Config>> {
        self.config.seen().filter(|_| self.info.operating_system != "windows")
    }

    pub fn capacity(&self, resource: &str) -> Option<i64> {
        Some(self.info.capacity.get(resource)?.parse::<Quantity>().ok()?.units())
    }

    pub fn allocatable_memory(&self) -> Option<i64> {
        Some(self.info.allocatable.get("memory")?.parse::<Quantity>().ok()?.units())
    }

    pub fn huge_pages(&self) -> i64 {
        let pools = self.info.capacity.keys().filter(|name| name.starts_with("hugepages-"));
        pools.filter_map(|name| self.capacity(name)).fold(0, i64::saturating_add)
    }

    pub fn level(&self, signal: &str) -> Option<Level> {
        self.measured.seen()?.levels.get(signal).copied().filter(|level| level.capacity > 0)
    }

    /// On the whole node, so no Pod has more.
    pub fn threads(&self) -> Option<i64> {
        self.level("pid.available").map(|level| level.capacity.saturating_sub(level.available))
    }

    /// Why the node could not be read, if so.
    pub fn unread(&self) -> Option<&str> {
        let files = self.host.as_ref().and_then(|host| host.unread.as_deref());
        self.config.as_result().err().or(files)
    }

    /// A failed sample does not discard the earlier ones.
    pub fn add_sample(&mut self, sample: Result<(Usage, SystemUse), String>) {
        match (&mut self.measured, sample) {
            (Reading::Seen(measured), Ok((levels, system))) => measured.add(levels, system),
            (Reading::Seen(_), Err(_)) => {}
            (measured, sample) => {
                *measured = sample.map(|(levels, system)| Measured::new(levels, system)).into()
            }
        }
    }
}

impl Measured {
    fn new(levels: Usage, system: SystemUse) -> Self {
        Self { levels, peak: system, samples: 1, first: system, last: system }
    }

    fn add(&mut self, levels: Usage, system: SystemUse) {
        // The kubelet caches its figures.
        if system.time.is_some() && system.time == self.last.time {
            return;
        }
        for (signal, level) in levels {
            let worst = self.levels.entry(signal).or_insert(level);
            *worst = std::cmp::min_by_key(*worst, level, |level| level.available);
        }
        let working_set_bytes = self.peak.working_set_bytes.max(system.working_set_bytes);
        self.peak =
            SystemUse { working_set_bytes, ..std::cmp::max_by_key(self.peak, system, |it| it.rss_bytes) };
        self.last = system;
        self.samples += 1;
    }

    /// The system's CPU use in millicores, averaged over the samples. `None` with only one sample.
    pub fn average_cpu(&self) -> Option<i64> {
        let millis = |time: Option<Timestamp>| time.map(Timestamp::as_millisecond);
        let span = millis(self.last.time)? - millis(self.first.time)?;
        let used = self.last.cpu_nanoseconds?.checked_sub(self.first.cpu_nanoseconds?)?;
        (span > 0 && used >= 0).then(|| used / span / 1000)
    }

    pub fn cpu(&self) -> Option<i64> {
        self.average_cpu().or(self.last.cpu_millis)
    }

    /// Daemons and caches are still growing then.
    pub fn has_just_booted(&self) -> bool {
        self.last
            .time
            .zip(self.last.booted)
            .is_some_and(|(now, booted)| now.as_second() - booted.as_second() < 120)
    }
}
