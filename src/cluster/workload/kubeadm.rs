//! The kubelet configuration that kubeadm gives every node.

use k8s_openapi::api::core::v1::ConfigMap;

use crate::cluster::client::{ApiError, Cluster, Failure};

impl Cluster {
    /// `None` on a cluster that keeps none.
    pub async fn kubeadm_kubelet_file(&self) -> Result<Option<String>, ApiError> {
        match self.get::<ConfigMap>("/api/v1/namespaces/kube-system/configmaps/kubelet-config").await {
            Ok(found) => Ok(found.data.and_then(|mut data| data.remove("kubelet"))),
            Err(error) if error.failure == Failure::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }
}
