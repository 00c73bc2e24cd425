//! A node under disk or process pressure admits only critical Pods, and kills another to fit one in.

use super::node_report::NodeReport;
use super::reach::in_doubt;
use crate::node::CRITICAL_CLASS;
use crate::record::change::{Kind, Outcome};
use crate::record::node::NodeInfo;
use crate::record::workload::Pod;

/// How many more Pods the node takes. `None` if it does not say.
pub fn free_slots(node: &NodeInfo, pods: &[Pod]) -> Option<i64> {
    let limit: crate::kubelet::Quantity = node.allocatable.get("pods")?.parse().ok()?;
    Some(limit.units() - i64::try_from(pods.iter().filter(|pod| !pod.finished()).count()).ok()?)
}

/// Whether to go in with a critical Pod unasked, after the kubelet rejected an ordinary one for `cause`.
/// `command` is the one that is running, and `kind` is `None` for `resume`.
pub fn under_pressure(
    node: &NodeInfo,
    kind: Option<Kind>,
    cause: &str,
    pods: Result<&[Pod], String>,
    command: &str,
) -> Result<(), Box<NodeReport>> {
    let cost = match pods.map(|pods| (free_slots(node, pods), victims(pods))) {
        Ok((Some(1..), _)) if matches!(kind, None | Some(Kind::Rollback)) => return Ok(()),
        Ok((Some(1..), _)) => "would preempt nothing".to_owned(),
        Ok((Some(_), victims)) if victims.is_empty() => {
            "finds no free slot and nothing to preempt".to_owned()
        }
        Ok((Some(_), victims)) => format!("would preempt {}", victims.join(" or ")),
        Ok((None, _)) => "may preempt a Pod, since the Node does not say how many it takes".to_owned(),
        Err(error) => format!("may preempt a Pod ({error})"),
    };
    let reason = format!(
        "the node is under pressure, and admits no ordinary Pod ({cause}). A critical one {cost}: {command} --priority-class {CRITICAL_CLASS}"
    );
    let in_doubt = in_doubt(node);
    let outcome = if in_doubt.is_some() { Outcome::Unknown } else { Outcome::Refused };
    Err(NodeReport { change: in_doubt, ..NodeReport::new(node, outcome, reason) }.into())
}

/// The kubelet takes one of those that request least.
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
    fn only_rollback_and_resume_go_in_unasked_and_only_where_nothing_is_preempted() {
        let pod = |name: &str, memory, critical| {
            let requests = Requests { memory, ..Requests::default() };
            Pod { namespace: "shop".into(), name: name.into(), requests, critical, ..Pod::default() }
        };
        let pods = [pod("dns", 0, true), pod("web", 1, false), pod("database", 2, false)];
        let reason = |slots: &str, kind, pods| {
            let node =
                NodeInfo { allocatable: [("pods".into(), slots.into())].into(), ..NodeInfo::default() };
            under_pressure(&node, kind, "DiskPressure", pods, "run").err().map(|report| report.ending.reason)
        };
        assert_eq!([None, Some(Kind::Rollback)].map(|kind| reason("4", kind, Ok(&pods))), [None, None]);
        for (refusal, words) in [
            (reason("4", Some(Kind::Apply), Ok(&pods)), "would preempt nothing"),
            (reason("3", None, Ok(&pods)), "would preempt shop/web"),
            (reason("4", None, Err("403".into())), "may preempt a Pod (403)"),
        ] {
            assert!(
                refusal.unwrap().ends_with(&format!("{words}: run --priority-class system-node-critical"))
            );
        }
    }
}
