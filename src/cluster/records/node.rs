//! The Node's annotation and its Events.

use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde::de::IgnoredAny;
use serde_json::json;

use crate::cluster::client::{ApiError, Cluster};
use crate::record::change::{Outcome, Summary, Unreadable};
use crate::record::node::NodeInfo;

const LAST_CHANGE: &str = "kubeletcfg.io/last-change";

/// What the Node says of its last change, if it has had one.
pub fn last_change(node: &NodeInfo) -> Option<Result<Summary, Unreadable>> {
    let opened = Summary::open(node.annotations.get(LAST_CHANGE)?.as_bytes());
    // A kubelet can edit its own annotations, so they must not speak for another node.
    Some(opened.map(|mut summary| {
        summary.node.clone_from(&node.name);
        summary
    }))
}

impl Cluster {
    pub async fn annotate(&self, summary: &Summary) -> Result<(), ApiError> {
        let patch = json!({"metadata": {"annotations": {LAST_CHANGE: json!(summary).to_string()}}});
        let (patch, params) = (&Patch::Merge(patch), &PatchParams::default());
        self.call(|client| async move {
            Api::<Node>::all(client).patch_metadata(&summary.node, params, patch).await
        })
        .await
        .map(drop)
    }

    /// Shows in `kubectl describe node`.
    pub async fn announce(&self, summary: &Summary, node_uid: &str) -> Result<(), ApiError> {
        let (kind, reason) = match summary.outcome {
            None => ("Normal", "KubeletConfigChangeStarted"),
            Some(Outcome::RolledBack) => ("Warning", "KubeletConfigRolledBack"),
            Some(outcome) if outcome.needs_attention() => ("Warning", "KubeletConfigNotVerified"),
            Some(Outcome::NotStarted) => ("Normal", "KubeletConfigChangeCalledOff"),
            Some(_) => ("Normal", "KubeletConfigVerified"),
        };
        let what = format!("{} {} by {}", summary.kind, summary.terms.operation, summary.author.by);
        let message = summary.reason.as_ref().map_or(what.clone(), |reason| format!("{what}: {reason}"));
        let now = jiff::Timestamp::now();
        let event = json!({
            "metadata": {"generateName": "kubeletcfg."},
            "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": summary.node, "uid": node_uid},
            "type": kind,
            "reason": reason,
            "message": message.chars().take(1000).collect::<String>(),
            "source": {"component": "kubeletcfg"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        // The API server takes Events about a Node only in this namespace.
        self.post::<IgnoredAny>("/api/v1/namespaces/default/events", &event).await.map(drop)
    }
}
