//! What a command would do to one node. A plan is valid only for the state that it was made from.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use jiff::Timestamp;

use super::assessment::Assessment;
use super::facts::{Facts, Policy, Preflights};
use super::gates::{self, Gate, Objection};
use super::goal::{Candidate, Goal, RollbackRoute};
use super::restore_point::RestorePoint;
use super::reviewed::PlannedChange;
use super::values::{field_change, is_same, recorded};
use crate::drift::{self, Target};
use crate::finding::Code;
use crate::hint::Hint;
use crate::kubelet::{Difference, FieldPath, Source};
use crate::node::Preflight;
use crate::record::change::{
    Author, Change, Class, FieldChange, FileHash, FileStep, FileVersion, Journal, Kind, Outcome, Revision,
    Role, StartConditions, Summary, Terms, Tolerated,
};
use crate::record::node::{Configz, Files, HostState, NodeInfo};

#[derive(Clone, Debug)]
pub struct NodePlan {
    pub kind: Kind,
    pub info: Arc<NodeInfo>,
    pub host: HostState,
    pub class: Option<Class>,
    pub route: Option<RollbackRoute>,
    pub target: Arc<Target>,
    pub writes: bool,
    pub restarts: bool,
    /// The active values that change.
    pub fields: Vec<FieldChange>,
    /// The values that a rollback quarantines.
    pub withdraws: Vec<FieldChange>,
    /// `None` if nothing is restarted, or the node's history was not read.
    pub restore_point: Option<RestorePoint>,
    /// The preflight results for the candidate and the restore point, if those were run.
    pub preflights: Preflights,
    pub assessment: Assessment,
    /// Whether a kubelet would exit with the files as found.
    pub(super) found_is_fatal: bool,
}

/// A plan for a live node that no safety gate blocks. Only this type can become a change.
#[derive(Debug)]
pub struct StageablePlan {
    pub(super) plan: Arc<NodePlan>,
    pub(super) basis: Basis,
}

#[derive(Debug)]
pub(super) struct Basis {
    /// Includes the files as found.
    pub journal: Journal,
    pub found_revision: u32,
    pub unit: String,
    pub tolerated: Tolerated,
}

impl NodePlan {
    /// The part of a plan that depends only on the node's files and `/configz`.
    pub(super) fn draft(goal: &Goal, candidate: Candidate, facts: &Facts, active: &Configz) -> Self {
        let (
            Candidate { target, class, route, keeps_edits, mut objections, notes },
            Facts { info, host, .. },
        ) = (candidate, facts);
        let writes = !target.written(host).is_empty();
        let activated = target.expected.as_ref().map(|expected| expected.mismatches(active));
        let is_requested = |difference: &&Difference| {
            let path = &difference.path;
            let from_main_file = |source: &Source| matches!(source, Source::File(_) | Source::Default);
            target.changed.iter().any(|changed| changed.path == *path)
                || match goal {
                    Goal::Reference { desired, .. } => drift::is_managed(desired, path),
                    // A file that is restored completely contains no one else's edits.
                    Goal::Back(_) if !keeps_edits && target.paths().iter().any(|path| host.is_main(path)) => {
                        target.expected.as_ref().is_ok_and(|expected| from_main_file(expected.source(path)))
                    }
                    Goal::WithoutFlags(_)
                    | Goal::ForVersion(..)
                    | Goal::Back(_)
                    | Goal::Restart(_)
                    | Goal::Drill => false,
                }
        };
        let (requested, foreign): (Vec<_>, Vec<_>) = activated.iter().flatten().partition(is_requested);
        let upgrade_is_drift = matches!(goal, Goal::Reference { desired, .. } if desired.fields.is_empty())
            && StartConditions::of(info, host, &[]).kubelet_version != info.kubelet_version;
        let restarts = matches!(goal, Goal::Restart(_) | Goal::Drill)
            || activated.is_err()
            || !requested.is_empty()
            || writes && !foreign.is_empty()
            || target.changes_flags(host)
            || upgrade_is_drift;
        if restarts {
            objections.extend(gates::of_pending_edits(&foreign, facts.pending_start()));
        }
        let fields: Vec<_> = activated.iter().flatten().filter(|_| restarts).map(field_change).collect();
        Self {
            kind: goal.kind(),
            info: info.clone().into(),
            host: host.clone(),
            class,
            route,
            writes,
            restarts,
            withdraws: match goal {
                Goal::Back(_) => withdrawn(&facts.history.journal, &fields),
                _ => Vec::new(),
            },
            fields,
            target: Arc::new(target),
            restore_point: None,
            preflights: Preflights::new(),
            assessment: Assessment { objections, notes, ..Assessment::default() },
            found_is_fatal: false,
        }
    }

    /// The preflight result for the candidate, if a preflight was run.
    pub fn preflight(&self) -> Option<&Preflight> {
        self.preflights.get(&FileHash::of_files(&self.target.files))
    }

    /// The guard and `recover` never restore a file with which the kubelet would exit.
    pub fn files(&self, role: Role) -> Files {
        let (found, candidate) = (|| self.target.found(&self.host), || self.target.files.clone());
        match (role, &self.restore_point) {
            (Role::Found, _) => found(),
            (Role::RestorePoint, Some(point)) => point.files().cloned().unwrap_or_else(candidate),
            (Role::RestorePoint, None) if !self.found_is_fatal => found(),
            _ => candidate(),
        }
    }

    pub fn effect(&self) -> PlannedChange {
        PlannedChange::new(&self.info, &self.host, &self.target, self.restarts, &self.fields)
    }

    /// Whether the node needs no change, and no requested value is overridden or ignored.
    pub(super) fn is_idle(&self) -> bool {
        !self.writes && !self.restarts && self.target.shadowed.is_empty() && self.target.ignored.is_empty()
    }

    pub fn stopped_by(&self, allowed: &[Gate]) -> Vec<Objection> {
        self.assessment.objections.iter().filter(|objection| objection.stops(allowed)).cloned().collect()
    }

    /// What has changed on the node since this plan was made. `fresh` is a new plan, if there is one.
    pub fn outdated_by(&self, host: &HostState, fresh: Option<&Self>) -> Option<String> {
        let paths = &self.target.paths();
        let binary = |host: &HostState| host.next.seen().map(|next| next.binary_replaced);
        let effect = |plan: &Self| {
            (
                plan.target.files.clone(),
                plan.fields.clone(),
                plan.restarts,
                plan.assessment.checkpoints.clone(),
            )
        };
        let edited =
            self.files(Role::Found).into_iter().find(|(path, found)| drift::found(host, path) != found);
        let change = if let Some((path, _)) = edited {
            Some(format!("{path} has been edited"))
        } else if binary(host) != binary(&self.host) {
            Some("the kubelet's binary has been replaced".to_owned())
        } else {
            self.revision().surroundings.changed_in(&StartConditions::of(&self.info, host, paths))
        };
        let differs = fresh.is_some_and(|fresh| effect(fresh) != effect(self));
        let change = change.or(differs.then(|| "the running kubelet has changed".to_owned()))?;
        Some(format!("since the plan was made, {change}"))
    }

    /// The operation that has started on the node since this plan was made, if any.
    pub fn overtaken_by(&self, now: &NodeInfo) -> Option<Summary> {
        let operation = |last: &Summary| last.terms.operation.clone();
        Summary::on(now)
            .filter(|last| Summary::on(&self.info).as_ref().map(operation) != Some(operation(last)))
    }

    /// What the operator must still decide before the node's kubelet can be upgraded.
    pub fn upgrade_blockers(&self) -> impl Iterator<Item = &Hint> {
        self.assessment.notes.iter().filter(|note| note.code == Code::UpgradeBlocked).map(|note| &note.text)
    }

    pub fn resets_managers(&self) -> bool {
        !self.assessment.checkpoints.is_empty()
    }

    /// The files as found, not yet numbered or verified.
    pub(super) fn revision(&self) -> Revision {
        Revision {
            number: 0,
            at: Timestamp::now(),
            files: versions(&self.files(Role::Found)),
            verified: false,
            surroundings: StartConditions::of(&self.info, &self.host, &self.target.paths()),
            change: None,
        }
    }
}

impl Deref for StageablePlan {
    type Target = Arc<NodePlan>;

    fn deref(&self) -> &Arc<NodePlan> {
        &self.plan
    }
}

impl StageablePlan {
    /// The change that carries out this plan, and the node's journal with it.
    pub fn change(
        &self,
        (operation, record_part): (&str, u32),
        author: &Author,
        policy: &Policy,
    ) -> (Change, Journal) {
        let overridden = self.assessment.objections.iter().map(|objection| objection.gate);
        let overridden = overridden.chain(self.basis.tolerated.unready.then_some(Gate::Readiness));
        let overridden = overridden.chain(policy.is_concurrent().then_some(Gate::Concurrent));
        let overridden: BTreeSet<_> = overridden.map(|gate| gate.to_string()).collect();
        let point = self.restore_point.as_ref();
        let [found, candidate, restore_point] =
            [Role::Found, Role::Candidate, Role::RestorePoint].map(|role| self.files(role));
        let steps =
            found.iter().zip(&candidate).zip(&restore_point).map(|(((path, found), new), old)| FileStep {
                path: path.clone(),
                found: found.into(),
                candidate: (&new.1).into(),
                restore_point: (&old.1).into(),
            });
        let change = Change {
            kind: self.kind,
            author: author.clone(),
            class: self.class.clone(),
            allowed_gates: overridden.into_iter().collect(),
            fields: self.fields.clone(),
            earlier_fields: self.earlier_fields(),
            found_revision: self.basis.found_revision,
            restore_revision: point.and_then(RestorePoint::verified_revision),
            withdraws: self.withdraws.clone(),
            one_off: policy.is_one_off,
            has_verify_command: policy.verify_command.is_some() && self.kind != Kind::Drill,
            tolerated: self.basis.tolerated.clone(),
            terms: Terms {
                operation: operation.to_owned(),
                unit: self.basis.unit.clone(),
                files: steps.collect(),
                checkpoints: self.assessment.checkpoints.iter().cloned().collect(),
                // A drill restarts the kubelet only during the restore.
                restarts: self.restarts && self.kind != Kind::Drill,
                guard_restores: policy.auto_rollback && point.and_then(RestorePoint::files).is_some(),
                timings: policy.timings,
            },
            record_part,
            ending: None,
        };
        let mut journal = self.basis.journal.clone();
        journal.node = Some(self.info.name.clone());
        journal.push(Revision {
            files: versions(&candidate),
            change: Some(change.clone()),
            ..self.revision()
        });
        (change, journal)
    }

    /// A value that crashes the kubelet late can pass a later trial too, so it must stay a suspect.
    fn earlier_fields(&self) -> Vec<FieldChange> {
        let verified = self.basis.journal.changes().map(|(_, change)| change);
        let mut verified =
            verified.filter(|change| change.outcome().is_some_and(Outcome::is_verified_change));
        let last = verified
            .find(|change| matches!(change.kind, Kind::Apply | Kind::Rollback) && !change.fields.is_empty());
        let stays_active = |field: &&FieldChange| {
            let is_kept = |path: FieldPath| {
                self.target
                    .expected
                    .as_ref()
                    .is_ok_and(|it| is_same(&field.path, &recorded(&path, it.configz()), &field.to))
            };
            field.path.parse().is_ok_and(is_kept) && self.fields.iter().all(|own| own.path != field.path)
        };
        last.filter(|change| change.kind == Kind::Apply)
            .iter()
            .flat_map(|apply| &apply.fields)
            .filter(stays_active)
            .cloned()
            .collect()
    }
}

/// The values from earlier applies that a rollback of `fields` removes, except those from `--set`. A reference
/// would bring a value back, but nothing repeats a `--set`.
fn withdrawn(journal: &Journal, fields: &[FieldChange]) -> Vec<FieldChange> {
    let applies = || journal.changes().map(|(_, change)| change).filter(|change| change.kind == Kind::Apply);
    let applied_as = |field: &FieldChange| {
        let set_it = |own: &&FieldChange| own.path == field.path && is_same(&own.path, &own.to, &field.from);
        let (apply, own) = applies().find_map(|apply| Some((apply, apply.fields.iter().find(set_it)?)))?;
        (!apply.one_off).then(|| own.clone())
    };
    fields.iter().filter_map(applied_as).collect()
}

fn versions(files: &Files) -> Vec<FileVersion> {
    files.iter().map(|(path, content)| FileVersion { path: path.clone(), sha256: content.into() }).collect()
}
