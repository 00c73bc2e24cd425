//! One debug Pod.

use std::time::Duration;

use serde::de::IgnoredAny;
use tokio::time::{sleep, timeout};

use super::{DebugPods, delete_now, exec, pods_path};
use crate::cluster::ApiError;
use crate::node::error::ExecError;
use crate::node::limits::Limits;
use crate::node::protocol::{Reply, Request};
use crate::node::shell::Shell;

const VACATE_POLL: Duration = Duration::from_millis(200);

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

    /// Never waits for the kubelet. If it fails, [`DebugPods::finish`] tries again and reports.
    pub async fn delete(&self) {
        let _ = self.remove().await;
    }

    /// Deletes it, and gives whether the kubelet has then let go of its slot.
    pub async fn vacate(&self) -> bool {
        let (cluster, path) = (&self.debug_pods.shared.cluster, self.path());
        // With a grace period, the object goes only once the container has.
        let is_deleted = cluster.delete(&format!("{path}?gracePeriodSeconds=1")).await.is_ok();
        let gone = async {
            while !matches!(cluster.get_if_any::<IgnoredAny>(&path).await, Ok(None)) {
                sleep(VACATE_POLL).await;
            }
        };
        is_deleted && timeout(self.limits().request, gone).await.is_ok()
    }

    /// Deletes the object, and forgets the Pod unless its container may have outlived that.
    pub(super) async fn remove(&self) -> Result<(), ApiError> {
        if self.debug_pods.pods().get(&self.name).is_some_and(|tracked| !tracked.deleted) {
            delete_now(&self.debug_pods.shared.cluster, &self.path()).await?;
        }
        let mut pods = self.debug_pods.pods();
        match pods.get_mut(&self.name) {
            Some(tracked) if tracked.has_run && tracked.cut_off => tracked.deleted = true,
            _ => drop(pods.remove(&self.name)),
        }
        Ok(())
    }

    pub(super) fn path(&self) -> String {
        format!("{}/{}", pods_path(&self.debug_pods.shared.cluster), self.name)
    }
}

/// Each script goes over a new connection.
impl Shell for DebugPod {
    async fn run(&self, request: &Request, deadline: Duration) -> Result<Reply, ExecError> {
        let cluster = &self.debug_pods.shared.cluster;
        cluster.await_credentials(deadline).await?;
        let end = timeout(deadline, exec::exec(cluster, &self.path(), request)).await;
        // Some API servers dial the kubelet before they answer, so silence may be either's.
        let end = match end.unwrap_or(Err(ExecError::TimedOut(deadline))) {
            Err(error @ (ExecError::TimedOut(_) | ExecError::StreamCut(_))) => {
                Err(cluster.own_silence().await.map_or(error, ExecError::from))
            }
            Err(ExecError::KubeletUnreachable(mut cause)) => {
                cluster.explain_handshake(&self.node, &mut cause).await;
                Err(ExecError::KubeletUnreachable(cause))
            }
            end => end,
        };
        if let Some(tracked) = self.debug_pods.pods().get_mut(&self.name) {
            tracked.has_run |= end.is_ok();
            tracked.cut_off = end
                .as_ref()
                .is_err_and(|error| error.kubelet_is_silent() || matches!(error, ExecError::TimedOut(_)));
        }
        end
    }

    fn limits(&self) -> Limits {
        self.debug_pods.shared.options.limits
    }
}
