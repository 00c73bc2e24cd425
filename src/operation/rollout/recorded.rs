//! A plan from a snapshot. No I/O.

use std::sync::Arc;

use super::{Outline, Pace, order};
use crate::operation::aim::{Memory, NoAim};
use crate::operation::survey::{Early, unhealthy};
use crate::operation::{Draining, Goal, NodePlan, NodeReport};
use crate::plan::{Gate, not_ours};
use crate::record::change::{Journal, Outcome};
use crate::record::node::NodeState;
use crate::record::reading::Reading;
use crate::record::workload::Workloads;

impl Outline {
    /// Plans one more node. What needs its history or its kubelet is left out.
    pub fn add_recorded(
        &mut self,
        node: NodeState,
        workloads: &Workloads,
        goal: &Goal,
        allowed: &[Gate],
        drain: Option<&Draining>,
    ) {
        match plan(node, workloads, goal, allowed, drain) {
            Ok(plan) => self.plans.push(plan),
            Err(report) => self.settled.push(*report),
        }
    }

    /// A snapshot has no endpoints, so these waves take no Service into account.
    pub fn foresee_waves(&mut self, pace: Pace) {
        self.waves = order::schedule(self, pace.max_unavailable).foresee(Some(&[]));
        self.waves.retain(|wave| wave.canary || !pace.canary_only);
    }
}

fn plan(
    node: NodeState,
    workloads: &Workloads,
    goal: &Goal,
    allowed: &[Gate],
    drain: Option<&Draining>,
) -> Early<Arc<NodePlan>> {
    if let Some(finding) = not_ours(&node) {
        return Err(NodeReport::stopped_by(&node.info, vec![finding]).into());
    }
    let NodeState { info, host, active } = node;
    let (host, active) = match (host, active) {
        _ if !info.ready() => return Err(unhealthy(&info, "it is not Ready").into()),
        (Reading::Seen(host), Reading::Seen(active)) => (host, active),
        (Reading::Unknown(reason), _) | (_, Reading::Unknown(reason)) => {
            return Err(NodeReport::error(&info, format!("the snapshot lacks its state: {reason}")).into());
        }
    };
    let memory = Memory { journal: &Journal::default(), copy: &|_| None };
    let aim = goal.aim(&info, &host, memory, allowed).map_err(|no_aim| match no_aim {
        NoAim::Gate(finding) => NodeReport::stopped_by(&info, vec![finding]),
        NoAim::Reached(reason) | NoAim::Refused(reason) => NodeReport::new(&info, Outcome::Refused, reason),
    })?;
    let mut plan = NodePlan::draft(goal, aim, info, host, active);
    if plan.is_idle() {
        return Err(NodeReport::new(
            &plan.info,
            Outcome::Unchanged,
            "it had these values when it was recorded",
        )
        .into());
    }
    plan.assess(workloads, drain.map(Draining::foreseen));
    plan.assessment.findings.sort_by_key(|finding| finding.gate);
    let (findings, plan) = (plan.stopped_by(allowed), Arc::new(plan));
    if findings.is_empty() {
        return Ok(plan);
    }
    Err(NodeReport { plan: Some(plan.clone()), ..NodeReport::stopped_by(&plan.info, findings) }.into())
}
