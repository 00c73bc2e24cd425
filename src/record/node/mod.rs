//! What was seen of a node.

mod bytes;
mod host;
mod info;
#[cfg(test)]
pub mod sample;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::reading::Reading;
pub use bytes::Bytes;
pub use host::{CommandLine, Content, DropIns, HostFacts, HostFile, HostState, NextStart, Process, Unit};
pub use info::{ANNOTATION_PREFIX, Address, Condition, NodeInfo, SCALE_DOWN_DISABLED, Taint};

/// The object inside `kubeletconfig` of a node's `/configz`. Nodes that agree may share one.
pub type Configz = Arc<serde_json::Value>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeState {
    pub info: NodeInfo,
    pub host: Reading<HostState>,
    pub active: Reading<Configz>,
}
