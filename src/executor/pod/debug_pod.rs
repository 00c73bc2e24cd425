//! One debug Pod.

use std::time::Duration;

use tokio::time::timeout;

use super::{ExecError, Executor, Input, Reply, Request, Script, delete_now, exec, pods_path};
use crate::cluster::client::ApiError;

/// A privileged Pod on one node. Dropping it leaves its deletion to [`Executor::finish`].
#[derive(Clone)]
pub struct DebugPod {
    pub(super) executor: Executor,
    pub(super) name: String,
}

impl DebugPod {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Runs `script` over a new connection. A status other than 0 is a reply, not an error.
    pub async fn exec(
        &self,
        script: Script<'_>,
        inputs: &[Input<'_>],
        deadline: Duration,
    ) -> Result<Reply, ExecError> {
        self.run(&Request::new(script, inputs), deadline).await
    }

    /// Never waits for the kubelet. If it fails, [`Executor::finish`] tries again and reports.
    pub async fn delete(&self) {
        let _ = self.remove().await;
    }

    pub(super) async fn run(&self, request: &Request, deadline: Duration) -> Result<Reply, ExecError> {
        let end = timeout(deadline, exec::exec(&self.executor.shared.cluster, &self.path(), request)).await;
        let end = end.unwrap_or(Err(ExecError::TimedOut(deadline)));
        if let Some(tracked) = self.executor.pods().get_mut(&self.name) {
            tracked.has_run |= end.is_ok();
            tracked.cut_off = matches!(end, Err(ExecError::KubeletUnreachable(_) | ExecError::TimedOut(_)));
        }
        end
    }

    /// Deletes the object, and forgets the Pod unless its container may have outlived that.
    pub(super) async fn remove(&self) -> Result<(), ApiError> {
        if self.executor.pods().get(&self.name).is_some_and(|tracked| !tracked.deleted) {
            delete_now(&self.executor.shared.cluster, &self.path()).await?;
        }
        let mut pods = self.executor.pods();
        match pods.get_mut(&self.name) {
            Some(tracked) if tracked.has_run && tracked.cut_off => tracked.deleted = true,
            _ => drop(pods.remove(&self.name)),
        }
        Ok(())
    }

    pub(super) fn path(&self) -> String {
        format!("{}/{}", pods_path(&self.executor.shared.cluster), self.name)
    }
}
