//! A node that is full, or under pressure, admits only critical Pods, and preempts another Pod to make room.

use super::node_report::NoChange;
use super::reach::in_doubt;
use crate::hint::{Hint, Next};
use crate::node::{CRITICAL_CLASS, ExecError, free_slots};
use crate::record::node::NodeInfo;
use crate::record::workload::Pod;

/// The kubelet has rejected the debug Pod. That shows that it runs, so no runbook is needed.
pub fn no_room(node: &NodeInfo, rejection: &ExecError, pods: Result<&[Pod], String>) -> NoChange {
    let effect = match pods.map(|pods| (free_slots(node, pods), victims(pods))) {
        Ok((Some(1..), _)) => "would preempt nothing".to_owned(),
        Ok((Some(_), victims)) if victims.is_empty() => {
            "would find no free Pod slot and no Pod to preempt".to_owned()
        }
        Ok((Some(_), victims)) => format!("would preempt {}", victims.join(" or ")),
        Ok((None, _)) => "may preempt a Pod, because the Node does not report its Pod limit".to_owned(),
        Err(error) => format!("may preempt a Pod ({error})"),
    };
    let state = match rejection {
        ExecError::Pressure(cause) => format!("is under pressure and admits only critical Pods ({cause})"),
        ExecError::Full(cause) => format!("has no free Pod slot for the debug Pod ({cause})"),
        other => format!("did not admit the debug Pod ({other})"),
    };
    let reason = format!("the kubelet answers, but the node {state}. A critical debug Pod {effect}");
    let again = Next::AgainWithPriority { node: node.name.clone(), class: CRITICAL_CLASS };
    let no_change = match in_doubt(node) {
        Some(_) => NoChange::unknown(node, reason, false),
        None => NoChange::refused(node, reason),
    };
    no_change.hint(Hint::run("to use a critical debug Pod on this node, run", again))
}

/// The kubelet preempts one of the Pods with the smallest requests.
fn victims(pods: &[Pod]) -> Vec<String> {
    let size = |pod: &Pod| (pod.requests.memory, pod.requests.cpu_millis);
    let ordinary = pods.iter().filter(|pod| !pod.finished() && !pod.critical);
    let least = ordinary.clone().map(size).min();
    ordinary.filter(|pod| Some(size(pod)) == least).map(ToString::to_string).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::workload::Requests;

    #[test]
    fn a_rejection_names_the_pod_that_would_be_preempted_and_needs_no_runbook() {
        let pod = |name: &str, memory, critical| {
            let requests = Requests { memory, ..Requests::default() };
            Pod { namespace: "shop".into(), name: name.into(), requests, critical, ..Pod::default() }
        };
        let pods = [pod("dns", 0, true), pod("web", 1, false), pod("database", 2, false)];
        let full = ExecError::Full("OutOfpods".into());
        for (slots, pods, words) in [
            ("4", Ok(&pods[..]), "would preempt nothing"),
            ("3", Ok(&pods), "would preempt shop/web"),
            ("4", Err("403".into()), "may preempt a Pod (403)"),
        ] {
            let node =
                NodeInfo { allocatable: [("pods".into(), slots.into())].into(), ..NodeInfo::default() };
            let report = no_room(&node, &full, pods);
            let (reason, hints) = (&report.ending.reason, report.hints.clone());
            assert!(reason.starts_with("the kubelet answers") && !report.needs_runbook, "{reason}");
            let again = Next::AgainWithPriority { node: String::new(), class: "system-node-critical" };
            assert!(reason.ends_with(words), "{reason}");
            assert_eq!(hints, [Hint::run("to use a critical debug Pod on this node, run", again)]);
        }
    }
}
