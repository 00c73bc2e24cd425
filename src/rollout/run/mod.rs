//! One rollout, from its plan to its last wave.

mod checks;
mod concurrent;

use std::collections::BTreeMap;
use std::time::Instant;

use futures::StreamExt;
use futures::future::{OptionFuture, join_all};
use futures::stream::FuturesUnordered;

use super::endpoint_cache::Services;
use super::look_back::LookBack;
use super::timetable::Timetable;
use super::waves::{Schedule, Wave};
use super::{
    Answer, Consent, Fleet, Operator, Outline, Pace, Question, RunEvent, RunResult, order, planning, roster,
};
use crate::cluster::{Claim, RolloutLease};
use crate::plan::{Goal, NodeReport, Reach};
use crate::record::change::{Kind, Outcome};
use crate::record::node::NodeInfo;
use crate::transaction::{self, Operation, Planned};

struct Rollout<'a, O> {
    operation: &'a Operation,
    operator: &'a O,
    pace: Pace,
    consent: Consent,
    kind: Kind,
    asks_each_node: bool,
    has_asked: bool,
    lease: Option<RolloutLease>,
    /// The nodes that are planned and not yet started.
    waiting: BTreeMap<String, Planned<'a>>,
    result: RunResult,
    services: Services,
    timetable: Timetable,
    look_back: LookBack,
}

/// The outcome and reason for every node that a run did not start.
struct NotReached {
    outcome: Outcome,
    reason: String,
    could_not_run: bool,
}

impl NotReached {
    fn new(outcome: Outcome, reason: impl Into<String>) -> Self {
        Self { outcome, reason: reason.into(), could_not_run: false }
    }

    fn error(reason: String) -> Self {
        Self { could_not_run: true, ..Self::stopped(reason) }
    }

    fn stopped(reason: impl Into<String>) -> Self {
        Self::new(Outcome::NotStarted, reason)
    }

    fn report(&self, node: &NodeInfo) -> NodeReport {
        NodeReport { could_not_run: self.could_not_run, ..NodeReport::new(node, self.outcome, &self.reason) }
    }
}

pub async fn roll_out(
    operation: &Operation,
    fleet: Fleet,
    pace: Pace,
    consent: Consent,
    operator: &impl Operator,
) -> RunResult {
    let Fleet { goals, skipped } = fleet;
    let kind = goals.first().map_or(Kind::Apply, |(_, goal)| goal.kind());
    let mut rollout = Rollout {
        operation,
        operator,
        pace,
        consent,
        kind,
        asks_each_node: false,
        has_asked: false,
        lease: None,
        waiting: BTreeMap::new(),
        result: RunResult::default(),
        services: Services::default(),
        timetable: Timetable::default(),
        look_back: LookBack::default(),
    };
    match rollout.handle_other_runs(&goals).await {
        Ok(()) => {
            let schedule = rollout.plan(&goals, skipped).await;
            if let Err(rest) = rollout.carry_out(schedule).await {
                for mut planned in std::mem::take(&mut rollout.waiting).into_values() {
                    planned.release_pod().await;
                    let report = NodeReport::of_plan(&planned.plan, rest.outcome, &rest.reason);
                    rollout.result.reports.push(NodeReport { could_not_run: rest.could_not_run, ..report });
                }
            }
            rollout.check_at_the_end().await;
        }
        Err(rest) => {
            rollout.result.reports.extend(goals.iter().map(|(node, _)| rest.report(node)).chain(skipped))
        }
    }
    let RunResult { reports, waves, .. } = &rollout.result;
    let is_history = !waves.is_empty() || reports.iter().any(|report| report.outcome() == Outcome::Refused);
    let entries = (is_history && operation.policy.reach == Reach::Change)
        .then(|| reports.iter().map(roster::ended).collect());
    tokio::join!(
        OptionFuture::from(entries.map(|it| roster::write(operation, kind, it))),
        rollout.release_lease()
    );
    rollout.result.reports.sort_by(|a, b| a.node.name.cmp(&b.node.name));
    rollout.result
}

impl<'a, O: Operator> Rollout<'a, O> {
    /// A rollback stops a running apply before it plans. An apply first resolves interrupted operations.
    async fn handle_other_runs(&mut self, goals: &[(NodeInfo, Goal)]) -> Result<(), NotReached> {
        let operation = self.operation;
        match (operation.policy.reach, self.kind) {
            (Reach::Change, _) if operation.policy.is_concurrent() => {
                self.avoid_current_wave(&Vec::from_iter(goals.iter().map(|(node, _)| node.name.clone())))
                    .await
            }
            (Reach::Change, Kind::Rollback) if self.consent == Consent::Given => {
                self.take_lease().await.map(drop)
            }
            (Reach::Change, Kind::Apply | Kind::Restart) => {
                let unfinished =
                    (planning::unfinished_elsewhere(operation, goals).await).map_err(|error| {
                        NotReached::error(format!("could not check for unfinished operations: {error}"))
                    })?;
                if unfinished.is_empty() || !self.take_lease().await? {
                    return Ok(());
                }
                self.check_stop()?;
                for report in
                    join_all(unfinished.iter().map(|node| transaction::resume(operation, node))).await
                {
                    self.operator.show_report(&report);
                    if report.outcome().needs_attention() {
                        operation.stop.because(format!(
                            "an earlier run left {} in a failed or unknown state",
                            report.node.name
                        ));
                        self.result.reports.push(report);
                    }
                }
                self.check_stop()
            }
            _ => Ok(()),
        }
    }

    async fn plan(&mut self, goals: &'a [(NodeInfo, Goal)], skipped: Vec<NodeReport>) -> Schedule {
        let goes_ahead = self.consent == Consent::Given && self.operation.policy.reach == Reach::Change;
        let keep_pods = goes_ahead && goals.len() == 1;
        let mut outline = Outline { settled: skipped, ..Outline::default() };
        for result in
            planning::prepare_all(self.operation, goals, self.pace.concurrency, keep_pods, self.operator)
                .await
        {
            match result {
                Ok(planned) => drop(self.waiting.insert(planned.plan.info.name.clone(), planned)),
                Err(why) => outline.settled.push(why.into()),
            }
        }
        self.check_earlier_runs(goals.len(), &mut outline.settled).await;
        outline.settled.sort_by(|a, b| a.node.name.cmp(&b.node.name));
        outline.plans = self.waiting.values().map(|planned| planned.plan.clone()).collect();
        let schedule = order::schedule(&outline.plans, &outline.settled, self.pace.max_unavailable);
        outline.waves = schedule.clone().predict(self.services.now(self.operation, &schedule).await);
        outline.waves.retain(|wave| wave.canary || !self.pace.canary_only);
        let soak = self.operation.policy.timings.soak;
        self.timetable = Timetable::new(outline.plans.iter().map(|plan| &**plan), &outline.waves, soak);
        self.operator.show_outline(&outline);
        self.result.reports.extend(outline.settled);
        if self.operation.policy.reach != Reach::Change {
            self.result.waves = outline.waves;
        }
        schedule
    }

    async fn carry_out(&mut self, mut schedule: Schedule) -> Result<(), NotReached> {
        if self.consent == Consent::Unavailable {
            let reason =
                "nothing was changed: there is no terminal to ask for confirmation. Pass --yes to continue";
            return Err(NotReached::stopped(reason));
        }
        if self.operation.policy.reach != Reach::Change {
            return Err(NotReached::new(Outcome::Planned, super::DRY_RUN));
        }
        self.asks_each_node = self.waiting.len() == 1;
        while !self.waiting.is_empty() {
            self.check_stop()?;
            if self.pace.canary_only && !schedule.has_canary() {
                let reason = "not a canary; run again without --canary-only to change it";
                return Err(NotReached::new(Outcome::Planned, reason));
            }
            match self.result.waves.last() {
                None if self.pace.canary_only => self.confirm(Question::Plan(schedule.canaries())).await?,
                None => self.confirm(Question::Plan(self.waiting.len())).await?,
                Some(last) if last.canary && !schedule.has_canary() => {
                    if self.consent == Consent::Ask {
                        self.check_changed_nodes().await?;
                    }
                    self.confirm(Question::AfterCanaries(self.waiting.len())).await?;
                }
                Some(_) => {}
            }
            let services =
                if schedule.has_canary() { None } else { self.services.now(self.operation, &schedule).await };
            let Some(mut wave) = schedule.next(services) else { break };
            self.confirm_each(&mut wave).await?;
            if !wave.nodes.is_empty() && self.run_wave(wave).await? {
                schedule.passed();
            }
        }
        Ok(())
    }

    /// Returns whether every node of the wave was changed and verified.
    async fn run_wave(&mut self, wave: Wave) -> Result<bool, NotReached> {
        // The other run may have reached the node while the prompt was open.
        if self.operation.policy.is_concurrent() && self.has_asked {
            self.avoid_current_wave(&wave.nodes).await?;
        }
        if self.take_lease().await? {
            // The takeover took a while, and the previous holder's changes may have made the plans out of date.
            join_all(self.waiting.values_mut().map(Planned::release_pod)).await;
        }
        self.lease.iter().for_each(|lease| lease.announce_wave(&wave.nodes));
        self.check_changed_nodes().await?;
        let standing = self.timetable.start_wave(self.waiting.len());
        let start = Instant::now();
        let operation = self.operation;
        let operator = self.operator;
        let lease = self.lease.as_ref();
        let entries = self.result.waves.is_empty().then(|| {
            let waiting = self.waiting.values().map(|planned| roster::waiting(&planned.plan));
            waiting.chain(self.result.reports.iter().map(roster::ended)).collect()
        });
        let roster = OptionFuture::from(entries.map(|entries| roster::write(operation, self.kind, entries)));
        let nodes = wave.nodes.iter().filter_map(|name| self.waiting.remove(name));
        let mut trials: FuturesUnordered<_> =
            nodes.map(|planned| transaction::carry_out(operation, planned, lease)).collect();
        operator.show_progress(RunEvent::Wave(&wave, standing));
        self.result.waves.push(wave);

        let mut passed = true;
        let reports = async {
            let mut reports = Vec::new();
            while let Some(report) = trials.next().await {
                passed &= report.outcome().is_verified_change();
                if self.is_failure(&report) {
                    operation.stop.because(format!("the run stopped at {}", report.node.name));
                }
                operator.show_report(&report);
                reports.push(report);
            }
            reports
        };
        let (reports, _) = tokio::join!(reports, roster);
        reports.iter().for_each(|report| self.look_back.add(operation, report));
        self.result.reports.extend(reports);
        self.lease.iter().for_each(|lease| lease.announce_wave(&[]));
        self.timetable.end_wave(start.elapsed());
        Ok(passed)
    }

    /// A rollback is meant for nodes that are failing already, so those nodes do not stop it.
    fn is_failure(&self, report: &NodeReport) -> bool {
        let was_tried =
            report.change.as_ref().is_some_and(|change| change.terms.operation == self.operation.id());
        matches!(report.outcome(), Outcome::RolledBack | Outcome::Failed | Outcome::Unknown)
            && (self.kind != Kind::Rollback || was_tried && order::is_healthy(&report.node))
    }

    async fn confirm(&mut self, question: Question<'_>) -> Result<(), NotReached> {
        if self.consent == Consent::Ask && !self.asks_each_node {
            match self.ask(question).await? {
                Answer::No => return Err(NotReached::stopped("you said no")),
                answer => self.asks_each_node = answer == Answer::EachNode,
            }
        }
        Ok(())
    }

    /// Removes the nodes that the operator declines from the wave.
    async fn confirm_each(&mut self, wave: &mut Wave) -> Result<(), NotReached> {
        for name in wave.nodes.clone() {
            let asks = self.consent == Consent::Ask && self.asks_each_node;
            let Some(plan) = self.waiting.get(&name).filter(|_| asks).map(|it| it.plan.clone()) else {
                continue;
            };
            match self.ask(Question::Node(&plan)).await? {
                Answer::No => {
                    self.waiting.remove(&name);
                    wave.nodes.retain(|node| *node != name);
                    self.result.reports.push(NodeReport::of_plan(&plan, Outcome::NotStarted, "you said no"));
                }
                Answer::AllRemaining => self.consent = Consent::Given,
                _ => {}
            }
        }
        Ok(())
    }

    /// A prompt may wait overnight, so the Lease is released and the debug Pods are deleted first.
    async fn ask(&mut self, question: Question<'_>) -> Result<Answer, NotReached> {
        self.check_stop()?;
        self.has_asked = true;
        self.release_lease().await;
        self.operation.debug_pods.delete_on(|_| true).await;
        let answer = self.operation.stop.unless_stopped(self.operator.ask(question)).await;
        match answer.map_err(NotReached::stopped)? {
            Answer::Quit => Err(NotReached::stopped("you quit")),
            answer => Ok(answer),
        }
    }

    fn check_stop(&self) -> Result<(), NotReached> {
        self.operation.stop.reason().map(NotReached::stopped).map_or(Ok(()), Err)
    }

    /// Returns whether the Lease was taken over from a run that had not released it.
    async fn take_lease(&mut self) -> Result<bool, NotReached> {
        if self.lease.is_some() {
            return Ok(false);
        }
        self.claim_records().await?;
        if self.kind == Kind::Drill || self.operation.policy.is_concurrent() {
            return Ok(false);
        }
        let Operation { author, records, stop, observer, .. } = self.operation;
        let holder = format!("{} {} by {}", self.kind, self.operation.id(), author.by);
        let notice = |text: String| observer.notice(&text);
        let watching = |other_run: &str| self.say_who_holds_the_lease(other_run);
        let stop_on_loss = stop.clone();
        let observer_on_loss = observer.clone();
        let claim = RolloutLease::claim(records, holder, self.kind, watching, move |reason| {
            stop_on_loss.because(&reason);
            observer_on_loss.notice(&format!("{reason}, so no more nodes will be changed"));
        });
        match stop.unless_stopped(claim).await.map_err(NotReached::stopped)? {
            Ok(Claim::Won { lease, from }) => {
                from.iter()
                    .for_each(|other_run| notice(format!("took over the rollout's Lease from {other_run}")));
                self.lease = Some(lease);
                self.operation.survey.forget_unfinished().await;
                Ok(from.is_some())
            }
            Ok(Claim::HeldBy(other_run)) => Err(NotReached::new(
                Outcome::Refused,
                format!(
                    "only one rollout can run at a time, and {other_run} is still running. \
                     To change one node now, name only that node and add --allow concurrent"
                ),
            )),
            Err(error) if self.kind == Kind::Rollback => {
                notice(format!("continuing without the rollout's Lease: {error}"));
                Ok(false)
            }
            Err(error) => {
                Err(NotReached::error(format!("the rollout's Lease could not be acquired: {error}")))
            }
        }
    }

    fn say_who_holds_the_lease(&self, holder: &str) {
        let line = format!("{holder} holds the rollout's Lease; checking whether it is still running");
        self.operation.observer.notice(&line);
    }

    /// The Lease excludes other runs only if they all look for it in the same namespace.
    async fn claim_records(&self) -> Result<(), NotReached> {
        let Operation { records, stop, observer, .. } = self.operation;
        match stop.unless_stopped(records.claim()).await.map_err(NotReached::stopped)? {
            Ok(None) => Ok(()),
            Ok(Some(home)) => Err(NotReached::new(
                Outcome::Refused,
                format!(
                    "another run has just put the cluster's records in namespace {home}; run the command again"
                ),
            )),
            Err(error) => {
                let reason = format!("the namespace of the records could not be set on a Node: {error}");
                if self.kind != Kind::Rollback {
                    return Err(NotReached::error(reason));
                }
                observer.notice(&format!("warning: {reason}"));
                Ok(())
            }
        }
    }

    async fn release_lease(&mut self) {
        if let Some(lease) = self.lease.take() {
            lease.release().await;
        }
    }
}
