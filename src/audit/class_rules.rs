//! The rules whose answer is the same for a whole class.

use super::found::Found;
use super::node::Node;
use super::planner::Planner;
use super::values::Values;
use crate::finding::Code;

const LIMIT: &str = "podPidsLimit";
const USUAL_LIMIT: i64 = 4096;

fn limit(values: Values<'_>) -> Option<i64> {
    values.get(LIMIT).as_i64().filter(|limit| *limit > 0)
}

pub fn is_near(threads: i64, limit: i64) -> bool {
    threads.saturating_mul(5) > limit.saturating_mul(4)
}

/// Whether the node has so many threads that one Pod could be near its limit.
pub fn may_be_near_pid_limit(node: &Node) -> bool {
    let limit = node.linux_config().and_then(|config| limit(Values::running(&config.values)));
    node.threads().zip(limit).is_some_and(|(threads, limit)| is_near(threads, limit))
}

/// No Pod on the node has more threads than this.
pub fn most_threads(node: &Node) -> Option<i64> {
    let busiest = node.busiest_pod.as_ref().and_then(|pod| pod.seen());
    busiest.map(|pod| pod.as_ref().map_or(0, |pod| pod.threads)).or(node.threads())
}

pub fn pid_limits(planner: &mut Planner<'_>, class: &[usize]) {
    let most = class.iter().filter_map(|index| most_threads(planner.node(*index))).max();
    let enough = most.and_then(|most| {
        u64::try_from(most).ok()?.checked_mul(2)?.checked_next_power_of_two()?.try_into().ok()
    });
    let enough = enough.map(|enough: i64| enough.max(USUAL_LIMIT));
    let mut raised = None;
    for &index in class {
        let node = planner.node(index);
        if let Some(why) = node
            .busiest_pod
            .as_ref()
            .and_then(|pod| pod.as_result().err())
            .filter(|_| may_be_near_pid_limit(node))
        {
            planner.audited[index].not_checked.push(format!("the threads of each Pod: {why}"));
        }
        for found in of_limit(node, planner.running(index)) {
            let current = limit(planner.running(index));
            let found = match enough.filter(|_| node.threads().is_some()).or(current.map(|_| USUAL_LIMIT)) {
                // The old limit may have been chosen for the class, so it is not lowered.
                Some(enough) if current.is_some() => {
                    found.set(LIMIT, enough.max(current.unwrap_or_default()))
                }
                Some(enough) if node.level("pid.available").is_some_and(|pids| enough < pids.capacity) => {
                    found.set(LIMIT, enough).advise("no Pod uses more than half of the new limit")
                }
                _ => found.advise("set podPidsLimit above the number of threads in your largest Pod"),
            };
            if current.is_some() && !planner.accepts(index, found.code) {
                raised = Some((current, found.clone()));
            }
            planner.add(index, found);
        }
    }
    let Some((old, found)) = raised else { return };
    for &index in class {
        if limit(planner.planned(index)) == old {
            planner.align(index, &found);
        }
    }
}

fn of_limit(node: &Node, values: Values<'_>) -> Vec<Found> {
    let Some(limit) = limit(values) else {
        let has_threshold = values.threshold("evictionHard", "pid.available").is_some();
        let message = "one Pod can use up all of the node's process IDs";
        return Vec::from_iter((!has_threshold).then(|| Found::new(Code::NoPidLimit, message)));
    };
    let suspects = node.config.seen().into_iter().flat_map(|config| &config.suspects);
    let too_low = suspects
        .filter(|fault| fault.code() == Code::PodPidsLimitLow)
        .map(|fault| Found::new(fault.code(), &fault.message));
    let busiest = node.busiest_pod.iter().filter_map(|pod| pod.seen()?.as_ref());
    let near = busiest.filter(|pod| is_near(pod.threads, limit)).map(|pod| {
        Found::new(Code::PodNearPidLimit, format!("a Pod uses over 80% of podPidsLimit, which is {limit}"))
            .example(pod.threads, format!("{} on {} has {} threads.", pod.name, node.info.name, pod.threads))
    });
    too_low.chain(near).collect()
}

pub fn cgroup_versions(planner: &mut Planner<'_>, class: &[usize]) {
    let fleet = planner.fleet;
    let has = |index: &usize, version| {
        fleet.nodes[*index].metrics.seen().is_some_and(|it| it.cgroup_version == Some(version))
    };
    if !class.iter().any(|index| has(index, 1)) {
        return;
    }
    for &index in class.iter().filter(|index| has(index, 2)) {
        if planner.running(index).get("singleProcessOOMKill") != true {
            let message = "these nodes have cgroup v2, where an OOM kill ends the whole container. On the others of the class it ends one process";
            let advice = "move the whole class to cgroup v2, or set singleProcessOOMKill to true (from 1.32)";
            planner.add(index, Found::new(Code::CgroupVersionsMixed, message).advise(advice));
        }
    }
}
