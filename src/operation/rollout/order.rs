//! From the nodes' plans to a schedule. No I/O.

use super::Outline;
use crate::cluster::records::last_change;
use crate::operation::NodePlan;
use crate::plan::{Candidate, Schedule};
use crate::record::change::{FieldChange, Kind, Outcome, Summary};
use crate::record::node::NodeInfo;
use crate::reference::folder::Budget;

pub fn schedule(outline: &Outline, max_unavailable: Budget) -> Schedule {
    let most = max_unavailable.of(outline.plans.len() + outline.settled.len());
    let plans = outline.plans.iter();
    if plans.clone().any(|plan| plan.kind != Kind::Apply) {
        let candidate =
            |plan: &std::sync::Arc<NodePlan>| Candidate::new(&plan.info).unhealthy(!is_healthy(&plan.info));
        return Schedule::urgent(plans.map(candidate).collect(), most);
    }
    let unchanged = outline.settled.iter().filter(|report| report.outcome() == Outcome::Unchanged);
    let mut proofs: Vec<_> = unchanged.filter_map(|report| last_change(&report.node)?.ok()).collect();
    proofs.retain(|last| last.kind == Kind::Apply && last.outcome == Some(Outcome::Applied));
    proofs.dedup_by(|a, b| (&a.class, &a.fields) == (&b.class, &b.fields));
    let candidates = plans.map(|plan| {
        let candidate = Candidate::new(&plan.info);
        match plan.restarts && !proofs.iter().any(|proof| proves(proof, plan)) {
            true => candidate.untried_in(plan.class.as_ref().map_or("", |class| &class.name)),
            false => candidate,
        }
    });
    Schedule::careful(candidates.collect(), most)
}

/// An earlier run has tried these very values on another node of the class, where they still run.
fn proves(proof: &Summary, plan: &NodePlan) -> bool {
    let tried =
        |field: &FieldChange| proof.fields.iter().any(|it| (&it.path, &it.to) == (&field.path, &field.to));
    proof.class == plan.class && !plan.fields.is_empty() && plan.fields.iter().all(tried)
}

pub fn is_healthy(node: &NodeInfo) -> bool {
    let failed = last_change(node)
        .and_then(Result::ok)
        .and_then(|last| last.outcome)
        .is_some_and(Outcome::needs_attention);
    node.ready()
        && !failed
        && !["MemoryPressure", "DiskPressure", "PIDPressure"].iter().any(|kind| node.has(kind))
}
