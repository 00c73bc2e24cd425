//! What operations leave in the cluster, so that anybody can find them without a Pod.

mod config_maps;
mod node;
mod signs;

use serde_json::{Value, json};

use super::client::{Access, ApiError, Cluster};
use crate::error::{Error, Result};
pub use node::last_change;

const CLUSTER_ACCESS: [Access; 3] =
    [Access::new("patch", "nodes"), Access::new("get", "nodes/proxy"), Access::new("list", "pods")];
const NAMESPACE_ACCESS: [Access; 3] = [
    Access::new("get", "configmaps"),
    Access::new("create", "configmaps"),
    Access::new("patch", "configmaps"),
];
const LEASE_ACCESS: [Access; 1] = [Access::new("get", "leases.coordination.k8s.io")];

impl Cluster {
    /// The user that the API server takes us for.
    pub async fn user_name(&self) -> Result<String, ApiError> {
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
        let answer: Value = self.post("/apis/authentication.k8s.io/v1/selfsubjectreviews", &review).await?;
        Ok(answer["status"]["userInfo"]["username"].as_str().unwrap_or("unknown").to_owned())
    }

    /// Fails if a change could be started but then not verified or recorded.
    pub async fn require_access_to_change(&self) -> Result<()> {
        let (cluster_wide, in_namespace, leases) = tokio::try_join!(
            self.denied(&CLUSTER_ACCESS, None),
            self.denied(&NAMESPACE_ACCESS, Some(self.namespace())),
            self.denied(&LEASE_ACCESS, Some(signs::NODE_LEASES)),
        )?;
        let places = [
            (cluster_wide, None),
            (in_namespace, Some(self.namespace())),
            (leases, Some(signs::NODE_LEASES)),
        ];
        let missing: Vec<_> = (places.iter())
            .flat_map(|(denied, namespace)| {
                let place = namespace.map(|name| format!(" in namespace {name}")).unwrap_or_default();
                denied.iter().map(move |access| format!("{access}{place}"))
            })
            .collect();
        if missing.is_empty() {
            return Ok(());
        }
        Err(Error::new(format!(
            "a change could not be verified and recorded: you may not {}",
            missing.join(", ")
        ))
        .hint("the operator's role grants these: kubectl kubeletcfg doctor --print-manifest"))
    }
}
