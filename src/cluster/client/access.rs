//! Asks the API server what the caller may do.

use std::fmt;

use serde_json::{Value, json};

use super::{ApiError, Cluster};

/// One verb on one resource, as RBAC names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub verb: &'static str,
    /// As kubectl spells it: `pods/exec`, `leases.coordination.k8s.io`.
    pub resource: &'static str,
}

impl Access {
    pub const fn new(verb: &'static str, resource: &'static str) -> Self {
        Self { verb, resource }
    }
}

impl fmt::Display for Access {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.verb, self.resource)
    }
}

impl Cluster {
    /// Those of `wanted` that the caller lacks in `namespace`, or cluster-wide without one.
    pub async fn denied(&self, wanted: &[Access], namespace: Option<&str>) -> Result<Vec<Access>, ApiError> {
        let reviews = wanted.iter().map(|&access| async move {
            let (resource, subresource) = access.resource.split_once('/').unwrap_or((access.resource, ""));
            let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
            let review = json!({
                "apiVersion": "authorization.k8s.io/v1",
                "kind": "SelfSubjectAccessReview",
                "spec": {"resourceAttributes": {
                    "verb": access.verb, "group": group, "resource": resource, "subresource": subresource,
                    "namespace": namespace.unwrap_or_default(),
                }},
            });
            let answer: Value =
                self.post("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", &review).await?;
            Ok::<_, ApiError>((answer["status"]["allowed"] != true).then_some(access))
        });
        Ok(futures::future::try_join_all(reviews).await?.into_iter().flatten().collect())
    }
}
