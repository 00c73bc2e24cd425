//! The way to one node: a debug Pod that is replaced when it goes, and the reads of one round.

use std::collections::HashMap;
use std::time::Duration;

use futures::future::join_all;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

use super::machine::{Active, LeaseSign, PodSign, Round, Silence};
use super::operation::Operation;
use crate::cluster::{ApiError, Cluster};
use crate::node::guard::{NODE, Subject};
use crate::node::{DebugPod, DebugPods, ExecError};
use crate::record::change::Request;
use crate::record::node::{Configz, NodeInfo};
use crate::record::reading::Reading;
use crate::record::workload::{Owner, Phase, Pod};

/// Short, so that a read that hangs does not keep us from checking in with the guard.
const READ_DEADLINE: Duration = Duration::from_secs(4);

pub struct Channel {
    cluster: Cluster,
    debug_pods: DebugPods,
    node: NodeInfo,
    pod: DebugPod,
    replacement: Option<JoinHandle<Result<DebugPod, ExecError>>>,
    /// The Pods that had not failed when they were last seen, by UID.
    unharmed: HashMap<String, Pod>,
}

impl Channel {
    pub fn new(operation: &Operation, node: &NodeInfo, pod: DebugPod) -> Self {
        let (cluster, debug_pods, node) =
            (operation.cluster.clone(), operation.debug_pods.clone(), node.clone());
        Self { cluster, debug_pods, node, pod, replacement: None, unharmed: HashMap::new() }
    }

    pub fn pod(&self) -> &DebugPod {
        &self.pod
    }

    /// Gives the clock of a new series of rounds. What became of Pods before it is not its business.
    pub fn begin(&mut self) -> Instant {
        self.unharmed.clear();
        Instant::now()
    }

    /// Reads the cluster, then makes `request`.
    pub async fn round(
        &mut self,
        subject: Subject<'_>,
        request: &Request,
        compare: impl Fn(&Configz) -> Active,
        clock: Instant,
    ) -> Round {
        if self.replacement.as_ref().is_some_and(JoinHandle::is_finished) {
            self.take_replacement().await;
        }
        let (began, cluster, name) = (clock.elapsed(), &self.cluster, &self.node.name);
        let (node, lease, active, pods) = tokio::join!(
            read(cluster.node(name)),
            read(async {
                cluster.node_lease(name).await.map(|(renewed, lasts)| LeaseSign { renewed, lasts })
            }),
            read(async { cluster.configz(name).await.map(|configz| compare(&configz)) }),
            read(cluster.pods(name)),
        );
        let ours_is_gone = self.is_gone(&pods);
        let pods = match pods {
            Reading::Seen(pods) => Reading::Seen(self.signs(pods).await),
            Reading::Unknown(reason) => Reading::Unknown(reason),
        };
        tracing::debug!("{}: asking {request:?}", self.node.name);
        let host = NODE
            .request(subject, request)
            .send(&self.pod)
            .await
            .map_err(|error| silence(error, ours_is_gone));
        if host.is_err() && ours_is_gone {
            self.start_replacement();
        }
        Round { began, ended: clock.elapsed(), node, lease, active, pods, host, custom: None }
    }

    /// Outside a round. A Pod that has ended, as at its deadline, is replaced before this returns.
    pub async fn check_in(&mut self, subject: Subject<'_>) {
        let unanswered = NODE.request(subject, &Request::CheckIn).send(&self.pod).await.is_err();
        if unanswered && self.is_gone(&read(self.cluster.pods(&self.node.name)).await) {
            self.start_replacement();
        }
        self.take_replacement().await;
    }

    pub async fn close(self) {
        self.replacement.iter().for_each(JoinHandle::abort);
        self.pod.delete().await;
    }

    fn start_replacement(&mut self) {
        let (debug_pods, node) = (self.debug_pods.clone(), self.node.clone());
        self.replacement.get_or_insert_with(|| tokio::spawn(async move { debug_pods.start(&node).await }));
    }

    async fn take_replacement(&mut self) {
        let Some(task) = &mut self.replacement else { return };
        let started = task.await;
        self.replacement = None;
        if let Ok(Ok(pod)) = started {
            std::mem::replace(&mut self.pod, pod).delete().await;
        }
    }

    /// A kubelet that has just started disowns Pods for a moment, so only the Pod object can say that ours is gone.
    fn is_gone(&self, pods: &Reading<Vec<Pod>>) -> bool {
        let is_ours =
            |pod: &Pod| pod.owner == Owner::Plugin && pod.name == self.pod.name() && !pod.finished();
        pods.seen().is_some_and(|pods| !pods.iter().any(is_ours))
    }

    async fn signs(&mut self, mut pods: Vec<Pod>) -> Vec<PodSign> {
        pods.retain(|pod| pod.owner != Owner::Plugin);
        let mut signs: Vec<_> = pods.iter().map(PodSign::of).collect();
        let mut departed = std::mem::take(&mut self.unharmed);
        for pod in pods {
            departed.remove(&pod.uid);
            if pod.phase != Phase::Failed {
                self.unharmed.insert(pod.uid.clone(), pod);
            }
        }
        let warnings = departed
            .values()
            .map(|pod| read(self.cluster.warnings(&self.node.name, Some((&pod.namespace, &pod.uid)))));
        for (pod, warnings) in departed.values().zip(join_all(warnings).await) {
            let sign = PodSign::of_departed(pod, warnings);
            if matches!(sign, PodSign::Unexplained(_)) {
                // So that the next round asks again.
                self.unharmed.insert(pod.uid.clone(), pod.clone());
            }
            signs.push(sign);
        }
        signs
    }
}

async fn read<T>(call: impl Future<Output = Result<T, ApiError>>) -> Reading<T> {
    match timeout(READ_DEADLINE, call).await {
        Ok(answer) => answer.into(),
        Err(_) => Reading::Unknown(format!("no answer within {READ_DEADLINE:?}")),
    }
}

fn silence(error: ExecError, pod_is_gone: bool) -> Silence {
    match error {
        ExecError::ApiUnreachable(detail) => Silence::ApiServer(detail),
        ExecError::Refused(detail) => Silence::Access(detail),
        _ if pod_is_gone => Silence::PodGone(error.to_string()),
        ExecError::KubeletRefused(detail) => Silence::KubeletRefused(detail),
        ExecError::KubeletUnreachable(detail) => Silence::Other(detail),
        _ => Silence::Other(error.to_string()),
    }
}
