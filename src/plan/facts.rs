//! The inputs of a decision: what is known about a node, and what the operator has requested.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::gates::Gate;
use super::reviewed::Review;
use crate::cluster::{ApiError, DrainOptions};
use crate::drift::{self, Findings, FutureStart, Hazard, When};
use crate::node::Preflight;
use crate::node::guard::Denial;
use crate::record::change::{
    Checks, FileHash, History, Kind, Outcome, Quarantined, StartConditions, Summary, Timings,
};
use crate::record::node::{Configz, Content, Files, HostState, NodeInfo, ServiceAddresses};
use crate::record::workload::Workloads;
use crate::reference::directory::Accepted;

/// `None` until it has been read. Then it is the value, or the reason why the value is unknown.
pub type Fact<T> = Option<Result<T, ApiError>>;

/// The preflight result for each list of files that was checked.
pub type Preflights = BTreeMap<FileHash, Preflight>;

#[derive(Clone, Debug)]
pub struct Facts {
    pub info: NodeInfo,
    pub host: HostState,
    pub history: History,
    pub denial: Option<Denial>,
    pub active: Fact<Configz>,
    pub workloads: Option<Workloads>,
    pub failures: Fact<Arc<Failures>>,
    /// The file that kubeadm gives every node, if the cluster keeps one.
    pub kubeadm_file: Fact<Option<String>>,
    /// The evictions that disruption budgets would refuse in a drain.
    pub budgets: Fact<Vec<String>>,
    /// The check results for the node before any change.
    pub baseline: Fact<Checks>,
    pub preflights: Preflights,
    pub services: Option<ServiceAddresses>,
    /// The fields whose paths only the candidate names, after those paths were checked on the node.
    pub further_paths: Vec<(&'static str, String)>,
}

/// A missing fact. Each takes time to read, so only facts that can change the decision are requested.
#[derive(Clone, Debug)]
pub enum Need {
    Active,
    Workloads,
    Failures,
    KubeadmFile,
    Budgets(DrainOptions),
    /// Checks the kubelet in this unit, which must keep running with these values. Each list of files needs a
    /// preflight next.
    Baseline(String, Configz, Vec<Files>),
    Preflight(Files),
    Services,
    /// Checks the paths that these fields would name on the node.
    Paths(Vec<(&'static str, String)>),
}

/// Values that failed, and values whose trial on another node has no known result.
#[derive(Clone, Debug, Default)]
pub struct Failures {
    pub quarantined: Vec<Quarantined>,
    pub unresolved: Vec<Summary>,
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub timings: Timings,
    pub auto_rollback: bool,
    pub allowed: Vec<Gate>,
    pub accepted: Accepted,
    pub verify_command: Option<String>,
    pub drain: Option<DrainOptions>,
    /// Whether a change may delete the checkpoint of the CPU or the memory manager.
    pub resets_managers: bool,
    pub reach: Reach,
    /// From `--plan`: a node may get only the reviewed change.
    pub review: Option<Review>,
    /// Whether the values are from `--set`, so that no reference has them.
    pub is_one_off: bool,
}

/// How far a run may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// Plans from a snapshot, which has no history and no kubelet to check.
    Snapshot,
    /// Reads nodes and plans.
    Plan,
    /// Also runs a preflight of the candidate on each node.
    Preflight,
    Change,
}

impl Default for Policy {
    fn default() -> Self {
        let (timings, allowed) = Default::default();
        Self {
            timings,
            auto_rollback: true,
            allowed,
            accepted: Accepted::default(),
            verify_command: None,
            drain: None,
            review: None,
            resets_managers: false,
            is_one_off: false,
            reach: Reach::Change,
        }
    }
}

impl Policy {
    /// Whether the run changes one node without the Lease, which another run may hold.
    pub fn is_concurrent(&self) -> bool {
        self.allowed.contains(&Gate::Concurrent)
    }
}

impl Facts {
    pub fn new(info: NodeInfo, host: HostState, history: History) -> Self {
        let (active, workloads, failures, kubeadm_file, budgets, baseline, preflights) = Default::default();
        let (services, further_paths) = Default::default();
        Self {
            info,
            host,
            history,
            denial: None,
            active,
            workloads,
            failures,
            kubeadm_file,
            budgets,
            baseline,
            preflights,
            services,
            further_paths,
        }
    }

    /// Whether the node's own kubelet accepts these files. `None` if no preflight is run.
    pub(super) fn preflight(&self, files: &Files, policy: &Policy) -> Result<Option<&Preflight>, Box<Need>> {
        if policy.reach < Reach::Preflight || files.iter().all(|(_, content)| *content == Content::Absent) {
            return Ok(None);
        }
        let answer = self.preflights.get(&FileHash::of_files(files));
        answer.map(Some).ok_or_else(|| Need::Preflight(files.clone()).into())
    }

    /// The node's most recent operation, according to its own journal.
    pub fn last_change(&self) -> Option<Summary> {
        Some(Summary::new(&self.info, self.history.journal.change(self.history.current.as_deref()?)?))
    }

    /// The node as it would be with these files, without any other facts.
    pub(super) fn with_files(&self, files: &Files) -> Result<Self, drift::NoTarget> {
        Ok(Self::new(self.info.clone(), drift::with_files(&self.host, files)?, History::default()))
    }

    /// The environment in which the files at `paths` are verified, if the kubelet passes its checks with
    /// `files`. Without a restart, the checks prove nothing about pending flags or a pending binary.
    pub fn verified_under(
        &self,
        files: &Files,
        paths: &[&str],
        is_restarted: bool,
    ) -> Option<StartConditions> {
        let then = self.with_files(files).ok()?;
        (is_restarted || then.pending_start().is_none())
            .then(|| StartConditions::of(&self.info, &then.host, paths))
    }

    /// What a restart would change now, other than configuration values.
    pub(super) fn pending_start(&self) -> Option<String> {
        let (next, running) = (self.host.next.seen()?, &self.info.kubelet_version);
        match next.version.seen().filter(|version| *version != running) {
            Some(version) => Some(format!("kubelet {version} is installed, but {running} is running")),
            None if next.binary_replaced => {
                Some(format!("{} has been replaced since the kubelet started", next.command.binary))
            }
            None => self
                .host
                .has_new_flags()
                .then(|| "the unit's flags have changed since the kubelet started".to_owned()),
        }
    }

    /// How the state on disk differs from what the kubelet runs with, if it does.
    pub(super) fn pending(&self, active: &Configz) -> Option<String> {
        let Ok(disk) = drift::disk(&self.info, &self.host) else {
            return Some("the kubelet could not load the current files".to_owned());
        };
        let waiting: Vec<_> =
            disk.mismatches(active).iter().map(|difference| difference.path.to_string()).collect();
        let values = (!waiting.is_empty()).then(|| {
            format!("the kubelet has not yet run with the values on disk for {}", waiting.join(", "))
        });
        values.or_else(|| self.pending_start())
    }

    /// The hazards of the current files.
    pub(super) fn findings(&self, active: &Configz) -> Findings {
        FutureStart::of_disk(&self.info, &self.host, Some(active), None).judge(&self.info, &self.host, None)
    }

    /// Why a restart with the current files would fail, or might fail.
    pub(super) fn fatal_disk(&self, active: &Configz) -> Option<String> {
        self.fatal_without(&BTreeSet::new(), active)
    }

    /// Like `fatal_disk`, after these checkpoints have been deleted.
    pub(super) fn fatal_without(&self, deleted: &BTreeSet<String>, active: &Configz) -> Option<String> {
        let Findings { mut hazards, doubts, .. } = self.findings(active);
        hazards.retain(|hazard| hazard.checkpoint.as_ref().is_none_or(|path| !deleted.contains(path)));
        let fatal = hazards.iter().filter(|hazard| hazard.is_fatal() && hazard.when == When::Restart);
        fatal.map(Hazard::in_full).chain(doubts).reduce(|all, next| format!("{all}; {next}"))
    }
}

impl Failures {
    /// `unfinished` are the nodes on which other runs have not finished.
    pub fn new(quarantined: Vec<Quarantined>, unfinished: &[NodeInfo]) -> Self {
        let is_unresolved =
            |other: &Summary| other.kind == Kind::Apply && other.outcome != Some(Outcome::NotStarted);
        let unresolved = unfinished.iter().filter_map(Summary::on).filter(is_unresolved).collect();
        Self { quarantined, unresolved }
    }
}
