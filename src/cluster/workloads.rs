//! A node's Pods, usage and images, as a forecast needs them.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Node;

use super::client::{Cluster, Page, url_encode};
use super::error::{ApiError, Failure};
use super::pods::{self, ListedPod};
use crate::record::reading::Reading;
use crate::record::workload::{Owner, Phase, Pod, Requested, Workloads};

/// For more nodes than this, one pass over all Pods costs the API server less than a query for each.
const FEW_NODES: usize = 20;
const CONCURRENT_NODES: usize = 16;

impl Cluster {
    /// Every Pod that is bound to this node, finished ones included.
    pub async fn pods(&self, node: &str) -> Result<Vec<Pod>, ApiError> {
        self.list(&pods::path(node), |pod| pods::trim(pod).pod).await
    }

    pub async fn workloads(&self, node: &str) -> Workloads {
        self.workloads_with(node, self.list(&pods::path(node), pods::trim)).await
    }

    /// The workloads of each of these nodes, in their order.
    pub async fn workloads_of(&self, nodes: &[&str]) -> Vec<Workloads> {
        if nodes.len() <= FEW_NODES {
            return futures::future::join_all(nodes.iter().map(|node| self.workloads(node))).await;
        }
        let mut by_node = self.list("/api/v1/pods", pods::trim).await.map(|all| {
            let mut by_node = BTreeMap::<String, Vec<ListedPod>>::new();
            for listed in all {
                by_node.entry(listed.node.clone()).or_default().push(listed);
            }
            by_node
        });
        let readings: Vec<_> = (nodes.iter())
            .map(|&node| {
                let pods = by_node.as_mut().map(|by_node| by_node.remove(node).unwrap_or_default());
                self.workloads_with(node, std::future::ready(pods.map_err(|error| error.clone())))
            })
            .collect();
        stream::iter(readings).buffered(CONCURRENT_NODES).collect().await
    }

    /// The memory requests on these nodes, by name. No Pod is kept, so the size of the cluster does not matter.
    pub async fn requested(&self, nodes: &[&str]) -> Result<BTreeMap<String, Requested>, ApiError> {
        let sums = BTreeMap::from_iter(nodes.iter().map(|node| ((*node).to_owned(), Requested::default())));
        let sums = RefCell::new(sums);
        let add = |pod| {
            let ListedPod { pod, node, .. } = pods::trim(pod);
            sums.borrow_mut().entry(node).and_modify(|sum| sum.add(&pod));
        };
        let paths = match nodes.len() {
            ..=FEW_NODES => nodes.iter().map(|node| pods::path(node)).collect(),
            _ => vec!["/api/v1/pods".to_owned()],
        };
        futures::future::try_join_all(paths.iter().map(|path| self.list(path, add))).await?;
        Ok(sums.take())
    }

    async fn workloads_with(
        &self,
        node: &str,
        pods: impl Future<Output = Result<Vec<ListedPod>, ApiError>>,
    ) -> Workloads {
        let (pods, usage, images) = tokio::join!(pods, self.usage(node), self.images(node));
        let (unused_images, waiting) = match &pods {
            Ok(pods) => {
                (images.map(|images| unused(images, pods)), self.waiting_static_pods(node, pods).await)
            }
            Err(error) => (Err(error.clone()), Err(error.clone())),
        };
        let pods = pods.map(|pods| pods.into_iter().map(|listed| listed.pod).collect());
        Workloads {
            pods: Reading::from(pods),
            system: usage.as_ref().ok().map(|(_, system)| *system),
            usage: usage.map(|(levels, _)| levels).into(),
            unused_images: unused_images.into(),
            waiting_static_pods: waiting.into(),
        }
    }

    /// A rejected static Pod has no mirror Pod, so only the kubelet lists it.
    async fn waiting_static_pods(&self, node: &str, listed: &[ListedPod]) -> Result<Vec<Pod>, ApiError> {
        let listed = listed.iter().map(|listed| &listed.pod).filter(|pod| !pod.finished());
        if listed.clone().all(|pod| pod.host_ports.is_empty() || pod.owner == Owner::Node) {
            return Ok(Vec::new());
        }
        let known: Page<pods::Object> = serde_json::from_slice(&self.kubelet(node, "pods").await?)
            .map_err(|_| ApiError::new(Failure::Other, "the kubelet's list of Pods cannot be parsed"))?;
        let is_listed =
            |pod: &Pod| listed.clone().any(|it| (&it.namespace, &it.name) == (&pod.namespace, &pod.name));
        let known = known.items.into_iter().flatten().map(|pod| pods::trim(pod).pod);
        let waiting = known.filter(|pod| pod.owner == Owner::Node && !is_listed(pod));
        Ok(waiting.map(|pod| Pod { phase: Phase::Pending, ..pod }).collect())
    }

    /// The names of each image on the node.
    async fn images(&self, node: &str) -> Result<Vec<Vec<String>>, ApiError> {
        let node: Node = self.get(&format!("/api/v1/nodes/{}", url_encode(node))).await?;
        let images = node.status.unwrap_or_default().images;
        Ok(images.into_iter().flatten().filter_map(|image| image.names).collect())
    }
}

fn unused(images: Vec<Vec<String>>, pods: &[ListedPod]) -> Vec<String> {
    let used: HashSet<&String> = pods.iter().flat_map(|pod| &pod.images).collect();
    // Runtimes pin the sandbox image.
    let kept = |name: &String| used.contains(name) || name.contains("/pause:");
    let unused = images.into_iter().filter(|names| !names.iter().any(kept));
    unused.filter_map(|names| names.into_iter().min_by_key(|name| name.contains('@'))).collect()
}
