//! Our Pod on one node. Another takes its place when it goes, and to show that a new Pod can start.

use std::time::Duration;

use futures::future::OptionFuture;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::machine::{FailedStart, OwnPodSign};
use crate::node::guard::NODE;
use crate::node::{DebugPod, DebugPods, ExecError};
use crate::plan::free_slots;
use crate::record::node::NodeInfo;
use crate::record::workload::{Owner, Phase, Pod};

/// Before another try at what is not the node's doing, and so will not change soon.
const RETRY: Duration = Duration::from_secs(1);

type Attempt = (Instant, Result<DebugPod, ExecError>);

pub struct OwnPod {
    debug_pods: DebugPods,
    node: NodeInfo,
    pod: DebugPod,
    /// No later than its creation.
    asked: Instant,
    successor: Option<JoinHandle<Attempt>>,
    /// The last two successors, if they did not start. Newest first.
    failures: Vec<(Instant, ExecError)>,
    is_under_pressure: bool,
    /// By the last look at the node's Pods, if that told.
    listed: Option<Listed>,
}

#[derive(Clone, Copy)]
struct Listed {
    /// `None` once it has ended or is gone.
    phase: Option<Phase>,
    free_slots: Option<i64>,
}

impl OwnPod {
    pub fn new(debug_pods: &DebugPods, node: &NodeInfo, pod: DebugPod, asked: Instant) -> Self {
        let (debug_pods, node, failures) = (debug_pods.clone(), node.clone(), Vec::new());
        Self {
            debug_pods,
            node,
            pod,
            asked,
            successor: None,
            failures,
            is_under_pressure: false,
            listed: None,
        }
    }

    pub fn get(&self) -> &DebugPod {
        &self.pod
    }

    pub fn observe(&mut self, node: Option<&NodeInfo>, pods: Option<&Vec<Pod>>) {
        let is_ours =
            |pod: &&Pod| pod.owner == Owner::Plugin && pod.name == self.pod.name() && !pod.finished();
        self.listed = pods.map(|pods| Listed {
            phase: pods.iter().find(is_ours).map(|pod| pod.phase),
            free_slots: node.and_then(|node| free_slots(node, pods)),
        });
    }

    /// A kubelet that has just started disowns Pods for a moment, so only the Pod object can say this.
    pub fn is_gone(&self) -> bool {
        self.listed.is_some_and(|listed| listed.phase.is_none())
    }

    pub fn sign(&self) -> OwnPodSign {
        // One failure may be chance.
        let twice = self.failures.get(1).filter(|_| self.failures.iter().all(|it| it.1.is_the_nodes_doing()));
        let failed_start = self.failures.first().map(|last| FailedStart {
            age: twice.unwrap_or(last).0.elapsed(),
            cause: last.1.to_string(),
            is_the_nodes_doing: twice.is_some(),
        });
        let is_reported = self.listed.is_some_and(|listed| listed.phase == Some(Phase::Running));
        OwnPodSign { age: self.asked.elapsed(), is_reported, failed_start }
    }

    /// Starts a successor, unless one is starting. With no free slot or quota, this Pod makes way for it.
    pub async fn renew(&mut self) {
        let Some(listed) = self.listed.filter(|_| self.successor.is_none()) else { return };
        let quota_is_full = matches!(self.failures.first(), Some((_, ExecError::QuotaFull(_))));
        let makes_way = listed.phase.is_some() && (listed.free_slots == Some(0) || quota_is_full);
        let has_room = match makes_way {
            true => self.pod.vacate().await,
            false => listed.free_slots > Some(0),
        };
        // Without room, a critical Pod would kill another.
        let debug_pods = self.debug_pods.impatient().critical(self.is_under_pressure && has_room);
        let pauses = self.failures.first().is_some_and(|(_, error)| !error.is_the_nodes_doing());
        let node = self.node.clone();
        self.successor = Some(tokio::spawn(async move {
            sleep(if pauses { RETRY } else { Duration::ZERO }).await;
            (Instant::now(), start(&debug_pods, &node).await)
        }));
        if makes_way {
            self.await_successor().await;
        }
    }

    pub async fn adopt_successor(&mut self) {
        if self.successor.as_ref().is_some_and(JoinHandle::is_finished) {
            self.await_successor().await;
        }
    }

    /// Returns whether one has taken over. It may be cancelled.
    pub async fn await_successor(&mut self) -> bool {
        let Some(task) = &mut self.successor else { return false };
        let attempt = task.await;
        self.successor = None;
        match attempt {
            Ok((asked, Ok(pod))) => {
                (self.asked, self.failures) = (asked, Vec::new());
                let old = std::mem::replace(&mut self.pod, pod);
                tokio::spawn(async move { old.delete().await });
                return true;
            }
            Ok((asked, Err(error))) => {
                tracing::debug!("{}: a new Pod did not start: {error}", self.node.name);
                self.is_under_pressure |= matches!(error, ExecError::Pressure(_));
                self.failures.insert(0, (asked, error));
                self.failures.truncate(2);
            }
            Err(_) => {}
        }
        false
    }

    /// No successor is started from here on, even if the deletion itself is left to a task.
    pub fn delete(self) -> impl Future<Output = ()> {
        self.successor.iter().for_each(JoinHandle::abort);
        async move {
            // Until it has stopped, it may still make a Pod.
            OptionFuture::from(self.successor).await;
            self.debug_pods.delete_on(|node| node == self.node.name).await;
        }
    }
}

/// A Pod that can do what a later rollback would first ask of it.
async fn start(debug_pods: &DebugPods, node: &NodeInfo) -> Result<DebugPod, ExecError> {
    NODE.history().send_first(debug_pods, node).await.map(|(pod, _)| pod)
}
