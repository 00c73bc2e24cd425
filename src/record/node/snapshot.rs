//! The state of many nodes, safe to keep in a file or attach to a report.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Configz, Content, HostState, NodeInfo, NodeState, ServiceAddresses, Trouble};
use crate::kubelet::{mask_args, mask_config, mask_file};
use crate::record::reading::Reading;
use crate::record::workload::{KubeletMetrics, Workloads};

pub(super) const API_VERSION: &str = "kubeletcfg/v1";
pub(super) const KIND: &str = "Snapshot";

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    #[schemars(extend("const" = API_VERSION))]
    api_version: String,
    #[schemars(extend("const" = KIND))]
    kind: String,
    pub context: String,
    /// The names that the `cluster` setting may use for this cluster.
    pub cluster_names: Vec<String>,
    pub taken_at: Timestamp,
    #[serde(default = "not_recorded")]
    pub service_addresses: ServiceAddresses,
    #[serde(default = "no_version")]
    pub server_version: Reading<String>,
    pub nodes: Vec<Recorded>,
}

/// One node, with its secrets masked.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Recorded {
    pub info: NodeInfo,
    host: Reading<HostState>,
    active: Reading<Configz>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    trouble: Option<Trouble>,
    /// For the forecast. `None` if it was not requested.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workloads: Option<Workloads>,
    /// For `audit`. `None` if they were not requested, or could not be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metrics: Option<KubeletMetrics>,
}

impl Snapshot {
    pub fn new(context: &str, cluster_names: Vec<String>, taken_at: Timestamp, nodes: Vec<Recorded>) -> Self {
        Self {
            api_version: API_VERSION.to_owned(),
            kind: KIND.to_owned(),
            context: context.to_owned(),
            cluster_names,
            taken_at,
            service_addresses: not_recorded(),
            server_version: no_version(),
            nodes,
        }
    }
}

fn no_version() -> Reading<String> {
    Reading::Unknown("the snapshot does not have the API server's version".to_owned())
}

fn not_recorded() -> ServiceAddresses {
    Reading::Unknown("the snapshot has no Services".to_owned())
}

impl Recorded {
    pub fn new(NodeState { info, mut host, mut active, trouble }: NodeState) -> Self {
        if let Reading::Seen(host) = &mut host {
            mask_host(host);
        }
        if let Reading::Seen(config) = &mut active {
            mask_config(Configz::make_mut(config));
        }
        Self { info, host, active, trouble, workloads: None, metrics: None }
    }

    pub fn into_state(self) -> NodeState {
        NodeState { info: self.info, host: self.host, active: self.active, trouble: self.trouble }
    }
}

fn mask_host(host: &mut HostState) {
    host.running.command.args = mask_args(&host.running.command.args);
    if let Reading::Seen(next) = &mut host.next {
        next.command.args = mask_args(&next.command.args);
    }
    for file in host.config.iter_mut().chain(host.drop_ins.iter_mut().flat_map(|found| &mut found.files)) {
        if let Content::Present { bytes, .. } = &mut file.content {
            let masked = mask_file(bytes);
            // A file without a secret keeps its encoding.
            if masked.contains("***") {
                *bytes = masked.into_bytes().into();
            }
        }
    }
}
