//! Checks nodes after their trial: a kubelet can pass its soak and still crash later because of a value.

mod earlier;
mod health;
mod health_check;
mod sampler;

use std::cell::OnceCell;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::SignedDuration;
use tokio::time::{Instant, sleep, timeout};

use crate::error::Result;
use crate::hint::{Hint, Next};
use crate::node::{self, Restarts};
use crate::plan::{NodePlan, NodeReport, Objection};
use crate::record::change::{Ending, Kind, Outcome, Summary, Terms};
use crate::record::node::NodeInfo;
use crate::transaction::Operation;
use health::NodeSample;
pub use health::{Health, HealthState, health};
pub use health_check::Diagnosis;
use health_check::{Action, HealthCheck, Known};
use sampler::Sampler;

const POLL: Duration = Duration::from_secs(1);
/// Events have no index, so the API server reads all of them for each list.
const POLLS_PER_EVENT_LIST: u32 = 5;
/// A kubelet that exits while a debug Pod starts must not use up the time for the whole check.
const SHORTEST_POD_WAIT: Duration = Duration::from_secs(20);

/// The nodes that have this run's values, and that are checked again during the run.
#[derive(Default)]
pub struct LookBack {
    /// Oldest first. A node's entry becomes `None` once its verdict is final.
    watched: Vec<Option<Watched>>,
    sampler: Sampler,
}

struct Watched {
    change: Summary,
    known: Known,
}

/// What a check found on a node that has restarted, has failed or could not be checked.
pub struct LaterCheck {
    pub node: Option<NodeInfo>,
    pub change: Summary,
    pub verdict: Diagnosis,
}

impl LookBack {
    /// Starts to watch a finished node, if its kubelet was restarted and verified.
    pub fn add(&mut self, operation: &Operation, report: &NodeReport) {
        let is_new = |change: &&Summary| {
            change.terms.operation == operation.id() && change.terms.restarts && change.kind != Kind::Drill
        };
        let change = report.change.as_ref().filter(is_new).filter(|_| report.outcome().is_verified_change());
        self.watched.extend(change.map(|change| Some(Watched::new(change.clone(), false))));
    }

    /// Starts to watch the nodes that got the values of `plans` in earlier runs, and checks them.
    pub async fn at_earlier_runs(
        &mut self,
        operation: &Operation,
        plans: &[Arc<NodePlan>],
        selected: usize,
    ) -> Result<Vec<LaterCheck>> {
        if plans.iter().all(|plan| plan.kind != Kind::Apply || plan.fields.is_empty()) {
            return Ok(Vec::new());
        }
        let changes = earlier::with_the_same_values(operation.survey.applied().await?, plans, selected);
        self.watched.extend(changes.into_iter().map(|change| Some(Watched::new(change, true))));
        Ok(self.before_a_wave(operation).await)
    }

    pub async fn before_a_wave(&mut self, operation: &Operation) -> Vec<LaterCheck> {
        let indexes = self.sampler.next(self.watched.len());
        self.check(operation, indexes).await
    }

    pub async fn at_all(&mut self, operation: &Operation) -> Vec<LaterCheck> {
        self.check(operation, 0..self.watched.len()).await
    }

    async fn check(
        &mut self,
        operation: &Operation,
        indexes: impl IntoIterator<Item = usize>,
    ) -> Vec<LaterCheck> {
        let taken =
            indexes.into_iter().filter_map(|index| Some((index, self.watched.get_mut(index)?.take()?)));
        let outage = &OnceCell::new();
        let checks = taken.map(|(index, mut watched)| async move {
            let (verdict, node) = watched.poll_for_verdict(operation, outage).await;
            (index, watched, verdict, node)
        });
        let mut results: Vec<_> = stream::iter(checks).buffer_unordered(health::AT_ONCE).collect().await;
        results.sort_by_key(|(index, ..)| *index);
        let mut objections = Vec::new();
        for (index, watched, verdict, node) in results {
            let keep_watching =
                matches!(verdict, Diagnosis::Healthy | Diagnosis::Restarted | Diagnosis::Unread(_));
            if !matches!(verdict, Diagnosis::Healthy | Diagnosis::Gone) {
                objections.push(LaterCheck { node, change: watched.change.clone(), verdict });
            }
            self.watched[index] = keep_watching.then_some(watched);
        }
        objections
    }
}

impl Watched {
    fn new(change: Summary, forgives_old_crashes: bool) -> Self {
        let start = health::verified_start(&change);
        Self { change, known: Known { start, clock_lag: SignedDuration::ZERO, forgives_old_crashes } }
    }

    /// `outage` holds the reason why Nodes cannot be read, so that the timeout is not repeated for each node.
    async fn poll_for_verdict(
        &mut self,
        operation: &Operation,
        outage: &OnceCell<String>,
    ) -> (Diagnosis, Option<NodeInfo>) {
        let cluster = &operation.cluster;
        let change = &self.change;
        let start_timeout = operation.policy.timings.start_timeout;
        let mut check = HealthCheck::new(self.known, start_timeout);
        let clock = Instant::now();
        let mut seen = None;
        let mut polls = 0;
        let verdict = loop {
            if let Some(error) = outage.get() {
                break Diagnosis::Unread(error.clone());
            }
            let step = match cluster.node_if_any(&change.node).await {
                Ok(Some(node)) if is_last_change(&node, change) => {
                    let sample = seen.insert(NodeSample::at(cluster, node).await);
                    match check.step(sample, clock.elapsed()) {
                        Action::AskSystemd => {
                            let limit = SHORTEST_POD_WAIT.max(start_timeout / 3);
                            match ask_systemd(operation, &sample.node, &change.terms, limit).await {
                                // The node no longer has the values, so its health proves nothing.
                                Ok(Restarts { is_reverted: true, .. }) => Action::Finish(Diagnosis::Unknown(
                                    "someone else has reverted the change on the node".to_owned(),
                                )),
                                restarts => check
                                    .add_restart_count(
                                        sample,
                                        restarts.map(|it| it.automatic),
                                        clock.elapsed(),
                                    )
                                    .map_or(Action::AskSystemd, Action::Finish),
                            }
                        }
                        step => step,
                    }
                }
                Ok(_) => Action::Finish(Diagnosis::Gone),
                Err(error) => {
                    let step = check.miss(&error, clock.elapsed());
                    if step != Action::LookAgain {
                        outage.get_or_init(|| error.to_string());
                    }
                    step
                }
            };
            if let Action::Finish(verdict) = step {
                break verdict;
            }
            if polls == 1 {
                operation.observer.notice(&format!("checking whether {} is still healthy", change.node));
            }
            if (polls % POLLS_PER_EVENT_LIST == 0 || step == Action::AskSystemd)
                && let Ok(announced) = cluster.announced_starts(&change.node).await
            {
                check.count_starts(announced);
            }
            polls += 1;
            sleep(POLL).await;
        };
        self.known = check.known;
        // Another run may have started on the node during the last reading, and caused what that reading saw.
        if matches!(verdict, Diagnosis::Failed(_) | Diagnosis::Unknown(_))
            && cluster.node(&change.node).await.is_ok_and(|node| !is_last_change(&node, change))
        {
            return (Diagnosis::Gone, None);
        }
        (verdict, seen.map(|sample| sample.node))
    }
}

fn is_last_change(node: &NodeInfo, change: &Summary) -> bool {
    Summary::on(node).is_some_and(|last| last.terms.operation == change.terms.operation)
}

async fn ask_systemd(
    operation: &Operation,
    node: &NodeInfo,
    terms: &Terms,
    limit: Duration,
) -> Result<Restarts, String> {
    match timeout(limit, node::restarts(&operation.debug_pods, node, terms)).await {
        Ok(answer) => answer.map_err(|error| error.to_string()),
        Err(_) => {
            operation.debug_pods.delete_on(|name| name == node.name).await;
            Err(format!("no debug Pod answered within {limit:?}"))
        }
    }
}

impl LaterCheck {
    pub fn read_error(&self) -> Option<&str> {
        if let Diagnosis::Unread(error) = &self.verdict { Some(error) } else { None }
    }

    pub fn objection(&self, plan: &NodePlan) -> Option<Objection> {
        earlier::objection(&self.change, &self.verdict, plan)
    }

    /// The report that replaces `before`, if the node has failed or its state is unknown.
    pub fn report(&self, before: Option<&NodeReport>) -> Option<NodeReport> {
        let (outcome, reason) = match &self.verdict {
            Diagnosis::Failed(reason) => {
                (Outcome::Failed, format!("the node passed its trial, but then {reason}"))
            }
            Diagnosis::Unknown(reason) => (
                Outcome::Unknown,
                format!("the node passed its trial, but its state is now unknown: {reason}"),
            ),
            _ => return None,
        };
        let mut report = before.cloned().unwrap_or(NodeReport::new(self.node.as_ref()?, outcome, ""));
        let Ending { lost_pods, mut notes, .. } = report.ending;
        if outcome == Outcome::Unknown {
            report
                .hints
                .push(Hint::run("to check and record its state", Next::Resume(self.change.node.clone())));
        }
        if self.change.kind != Kind::Rollback && !self.change.fields.is_empty() {
            notes.push(
                "the values of this change cannot be applied to other nodes until this node recovers"
                    .to_owned(),
            );
            let release = Next::Release { operation: self.change.terms.operation.clone() };
            report.hints.push(Hint::run("if these values are not the cause", release));
        }
        report.ending = Ending { lost_pods, notes, ..Ending::new(outcome, reason) };
        let change = Some(self.change.clone());
        Some(NodeReport { change, needs_runbook: true, objections: Vec::new(), ..report })
    }
}
