//! Reads a node's kubelet, unit and files, as a rule in one exec.

mod observation;
mod systemd;

use super::{DebugPod, ExecError, Executor, QUICK_EXEC, Reply, Request, Script};
use crate::record::node::{HostState, NodeInfo};
use observation::{Observation, Paths};

const READ: Script<'static> = Script::in_pod(include_str!("read.sh"));

impl Executor {
    /// Starts a Pod and reads the host with its first exec. After an error the Pod is deleted.
    pub async fn read(&self, node: &NodeInfo) -> Result<(DebugPod, HostState), ExecError> {
        let (pod, reply) = self.open(node, &Request::new(READ, &[])).await?;
        match pod.complete(node, reply).await {
            Ok(host) => Ok((pod, host)),
            Err(error) => {
                pod.delete().await;
                Err(error)
            }
        }
    }
}

impl DebugPod {
    /// `node` tells the version of the kubelet that runs.
    pub async fn read_host(&self, node: &NodeInfo) -> Result<HostState, ExecError> {
        self.complete(node, self.exec(READ, &[], QUICK_EXEC).await?).await
    }

    /// The script looks where the running kubelet does. If the next one would look elsewhere, or
    /// is another binary, that takes a second exec.
    async fn complete(&self, node: &NodeInfo, reply: Reply) -> Result<HostState, ExecError> {
        let mut observation = Observation::of(&reply).map_err(ExecError::Unsupported)?;
        if let Some(paths) = observation.still_to_read() {
            let reply = self.exec(READ, &inputs(&paths), QUICK_EXEC).await?;
            observation = Observation::of(&reply).map_err(ExecError::Unsupported)?;
        }
        observation.into_state(&node.kubelet_version).map_err(ExecError::Unsupported)
    }
}

fn inputs(paths: &Paths) -> [super::Input<'_>; 3] {
    [
        ("config", paths.config.as_bytes()),
        ("config-dir", paths.config_dir.as_bytes()),
        ("binary", paths.binary.as_bytes()),
    ]
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;
