//! How reservations are enforced, and whether the one for CPU is enough.

use serde_json::Value;

use crate::audit::found::Found;
use crate::audit::node::{Config, Node};
use crate::audit::values::{Values, cpu_reserved};
use crate::finding::Code;
use crate::kubelet::Quantity;

const STALL_PERCENT: i64 = 10;

pub fn settings(node: &Node, config: &Config, values: Values<'_>) -> Vec<Found> {
    let mut found = Vec::from_iter(cpu(node, config));
    for (level, field) in [("kube-reserved", "kubeReserved"), ("system-reserved", "systemReserved")] {
        if values.lists("enforceNodeAllocatable", level) && values.quantity(field, "memory") > Quantity::ZERO
        {
            let message =
                format!("{field}[memory] is enforced, so the kernel kills daemons when they reach it");
            let advice =
                format!("remove {level} from enforceNodeAllocatable on the node, then drain and reboot it");
            found.push(Found::new(Code::ReservedMemoryEnforced, message).advise(advice));
        }
    }
    if !values.lists("enforceNodeAllocatable", "pods") && values.get("cgroupsPerQOS") != false {
        let mut levels = values.get("enforceNodeAllocatable").as_array().cloned().unwrap_or_default();
        levels.retain(|level| level != "none");
        levels.push(Value::from("pods"));
        let message = "nothing keeps Pods within the allocatable amounts, so they can use what is reserved";
        found.push(Found::new(Code::PodsNotEnforced, message).set("enforceNodeAllocatable", levels));
    }
    found
}

/// A CPU reservation sets no quota, so using more than it is harmless unless the system cannot get more.
fn cpu(node: &Node, config: &Config) -> Option<Found> {
    let measured = node.measured.seen()?;
    let is_confined = config.values["reservedSystemCPUs"].as_str().is_some_and(|cpus| !cpus.is_empty());
    let (used, why) = match measured.peak.cpu_stall_percent {
        Some(STALL_PERCENT..) => (measured.cpu()?, "and the kubelet waits for a CPU"),
        _ if is_confined => (measured.average_cpu()?, "so it competes with Pods outside reservedSystemCPUs"),
        _ => return None,
    };
    let reserved = cpu_reserved(&config.values);
    (used > reserved).then(|| {
        Found::new(
            Code::CpuReservationShort,
            format!("the system uses more than the reserved {reserved}m of CPU, {why}"),
        )
        .example(used, format!("On {} it uses {used}m.", node.info.name))
        .advise("find the daemon that uses the CPU, or reserve more")
    })
}
