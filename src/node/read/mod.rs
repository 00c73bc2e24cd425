//! Reads a node's kubelet, unit and files, usually in one exec.

mod certificate;
mod credentials;
mod environment;
mod files;
mod inputs;
mod machine;
mod observation;
mod runtime;
mod state;
mod systemd;
mod unit;

use super::error::ExecError;
use super::pod::{DebugPod, DebugPods};
use super::protocol::{Reply, Request, Script};
use super::shell::Shell;
use crate::record::node::{HostState, Machine, NodeInfo};
use observation::Observation;
pub use systemd::{mount_units, start as unit_start};

const READ: Script<'static> = Script::in_pod(concat!(
    include_str!("../scripts/read.sh"),
    include_str!("../scripts/runtime.sh"),
    include_str!("../scripts/start.sh"),
    include_str!("../scripts/credentials.sh"),
    include_str!("../scripts/machine.sh")
));

/// Starts a Pod and reads the host with its first exec. After an error the Pod is deleted.
pub async fn open(debug_pods: &DebugPods, node: &NodeInfo) -> Result<(DebugPod, HostState), ExecError> {
    let (pod, reply) = debug_pods.open(node, &Request::new(READ, &[])).await?;
    match complete(&pod, node, reply).await {
        Ok(host) => {
            let host = with_server_confirmed(&pod, host).await;
            Ok((pod, host))
        }
        Err(error) => {
            pod.delete().await;
            Err(error)
        }
    }
}

/// `node` gives the version of the running kubelet.
pub async fn read_host(pod: &DebugPod, node: &NodeInfo) -> Result<HostState, ExecError> {
    Ok(with_server_confirmed(pod, run_reading(pod, node).await?).await)
}

/// A connection shows only an address. The server's certificate must also be valid for the name in the kubeconfig.
async fn with_server_confirmed(pod: &DebugPod, mut host: HostState) -> HostState {
    let inputs = host.facts.machine.as_mut().and_then(|machine| machine.inputs.as_mut());
    let contexts = inputs.map(credentials::changed_and_connected).unwrap_or_default();
    if !contexts.is_empty() {
        let used = pod.servers_of_kubelet().await.unwrap_or_default();
        contexts.into_iter().for_each(|context| credentials::confirm_name(context, &used));
    }
    host
}

async fn run_reading(shell: &impl Shell, node: &NodeInfo) -> Result<HostState, ExecError> {
    complete(shell, node, shell.run(&Request::new(READ, &[]), shell.limits().script).await?).await
}

/// Reads the machine again, including the paths that `fields` name. Each is a field's name and value.
pub async fn read_machine(shell: &impl Shell, fields: &[(&str, String)]) -> Result<Machine, ExecError> {
    let lines: String = fields.iter().map(|(name, value)| format!("{name} {value}\n")).collect();
    let reply =
        shell.run(&Request::new(READ, &[("wishes", lines.as_bytes())]), shell.limits().script).await?;
    Ok(machine::of(&reply))
}

/// The script reads the running kubelet's paths. If the next start would use other paths or
/// another binary, a second exec reads those.
async fn complete(shell: &impl Shell, node: &NodeInfo, reply: Reply) -> Result<HostState, ExecError> {
    let mut observation = Observation::of(&reply).map_err(ExecError::Unsupported)?;
    if let Some(paths) = observation.still_to_read() {
        let seconds = shell.limits().program_seconds();
        let inputs = [
            ("config", &paths.config),
            ("config-dir", &paths.config_dir),
            ("binary", &paths.binary),
            ("seconds", &seconds),
        ];
        let request = Request::new(READ, &inputs.map(|(name, path)| (name, path.as_bytes())));
        observation = Observation::of(&shell.run(&request, shell.limits().script).await?)
            .map_err(ExecError::Unsupported)?;
    }
    observation.into_state(&node.kubelet_version).map_err(ExecError::Unsupported)
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;
