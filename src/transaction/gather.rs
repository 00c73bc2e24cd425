//! Starts a debug Pod on a node, and reads the facts that a decision needs.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{OptionFuture, join_all};
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::channel::Channel;
use super::drive;
use super::operation::{Event, Operation};
use crate::cluster::Failure;
use crate::drift;
use crate::node::guard::NODE;
use crate::node::{self, CleanupResult, DebugPod, ExecError, Preflight, Scope};
use crate::plan::{self, Decision, Facts, Need, NoChange, NoPlan, NodePlan, NodeReport};
use crate::record::change::{FileHash, Kind, Summary};
use crate::record::node::{Files, HostState, NodeInfo};

const RETRY: Duration = Duration::from_secs(1);

/// Access to one node through a debug Pod, and the facts that were read from it.
pub struct Visit<'a> {
    pub operation: &'a Operation,
    pub channel: Channel,
    pub facts: Facts,
    /// Why the record of an earlier operation could not be completed.
    pub record_error: Option<String>,
    pub has_cordoned: bool,
    kind: Option<Kind>,
}

impl<'a> Visit<'a> {
    /// `kind` is `None` for a command that makes no new change.
    pub async fn open(
        operation: &'a Operation,
        node: &NodeInfo,
        kind: Option<Kind>,
    ) -> Result<Self, NoChange> {
        let opened = operation.stop.unless_stopped(Self::connect_with_retries(operation, node, kind)).await;
        opened.map_err(|reason| NoChange::not_started(node, reason))?
    }

    /// Calls `decide` until it has all the facts that it needs.
    pub async fn decide<T>(&mut self, decide: impl Fn(&Facts) -> Decision<T>) -> Result<T, NoChange> {
        loop {
            let need = match decide(&self.facts) {
                Ok(decided) => return Ok(decided),
                Err(NoPlan::NoChange(why)) => return Err(why),
                Err(NoPlan::Gather(need)) => need,
            };
            let gathered = self.operation.stop.unless_stopped(self.gather(need)).await;
            gathered.map_err(|reason| NoChange::not_started(&self.facts.info, reason))?;
        }
    }

    /// Forgets all facts, and reads the node again.
    pub async fn start_over(&mut self) -> Result<(), NoChange> {
        let info = reread_node(self.operation, &self.facts.info).await?;
        let failed = |error| NoChange::error(&info, error);
        let host = node::read_host(self.channel.pod(), &info).await.map_err(failed)?;
        self.facts = first_facts(self.operation, &self.channel, &info, host).await.map_err(failed)??;
        Ok(())
    }

    pub async fn end(self, report: NodeReport) -> NodeReport {
        let (plan, record_error) = self.close(&report).await;
        NodeReport { record_error: report.record_error.or(record_error), plan, ..report }
    }

    pub async fn leave(self, why: NoChange) -> NoChange {
        let (plan, record_error) = self.close(&why).await;
        why.with_plan(plan).or_record_error(record_error)
    }

    async fn close(self, report: &NodeReport) -> (Option<Arc<NodePlan>>, Option<String>) {
        let closed = tokio::spawn(self.channel.close());
        // After a change, the next node does not have to wait until this debug Pod is deleted.
        if report.change.is_none() {
            let _ = closed.await;
        }
        (report.plan.as_ref().map(|plan| self.operation.compact(plan)), self.record_error)
    }

    async fn connect_with_retries(
        operation: &'a Operation,
        node: &NodeInfo,
        kind: Option<Kind>,
    ) -> Result<Self, NoChange> {
        let mut deadline = None;
        loop {
            // Admission is checked early only to save time. Creating the Pod reports the result.
            let info = tokio::join!(reread_node(operation, node), operation.debug_pods.admission(node)).0?;
            let approach = plan::approach(&info, kind, operation.policy.reach, Timestamp::now());
            let is_first = deadline.is_none();
            let began = Instant::now();
            let (report, may_be_temporary) = match approach.objection {
                Some(report) => (report, true),
                None => match Self::connect(operation, &info, kind).await {
                    Ok(visit) => return visit,
                    Err(error) => {
                        (plan::out_of_reach(&info, kind, &error), plan::may_be_temporary(&info, &error))
                    }
                },
            };
            if !may_be_temporary || Instant::now() >= *deadline.get_or_insert(began + approach.patience) {
                return Err(report);
            }
            if is_first {
                operation.observer.tell(
                    &info.name,
                    Event::AwaitingNode(Summary::on(&info).filter(Summary::is_in_doubt).as_ref()),
                );
            }
            sleep(RETRY).await;
        }
    }

    async fn connect(
        operation: &'a Operation,
        info: &NodeInfo,
        kind: Option<Kind>,
    ) -> Result<Result<Self, NoChange>, ExecError> {
        let requested_at = Instant::now();
        let (pod, host) = match open_debug_pod(operation, info).await {
            Err(rejection @ (ExecError::Pressure(_) | ExecError::Full(_))) => {
                let pods = operation.cluster.pods(&info.name).await;
                return Ok(Err(plan::no_room(
                    info,
                    &rejection,
                    pods.as_deref().map_err(ToString::to_string),
                )));
            }
            opened => opened?,
        };
        if pod.is_critical() {
            let how = "using a debug Pod with critical priority, which preempts no Pod on this node";
            operation.remark(&info.name, format!("the node is under pressure; {how}"));
        }
        let channel = Channel::new(operation, info, pod, requested_at);
        // Every plan begins with /configz.
        let active = OptionFuture::from(kind.map(|_| operation.cluster.configz(&info.name)));
        let (facts, active) = tokio::join!(first_facts(operation, &channel, info, host), active);
        match facts {
            Ok(Ok(facts)) => Ok(Ok(Self {
                operation,
                channel,
                facts: Facts { active, ..facts },
                record_error: None,
                has_cordoned: false,
                kind,
            })),
            Ok(Err(report)) => channel.close().map(|()| Ok(Err(report))).await,
            Err(error) => channel.close().map(|()| Err(error)).await,
        }
    }

    async fn gather(&mut self, need: Need) {
        let operation = self.operation;
        let facts = &mut self.facts;
        let cluster = &operation.cluster;
        let name = &facts.info.name;
        match need {
            Need::Active => facts.active = Some(cluster.configz(name).await),
            Need::Workloads => {
                // An apply usually needs these next, and the operation caches them.
                let next = async {
                    tokio::join!(operation.survey.known_failures(), operation.survey.kubeadm_file())
                };
                let next = OptionFuture::from((self.kind == Some(Kind::Apply)).then_some(next));
                let (workloads, _) = tokio::join!(cluster.workloads(name), next);
                facts.workloads = Some(workloads);
            }
            Need::Failures => facts.failures = Some(operation.survey.known_failures().await),
            Need::KubeadmFile => facts.kubeadm_file = Some(operation.survey.kubeadm_file().await),
            Need::Budgets(drain) => facts.budgets = Some(cluster.drain_objections(name, &drain).await),
            Need::Baseline(unit, active, untested) => {
                let pod = self.channel.pod().clone();
                let (baseline, preflights) = tokio::join!(
                    drive::baseline(operation, &mut self.channel, facts, &unit, &active),
                    join_all(untested.iter().map(|files| preflight(&pod, facts, files))),
                );
                // The baseline may have replaced the Pod in which the preflights ran.
                if pod.name() == self.channel.pod().name() {
                    facts.preflights.extend(untested.iter().map(FileHash::of_files).zip(preflights));
                }
                facts.baseline = Some(baseline);
            }
            Need::Services => facts.services = Some(cluster.service_addresses().await),
            Need::Paths(fields) => {
                facts.further_paths = fields;
                read_candidate_paths(self.channel.pod(), facts).await;
            }
            Need::Preflight(files) => {
                let answer = preflight(self.channel.pod(), facts, &files).await;
                facts.preflights.insert(FileHash::of_files(&files), answer);
            }
        }
    }
}

/// The debug Pod of a killed run may hold the node's last Pod slot, so such Pods are deleted first.
async fn open_debug_pod(operation: &Operation, info: &NodeInfo) -> Result<(DebugPod, HostState), ExecError> {
    let opened = node::open(&operation.debug_pods, info).await;
    if matches!(opened, Err(ExecError::Pressure(_) | ExecError::Full(_)))
        && let Ok(swept) = node::sweep(&operation.cluster, Scope::Node(&info.name, None), false).await
        && swept.iter().any(|pod| pod.result == CleanupResult::Deleted)
    {
        // The kubelet frees the slot only after it has seen the deletion.
        sleep(RETRY).await;
        return node::open(&operation.debug_pods, info).await;
    }
    opened
}

/// Reads the paths that only the candidate names. A path that cannot be read is reported as not checked.
pub async fn read_candidate_paths(pod: &DebugPod, facts: &mut Facts) {
    if let Some(machine) = facts.host.facts.machine.as_mut().filter(|_| !facts.further_paths.is_empty()) {
        let further = node::read_machine(pod, &facts.further_paths).await.unwrap_or_default();
        machine.paths.extend(further.paths);
        machine.cgroups.extend(further.cgroups);
    }
}

async fn preflight(pod: &DebugPod, facts: &Facts, files: &Files) -> Preflight {
    tracing::debug!("{}: preflight", facts.info.name);
    match drift::with_files(&facts.host, files) {
        Ok(host) => node::preflight(pod, &host, files).await,
        Err(reason) => Preflight::NotChecked(reason.to_string()),
    }
}

async fn reread_node(operation: &Operation, node: &NodeInfo) -> Result<NodeInfo, NoChange> {
    operation.cluster.node(&node.name).await.map_err(|error| match error.failure {
        Failure::NotFound => NoChange::not_started(node, "the node has been deleted"),
        _ => NoChange::error(node, error),
    })
}

async fn first_facts(
    operation: &Operation,
    channel: &Channel,
    info: &NodeInfo,
    host: HostState,
) -> Result<Result<Facts, NoChange>, ExecError> {
    if let Some(finding) = plan::managed_elsewhere(info, Some(&host)) {
        return Ok(Err(NoChange::stopped_by(info, vec![finding])));
    }
    let unit = host.unit.as_ref().map_or("kubelet", |unit| &unit.name);
    let (denial, history) = NODE.probe_and_history(unit).send(channel.pod()).await?;
    let mut history = match history {
        Ok(history) => history.of_node(&info.name),
        Err(cause) => return Ok(Err(plan::unreadable_journal(info, &cause))),
    };
    if let Some(change) = plan::change_to_look_up(info, &history) {
        let record = operation.cluster.operation(&change.author.namespace, &change.terms.operation).await;
        history = plan::history_by_record(info, history, record.ok().flatten().as_ref());
    }
    Ok(Ok(Facts { denial, ..Facts::new(info.clone(), host, history) }))
}
