//! Removes the Pods that killed runs left behind.

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use serde::Serialize;

use super::manifest::{MANAGED_BY, RUN_LABEL};
use super::{CONCURRENT_DELETES, delete_now, pods_path, run_lock};
use crate::cluster::{ApiError, Cluster, url_encode};

/// Allows for this machine's clock being ahead of the cluster's.
const CLOCK_MARGIN: SignedDuration = SignedDuration::from_mins(10);

#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct Swept {
    pub namespace: String,
    pub name: String,
    pub node: String,
    pub result: Fate,
    pub reason: String,
    #[serde(skip)]
    run: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Deleted,
    WouldDelete,
    Kept,
    Failed,
}

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Namespace,
    AllNamespaces,
    /// One node in our namespace, and an operation whose plugin is known to have left it.
    Node(&'a str, Option<&'a str>),
}

/// Every Pod of ours within `scope`, and what became of it.
pub async fn sweep(cluster: &Cluster, scope: Scope<'_>, dry_run: bool) -> Result<Vec<Swept>, ApiError> {
    let (pods, ended) = match scope {
        Scope::Namespace => (format!("{}?", pods_path(cluster)), None),
        Scope::AllNamespaces => ("/api/v1/pods?".to_owned(), None),
        Scope::Node(name, ended) => {
            (format!("{}?fieldSelector=spec.nodeName%3D{}&", pods_path(cluster), url_encode(name)), ended)
        }
    };
    let selector = url_encode(&format!("{}={},{RUN_LABEL}", MANAGED_BY.0, MANAGED_BY.1));
    let now = Timestamp::now();
    let found =
        cluster.list(&format!("{pods}labelSelector={selector}"), |pod| judge(pod, now, ended)).await?;
    if dry_run {
        return Ok(found);
    }
    let deletions = found.into_iter().map(|pod| async move {
        if pod.result == Fate::Kept {
            return pod;
        }
        match delete_now(cluster, &format!("/api/v1/namespaces/{}/pods/{}", pod.namespace, pod.name)).await {
            Ok(()) => Swept { result: Fate::Deleted, ..pod },
            Err(error) => Swept { result: Fate::Failed, reason: error.message, ..pod },
        }
    });
    let swept: Vec<Swept> = stream::iter(deletions).buffered(CONCURRENT_DELETES).collect().await;
    // A run that is swept from one node may have Pods on others.
    if matches!(scope, Scope::Node(..)) {
        return Ok(swept);
    }
    let unfinished: Vec<_> = swept.iter().filter(|pod| pod.result != Fate::Deleted).collect();
    for pod in swept.iter().filter(|pod| !unfinished.iter().any(|other| other.run == pod.run)) {
        run_lock::forget(&pod.run);
    }
    Ok(swept)
}

fn judge(pod: Pod, now: Timestamp, ended: Option<&str>) -> Swept {
    let (spec, status) = (pod.spec.unwrap_or_default(), pod.status.unwrap_or_default());
    let run = pod.metadata.labels.and_then(|mut labels| labels.remove(RUN_LABEL)).unwrap_or_default();
    let lifetime = spec.active_deadline_seconds.map(SignedDuration::from_secs);
    let start = status.start_time.or(pod.metadata.creation_timestamp);
    let end = start.zip(lifetime).and_then(|(start, lifetime)| start.0.checked_add(lifetime).ok());
    let (result, reason) = match run_lock::is_alive(&run).or((ended == Some(&run)).then_some(false)) {
        Some(true) => (Fate::Kept, "its run is still at work".to_owned()),
        Some(false) => (Fate::WouldDelete, "its run has ended".to_owned()),
        None if matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")) => {
            (Fate::WouldDelete, "it has stopped".to_owned())
        }
        None if end.is_some_and(|end| now.duration_since(end) > CLOCK_MARGIN) => {
            (Fate::WouldDelete, "it is past its deadline".to_owned())
        }
        None => {
            let stops = end.map(|end| format!("; it stops by itself at {end}")).unwrap_or_default();
            (Fate::Kept, format!("its run may be at work on another machine{stops}"))
        }
    };
    let (namespace, name) =
        (pod.metadata.namespace.unwrap_or_default(), pod.metadata.name.unwrap_or_default());
    Swept { namespace, name, node: spec.node_name.unwrap_or_default(), result, reason, run }
}
