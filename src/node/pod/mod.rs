//! The debug Pods of one run.

mod cleanup;
mod debug_pod;
mod exec;
mod manifest;
mod priority;
mod pull;
mod run_lock;
mod startup;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::{StreamExt, stream};
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::sync::{OnceCell, RwLock};
use tokio::time::{Instant, sleep};

use super::error::ExecError;
use super::protocol::{Reply, Request};
use crate::cluster::{Access, ApiError, Cluster, Failure};
use crate::record::node::NodeInfo;
pub use cleanup::{CleanedPod, CleanupResult, Scope, sweep};
pub use debug_pod::DebugPod;
use manifest::Programs;
pub use manifest::{CRITICAL_CLASS, DEFAULT_IMAGE, PodOptions, is_debug_pod};
pub use priority::free_slots;
use run_lock::RunLock;

const CONCURRENT_DELETES: usize = 64;

/// Creates and tracks debug Pods. Clones share their state. Call [`DebugPods::finish`] on every
/// exit path. It is safe to drop any future of this module before that.
#[derive(Clone)]
pub struct DebugPods {
    shared: Arc<Shared>,
    is_critical: bool,
    fails_fast: bool,
}

struct Shared {
    cluster: Cluster,
    options: PodOptions,
    run: RunLock,
    admission: OnceCell<Result<(), ExecError>>,
    /// Read-locked while a Pod is being created, so that its deletion cannot come first.
    creating: Arc<RwLock<()>>,
    pods: Mutex<BTreeMap<String, Tracked>>,
}

struct Tracked {
    node: String,
    has_run: bool,
    /// Whether the latest exec got no answer from the kubelet.
    kubelet_unreachable: bool,
    deleted: bool,
}

/// A Pod that may still be running after the plugin tried to delete it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the debug Pod {namespace}/{pod} may still be running on {node}: {reason}")]
pub struct RemainingPod {
    namespace: String,
    pod: String,
    node: String,
    reason: String,
    pub deleted: bool,
}

impl DebugPods {
    pub fn new(cluster: &Cluster, options: PodOptions) -> Self {
        let shared = Shared {
            cluster: cluster.clone(),
            options,
            run: RunLock::new(),
            admission: OnceCell::new(),
            creating: Arc::default(),
            pods: Mutex::default(),
        };
        Self { shared: Arc::new(shared), is_critical: false, fails_fast: false }
    }

    /// Fails at the first error, instead of waiting for the kubelet to retry or for quota to become free.
    pub fn fail_fast(&self) -> Self {
        Self { fails_fast: true, ..self.clone() }
    }

    /// The ID that labels this run's Pods. It sorts by time and is valid in ConfigMap and systemd unit names.
    pub fn run_id(&self) -> &str {
        self.shared.run.id()
    }

    /// Whether RBAC and admission allow debug Pods. The server is asked once, with a dry run.
    pub async fn admission(&self, node: &NodeInfo) -> Result<(), ExecError> {
        let Shared { cluster, admission, .. } = &*self.shared;
        let ask = || async {
            let manifest = self.manifest(&manifest::pod_name(&node.name), node, Programs::Image);
            let path = format!("{}?dryRun=All", pods_path(cluster));
            let (lacking, dry_run) =
                tokio::join!(cluster.lacks(Access::DEBUG_PODS), cluster.post::<IgnoredAny>(&path, &manifest));
            match lacking {
                Ok(Some(lacking)) => Err(ExecError::Refused(lacking)),
                _ => dry_run.map(drop).map_err(creation_failure),
            }
        };
        admission.get_or_init(ask).await.clone()
    }

    /// Deletes all remaining Pods, and returns those that may still be running.
    pub async fn finish(&self) -> Vec<RemainingPod> {
        let _no_creation = self.shared.creating.write().await;
        let names: Vec<_> = self.pods().iter().map(|(name, it)| (name.clone(), it.node.clone())).collect();
        let deletions = names.into_iter().map(|(name, node)| async move {
            let reason =
                match (DebugPod { debug_pods: self.clone(), name: name.clone(), node }).remove().await {
                    Ok(()) => "it was deleted, but the kubelet did not answer the last request".to_owned(),
                    Err(error) => format!("it could not be deleted ({error})"),
                };
            let Tracked { node, deleted, .. } = self.pods().remove(&name)?;
            Some(RemainingPod {
                namespace: self.shared.cluster.namespace().to_owned(),
                pod: name,
                node,
                reason,
                deleted,
            })
        });
        let ends: Vec<_> = stream::iter(deletions).buffered(CONCURRENT_DELETES).collect().await;
        let leftovers: Vec<_> = ends.into_iter().flatten().collect();
        if leftovers.iter().all(|leftover| leftover.deleted) {
            self.shared.run.release();
        }
        leftovers
    }

    /// Deletes every Pod on these nodes, even if its start was interrupted or an earlier deletion failed.
    pub async fn delete_on(&self, is_selected: impl Fn(&str) -> bool) {
        drop(self.shared.creating.write().await);
        let pods: Vec<_> = (self.pods().iter().filter(|(_, it)| is_selected(&it.node)))
            .map(|(name, it)| DebugPod {
                debug_pods: self.clone(),
                name: name.clone(),
                node: it.node.clone(),
            })
            .collect();
        stream::iter(pods)
            .for_each_concurrent(CONCURRENT_DELETES, |pod| async move { pod.delete().await })
            .await;
    }

    /// Creates a Pod and returns it with its reply to the first request.
    pub(super) async fn open(
        &self,
        node: &NodeInfo,
        request: &Request,
    ) -> Result<(DebugPod, Reply), ExecError> {
        if let Some(reason) = manifest::unsupported(node) {
            return Err(ExecError::Unsupported(reason));
        }
        // Any other failure may be temporary. If it is not, creating the Pod reports it.
        if let Err(refusal @ ExecError::Refused(_)) = self.admission(node).await {
            return Err(refusal);
        }
        match self.open_with_priority(node, request, Programs::Image).await {
            Err(ExecError::ImagePull(cause)) => {
                let fallback = match self.fallback_image(node).await {
                    Ok(image) => {
                        (self.open_with_priority(node, request, Programs::Host { image: &image }).await)
                            .map_err(|error| pull::explain_fallback(&image, &error, node.version()))
                    }
                    Err(reason) => Err(reason),
                };
                let fix = "use --image, --image-pull-secret or --fallback-image";
                fallback.map_err(|reason| ExecError::ImagePull(format!("{cause}; {reason}; {fix}")))
            }
            opened => opened,
        }
    }

    async fn open_with(
        &self,
        node: &NodeInfo,
        request: &Request,
        programs: Programs<'_>,
    ) -> Result<(DebugPod, Reply), ExecError> {
        let pod = DebugPod {
            debug_pods: self.clone(),
            name: manifest::pod_name(&node.name),
            node: node.name.clone(),
        };
        let started = async {
            let requested_at = Instant::now();
            self.create(&pod.name, node, programs).await?;
            pod.first_exec(requested_at, request, self.shared.options.limits.script).await
        };
        match started.await {
            Ok(reply) => Ok((pod, reply)),
            Err(error) => {
                pod.delete().await;
                Err(error)
            }
        }
    }

    async fn create(&self, name: &str, node: &NodeInfo, programs: Programs<'_>) -> Result<(), ExecError> {
        self.shared.run.hold();
        let tracked =
            Tracked { node: node.name.clone(), has_run: false, kubelet_unreachable: false, deleted: false };
        self.pods().insert(name.to_owned(), tracked);
        let retry_until = Instant::now() + self.shared.options.start_timeout;
        loop {
            let in_flight = self.shared.creating.clone().read_owned().await;
            let (cluster, manifest) = (self.shared.cluster.clone(), self.manifest(name, node, programs));
            // A separate task finishes even if the caller is interrupted.
            let creation = tokio::spawn(async move {
                let _in_flight = in_flight;
                cluster.post::<IgnoredAny>(&pods_path(&cluster), &manifest).await
            });
            match creation.await.map_err(|cause| ExecError::Runtime(cause.to_string()))? {
                Ok(_) => return Ok(()),
                // The dry run passed, so the quota has room again once the other debug Pods are gone. That dry run
                // says nothing about a quota for critical Pods.
                Err(error)
                    if matches!(error.failure, Failure::Conflict | Failure::Quota)
                        && Instant::now() < retry_until
                        && !self.fails_fast
                        && !(self.is_critical && error.failure == Failure::Quota) =>
                {
                    sleep(Duration::from_millis(fastrand::u64(500..1500))).await;
                }
                Err(error) if error.failure == Failure::Credentials => {
                    self.pods().remove(name);
                    return Err(error.into());
                }
                Err(error) => {
                    let is_full = self.fails_fast && error.quota_is_exactly_full();
                    return Err(match creation_failure(error.clone()) {
                        refusal @ ExecError::Refused(_) => {
                            self.pods().remove(name);
                            if is_full { ExecError::QuotaFull(error.message) } else { refusal }
                        }
                        failure => failure,
                    });
                }
            }
        }
    }

    async fn fallback_image(&self, node: &NodeInfo) -> Result<String, String> {
        if let Some(image) = &self.shared.options.fallback_image {
            return Ok(image.clone());
        }
        let node: Value = (self.shared.cluster.get(&format!("/api/v1/nodes/{}", node.name)).await)
            .map_err(|error| format!("the node's list of images could not be read ({error})"))?;
        let images = node["status"]["images"].as_array().into_iter().flatten();
        let names = images.filter_map(|image| image["names"].as_array()).flatten();
        let not_listed = "the Node lists no pause image to use instead (it lists only its largest images)";
        Ok(manifest::pause_image(names.filter_map(Value::as_str)).ok_or(not_listed)?.to_owned())
    }

    fn manifest(&self, name: &str, node: &NodeInfo, programs: Programs<'_>) -> Value {
        let mut options = self.shared.options.clone();
        options.priority_class =
            self.is_critical.then(|| CRITICAL_CLASS.to_owned()).or(options.priority_class);
        manifest::manifest(name, self.shared.run.id(), node, &options, programs)
    }

    fn pods(&self) -> MutexGuard<'_, BTreeMap<String, Tracked>> {
        self.shared.pods.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn pods_path(cluster: &Cluster) -> String {
    format!("/api/v1/namespaces/{}/pods", cluster.namespace())
}

async fn delete_now(cluster: &Cluster, pod_path: &str) -> Result<(), ApiError> {
    match cluster.delete(&format!("{pod_path}?gracePeriodSeconds=0")).await {
        Err(error) if error.failure != Failure::NotFound => Err(error),
        _ => Ok(()),
    }
}

fn creation_failure(error: ApiError) -> ExecError {
    match error.failure {
        Failure::Unreachable | Failure::TimedOut | Failure::Busy(_) => error.into(),
        Failure::Credentials | Failure::Unauthorized => error.into(),
        _ => {
            // Drop the Pod's random name, so that the reason is the same for every node.
            let cause =
                error.message.split_once("is forbidden: ").map_or(&*error.message, |(_, cause)| cause);
            let fix = if cause.contains("PodSecurity") {
                "; use -n with a namespace labelled pod-security.kubernetes.io/enforce=privileged"
            } else if matches!(error.failure, Failure::NotFound | Failure::NamespaceTerminating) {
                "; pass --namespace with a namespace that exists"
            } else {
                ""
            };
            ExecError::Refused(format!("the debug Pod was refused: {cause}{fix}"))
        }
    }
}
