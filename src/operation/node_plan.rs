//! What a command would do to one node. It holds only on the state that it was made from. No I/O.

use std::sync::Arc;

use super::aim::{Aim, Goal, found};
use super::gates;
use super::restore_point::RestorePoint;
use super::values::field_change;
use crate::drift::{self, Target};
use crate::executor::preflight::Preflight;
use crate::kubelet::{Difference, FieldPath, Source};
use crate::plan::{self, Assessment, Finding, Gate};
use crate::record::change::{Class, FieldChange, Kind, Surroundings};
use crate::record::node::{Configz, Content, HostState, NodeInfo, NodeState};
use crate::record::reading::Reading;
use crate::record::workload::Workloads;

#[derive(Debug)]
pub struct NodePlan {
    pub kind: Kind,
    pub info: NodeInfo,
    pub host: HostState,
    pub active: Configz,
    pub class: Option<Class>,
    /// For a rollback, where it goes.
    pub destination: Option<String>,
    pub target: Arc<Target>,
    pub writes: bool,
    pub restarts: bool,
    /// The active values that change.
    pub fields: Vec<FieldChange>,
    /// `None` if nothing is restarted, or the node's history was not read.
    pub restore_point: Option<RestorePoint>,
    /// What the node's own kubelet said of the candidate, if it was asked.
    pub preflight: Option<String>,
    pub assessment: Assessment,
}

impl NodePlan {
    /// All that follows from the node's files and `/configz`.
    pub fn draft(goal: &Goal, aim: Aim, info: NodeInfo, host: HostState, active: Configz) -> Self {
        let Aim { target, class, destination, keeps_edits, mut findings, mut notes } = aim;
        let writes = *found(&host, &target.path) != target.content;
        let is_main = host.config.as_ref().is_some_and(|main| main.path == target.path);
        let activated = target.expected.as_ref().map(|expected| expected.mismatches(&active));
        let is_ours = |difference: &&Difference| {
            let path = &difference.path;
            let from_our_file = |source: &Source| matches!(source, Source::File(_) | Source::Default);
            target.changed.iter().any(|changed| changed.path == *path)
                || match goal {
                    Goal::Reference { desired, .. } => drift::is_managed(desired, path),
                    // A whole old file has no edit of anybody else's in it.
                    Goal::Back(_) if is_main && !keeps_edits => {
                        target.expected.as_ref().is_ok_and(|expected| from_our_file(expected.source(path)))
                    }
                    Goal::Back(_) | Goal::Drill => false,
                }
        };
        let (ours, foreign): (Vec<_>, Vec<_>) = activated.iter().flatten().partition(is_ours);
        let upgrade_is_drift = matches!(goal, Goal::Reference { desired, .. } if desired.fields.is_empty())
            && Surroundings::of(&info, &host, &target.path).kubelet_version != info.kubelet_version;
        let restarts = matches!(goal, Goal::Drill)
            || activated.is_err()
            || !ours.is_empty()
            || writes && !foreign.is_empty()
            || upgrade_is_drift;
        if restarts {
            findings.extend(gates::pending_change(&info, &host, &foreign));
        } else {
            notes.extend(gates::pending(&info, &host, &active).filter(|_| !writes));
        }
        let fields = activated.iter().flatten().filter(|_| restarts).map(field_change).collect();
        let (kind, restore_point, preflight) = (goal.kind(), None, None);
        Self {
            kind,
            info,
            host,
            active,
            class,
            destination,
            target: Arc::new(target),
            writes,
            restarts,
            fields,
            restore_point,
            preflight,
            assessment: Assessment { forecast: None, findings, notes },
        }
    }

    /// This draft for another node that has the same files, flags and `/configz`.
    pub fn redraft(&self, info: NodeInfo, host: HostState) -> Self {
        Self {
            info,
            host,
            active: self.active.clone(),
            class: self.class.clone(),
            destination: self.destination.clone(),
            target: self.target.clone(),
            fields: self.fields.clone(),
            restore_point: None,
            preflight: None,
            assessment: self.assessment.clone(),
            ..*self
        }
    }

    /// Adds the forecast and its gates.
    pub fn assess(&mut self, workloads: &Workloads, drain: Option<plan::Drain>) {
        let (host, active) = (Reading::Seen(self.host.clone()), Reading::Seen(self.active.clone()));
        let state = NodeState { info: self.info.clone(), host, active };
        let options = plan::Options { restarts: self.restarts, drain };
        let Assessment { forecast, findings, notes } =
            plan::assess(&state, &self.host, workloads, &self.target, options);
        self.assessment.forecast = forecast;
        self.assessment.findings.extend(findings);
        self.assessment.notes.extend(notes);
    }

    /// Adds what the node's own kubelet said. `is_named` tells the fields of the reference.
    pub fn note_preflight(&mut self, preflight: Preflight, is_named: impl Fn(&FieldPath) -> bool) {
        let findings = &mut self.assessment.findings;
        self.preflight = Some(match preflight {
            Preflight::Passed { ignored } => {
                let ignored = ignored.iter().filter(|path| is_named(path));
                findings
                    .extend(ignored.map(|path| {
                        Gate::Invalid.because(format!("the node's kubelet would ignore {path}"))
                    }));
                "passed".to_owned()
            }
            Preflight::Rejected(message) => {
                findings
                    .push(Gate::Invalid.because(format!("the node's kubelet rejects the file: {message}")));
                "failed".to_owned()
            }
            Preflight::NotChecked(reason) => format!("not checked: {reason}"),
        });
    }

    pub fn found(&self) -> &Content {
        found(&self.host, &self.target.path)
    }

    pub fn surroundings(&self) -> Surroundings {
        Surroundings::of(&self.info, &self.host, &self.target.path)
    }

    /// Whether the node is to be left alone, and nothing keeps it from its goal.
    pub fn is_idle(&self) -> bool {
        !self.writes && !self.restarts && self.target.shadowed.is_empty() && self.target.ignored.is_empty()
    }

    pub fn stopped_by(&self, allowed: &[Gate]) -> Vec<Finding> {
        self.assessment.findings.iter().filter(|finding| finding.stops(allowed)).cloned().collect()
    }

    /// What differs on the node now from what this plan was made for.
    pub fn outdated_by(&self, host: &HostState) -> Option<String> {
        let file = |host| drift::file_at(host, &self.target.path);
        let binary = |host: &HostState| host.next.seen().map(|next| next.binary_replaced);
        if file(host) != file(&self.host) {
            Some(format!("{} has been edited", self.target.path))
        } else if binary(host) != binary(&self.host) {
            Some("the kubelet's binary has been replaced".to_owned())
        } else {
            self.surroundings().changed_in(&Surroundings::of(&self.info, host, &self.target.path))
        }
    }
}
