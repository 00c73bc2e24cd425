//! The result for one node, and the exit code for many nodes.

use std::ops::Deref;
use std::sync::Arc;

use super::gates::Objection;
use super::node_plan::NodePlan;
use crate::hint::Hint;
use crate::record::change::{Checks, Ending, Outcome, Quarantined, Summary};
use crate::record::node::NodeInfo;

const COULD_NOT_RUN: u8 = 2;
const NOT_RECORDED: u8 = 6;
const WORST_FIRST: [u8; 6] = [4, 5, 3, NOT_RECORDED, COULD_NOT_RUN, 1];

#[derive(Clone, Debug)]
pub struct NodeReport {
    /// Shared with the plan if possible, because a run keeps a report and a plan for every node.
    pub node: Arc<NodeInfo>,
    pub ending: Ending,
    /// The findings that blocked the change.
    pub objections: Vec<Objection>,
    /// What to do next. Hints are never stored.
    pub hints: Vec<Hint>,
    /// A failure to write the plugin's records. It does not mean that the node has a problem.
    pub record_error: Option<String>,
    /// The change that the ending is about, once there is one.
    pub change: Option<Summary>,
    pub plan: Option<Arc<NodePlan>>,
    pub quarantined: Vec<Quarantined>,
    /// Whether someone must log in to the node to continue.
    pub needs_runbook: bool,
    /// Whether an error, not a decision, prevented the change or the check after it.
    pub could_not_run: bool,
}

impl NodeReport {
    pub fn new(node: &NodeInfo, outcome: Outcome, reason: impl Into<String>) -> Self {
        Self::of(node, Ending::new(outcome, reason))
    }

    pub fn of(node: &NodeInfo, ending: Ending) -> Self {
        Self {
            node: node.clone().into(),
            ending,
            objections: Vec::new(),
            hints: Vec::new(),
            record_error: None,
            change: None,
            plan: None,
            quarantined: Vec::new(),
            needs_runbook: false,
            could_not_run: false,
        }
    }

    /// The result for a node that was planned but not changed.
    pub fn of_plan(plan: &Arc<NodePlan>, outcome: Outcome, reason: impl Into<String>) -> Self {
        Self { node: plan.info.clone(), plan: Some(plan.clone()), ..Self::new(&plan.info, outcome, reason) }
    }

    pub fn outcome(&self) -> Outcome {
        self.ending.outcome
    }

    pub fn exit_code(&self) -> u8 {
        match self.outcome().exit_code() {
            0 if self.record_error.is_some() => NOT_RECORDED,
            0 | 1 if self.could_not_run => COULD_NOT_RUN,
            // A script must not go on to the upgrade.
            0 if self.plan.as_ref().is_some_and(|plan| plan.upgrade_blockers().next().is_some()) => 1,
            code => code,
        }
    }

    /// Repeats what the plan left to the operator, because the outcome alone looks like success.
    pub fn name_upgrade_blockers(&mut self, plan: &NodePlan) {
        let note =
            plan.upgrade_blockers().next().map(|_| "the node is not ready for the upgrade yet".to_owned());
        self.ending.notes.extend(note);
        self.hints.extend(plan.upgrade_blockers().cloned());
    }
}

/// Why a run makes no change on a node. This is the error of every step before staging has succeeded.
#[derive(Debug)]
pub struct NoChange(Box<NodeReport>);

impl NoChange {
    pub fn refused(node: &NodeInfo, reason: impl Into<String>) -> Self {
        Self(NodeReport::new(node, Outcome::Refused, reason).into())
    }

    pub fn not_started(node: &NodeInfo, reason: impl Into<String>) -> Self {
        Self(NodeReport::new(node, Outcome::NotStarted, reason).into())
    }

    pub(super) fn not_needed(node: &NodeInfo, reason: &str) -> Self {
        Self(NodeReport::new(node, Outcome::Unchanged, reason).into())
    }

    /// The node cannot be read, so the result of its last change is not known.
    pub(super) fn unknown(node: &NodeInfo, reason: String, needs_runbook: bool) -> Self {
        let report = NodeReport::new(node, Outcome::Unknown, reason);
        Self(NodeReport { change: Summary::on(node), needs_runbook, ..report }.into())
    }

    /// `earlier` is the report of an earlier operation that still holds the node's lock.
    pub fn still_locked(earlier: NodeReport) -> Self {
        Self(earlier.into())
    }

    pub fn error(node: &NodeInfo, cause: impl ToString) -> Self {
        Self(NodeReport { could_not_run: true, ..Self::not_started(node, cause.to_string()).into() }.into())
    }

    pub(super) fn unhealthy(node: &NodeInfo, why: &str) -> Self {
        Self::refused(node, format!("the node is unhealthy and was not changed: {why}"))
    }

    pub fn stopped_by(node: &NodeInfo, objections: Vec<Objection>) -> Self {
        let reasons: Vec<_> = objections.iter().map(|it| format!("{}: {}", it.gate, it.detail)).collect();
        Self(NodeReport { objections, ..Self::refused(node, reasons.join("; ")).into() }.into())
    }

    pub(super) fn hint(mut self, hint: Hint) -> Self {
        self.0.hints.push(hint);
        self
    }

    pub(super) fn with_checks(mut self, checks: Checks, notes: Vec<String>) -> Self {
        self.0.ending = Ending { apply: Some(checks), notes, ..self.0.ending };
        self
    }

    pub fn with_plan(self, plan: Option<Arc<NodePlan>>) -> Self {
        Self(NodeReport { plan, ..*self.0 }.into())
    }

    pub fn or_record_error(self, error: Option<String>) -> Self {
        Self(NodeReport { record_error: self.0.record_error.clone().or(error), ..*self.0 }.into())
    }
}

impl Deref for NoChange {
    type Target = NodeReport;

    fn deref(&self) -> &NodeReport {
        &self.0
    }
}

impl From<NoChange> for NodeReport {
    fn from(no_change: NoChange) -> Self {
        *no_change.0
    }
}

pub fn exit_code(reports: &[NodeReport]) -> u8 {
    WORST_FIRST.into_iter().find(|&code| reports.iter().any(|report| report.exit_code() == code)).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worst_result_decides_the_exit_code() {
        let node = NodeInfo::default();
        let ended = |outcome| NodeReport::new(&node, outcome, "");
        let unrecorded = |outcome| NodeReport { record_error: Some(String::new()), ..ended(outcome) };
        let best_first = [
            (ended(Outcome::Applied), 0),
            (ended(Outcome::Refused), 1),
            (NoChange::error(&node, "").into(), 2),
            (unrecorded(Outcome::Applied), 6),
            (unrecorded(Outcome::RolledBack), 3),
            (ended(Outcome::Unknown), 5),
            (ended(Outcome::Failed), 4),
        ];
        let mut reports = Vec::new();
        for (report, code) in best_first {
            reports.insert(reports.len() / 2, report);
            assert_eq!(exit_code(&reports), code);
        }
    }
}
