//! The way to one node: a debug Pod that is replaced when it goes, and the reads of one round.

use std::collections::HashMap;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

use super::machine::{Active, LeaseSign, PodFailure, PodSign, Sighting, Silence, is_rejection};
use crate::cluster::client::{ApiError, Cluster};
use crate::executor::pod::{DebugPod, ExecError, Executor};
use crate::executor::transaction::{Call, History, NODE, Subject};
use crate::record::change::{FileHash, Request};
use crate::record::node::{Configz, HostState, NodeInfo};
use crate::record::reading::Reading;
use crate::record::workload::{Owner, Phase, Pod};

/// Short, so that a read that hangs does not keep us from checking in with the guard.
const READ_DEADLINE: Duration = Duration::from_secs(4);
const REQUEST_DEADLINE: Duration = Duration::from_secs(10);
/// For scripts that copy and sync files.
const WRITE_DEADLINE: Duration = Duration::from_secs(30);

pub struct Link {
    cluster: Cluster,
    executor: Executor,
    node: NodeInfo,
    pod: DebugPod,
    replacement: Option<JoinHandle<Result<DebugPod, ExecError>>>,
    /// The Pods of the last round that had not failed, by UID.
    unharmed: HashMap<String, Pod>,
}

impl Link {
    pub async fn open(
        cluster: &Cluster,
        executor: &Executor,
        node: &NodeInfo,
    ) -> Result<(Self, HostState), ExecError> {
        let (pod, host) = executor.read(node).await?;
        let (cluster, executor, node) = (cluster.clone(), executor.clone(), node.clone());
        Ok((Self { cluster, executor, node, pod, replacement: None, unharmed: HashMap::new() }, host))
    }

    pub fn node(&self) -> &NodeInfo {
        &self.node
    }

    pub fn pod(&self) -> &DebugPod {
        &self.pod
    }

    pub async fn read_host(&self) -> Result<HostState, ExecError> {
        self.pod.read_host(&self.node).await
    }

    pub async fn history(&self, files: &[&FileHash]) -> Result<History, ExecError> {
        self.send(&NODE.history(files)).await
    }

    pub async fn send<T>(&self, call: &Call<T>) -> Result<T, ExecError> {
        call.send(&self.pod, WRITE_DEADLINE).await
    }

    /// Reads the cluster, then makes `request`. `clock` is when the machine started.
    pub async fn round(
        &mut self,
        subject: Subject<'_>,
        request: &Request,
        compare: impl Fn(&Configz) -> Active,
        clock: Instant,
    ) -> Sighting {
        self.take_replacement().await;
        let (began, cluster, name) = (clock.elapsed(), &self.cluster, &self.node.name);
        let (node, lease, active, pods) = tokio::join!(
            read(cluster.node(name)),
            read(async {
                cluster.node_lease(name).await.map(|(renewed, lasts)| LeaseSign { renewed, lasts })
            }),
            read(async { cluster.configz(name).await.map(|configz| compare(&configz)) }),
            read(cluster.pods(name)),
        );
        let ours_is_gone =
            pods.seen().is_some_and(|pods| !pods.iter().any(|pod| self.is_ours_and_alive(pod)));
        let pods = match pods {
            Reading::Seen(pods) => Reading::Seen(self.signs(pods).await),
            Reading::Unknown(reason) => Reading::Unknown(reason),
        };
        let host = NODE.request(subject, request).send(&self.pod, REQUEST_DEADLINE).await.map_err(|error| {
            if ours_is_gone && self.replacement.is_none() {
                let (executor, node) = (self.executor.clone(), self.node.clone());
                self.replacement = Some(tokio::spawn(async move { executor.start(&node).await }));
            }
            silence(&error, ours_is_gone)
        });
        Sighting { began, ended: clock.elapsed(), node, lease, active, pods, host, custom: None }
    }

    pub async fn close(mut self) {
        if let Some(replacement) = self.replacement.take() {
            replacement.abort();
        }
        self.pod.delete().await;
    }

    async fn take_replacement(&mut self) {
        if let Some(finished) = self.replacement.take_if(|task| task.is_finished())
            && let Ok(Ok(pod)) = finished.await
        {
            std::mem::replace(&mut self.pod, pod).delete().await;
        }
    }

    fn is_ours_and_alive(&self, pod: &Pod) -> bool {
        pod.owner == Owner::Plugin
            && pod.name == self.pod.name()
            && !matches!(pod.phase, Phase::Failed | Phase::Succeeded)
    }

    /// A DaemonSet deletes a rejected Pod at once, so for a Pod that has gone its Events tell why.
    async fn signs(&mut self, mut pods: Vec<Pod>) -> Vec<PodSign> {
        pods.retain(|pod| pod.owner != Owner::Plugin);
        let mut signs: Vec<_> = pods.iter().map(sign).collect();
        let mut departed = std::mem::take(&mut self.unharmed);
        for pod in pods {
            departed.remove(&pod.uid);
            if pod.phase != Phase::Failed {
                self.unharmed.insert(pod.uid.clone(), pod);
            }
        }
        let warnings =
            departed.values().map(|pod| read(self.cluster.kubelet_warnings(&pod.namespace, &pod.uid)));
        for (pod, warnings) in departed.values().zip(futures::future::join_all(warnings).await) {
            let warnings = warnings.seen().into_iter().flatten().cloned();
            let failure = warnings.map(|(reason, message)| PodFailure { reason, message }).find(is_rejection);
            signs.push(PodSign { failure, ..sign(pod) });
        }
        signs
    }
}

pub fn sign(pod: &Pod) -> PodSign {
    let failure = || PodFailure { reason: pod.reason.clone(), message: pod.message.clone() };
    PodSign {
        uid: pod.uid.clone(),
        name: pod.to_string(),
        failure: (pod.phase == Phase::Failed).then(failure),
    }
}

async fn read<T>(call: impl Future<Output = Result<T, ApiError>>) -> Reading<T> {
    match timeout(READ_DEADLINE, call).await {
        Ok(answer) => answer.into(),
        Err(_) => Reading::Unknown(format!("no answer within {READ_DEADLINE:?}")),
    }
}

/// A kubelet that has just started disowns Pods for a moment, so only the Pod object can say that ours is gone.
fn silence(error: &ExecError, pod_is_gone: bool) -> Silence {
    match error {
        ExecError::ApiUnreachable(detail) => Silence::ApiServer(detail.clone()),
        ExecError::Refused(detail) => Silence::Access(detail.clone()),
        _ if pod_is_gone => Silence::PodGone(error.to_string()),
        ExecError::KubeletUnreachable(detail) if detail.contains("connection refused") => {
            Silence::KubeletRefused(detail.clone())
        }
        ExecError::KubeletUnreachable(detail) => Silence::Other(detail.clone()),
        _ => Silence::Other(error.to_string()),
    }
}
