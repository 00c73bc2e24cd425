//! Cordons, and keeping the autoscaler away. Each is set together with a mark, so that we undo only our own.

use k8s_openapi::api::core::v1::Node;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use crate::cluster::client::{ApiError, Cluster, Failure};
use crate::record::node::SCALE_DOWN_DISABLED;

const CORDON_MARK: &str = "kubeletcfg.io/cordoned-by";
const SCALE_DOWN_MARK: &str = "kubeletcfg.io/scale-down-disabled-by";
const MANAGER: &str = "kubeletcfg";
const ATTEMPTS: usize = 8;

impl Cluster {
    /// Returns whether the cordon is ours. One that somebody else set is left as it is.
    pub async fn cordon(&self, node: &str, operation: &str) -> Result<bool, ApiError> {
        self.amend(node, |node| {
            let patch = json!({"metadata": {"annotations": {CORDON_MARK: operation}}, "spec": {"unschedulable": true}});
            if cordoned(node) { (None, cordon_is_ours(node)) } else { (Some(patch), true) }
        })
        .await
    }

    /// The operation that cordoned the node, if the cordon is ours.
    pub async fn our_cordon(&self, node: &str) -> Result<Option<String>, ApiError> {
        self.amend(node, |node| {
            (None, node.annotations().get(CORDON_MARK).filter(|_| cordon_is_ours(node)).cloned())
        })
        .await
    }

    /// Lifts a cordon that we set, in this run or an earlier one. Returns whether there was one.
    pub async fn uncordon(&self, node: &str) -> Result<bool, ApiError> {
        self.amend(node, |node| {
            let mut patch = json!({"metadata": {"annotations": {CORDON_MARK: null}}});
            let ours = cordon_is_ours(node);
            if ours {
                patch["spec"] = json!({"unschedulable": null});
            }
            (node.annotations().contains_key(CORDON_MARK).then_some(patch), ours)
        })
        .await
    }

    /// Keeps the cluster autoscaler from removing the node, unless somebody has said either way.
    pub async fn hold_scale_down(&self, node: &str, operation: &str) -> Result<(), ApiError> {
        self.amend(node, |node| {
            let patch = json!({"metadata": {"annotations": {SCALE_DOWN_DISABLED: "true", SCALE_DOWN_MARK: operation}}});
            ((!node.annotations().contains_key(SCALE_DOWN_DISABLED)).then_some(patch), ())
        })
        .await
    }

    /// Undoes [`Self::hold_scale_down`], of this run or an earlier one.
    pub async fn allow_scale_down(&self, node: &str) -> Result<(), ApiError> {
        self.amend(node, |node| {
            let patch =
                json!({"metadata": {"annotations": {SCALE_DOWN_DISABLED: null, SCALE_DOWN_MARK: null}}});
            (node.annotations().contains_key(SCALE_DOWN_MARK).then_some(patch), ())
        })
        .await
    }

    /// Applies the patch that `decide` chooses, but only to the very Node that it saw.
    async fn amend<T>(
        &self,
        name: &str,
        decide: impl Fn(&Node) -> (Option<Value>, T),
    ) -> Result<T, ApiError> {
        let params = &PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() };
        let mut attempts = 1..ATTEMPTS;
        loop {
            let node = self.call(|client| async move { Api::<Node>::all(client).get(name).await }).await?;
            let (patch, answer) = decide(&node);
            let Some(mut patch) = patch else { return Ok(answer) };
            patch["metadata"]["resourceVersion"] = json!(node.resource_version());
            let patch = &Patch::Merge(patch);
            match self
                .call(|client| async move { Api::<Node>::all(client).patch(name, params, patch).await })
                .await
            {
                Err(error) if error.failure == Failure::Conflict && attempts.next().is_some() => {}
                result => return result.map(|_| answer),
            }
        }
    }
}

fn cordoned(node: &Node) -> bool {
    node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true))
}

/// Our mark outlives `kubectl uncordon`. If somebody has cordoned the node since, the field is theirs.
fn cordon_is_ours(node: &Node) -> bool {
    let set_by_another = node.managed_fields().iter().any(|entry| {
        let fields = entry.fields_v1.as_ref();
        entry.manager.as_deref() != Some(MANAGER)
            && fields.is_some_and(|fields| fields.0.pointer("/f:spec/f:unschedulable").is_some())
    });
    cordoned(node) && node.annotations().contains_key(CORDON_MARK) && !set_by_another
}
