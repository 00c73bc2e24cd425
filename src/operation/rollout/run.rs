//! One rollout, from its plan to its last wave.

use std::collections::BTreeMap;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;

use super::{Account, Answer, Consent, Fleet, Operator, Outline, Pace, Progress, Question, order};
use crate::cluster::workload::{Claim, RolloutLease};
use crate::operation::{Goal, NodeReport, Operation, Prepared, Reach};
use crate::plan::{Schedule, Wave};
use crate::record::change::{Kind, Outcome};
use crate::record::node::NodeInfo;
use crate::record::workload::Service;

pub struct Rollout<'a, O> {
    operation: &'a Operation,
    operator: &'a O,
    pace: Pace,
    consent: Consent,
    kind: Kind,
    asks_each_node: bool,
    lease: Option<RolloutLease>,
    /// The nodes that are planned and not yet taken.
    waiting: BTreeMap<String, Prepared>,
    account: Account,
}

/// What is said of every node that a run did not take.
struct Leftover {
    outcome: Outcome,
    reason: String,
    could_not_run: bool,
}

impl Leftover {
    fn new(outcome: Outcome, reason: impl Into<String>) -> Self {
        Self { outcome, reason: reason.into(), could_not_run: false }
    }

    fn report(&self, node: &NodeInfo) -> NodeReport {
        NodeReport { could_not_run: self.could_not_run, ..NodeReport::new(node, self.outcome, &self.reason) }
    }
}

impl<'a, O: Operator> Rollout<'a, O> {
    pub fn new(operation: &'a Operation, kind: Kind, pace: Pace, consent: Consent, operator: &'a O) -> Self {
        let (waiting, account) = (BTreeMap::new(), Account::default());
        Self {
            operation,
            operator,
            pace,
            consent,
            kind,
            asks_each_node: false,
            lease: None,
            waiting,
            account,
        }
    }

    pub async fn run(mut self, fleet: Fleet) -> Account {
        match self.clear_the_way(&fleet.goals).await {
            Ok(()) => {
                let schedule = self.plan(fleet).await;
                if let Err(leftover) = self.carry_out(schedule).await {
                    for mut prepared in std::mem::take(&mut self.waiting).into_values() {
                        prepared.let_go().await;
                        let report = leftover.report(&prepared.plan.info);
                        self.account.reports.push(NodeReport { plan: Some(prepared.plan), ..report });
                    }
                }
            }
            Err(leftover) => {
                let reports = fleet.goals.iter().map(|(node, _)| leftover.report(node));
                self.account.reports.extend(reports.chain(fleet.skipped));
            }
        }
        self.release_lease().await;
        self.account
    }

    /// A rollback stops a running apply before it plans. An apply first inspects what a dead run left.
    async fn clear_the_way(&mut self, goals: &[(NodeInfo, Goal)]) -> Result<(), Leftover> {
        let operation = self.operation;
        match (operation.options.reach, self.kind) {
            (Reach::Change, Kind::Rollback) if self.consent == Consent::Given => {
                self.take_lease().await.map(drop)
            }
            (Reach::Change, Kind::Apply) => {
                let unfinished = operation.unfinished_elsewhere(goals).await;
                if unfinished.is_empty() || !self.take_lease().await? {
                    return Ok(());
                }
                self.check_brake()?;
                for report in join_all(unfinished.iter().map(|node| operation.resume(node))).await {
                    self.operator.show_report(&report);
                    if report.outcome().needs_attention() {
                        operation.brake.stop(format!("an earlier run left {} in doubt", report.node.name));
                        self.account.reports.push(report);
                    }
                }
                self.check_brake()
            }
            _ => Ok(()),
        }
    }

    async fn plan(&mut self, Fleet { goals, skipped }: Fleet) -> Schedule {
        let goes_ahead = self.consent == Consent::Given && self.operation.options.reach == Reach::Change;
        let keep_pods = goes_ahead && goals.len() == 1;
        let mut outline = Outline { settled: skipped, ..Outline::default() };
        for result in
            self.operation.prepare_all(&goals, self.pace.concurrency, keep_pods, self.operator).await
        {
            match result {
                Ok(prepared) => drop(self.waiting.insert(prepared.plan.info.name.clone(), prepared)),
                Err(report) => outline.settled.push(*report),
            }
        }
        outline.settled.sort_by(|a, b| a.node.name.cmp(&b.node.name));
        outline.plans = self.waiting.values().map(|prepared| prepared.plan.clone()).collect();
        let schedule = order::schedule(&outline, self.pace.max_unavailable);
        outline.waves = schedule.clone().foresee(self.services(&schedule).await.as_deref());
        outline.waves.retain(|wave| wave.canary || !self.pace.canary_only);
        self.operator.show_outline(&outline);
        self.account.reports.extend(outline.settled);
        if self.operation.options.reach != Reach::Change {
            self.account.waves = outline.waves;
        }
        schedule
    }

    async fn carry_out(&mut self, mut schedule: Schedule) -> Result<(), Leftover> {
        if self.consent == Consent::Unavailable {
            let reason = "nothing was changed: there is no terminal to ask on. Pass --yes to go ahead";
            return Err(Leftover::new(Outcome::NotStarted, reason));
        }
        if self.operation.options.reach != Reach::Change {
            return Err(Leftover::new(Outcome::Planned, "a dry run; nothing was changed"));
        }
        self.asks_each_node = self.waiting.len() == 1;
        while !self.waiting.is_empty() {
            self.check_brake()?;
            if self.pace.canary_only && !schedule.has_canary() {
                return Err(Leftover::new(Outcome::Planned, "left for a run without --canary-only"));
            }
            match self.account.waves.last() {
                None if self.pace.canary_only => self.confirm(Question::Plan(schedule.canaries())).await?,
                None => self.confirm(Question::Plan(self.waiting.len())).await?,
                Some(last) if last.canary && !schedule.has_canary() => {
                    self.confirm(Question::AfterCanaries(self.waiting.len())).await?;
                }
                Some(_) => {}
            }
            let services = if schedule.has_canary() { None } else { self.services(&schedule).await };
            let Some(mut wave) = schedule.next(services.as_deref()) else { break };
            self.confirm_each(&mut wave).await?;
            if !wave.nodes.is_empty() && self.run_wave(wave).await? {
                schedule.passed();
            }
        }
        Ok(())
    }

    /// Returns whether every node of it was changed.
    async fn run_wave(&mut self, wave: Wave) -> Result<bool, Leftover> {
        if self.take_lease().await? {
            // That took a while, and what the last holder did may have outdated the plan.
            join_all(self.waiting.values_mut().map(Prepared::let_go)).await;
        }
        self.check_brake()?;
        let (operation, operator) = (self.operation, self.operator);
        let nodes = wave.nodes.iter().filter_map(|name| self.waiting.remove(name));
        let mut trials: FuturesUnordered<_> =
            nodes.map(|prepared| operation.execute_watched(prepared)).collect();
        let number = self.account.waves.len() + 1;
        operator.show_progress(Progress::Wave { number, wave: &wave, waiting: self.waiting.len() });
        self.account.waves.push(wave);

        let mut passed = true;
        loop {
            let report = tokio::select! {
                report = trials.next() => report,
                reason = lost(self.lease.as_ref()), if operation.brake.reason().is_none() => {
                    operator.show_progress(Progress::Notice(&format!("{reason}, so no new node is started")));
                    operation.brake.stop(reason);
                    continue;
                }
            };
            let Some(report) = report else { return Ok(passed) };
            passed &= report.outcome() == Outcome::Applied;
            if self.is_failure(&report) {
                operation.brake.stop_after_failure(&report.node.name);
            }
            operator.show_report(&report);
            self.account.reports.push(report);
        }
    }

    /// A rollback is meant for nodes that are failing already, so those do not hold it up.
    fn is_failure(&self, report: &NodeReport) -> bool {
        let was_tried =
            report.change.as_ref().is_some_and(|change| change.terms.operation == self.operation.id);
        matches!(report.outcome(), Outcome::RolledBack | Outcome::Failed | Outcome::Unknown)
            && (self.kind != Kind::Rollback || was_tried && order::is_healthy(&report.node))
    }

    async fn confirm(&mut self, question: Question<'_>) -> Result<(), Leftover> {
        if self.consent == Consent::Ask && !self.asks_each_node {
            match self.ask(question).await? {
                Answer::No => return Err(Leftover::new(Outcome::NotStarted, "you said no")),
                answer => self.asks_each_node = answer == Answer::EachNode,
            }
        }
        Ok(())
    }

    /// Takes out of the wave the nodes to which the operator says no.
    async fn confirm_each(&mut self, wave: &mut Wave) -> Result<(), Leftover> {
        for name in wave.nodes.clone() {
            let asks = self.consent == Consent::Ask && self.asks_each_node;
            let Some(plan) = self.waiting.get(&name).filter(|_| asks).map(|it| it.plan.clone()) else {
                continue;
            };
            match self.ask(Question::Node(&plan)).await? {
                Answer::No => {
                    self.waiting.remove(&name);
                    wave.nodes.retain(|node| *node != name);
                    self.account.reports.push(NodeReport::of_plan(&plan, Outcome::NotStarted, "you said no"));
                }
                Answer::AllRemaining => self.consent = Consent::Given,
                _ => {}
            }
        }
        Ok(())
    }

    /// A question may wait overnight, so nothing is held meanwhile.
    async fn ask(&mut self, question: Question<'_>) -> Result<Answer, Leftover> {
        self.check_brake()?;
        self.release_lease().await;
        match self.operator.ask(question).await {
            Answer::Quit => Err(Leftover::new(Outcome::NotStarted, "you quit")),
            answer => Ok(answer),
        }
    }

    fn check_brake(&self) -> Result<(), Leftover> {
        let reason = self.operation.brake.reason().or_else(|| self.lease.as_ref()?.lost());
        reason.map_or(Ok(()), |reason| Err(Leftover::new(Outcome::NotStarted, reason)))
    }

    /// Returns whether it was taken over from a run that had not given it up.
    async fn take_lease(&mut self) -> Result<bool, Leftover> {
        if self.lease.is_some() || self.kind == Kind::Drill {
            return Ok(false);
        }
        let (Operation { id, author, cluster, brake, .. }, urgent) =
            (self.operation, self.kind == Kind::Rollback);
        let holder = format!("{} {id} by {}", self.kind, author.by);
        let notice = |text: String| self.operator.show_progress(Progress::Notice(&text));
        let claim = RolloutLease::claim(
            cluster,
            &holder,
            |rival| urgent && rival.starts_with(&Kind::Apply.to_string()),
            |rival| notice(format!("{rival} has the rollout's Lease; watching whether it is still at work")),
        );
        match brake
            .unless_stopped(claim)
            .await
            .map_err(|reason| Leftover::new(Outcome::NotStarted, reason))?
        {
            Ok(Claim::Won { lease, from }) => {
                from.iter().for_each(|rival| notice(format!("took over the rollout's Lease from {rival}")));
                self.lease = Some(lease);
                Ok(from.is_some())
            }
            Ok(Claim::HeldBy(rival)) => Err(Leftover::new(
                Outcome::Refused,
                format!("one rollout runs at a time, and {rival} is still at work"),
            )),
            Err(error) if urgent => {
                notice(format!("going on without the rollout's Lease: {error}"));
                Ok(false)
            }
            Err(error) => {
                let reason = format!("the rollout's Lease could not be taken: {error}");
                Err(Leftover { could_not_run: true, ..Leftover::new(Outcome::NotStarted, reason) })
            }
        }
    }

    async fn release_lease(&mut self) {
        if let Some(lease) = self.lease.take() {
            lease.release().await;
        }
    }

    /// `None` if they are not needed, or not known.
    async fn services(&self, schedule: &Schedule) -> Option<Vec<Service>> {
        if !schedule.needs_services() {
            return None;
        }
        let unknown = |error: &_| {
            let notice =
                format!("nodes go one at a time, since the Services' endpoints are not known: {error}");
            self.operator.show_progress(Progress::Notice(&notice));
        };
        self.operation.cluster.spread_services().await.inspect_err(unknown).ok()
    }
}

async fn lost(lease: Option<&RolloutLease>) -> &str {
    loop {
        match lease.and_then(RolloutLease::lost) {
            Some(reason) => return reason,
            None => tokio::time::sleep(std::time::Duration::from_millis(200)).await,
        }
    }
}
