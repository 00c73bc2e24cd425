//! Plans one node: baseline, restore point, gates and preflight. It changes nothing of its own.

use std::sync::Arc;

use jiff::Timestamp;

use super::aim::{Goal, Memory, NoAim};
use super::link::{Link, sign};
use super::machine::already_there;
use super::restore_point::{Found, RestorePoint};
use super::survey::{Early, Survey, copy_of, unhealthy};
use super::{NodePlan, NodeReport, Operation, Reach, gates};
use crate::executor::preflight::preflight;
use crate::executor::transaction::Subject;
use crate::plan::Gate;
use crate::record::change::{Checks, Ending, FileHash, Journal, Kind, Outcome, Revision, Terms, Tolerated};
use crate::record::node::{Configz, HostState, NodeInfo};

/// A plan that no gate stops, with what it takes to stage it.
pub struct Prepared {
    pub plan: Arc<NodePlan>,
    pub(super) goal: Goal,
    pub(super) basis: Basis,
    /// While it is open, the plan is fresh.
    pub(super) link: Option<Link>,
    /// The bookkeeping of an earlier operation that we could not complete.
    pub(super) record_error: Option<String>,
}

pub(super) struct Basis {
    /// With the file as found.
    pub journal: Journal,
    pub found_revision: u32,
    pub previous: Option<String>,
    pub unit: String,
    pub tolerated: Tolerated,
}

impl Prepared {
    /// Lets the debug Pod go. [`Operation::execute`] then reads the node again.
    pub async fn let_go(&mut self) {
        if let Some(link) = self.link.take() {
            link.close().await;
        }
    }
}

impl Operation {
    /// A plan, or the report of a node that needs no change or may not have one.
    pub async fn prepare(&self, node: &NodeInfo, goal: &Goal) -> Early<Prepared> {
        let mut survey = self.survey(node, Some(goal.kind())).await?;
        let (planned, record_error) = match self.catch_up(&mut survey).await {
            Ok(record_error) => (self.plan(&mut survey, goal).await, record_error),
            Err(report) => (Err(report), None),
        };
        match planned {
            Ok((plan, basis)) => {
                Ok(Prepared { plan, goal: goal.clone(), basis, link: Some(survey.link), record_error })
            }
            Err(mut report) => {
                survey.link.close().await;
                report.record_error = report.record_error.or(record_error);
                Err(report)
            }
        }
    }

    async fn plan(&self, survey: &mut Survey, goal: &Goal) -> Early<(Arc<NodePlan>, Basis)> {
        let journal = survey.journal.clone();
        let wanted: Vec<_> = goal
            .needs(&journal)
            .into_iter()
            .chain(journal.last_known_good().map(|good| &good.sha256))
            .collect();
        if wanted.iter().any(|hash| copy_of(hash, &survey.host, &survey.history).is_none()) {
            survey.refresh(&wanted, false).await?;
        }
        let Survey { link, host, history, journal } = survey;
        let info = link.node().clone();
        let copy = |hash: &FileHash| copy_of(hash, host, history);

        let active = self.active(&info).await?;
        let aim = match goal.aim(&info, host, Memory { journal, copy: &copy }, &self.options.allowed) {
            Ok(aim) => aim,
            Err(NoAim::Reached(reason)) => {
                return Err(self.verify_unchanged(link, host, &active, reason).await.into());
            }
            Err(NoAim::Refused(reason)) => {
                return Err(NodeReport::new(&info, Outcome::Refused, reason).into());
            }
            Err(NoAim::Gate(finding)) => return Err(NodeReport::stopped_by(&info, vec![finding]).into()),
        };
        let mut plan = NodePlan::draft(goal, aim, info.clone(), host.clone(), active);
        if plan.is_idle() {
            let reason = "the file and the running kubelet already have these values".to_owned();
            let mut report = self.verify_unchanged(link, host, &plan.active, reason).await;
            report.ending.notes = plan.assessment.notes;
            return Err(report.into());
        }
        self.assess(&mut plan).await;
        self.refuse_known_failures(&mut plan).await?;
        // No more is asked of a node whose refusal nothing can lift.
        if plan.assessment.findings.iter().any(|finding| !finding.liftable) {
            return Err(self.stopped(plan));
        }

        let unit = unit_of(&info, host)?;
        let mut tolerated = self.already_there(&info).await?;
        // A rollback is urgent, and is meant for nodes that would fail the baseline.
        let baseline = match plan.kind {
            Kind::Rollback => None,
            _ => Some(self.baseline(link, host, &unit, &plan.active, tolerated.clone()).await),
        };
        if let Some(shortfall) =
            baseline.as_ref().filter(|checks| checks.any_failed()).and_then(Checks::shortfall)
        {
            return Err(unhealthy(&info, &shortfall).into());
        }

        let (pending, surroundings) = (gates::pending(&info, host, &plan.active), plan.surroundings());
        let mut journal = journal.clone();
        let found_revision = journal.note_found(Revision {
            number: 0,
            at: Timestamp::now(),
            path: plan.target.path.clone(),
            sha256: plan.found().into(),
            verified: pending.is_none() && baseline.as_ref().is_some_and(Checks::all_passed),
            surroundings: surroundings.clone(),
            change: None,
        });
        if plan.restarts {
            let (pending, baseline, surroundings) = (pending.as_deref(), baseline.as_ref(), &surroundings);
            let found = Found {
                path: &plan.target.path,
                content: plan.found(),
                revision: found_revision,
                pending,
                baseline,
                surroundings,
            };
            let point = RestorePoint::choose(plan.kind, found, Memory { journal: &journal, copy: &copy });
            if let (RestorePoint::Unverified { reason, .. }, Kind::Apply | Kind::Drill) = (&point, plan.kind)
            {
                let detail = format!("nothing verified exists to go back to: {reason}");
                plan.assessment.findings.push(Gate::UnverifiedRestorePoint.because(detail));
            }
            plan.restore_point = Some(point);
        }
        if let Some(candidate) =
            plan.target.content.bytes().filter(|_| self.options.reach >= Reach::Preflight)
        {
            let answer = preflight(link.pod(), host, &plan.target.path, candidate).await;
            plan.note_preflight(answer, |path| goal.names(path));
        }
        if !plan.stopped_by(&self.options.allowed).is_empty() {
            return Err(self.stopped(plan));
        }
        self.tolerate_allowed_harm(&plan, &mut tolerated);
        Ok((
            Arc::new(plan),
            Basis { journal, found_revision, previous: history.current.clone(), unit, tolerated },
        ))
    }

    /// `unchanged` too says only what was observed.
    pub(super) async fn verify_unchanged(
        &self,
        link: &mut Link,
        host: &HostState,
        active: &Configz,
        reason: String,
    ) -> NodeReport {
        let info = link.node().clone();
        let (unit, tolerated) = match (unit_of(&info, host), self.already_there(&info).await) {
            (Ok(unit), Ok(tolerated)) => (unit, tolerated),
            (Err(report), _) | (_, Err(report)) => return *report,
        };
        let checks = self.baseline(link, host, &unit, active, tolerated).await;
        let ending = match checks.shortfall() {
            None => Ending::new(Outcome::Unchanged, reason),
            Some(shortfall) => unhealthy(&info, &shortfall).ending,
        };
        NodeReport::of(&info, Ending { apply: Some(checks), ..ending })
    }

    pub(super) async fn active(&self, info: &NodeInfo) -> Early<Configz> {
        let unreadable = |error| unhealthy(info, &format!("/configz cannot be read: {error}")).into();
        self.cluster.configz(&info.name).await.map_err(unreadable)
    }

    async fn baseline(
        &self,
        link: &mut Link,
        host: &HostState,
        unit: &str,
        active: &Configz,
        tolerated: Tolerated,
    ) -> Checks {
        let (path, file) = host
            .config
            .as_ref()
            .map_or(("", FileHash::of(None)), |file| (&file.path, (&file.content).into()));
        self.check_baseline(link, Subject { path, unit, operation: &self.id }, file, active, tolerated).await
    }

    async fn already_there(&self, info: &NodeInfo) -> Early<Tolerated> {
        let pods = self.cluster.pods(&info.name).await.map_err(|error| NodeReport::error(info, error))?;
        Ok(already_there(info, &pods.iter().map(sign).collect::<Vec<_>>()))
    }

    fn stopped(&self, mut plan: NodePlan) -> Box<NodeReport> {
        plan.assessment.findings.sort_by_key(|finding| finding.gate);
        let report = NodeReport::stopped_by(&plan.info, plan.stopped_by(&self.options.allowed));
        Box::new(NodeReport { plan: Some(Arc::new(plan)), ..report })
    }
}

fn unit_of(info: &NodeInfo, host: &HostState) -> Early<String> {
    let unit = host.unit.as_ref().map(|unit| unit.name.clone()).filter(|name| Terms::is_word(name));
    let finding = || Gate::Unsupported.because("the kubelet runs in no systemd service that we can watch");
    unit.ok_or_else(|| NodeReport::stopped_by(info, vec![finding()]).into())
}
