//! What the checks read beside the Node and its Pods.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Event;

use crate::cluster::client::{ApiError, Cluster, Failure, url_encode};

pub(super) const NODE_LEASES: &str = "kube-node-lease";

impl Cluster {
    /// When the kubelet last renewed its Lease, by its own clock, and how long that lasts.
    pub async fn node_lease(&self, node: &str) -> Result<(Timestamp, Duration), ApiError> {
        let path =
            format!("/apis/coordination.k8s.io/v1/namespaces/{NODE_LEASES}/leases/{}", url_encode(node));
        let spec = self.get::<Lease>(&path).await?.spec.unwrap_or_default();
        let lasts = spec.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok());
        (spec.renew_time.map(|time| time.0).zip(lasts.map(Duration::from_secs)))
            .ok_or_else(|| ApiError::new(Failure::Other, "the node's Lease has never been renewed"))
    }

    /// The reason and message of each warning that the kubelet gave about a Pod, which may be gone.
    pub async fn kubelet_warnings(
        &self,
        namespace: &str,
        uid: &str,
    ) -> Result<Vec<(String, String)>, ApiError> {
        let fields = url_encode(&format!("involvedObject.uid={uid},type=Warning,source=kubelet"));
        let path = format!("/api/v1/namespaces/{}/events?fieldSelector={fields}", url_encode(namespace));
        self.list(&path, |event: Event| (event.reason.unwrap_or_default(), event.message.unwrap_or_default()))
            .await
    }
}
