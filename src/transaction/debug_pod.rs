//! The debug Pod on one node. It is replaced when it is gone, and to prove that a new Pod can start.

use std::time::Duration;

use futures::future::OptionFuture;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::machine::{DebugPodSign, FailedStart};
use crate::node::guard::NODE;
use crate::node::{DebugPod, DebugPods, ExecError, free_slots};
use crate::record::node::NodeInfo;
use crate::record::workload::{Owner, Phase, Pod};

/// The pause after a failure that the node did not cause. An immediate retry would fail in the same way.
const RETRY: Duration = Duration::from_secs(1);

type Attempt = (Instant, Result<DebugPod, ExecError>);

pub struct CurrentPod {
    debug_pods: DebugPods,
    node: NodeInfo,
    pod: DebugPod,
    /// No later than the creation of `pod`.
    requested_at: Instant,
    replacement: Option<JoinHandle<Attempt>>,
    /// The last two replacement Pods that failed to start, newest first.
    failures: Vec<(Instant, ExecError)>,
    /// From the last list of the node's Pods. `None` if that list could not be read.
    listed: Option<PodListing>,
}

#[derive(Clone, Copy)]
struct PodListing {
    /// `None` if the debug Pod has ended or is gone.
    phase: Option<Phase>,
    free_slots: Option<i64>,
}

impl CurrentPod {
    pub fn new(debug_pods: &DebugPods, node: &NodeInfo, pod: DebugPod, requested_at: Instant) -> Self {
        Self {
            debug_pods: debug_pods.clone(),
            node: node.clone(),
            pod,
            requested_at,
            replacement: None,
            failures: Vec::new(),
            listed: None,
        }
    }

    pub fn get(&self) -> &DebugPod {
        &self.pod
    }

    pub fn observe(&mut self, node: Option<&NodeInfo>, pods: Option<&Vec<Pod>>) {
        // A replacement's priority depends on the pressure and the Pod limit that the node has now.
        if let Some(node) = node {
            self.node.clone_from(node);
        }
        let is_this_pod =
            |pod: &&Pod| pod.owner == Owner::Plugin && pod.name == self.pod.name() && !pod.finished();
        self.listed = pods.map(|pods| PodListing {
            phase: pods.iter().find(is_this_pod).map(|pod| pod.phase),
            free_slots: node.and_then(|node| free_slots(node, pods)),
        });
    }

    /// Only the Pod object can show this: a kubelet that has just started briefly does not know its Pods.
    pub fn is_gone(&self) -> bool {
        self.listed.is_some_and(|listed| listed.phase.is_none())
    }

    pub fn sign(&self) -> DebugPodSign {
        // A single failure may be a coincidence, so the node is blamed only after two.
        let twice = self.failures.get(1).filter(|_| self.failures.iter().all(|it| it.1.is_caused_by_node()));
        let failed_start = self.failures.first().map(|last| FailedStart {
            age: twice.unwrap_or(last).0.elapsed(),
            cause: last.1.to_string(),
            is_caused_by_node: twice.is_some(),
        });
        let is_reported = self.listed.is_some_and(|listed| listed.phase == Some(Phase::Running));
        DebugPodSign { age: self.requested_at.elapsed(), is_reported, failed_start }
    }

    /// Starts a replacement, unless one is starting. If no slot or quota is free, deletes this Pod first.
    pub async fn renew(&mut self) {
        let Some(listed) = self.listed.filter(|_| self.replacement.is_none()) else { return };
        let quota_is_full = matches!(self.failures.first(), Some((_, ExecError::QuotaFull(_))));
        let deletes_old_first = listed.phase.is_some() && (listed.free_slots == Some(0) || quota_is_full);
        if deletes_old_first {
            self.pod.delete_and_wait().await;
        }
        let debug_pods = self.debug_pods.fail_fast();
        let pauses = self.failures.first().is_some_and(|(_, error)| !error.is_caused_by_node());
        let node = self.node.clone();
        self.replacement = Some(tokio::spawn(async move {
            sleep(if pauses { RETRY } else { Duration::ZERO }).await;
            (Instant::now(), start(&debug_pods, &node).await)
        }));
        if deletes_old_first {
            self.await_successor().await;
        }
    }

    pub async fn adopt_successor(&mut self) {
        if self.replacement.as_ref().is_some_and(JoinHandle::is_finished) {
            self.await_successor().await;
        }
    }

    /// Returns whether a replacement is now in use. It is safe to cancel.
    pub async fn await_successor(&mut self) -> bool {
        let Some(task) = &mut self.replacement else { return false };
        let attempt = task.await;
        self.replacement = None;
        match attempt {
            Ok((requested_at, Ok(pod))) => {
                (self.requested_at, self.failures) = (requested_at, Vec::new());
                let old = std::mem::replace(&mut self.pod, pod);
                tokio::spawn(async move { old.delete().await });
                return true;
            }
            Ok((requested_at, Err(error))) => {
                tracing::debug!("{}: a new Pod did not start: {error}", self.node.name);
                self.failures.insert(0, (requested_at, error));
                self.failures.truncate(2);
            }
            Err(_) => {}
        }
        false
    }

    /// No replacement starts after this call, even if the returned future runs later in another task.
    pub fn delete(self) -> impl Future<Output = ()> {
        self.replacement.iter().for_each(JoinHandle::abort);
        async move {
            // Until the aborted task has stopped, it may still create a Pod.
            OptionFuture::from(self.replacement).await;
            self.debug_pods.delete_on(|node| node == self.node.name).await;
        }
    }
}

/// Starts a Pod and reads the history through it, which is the first thing that a rollback would do.
async fn start(debug_pods: &DebugPods, node: &NodeInfo) -> Result<DebugPod, ExecError> {
    NODE.history().send_first(debug_pods, node).await.map(|(pod, _)| pod)
}
