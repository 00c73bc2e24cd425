//! Plans one node. A live apply, a dry run, a plan from a snapshot and the check before the handover all use
//! this code.

use std::sync::Arc;

use super::facts::{Fact, Facts, Need, Policy, Reach};
use super::forecast::Forecast;
use super::gates::{self, Gate};
use super::goal::{Candidate, Goal, NoCandidate};
use super::installers;
use super::node_plan::{Basis, NodePlan, StageablePlan};
use super::node_report::NoChange;
use super::notes::Note;
use super::restore_point::{Choice, RestorePoint, last_known_good_target};
use crate::drift::{self, FutureStart, Hazard, Target};
use crate::finding::Code;
use crate::hint::{Hint, Next};
use crate::kubelet::FieldPath;
use crate::node::Preflight;
use crate::record::change::{Checks, Kind, StartConditions, Terms, Tolerated};
use crate::record::node::{Configz, Files};
use crate::record::workload::Workloads;

pub type Decision<T> = Result<T, NoPlan>;

#[derive(Debug)]
pub enum NoPlan {
    NoChange(NoChange),
    Gather(Need),
}

impl From<NoChange> for NoPlan {
    fn from(no_change: NoChange) -> Self {
        Self::NoChange(no_change)
    }
}

impl From<Box<Need>> for NoPlan {
    fn from(need: Box<Need>) -> Self {
        Self::Gather(*need)
    }
}

pub fn plan(facts: &Facts, goal: &Goal, policy: &Policy) -> Decision<StageablePlan> {
    if let Some(denial) = &facts.denial {
        return Err(NoChange::stopped_by(&facts.info, vec![gates::denied(denial)]).into());
    }
    let mut plan = assess(draft(facts, goal, policy)?, facts, goal, policy)?;
    // Read nothing more if the change is refused and `--allow` cannot override that.
    if plan.assessment.objections.iter().any(|objection| !objection.liftable) {
        check_gates(&mut plan, policy)?;
    }
    let pods = workloads(facts)?.pods.as_result().map_err(|reason| NoChange::error(&facts.info, reason))?;
    let tolerated = Tolerated::already_on(&facts.info, pods, policy.allowed.contains(&Gate::Readiness));
    let basis = add_restore_point(&mut plan, facts, tolerated, policy)?;
    add_budgets(&mut plan, facts, policy)?;
    add_preflight(&mut plan, facts, goal, policy)?;
    check_gates(&mut plan, policy)?;
    Ok(StageablePlan { plan: Arc::new(plan), basis })
}

/// The part that is the same for nodes with the same files, flags and `/configz`.
pub(super) fn draft(facts: &Facts, goal: &Goal, policy: &Policy) -> Decision<NodePlan> {
    let (info, active) = (&facts.info, active(facts)?);
    let candidate = match goal {
        Goal::Reference { desired, class, write } => {
            Candidate::of_reference(facts, desired, class.clone(), *write)
        }
        Goal::WithoutFlags(class) => Candidate::without_flags(facts, class.clone()),
        Goal::ForVersion(version, class) => {
            Candidate::for_version(facts, *version, class.clone(), &policy.allowed)
        }
        Goal::Back(toward) => toward.candidate(facts, &policy.allowed),
        Goal::Restart(class) => Candidate::as_found(facts, class.clone()),
        Goal::Drill => Candidate::as_found(facts, None),
    };
    match candidate {
        Ok(candidate) => Ok(NodePlan::draft(goal, candidate, facts, active)),
        Err(NoCandidate::Reached(reason)) => Err(unchanged(facts, &reason)?.into()),
        Err(NoCandidate::Refused(reason)) => Err(NoChange::refused(info, reason).into()),
        Err(NoCandidate::Undecided(version, blockers)) => {
            let reason = format!("the node is not ready for kubelet {version}, and the fix needs a decision");
            Err(blockers.into_iter().fold(NoChange::refused(info, reason), NoChange::hint).into())
        }
        Err(NoCandidate::NoSuchRevision(number)) => {
            let hint = Hint::run("list its revisions with", Next::History(Some(info.name.clone())));
            Err(NoChange::refused(info, format!("the node has no revision {number}")).hint(hint).into())
        }
        Err(NoCandidate::Gate(objection)) => Err(NoChange::stopped_by(info, vec![objection]).into()),
    }
}

pub(super) fn assess(mut plan: NodePlan, facts: &Facts, goal: &Goal, policy: &Policy) -> Decision<NodePlan> {
    let (active, is_live) = (active(facts)?, policy.reach > Reach::Snapshot);
    // With nothing to write, the target is the current files. The safety gates report if those are fatal.
    if plan.is_idle() && facts.fatal_disk(active).is_none() {
        return Err(NoPlan::NoChange(match is_live {
            true => unchanged(facts, "the file and the running kubelet already have these values")?,
            false => {
                NoChange::not_needed(&facts.info, "the node had these values when the snapshot was taken")
            }
        }));
    }
    let workloads = workloads(facts)?;
    if is_live {
        gather_for_hazards(&plan, facts)?;
    }
    if let Goal::Reference { desired, .. } = goal {
        let faults = desired.reference.misleading_values().into_iter();
        plan.assessment.objections.extend(gates::of_misleading_values(faults, &plan.target));
    }
    plan.assessment.add(facts, active, (plan.kind, &plan.target), plan.restarts.then_some(workloads), policy);
    if let Some(agreed) = policy.review.as_ref().and_then(|review| review.get(&facts.info.name))
        && let Some(reason) = agreed.objection(&plan.effect(), &facts.host, &plan.assessment.checkpoints)
    {
        return Err(NoChange::refused(&facts.info, reason).into());
    }
    let has_references =
        matches!(goal, Goal::Reference { .. }) && policy.review.is_none() && !policy.is_one_off;
    plan.assessment.notes.extend(installers::owners(&facts.host, &plan.target, has_references));
    plan.assessment
        .notes
        .extend(facts.pending_start().filter(|_| !plan.restarts).map(|it| Note::new(Code::PendingStart, it)));
    if is_live {
        add_cluster_records(&mut plan, facts, goal, policy)?;
    }
    plan.assessment.notes.retain(|note| policy.accepted.reason(note.code, &facts.info).is_none());
    Ok(plan)
}

pub(super) fn check_gates(plan: &mut NodePlan, policy: &Policy) -> Result<(), NoChange> {
    plan.assessment.objections.sort_by_key(|objection| objection.gate);
    let objections = plan.stopped_by(&policy.allowed);
    if objections.is_empty() {
        return Ok(());
    }
    Err(NoChange::stopped_by(&plan.info, objections).with_plan(Some(Arc::new(plan.clone()))))
}

/// Even `unchanged` is reported only after the node has been checked.
pub(super) fn unchanged(facts: &Facts, reason: &str) -> Decision<NoChange> {
    let (active, checks) = (active(facts)?, baseline(facts, Vec::new())?);
    let info = &facts.info;
    let no_change = match checks.shortfall() {
        None => NoChange::not_needed(info, reason),
        Some(why) if checks.any_failed() => NoChange::unhealthy(info, &why),
        Some(why) => {
            NoChange::refused(info, format!("the node could not be verified and was not changed: {why}"))
        }
    };
    let notes = facts.findings(active).fatal().map(Hazard::in_full).chain(facts.pending(active)).collect();
    Ok(no_change.with_checks(checks.clone(), notes))
}

/// Requests only the facts that the change, or a restore of the last-known-good, depends on.
fn gather_for_hazards(plan: &NodePlan, facts: &Facts) -> Decision<()> {
    let unseen_by =
        |target: &Target| FutureStart::of_candidate(&facts.info, &facts.host, target).unseen(&facts.host);
    let mut unseen = unseen_by(&plan.target);
    unseen.extend(last_known_good_target(&plan.target, facts).iter().flat_map(unseen_by));
    if !unseen.is_empty() && facts.further_paths.is_empty() {
        return Err(NoPlan::Gather(Need::Paths(unseen)));
    }
    let changes_dns = plan.fields.iter().any(|field| field.path == "clusterDNS");
    if changes_dns && facts.services.is_none() { Err(NoPlan::Gather(Need::Services)) } else { Ok(()) }
}

/// A quarantine never blocks a rollback, because a rollback restores values that this node has run with.
fn add_cluster_records(plan: &mut NodePlan, facts: &Facts, goal: &Goal, policy: &Policy) -> Decision<()> {
    let Facts { info, host, .. } = facts;
    if plan.kind == Kind::Apply && plan.writes && installers::is_kubeadms(host, &plan.target) {
        let lost = match facts.kubeadm_file.as_ref().ok_or(NoPlan::Gather(Need::KubeadmFile))? {
            Ok(shared) => {
                shared.as_ref().and_then(|it| installers::lost_to_kubeadm(info, host, &plan.target, it))
            }
            Err(error) => Some(format!("It is not known which values an upgrade would lose: {error}")),
        };
        plan.assessment.notes.extend(lost.map(|words| Note::new(Code::KubeadmRewritesFile, words)));
    }
    if plan.kind == Kind::Apply && !plan.fields.is_empty() {
        let (failures, class) = (known(facts, &facts.failures, Need::Failures)?, plan.class.as_ref());
        let class = class.map(|class| class.name.as_str());
        let choices = separable_fields(plan, goal, policy);
        let objections = gates::of_failures(
            &failures.quarantined,
            &failures.unresolved,
            info,
            class,
            &plan.fields,
            &choices,
        );
        plan.assessment.objections.extend(objections);
    }
    Ok(())
}

/// The changes that the same command could also make one by one, with `--field` or with fewer `--set`.
fn separable_fields(plan: &NodePlan, goal: &Goal, policy: &Policy) -> Vec<FieldPath> {
    let changed = plan.fields.iter().filter_map(|field| field.path.parse::<FieldPath>().ok());
    match goal {
        _ if policy.review.is_some() => Vec::new(),
        Goal::Reference { desired, .. } if policy.is_one_off => {
            let changes = |path: &&FieldPath| changed.clone().any(|changed| path.overlaps(&changed));
            desired.fields.iter().filter(changes).cloned().collect()
        }
        Goal::Reference { desired, .. } => changed.filter(|path| drift::is_managed(desired, path)).collect(),
        _ => Vec::new(),
    }
}

/// Adds the baseline, the restore point, and the harm that `--allow` permits.
fn add_restore_point(
    plan: &mut NodePlan,
    facts: &Facts,
    mut tolerated: Tolerated,
    policy: &Policy,
) -> Decision<Basis> {
    let (active, unit) = (active(facts)?, unit(facts)?);
    // A rollback is urgent, and is meant for nodes that would fail the baseline.
    let mut untested = vec![plan.target.files.clone()];
    untested.extend((plan.restarts && plan.writes).then(|| plan.target.found(&facts.host)));
    untested.retain(|files| facts.preflight(files, policy).is_err());
    let baseline = (plan.kind != Kind::Rollback).then(|| baseline(facts, untested)).transpose()?;
    let shortfall = baseline.and_then(Checks::shortfall);
    if let Some(shortfall) = shortfall.as_ref().filter(|_| baseline.is_some_and(Checks::any_failed)) {
        return Err(NoChange::unhealthy(&facts.info, shortfall).into());
    }
    let unchecked = baseline.is_none().then(|| "the node was not checked before the change".to_owned());
    let doubt = facts.pending(active).or(shortfall.clone()).or(unchecked);
    let mut journal = facts.history.journal.clone();
    let found = journal.note_found(plan.revision(), |path| drift::found(&facts.host, path).into());
    journal.mark_verified(found, |revision| {
        doubt.is_none().then(|| StartConditions::of(&facts.info, &facts.host, &revision.paths()))
    });
    if plan.restarts {
        let (kind, target, assessment) = (plan.kind, &*plan.target, &plan.assessment);
        let point = Choice { kind, target, assessment, facts, active, policy }
            .restore_point(&journal, found, doubt)?;
        let objection = match &point {
            _ if plan.kind == Kind::Rollback => None,
            RestorePoint::Unverified { reason, .. } | RestorePoint::None { reason } => {
                Some(format!("there is no verified restore point: {reason}"))
            }
            _ => shortfall
                .map(|shortfall| format!("it might not be possible to verify a restore: {shortfall}")),
        };
        plan.assessment
            .objections
            .extend(objection.map(|detail| Gate::UnverifiedRestorePoint.because(detail)));
        plan.restore_point = Some(point);
    }
    if let Some(forecast) = &plan.assessment.forecast {
        tolerated.doomed_pods = forecast.pods_at_risk();
        tolerated.new_pressure = forecast.expects_pressure() && policy.allowed.contains(&Gate::Pressure);
    }
    plan.found_is_fatal = facts.fatal_disk(active).is_some();
    Ok(Basis { journal, found_revision: found, unit, tolerated })
}

/// A disruption budget may allow the eviction later, so it does not block the change.
fn add_budgets(plan: &mut NodePlan, facts: &Facts, policy: &Policy) -> Decision<()> {
    let evicts = |it: &&mut Forecast| it.drained_pods.as_ref().is_some_and(|pods| !pods.is_empty());
    let Some((forecast, drain)) = plan.assessment.forecast.as_mut().filter(evicts).zip(policy.drain.as_ref())
    else {
        return Ok(());
    };
    match facts.budgets.as_ref().ok_or(NoPlan::Gather(Need::Budgets(drain.clone())))? {
        Ok(objections) => forecast.blocking_budgets.clone_from(objections),
        Err(error) => forecast.omit(None, format!("whether a disruption budget delays the drain: {error}")),
    }
    Ok(())
}

fn add_preflight(plan: &mut NodePlan, facts: &Facts, goal: &Goal, policy: &Policy) -> Decision<()> {
    let Some(answer) = facts.preflight(&plan.target.files, policy)? else { return Ok(()) };
    plan.preflights.clone_from(&facts.preflights);
    let mut invalid = |detail| plan.assessment.objections.push(Gate::Invalid.because(detail));
    match answer {
        Preflight::Passed { ignored } => {
            let ignored = ignored.iter().filter(|path| goal.names(path));
            ignored.for_each(|path| invalid(format!("the node's kubelet would ignore {path}")));
        }
        Preflight::Rejected(message) => invalid(format!("the node's kubelet rejects the file: {message}")),
        Preflight::NotChecked(_) => {}
    }
    Ok(())
}

fn active(facts: &Facts) -> Decision<&Configz> {
    match &facts.active {
        Some(Err(error)) if !error.is_client_side() => {
            Err(NoChange::unhealthy(&facts.info, &format!("/configz cannot be read: {error}")).into())
        }
        fact => known(facts, fact, Need::Active),
    }
}

fn workloads(facts: &Facts) -> Decision<&Workloads> {
    facts.workloads.as_ref().ok_or(NoPlan::Gather(Need::Workloads))
}

fn baseline(facts: &Facts, untested: Vec<Files>) -> Decision<&Checks> {
    known(facts, &facts.baseline, Need::Baseline(unit(facts)?, active(facts)?.clone(), untested))
}

/// A fact without which nothing can be decided.
fn known<'a, T>(facts: &Facts, fact: &'a Fact<T>, need: Need) -> Decision<&'a T> {
    let answer = fact.as_ref().ok_or(NoPlan::Gather(need))?;
    answer.as_ref().map_err(|error| NoChange::error(&facts.info, error).into())
}

fn unit(facts: &Facts) -> Decision<String> {
    let unit = facts.host.unit.as_ref().map(|unit| unit.name.clone()).filter(|name| Terms::is_word(name));
    let objection = || {
        Gate::Unsupported.because("the kubelet does not run in a systemd service that the plugin can watch")
    };
    unit.ok_or_else(|| NoChange::stopped_by(&facts.info, vec![objection()]).into())
}
