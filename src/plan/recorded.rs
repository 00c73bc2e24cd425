//! Plans for the nodes of a snapshot.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use super::decide::{Decision, NoPlan, draft, judge};
use super::facts::{Facts, Policy};
use super::gates::not_ours;
use super::goal::Goal;
use super::node_plan::NodePlan;
use super::node_report::NodeReport;
use crate::record::change::History;
use crate::record::node::{NodeState, Recorded};
use crate::record::reading::Reading;
use crate::record::workload::Workloads;

/// Most nodes of a class are alike, and editing and loading a file is the costly part of a plan.
#[derive(Default)]
pub struct Drafts {
    by_likeness: HashMap<u64, NodePlan>,
    hasher: RandomState,
}

impl Drafts {
    pub fn plan(
        &mut self,
        mut node: Recorded,
        goal: &Goal,
        policy: &Policy,
    ) -> Result<Arc<NodePlan>, Box<NodeReport>> {
        let workloads =
            node.workloads.take().or_else(|| Some(Workloads::unknown("the snapshot has no workloads")));
        let NodeState { info, host, active, .. } = node.into_state();
        if let Some(finding) = not_ours(&info, host.seen()) {
            return Err(NodeReport::stopped_by(&info, vec![finding]).into());
        }
        let facts = match (host, active) {
            _ if !info.ready() => return Err(NodeReport::unhealthy(&info, "it is not Ready").into()),
            (Reading::Seen(host), Reading::Seen(active)) => {
                Facts { active: Some(Ok(active)), workloads, ..Facts::new(info, host, History::default()) }
            }
            (Reading::Unknown(reason), _) | (_, Reading::Unknown(reason)) => {
                return Err(
                    NodeReport::error(&info, format!("the snapshot lacks its state: {reason}")).into()
                );
            }
        };
        let decision = self.draft(&facts, goal, policy).and_then(|draft| judge(draft, &facts, goal, policy));
        decision.map_err(|no_plan| match no_plan {
            NoPlan::Leave(report) => report,
            NoPlan::Gather(_) => {
                NodeReport::error(&facts.info, "this cannot be planned from a snapshot").into()
            }
        })
    }

    fn draft(&mut self, facts: &Facts, goal: &Goal, policy: &Policy) -> Decision<NodePlan> {
        let likeness = self.likeness(facts, goal);
        if let Some(draft) = likeness.and_then(|likeness| self.by_likeness.get(&likeness)) {
            return Ok(NodePlan {
                info: facts.info.clone().into(),
                host: facts.host.clone(),
                ..draft.clone()
            });
        }
        let draft = draft(facts, goal, policy)?;
        self.by_likeness.extend(likeness.map(|likeness| (likeness, draft.clone())));
        Ok(draft)
    }

    /// A hash of all that a draft is made from. A node with new flags is like no other.
    fn likeness(&self, Facts { info, host, active, .. }: &Facts, goal: &Goal) -> Option<u64> {
        let Goal::Reference { desired, class, .. } = goal else { return None };
        let next = host.next.seen().filter(|_| !host.has_new_flags())?;
        let versions = (&info.kubelet_version, next.version.seen(), next.binary_replaced);
        let command = (
            &host.running.command.binary,
            &next.command.binary,
            next.command.shared_args(),
            &next.command.cwd,
        );
        let wanted =
            (Arc::as_ptr(&desired.reference), &desired.exceptions, class.as_ref().map(|class| &class.name));
        let active = active.as_ref()?.as_ref().ok()?;
        Some(self.hasher.hash_one((wanted, versions, command, &host.config, &host.drop_ins, active)))
    }
}
