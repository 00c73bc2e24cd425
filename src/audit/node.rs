//! The little that an audit keeps of each node.

use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::found::HostFindings;
use crate::kubelet::{Fault, Quantity, Version};
use crate::record::node::{NodeInfo, Trouble};
use crate::record::reading::Reading;
use crate::record::workload::{BusiestPod, KubeletMetrics, Level, Requested, SystemUse, Usage};
use crate::reference::adopt::proposal::Sample;

/// Between two samples that are further apart, the node counts as not watched.
const LONGEST_GAP: Duration = Duration::from_secs(5 * 60);

pub struct Node {
    pub info: NodeInfo,
    pub class: Option<String>,
    pub config: Reading<Rc<Config>>,
    pub trouble: Option<Trouble>,
    pub measured: Reading<Measured>,
    /// How many samples failed, and why the last one did.
    pub failed_samples: Option<(usize, String)>,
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
    /// The time that the samples cover, by the node's own clock.
    pub watched: Duration,
    first: SystemUse,
    last: SystemUse,
}

/// `None` if the plugin does not know that version.
pub fn next_version(info: &NodeInfo) -> Option<Version> {
    Some(Version::minor(info.version().minor.checked_add(1)?)).filter(|next| next.is_known())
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

    /// Whether the node was read, but what its system uses is not known.
    pub fn is_unmeasured(&self) -> bool {
        let needed = self.measured.seen().and_then(|measured| measured.peak.rss_bytes);
        self.unread().is_none() && self.linux_config().is_some() && needed.is_none()
    }

    /// A failed sample does not discard the earlier ones.
    pub fn add_sample(&mut self, sample: Result<(Usage, SystemUse), String>) {
        if let Err(why) = &sample {
            let earlier = self.failed_samples.as_ref().map_or(0, |(count, _)| *count);
            self.failed_samples = Some((earlier + 1, why.clone()));
        }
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
    pub fn new(levels: Usage, system: SystemUse) -> Self {
        Self { levels, peak: system, samples: 1, watched: Duration::ZERO, first: system, last: system }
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
        let gap = system.time.zip(self.last.time).map(|(now, last)| now.duration_since(last).unsigned_abs());
        self.watched += gap.filter(|gap| *gap <= LONGEST_GAP).unwrap_or_default();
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
