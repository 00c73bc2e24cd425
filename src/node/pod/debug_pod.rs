//! One debug Pod.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::de::IgnoredAny;
use tokio::time::{sleep, timeout};

use super::{DebugPods, delete_now, exec, pods_path};
use crate::cluster::ApiError;
use crate::node::error::ExecError;
use crate::node::limits::Limits;
use crate::node::protocol::{Reply, Request};
use crate::node::shell::Shell;

const DELETION_POLL_INTERVAL: Duration = Duration::from_millis(200);

/// A privileged Pod on one node. Dropping it leaves its deletion to [`DebugPods::finish`].
#[derive(Clone)]
pub struct DebugPod {
    pub(super) debug_pods: DebugPods,
    pub(super) name: String,
    pub(super) node: String,
}

impl DebugPod {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it was made critical because the node is under pressure.
    pub fn is_critical(&self) -> bool {
        self.debug_pods.is_critical
    }

    pub async fn servers_of_kubelet(&self) -> Result<BTreeSet<String>, ApiError> {
        self.debug_pods.shared.cluster.servers_of_kubelet(&self.node).await
    }

    /// Does not wait for the kubelet. After a failure, [`DebugPods::finish`] retries and reports it.
    pub async fn delete(&self) {
        let _ = self.remove().await;
    }

    /// Deletes the Pod, and waits a limited time for the kubelet to free its Pod slot.
    pub async fn delete_and_wait(&self) {
        let (cluster, path) = (&self.debug_pods.shared.cluster, self.path());
        // With a grace period, the object is removed only after the container has stopped.
        let is_deleted = cluster.delete(&format!("{path}?gracePeriodSeconds=1")).await.is_ok();
        let gone = async {
            while !matches!(cluster.get_if_any::<IgnoredAny>(&path).await, Ok(None)) {
                sleep(DELETION_POLL_INTERVAL).await;
            }
        };
        if is_deleted {
            let _ = timeout(self.limits().request, gone).await;
        }
    }

    /// Deletes the object. The Pod stays tracked only if its container may still be running.
    pub(super) async fn remove(&self) -> Result<(), ApiError> {
        if self.debug_pods.pods().get(&self.name).is_some_and(|tracked| !tracked.deleted) {
            delete_now(&self.debug_pods.shared.cluster, &self.path()).await?;
        }
        let mut pods = self.debug_pods.pods();
        match pods.get_mut(&self.name) {
            Some(tracked) if tracked.has_run && tracked.kubelet_unreachable => tracked.deleted = true,
            _ => drop(pods.remove(&self.name)),
        }
        Ok(())
    }

    pub(super) fn path(&self) -> String {
        format!("{}/{}", pods_path(&self.debug_pods.shared.cluster), self.name)
    }
}

/// Each script uses a new connection.
impl Shell for DebugPod {
    async fn run(&self, request: &Request, deadline: Duration) -> Result<Reply, ExecError> {
        let cluster = &self.debug_pods.shared.cluster;
        cluster.await_credentials(deadline).await?;
        let end = timeout(deadline, exec::exec(cluster, &self.path(), request)).await;
        // Some API servers connect to the kubelet before they answer, so either of them may be the cause.
        let end = match end.unwrap_or(Err(ExecError::TimedOut(deadline))) {
            Err(error @ (ExecError::TimedOut(_) | ExecError::StreamInterrupted(_))) => {
                Err(cluster.api_server_error().await.map_or(error, ExecError::from))
            }
            Err(ExecError::KubeletUnreachable(mut cause)) => {
                cluster.explain_handshake(&self.node, &mut cause).await;
                Err(ExecError::KubeletUnreachable(cause))
            }
            end => end,
        };
        if let Some(tracked) = self.debug_pods.pods().get_mut(&self.name) {
            tracked.has_run |= end.is_ok();
            tracked.kubelet_unreachable = end.as_ref().is_err_and(|error| {
                error.kubelet_is_unreachable() || matches!(error, ExecError::TimedOut(_))
            });
        }
        end
    }

    fn limits(&self) -> Limits {
        self.debug_pods.shared.options.limits
    }
}
