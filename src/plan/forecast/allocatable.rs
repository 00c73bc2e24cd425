//! Node Allocatable, computed as the kubelet computes it.

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::kubelet::{CpuSet, Flags, Quantity, Threshold, readable_bytes};
use crate::plan::transition::{Transition, parsed};
use crate::record::workload::Usage;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Allocatable {
    pub cpu: Shift,
    pub memory: Shift,
    pub ephemeral_storage: Shift,
    pub pods: Shift,
}

/// `before` is what the Node reports. Each is `None` if its data is missing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, schemars::JsonSchema)]
pub struct Shift {
    #[serde(serialize_with = "as_text")]
    #[schemars(with = "Option<String>")]
    pub before: Option<Quantity>,
    #[serde(serialize_with = "as_text")]
    #[schemars(with = "Option<String>")]
    pub after: Option<Quantity>,
}

impl Allocatable {
    pub(super) fn new(transition: &Transition<'_>, usage: Option<&Usage>) -> Self {
        let (info, config) = (transition.info, transition.after.configz());
        let capacity = |name: &str| info.capacity.get(name)?.parse::<Quantity>().ok();
        let shift = |name: &str, after: Option<Quantity>| Shift {
            before: info.allocatable.get(name).and_then(|text| text.parse().ok()),
            after: after.map(|after| after.max(Quantity::ZERO)),
        };
        let counts_eviction =
            !Flags::parse(&transition.host.command().args).is_on("experimental-allocatable-ignore-eviction");
        let left = |capacity: Quantity, resource: &str, signal: &str| {
            let threshold = match parsed(&config["evictionHard"][signal]).filter(|_| counts_eviction) {
                // Even a fraction of a byte is subtracted.
                Some(Threshold::Amount(amount)) => amount,
                share => Quantity::from_units(share.map_or(0, |share| share.of(capacity.units()))),
            };
            capacity - reserved(config, resource) - threshold
        };

        let huge_pages = info.capacity.keys().filter(|name| name.starts_with("hugepages-"));
        // The Node has what the running kubelet counted when it started.
        let huge_pages: Quantity = match &transition.host.facts.huge_pages {
            Some(pools) => pools.values().map(|&bytes| Quantity::from_units(bytes)).sum(),
            None => huge_pages.filter_map(|name| capacity(name)).sum(),
        };
        let memory = capacity("memory").map(|memory| left(memory, "memory", "memory.available") - huge_pages);

        let measured_disk = || Some(Quantity::from_units(usage?.get("nodefs.available")?.capacity));
        let storage = match config["localStorageCapacityIsolation"].as_bool() {
            Some(false) => capacity("ephemeral-storage").map(|_| Quantity::ZERO),
            _ => (capacity("ephemeral-storage").or_else(measured_disk))
                .map(|disk| left(disk, "ephemeral-storage", "nodefs.available")),
        };

        let per_core = config["podsPerCore"].as_i64().filter(|&pods| pods > 0);
        let by_cores = per_core.zip(capacity("cpu")).map(|(pods, cores)| pods.saturating_mul(cores.units()));
        let pods = config["maxPods"].as_i64().map(|most| most.min(by_cores.unwrap_or(most)));
        Self {
            cpu: shift("cpu", capacity("cpu").map(|cpu| cpu - reserved(config, "cpu"))),
            memory: shift("memory", memory),
            ephemeral_storage: shift("ephemeral-storage", storage),
            pods: shift("pods", pods.map(Quantity::from_units)),
        }
    }

    /// Each resource, with the name that a Node uses for it.
    pub fn resources(&self) -> [(&'static str, Shift); 4] {
        [
            ("pods", self.pods),
            ("cpu", self.cpu),
            ("memory", self.memory),
            ("ephemeral-storage", self.ephemeral_storage),
        ]
    }

    pub(super) fn rises(&self) -> bool {
        self.resources().iter().any(|(_, shift)| shift.after.is_some_and(|after| Some(after) > shift.before))
    }
}

impl Shift {
    /// A starting kubelet admits Pods against its cached Node, which may still have the old values. After a
    /// restore, the old values apply again.
    pub(super) fn least(self) -> Option<Quantity> {
        self.before.into_iter().chain(self.after).min()
    }
}

/// The sum of `kubeReserved` and `systemReserved`.
pub(super) fn reserved(config: &Value, resource: &str) -> Quantity {
    let cpus = parsed::<CpuSet>(&config["reservedSystemCPUs"]).filter(|_| resource == "cpu");
    match cpus.and_then(|cpus| i64::try_from(cpus.count()).ok()) {
        Some(count @ 1..) => Quantity::from_units(count),
        _ => ["kubeReserved", "systemReserved"]
            .iter()
            .filter_map(|map| parsed::<Quantity>(&config[map][resource]))
            .sum(),
    }
}

/// Uses whole units or thousandths, because varying suffixes would make the two values hard to compare.
fn as_text<S: Serializer>(quantity: &Option<Quantity>, out: S) -> Result<S::Ok, S::Error> {
    let text = |quantity: Quantity| match quantity == Quantity::from_units(quantity.units()) {
        true => quantity.units().to_string(),
        false => format!("{}m", quantity.millis()),
    };
    quantity.map(text).serialize(out)
}

/// Formats an amount of a resource for display. Bytes are rounded.
pub fn readable(resource: &str, amount: Quantity) -> String {
    match resource {
        "memory" | "ephemeral-storage" => readable_bytes(amount.units()),
        _ if resource.starts_with("hugepages-") => readable_bytes(amount.units()),
        _ => amount.to_string(),
    }
}
