//! A plan from a snapshot. No I/O.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use super::{Outline, Pace, order};
use crate::operation::aim::{Memory, NoAim};
use crate::operation::survey::{Early, unhealthy};
use crate::operation::{Draining, Goal, NodePlan, NodeReport};
use crate::plan::{Gate, not_ours};
use crate::record::change::{Journal, Outcome};
use crate::record::node::{Configz, HostState, NodeInfo, NodeState};
use crate::record::reading::Reading;
use crate::record::workload::Workloads;

/// Takes recorded nodes one at a time. What needs their history or their kubelets is left out.
pub struct RecordedPlanner<'a> {
    allowed: &'a [Gate],
    drain: Option<&'a Draining>,
    outline: Outline,
    /// Most nodes of a class are alike, and editing and loading a file is the costly part.
    drafts: HashMap<u64, NodePlan>,
    hasher: RandomState,
}

impl<'a> RecordedPlanner<'a> {
    pub fn new(allowed: &'a [Gate], drain: Option<&'a Draining>) -> Self {
        Self {
            allowed,
            drain,
            outline: Outline::default(),
            drafts: HashMap::new(),
            hasher: RandomState::new(),
        }
    }

    pub fn add(&mut self, node: NodeState, workloads: &Workloads, goal: &Goal) {
        match self.plan(node, workloads, goal) {
            Ok(plan) => self.outline.plans.push(plan),
            Err(report) => self.skip(*report),
        }
    }

    pub fn skip(&mut self, report: NodeReport) {
        self.outline.settled.push(report);
    }

    /// A snapshot has no endpoints, so the waves take no Service into account.
    pub fn finish(self, pace: Pace) -> Outline {
        let mut waves = order::schedule(&self.outline, pace.max_unavailable).foresee(Some(&[]));
        waves.retain(|wave| wave.canary || !pace.canary_only);
        Outline { waves, ..self.outline }
    }

    /// A hash of all that a draft is made from. A node with new flags is like no other.
    fn likeness(&self, goal: &Goal, info: &NodeInfo, host: &HostState, active: &Configz) -> Option<u64> {
        let Goal::Reference { desired, class, .. } = goal else { return None };
        let next = host.next.seen().filter(|_| !host.has_new_flags())?;
        let args = next.command.shared_args();
        let binary = (
            &info.kubelet_version,
            next.version.seen(),
            next.binary_replaced,
            &host.running.command.binary,
            &next.command.binary,
        );
        let wanted =
            (Arc::as_ptr(&desired.reference), &desired.exceptions, class.as_ref().map(|class| &class.name));
        Some(self.hasher.hash_one((
            wanted,
            binary,
            args,
            &next.command.cwd,
            &host.config,
            &host.drop_ins,
            active,
        )))
    }

    fn draft(&mut self, goal: &Goal, info: NodeInfo, host: HostState, active: Configz) -> Early<NodePlan> {
        let likeness = self.likeness(goal, &info, &host, &active);
        if let Some(draft) = likeness.and_then(|likeness| self.drafts.get(&likeness)) {
            return Ok(draft.redraft(info, host));
        }
        let memory = Memory { journal: &Journal::default(), copy: &|_| None };
        let aim = goal.aim(&info, &host, memory, self.allowed).map_err(|no_aim| match no_aim {
            NoAim::Gate(finding) => NodeReport::stopped_by(&info, vec![finding]),
            NoAim::Reached(reason) | NoAim::Refused(reason) => {
                NodeReport::new(&info, Outcome::Refused, reason)
            }
        })?;
        let draft = NodePlan::draft(goal, aim, info, host, active);
        self.drafts.extend(
            likeness.map(|likeness| (likeness, draft.redraft(draft.info.clone(), draft.host.clone()))),
        );
        Ok(draft)
    }

    fn plan(&mut self, node: NodeState, workloads: &Workloads, goal: &Goal) -> Early<Arc<NodePlan>> {
        if let Some(finding) = not_ours(&node) {
            return Err(NodeReport::stopped_by(&node.info, vec![finding]).into());
        }
        let NodeState { info, host, active } = node;
        let (host, active) = match (host, active) {
            _ if !info.ready() => return Err(unhealthy(&info, "it is not Ready").into()),
            (Reading::Seen(host), Reading::Seen(active)) => (host, active),
            (Reading::Unknown(reason), _) | (_, Reading::Unknown(reason)) => {
                return Err(
                    NodeReport::error(&info, format!("the snapshot lacks its state: {reason}")).into()
                );
            }
        };
        let mut plan = self.draft(goal, info, host, active)?;
        if plan.is_idle() {
            return Err(NodeReport::new(
                &plan.info,
                Outcome::Unchanged,
                "it had these values when it was recorded",
            )
            .into());
        }
        plan.assess(workloads, self.drain.map(Draining::foreseen));
        plan.assessment.findings.sort_by_key(|finding| finding.gate);
        let (findings, plan) = (plan.stopped_by(self.allowed), Arc::new(plan));
        if findings.is_empty() {
            return Ok(plan);
        }
        Err(NodeReport { plan: Some(plan.clone()), ..NodeReport::stopped_by(&plan.info, findings) }.into())
    }
}
