//! Changes one node: gather, plan, stage, drain, drive, record.
//!
//! The steps do the I/O. The decisions come from `plan`, and during a trial from [`machine`].

mod channel;
mod debug_pod;
mod drain;
mod drive;
mod gather;
mod machine;
mod operation;
mod record;
mod resume;
mod stage;
mod stop;
mod survey;
mod verify_command;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::cluster::RolloutLease;
use crate::plan::{self, Forecast, Goal, NoChange, NodePlan, NodeReport, Preflights, StageablePlan};
use crate::record::change::{OperationRecord, Role};
use crate::record::node::NodeInfo;
use gather::Visit;
use machine::Transaction;
pub use machine::{Activity, LossKind, exit_message};
pub use operation::{Event, Observer, Operation};
pub use resume::resume;
pub use stop::Stop;
pub use survey::{Applied, Survey};

/// A plan that no safety gate blocks.
pub struct Planned<'a> {
    pub plan: Arc<NodePlan>,
    goal: &'a Goal,
    /// While this is open, the plan does not have to be made again.
    open: Option<Box<Open<'a>>>,
}

type Open<'a> = (Visit<'a>, StageablePlan);

impl Planned<'_> {
    /// Deletes the debug Pod. [`carry_out`] then plans the node again.
    pub async fn release_pod(&mut self) {
        if let Some((visit, _)) = self.open.take().map(|open| *open) {
            self.plan = visit.operation.compact(&self.plan);
            visit.channel.close().await;
        }
    }
}

pub async fn prepare<'a>(
    operation: &'a Operation,
    node: &NodeInfo,
    goal: &'a Goal,
) -> Result<Planned<'a>, NoChange> {
    let (visit, plan) = gather_and_plan(operation, node, goal, Preflights::new()).await?;
    Ok(Planned { plan: plan.clone(), goal, open: Some(Box::new((visit, plan))) })
}

/// Changes the node as planned. `lease` is the rollout's Lease, if the rollout holds one.
pub async fn carry_out(
    operation: &Operation,
    agreed: Planned<'_>,
    lease: Option<&RolloutLease>,
) -> NodeReport {
    let shown = agreed.plan.clone();
    let goal = agreed.goal;
    match refresh(operation, agreed).await {
        Ok((mut visit, plan)) => {
            let mut report = change(&mut visit, &plan, goal, lease).await;
            report.name_upgrade_blockers(&plan);
            visit.end(NodeReport { plan: Some(plan.clone()), ..report }).await
        }
        Err(why) => NodeReport { plan: why.plan.clone().or(Some(shown)), ..why.into() },
    }
}

async fn gather_and_plan<'a>(
    operation: &'a Operation,
    node: &NodeInfo,
    goal: &Goal,
    preflights: Preflights,
) -> Result<Open<'a>, NoChange> {
    let mut visit = Visit::open(operation, node, Some(goal.kind())).await?;
    let planned = async {
        resume::catch_up(&mut visit).await?;
        visit.facts.preflights = preflights;
        visit.decide(|facts| plan::plan(facts, goal, &operation.policy)).await
    };
    match planned.await {
        Ok(plan) => Ok((visit, plan)),
        Err(why) => Err(visit.leave(why).await),
    }
}

/// Plans again if the debug Pod was deleted. The agreed plan is valid only if the new plan is the same.
async fn refresh<'a>(operation: &'a Operation, agreed: Planned<'a>) -> Result<Open<'a>, NoChange> {
    if let Some(open) = agreed.open {
        return Ok(*open);
    }
    operation.survey.forget_failures().await;
    let outdated = |how: String, now: &NodeInfo| {
        let reason = match agreed.plan.overtaken_by(now).map(|other| other.title()) {
            Some(other) => format!(
                "{how}; {other} changed the node, and that change was kept. Review a new plan for this node"
            ),
            None => format!("{how}; nothing was written. Run the command again"),
        };
        NoChange::refused(&agreed.plan.info, reason).with_plan(Some(agreed.plan.clone()))
    };
    // A passed preflight stays valid as long as the plan does, which is checked below.
    let mut preflights = agreed.plan.preflights.clone();
    preflights.retain(|_, preflight| preflight.has_passed());
    let (visit, fresh) =
        gather_and_plan(operation, &agreed.plan.info, agreed.goal, preflights).await.map_err(|report| {
            let how = report.plan.as_ref().and_then(|fresh| agreed.plan.outdated_by(&fresh.host, None));
            how.map(|how| outdated(how, &report.node)).unwrap_or(report)
        })?;
    match agreed.plan.outdated_by(&fresh.host, Some(&fresh)) {
        None => Ok((visit, fresh)),
        Some(how) => Err(visit.leave(outdated(how, &fresh.info)).await),
    }
}

async fn change(
    visit: &mut Visit<'_>,
    plan: &StageablePlan,
    goal: &Goal,
    lease: Option<&RolloutLease>,
) -> NodeReport {
    let operation = visit.operation;
    let part = OperationRecord::part_for(operation.staged.fetch_add(1, Ordering::Relaxed));
    let (change, journal) = plan.change((operation.id(), part), &operation.author, &operation.policy);
    let cordons = plan.assessment.forecast.as_ref().is_some_and(Forecast::cordons);
    let mut notes = Vec::new();
    // Staging locks the node. Its file is not changed before the handover, so an error cancels the change.
    let ready = match stage::stage(visit, plan, &change, &journal).await {
        Err(refusal) => return refusal.into(),
        Ok(answered) => {
            async {
                answered?;
                visit.has_cordoned = record::start(visit, &journal, cordons).await? && cordons;
                if visit.has_cordoned {
                    operation.remark(&plan.info.name, "cordoned");
                } else if cordons {
                    notes.push("the node was already cordoned, so it stays cordoned".to_owned());
                }
                drain::evict_pods(visit, plan, &change.terms, &mut notes).await?;
                stage::check_again(visit, plan, goal).await?;
                operation.stop.check(lease).await
            }
            .await
        }
    };
    let machine = match ready {
        Ok(()) => Transaction::begin(&change),
        Err(reason) => Transaction::cancel(&change, reason),
    };
    let files = [Role::Candidate, Role::RestorePoint].map(|role| Some(plan.files(role)));
    let conclusion =
        drive::trial((operation, &mut visit.channel, &visit.facts), machine, &change, &files).await;
    let mut report = record::end(visit, journal, conclusion, &files, plan.restarts).await;
    report.ending.notes.extend(notes);
    report
}
