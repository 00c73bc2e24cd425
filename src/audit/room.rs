//! Whether the Pods of a class would still fit after its reservation is raised.
//!
//! It compares sums of memory requests. That is necessary for the Pods to be scheduled, but not sufficient.

use super::planner::Planner;
use crate::kubelet::readable_bytes;
use crate::record::workload::Requested;

struct Machine<'a> {
    name: &'a str,
    requested: Requested,
    allocatable_now: i64,
    allocatable_after: i64,
    is_cordoned: bool,
}

/// `Ok` has a sentence to show with the fix, and `Err` the reason not to recommend it yet.
pub fn check(planner: &Planner<'_>, alike: &[usize], reservation: i64) -> Result<String, String> {
    let machine = |index: &usize| {
        let node = planner.node(*index);
        let (capacity, allocatable_now) =
            node.capacity("memory").zip(node.allocatable_memory()).ok_or("the Node reports no memory")?;
        let [running, planned] = [planner.running(*index), planner.planned(*index)];
        let kept_now = running.reserved_memory().saturating_add(running.hard_memory_threshold(capacity));
        let kept_after = planned
            .reserved_memory()
            .max(reservation)
            .saturating_add(planned.hard_memory_threshold(capacity));
        Ok::<_, &str>(Machine {
            name: &node.info.name,
            requested: *node.requested.as_result()?,
            allocatable_now,
            allocatable_after: allocatable_now.saturating_add(kept_now).saturating_sub(kept_after),
            is_cordoned: node.info.unschedulable,
        })
    };
    match alike.iter().map(machine).collect::<Result<Vec<_>, _>>() {
        Ok(machines) => judge(&machines),
        Err(why) => Ok(format!("It is not known whether the Pods still fit: {why}")),
    }
}

fn judge(machines: &[Machine<'_>]) -> Result<String, String> {
    if let Some(full) = machines.iter().find(|it| it.allocatable_after <= it.requested.bound_to_node) {
        return Err(format!(
            "{} would have no memory left for other Pods than its own DaemonSets and static Pods",
            full.name
        ));
    }
    let now = Spare::of(machines, |it| it.allocatable_now);
    let after = Spare::of(machines, |it| it.allocatable_after);
    if after.in_all < 0 {
        return Err(format!(
            "the Pods would request {} more than is allocatable",
            readable_bytes(after.in_all.saturating_neg())
        ));
    }
    let fits = match (now.after_a_drain < 0, after.after_a_drain < 0) {
        _ if machines.len() == 1 => "The node's Pods still fit",
        (false, true) => {
            let missing = readable_bytes(after.after_a_drain.saturating_neg());
            return Err(format!(
                "with one node drained, the Pods would request {missing} more than is allocatable"
            ));
        }
        (true, true) => "The class's Pods still fit. With one node drained, they do not fit even now",
        (_, false) => "The class's Pods still fit, also with one node drained",
    };
    let mut overfull = machines.iter().filter(|it| it.requested.total > it.allocatable_after);
    Ok(match overfull.next() {
        Some(first) => {
            let others = if overfull.next().is_some() { " and other nodes" } else { "" };
            format!("{fits}, but some must leave {}{others}: apply with --drain=needed", first.name)
        }
        None => fits.to_owned(),
    })
}

/// Allocatable memory that no Pod requests. It is negative if the Pods do not fit.
struct Spare {
    in_all: i64,
    after_a_drain: i64,
}

impl Spare {
    fn of(machines: &[Machine<'_>], allocatable: fn(&Machine<'_>) -> i64) -> Self {
        // A cordoned node keeps its Pods, but takes no others.
        let offered = |it: &Machine<'_>| {
            if it.is_cordoned { allocatable(it).min(it.requested.total) } else { allocatable(it) }
        };
        let in_all = machines
            .iter()
            .map(|it| offered(it).saturating_sub(it.requested.total))
            .fold(0, i64::saturating_add);
        let largest = machines.iter().map(|it| offered(it).saturating_sub(it.requested.bound_to_node)).max();
        Self { in_all, after_a_drain: in_all.saturating_sub(largest.unwrap_or_default()) }
    }
}
