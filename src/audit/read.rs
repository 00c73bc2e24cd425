//! Reads what an audit needs from a cluster. Each reply is cut down as it arrives.

use futures::{StreamExt, stream};

use super::class_rules::may_be_near_pid_limit;
use super::host::files_of;
use super::intake::Intake;
use super::memory::may_be_raised;
use super::node::Node;
use crate::cluster::{Cluster, Failure};
use crate::node::file_modes;
use crate::record::node::{NodeInfo, Trouble};
use crate::record::reading::Reading;
use crate::scan::Scan;

/// A page of container metrics can have megabytes.
const LARGE_PAGES_AT_ONCE: usize = 8;

pub struct Reader<'a> {
    pub cluster: &'a Cluster,
    pub concurrency: usize,
    pub intake: Intake,
}

impl Reader<'_> {
    /// Reads each kubelet, with a first sample of its usage. `progress` is called for each node.
    pub async fn kubelets(&mut self, nodes: Vec<NodeInfo>, progress: impl Fn()) -> Vec<Node> {
        let cluster = self.cluster;
        let read = |info: NodeInfo| async move {
            let name = &info.name;
            let configz = cluster.configz(name).await;
            // A kubelet that does not answer would cost a timeout for each request.
            let rest = match &configz {
                Ok(_) => tokio::join!(cluster.usage(name), cluster.kubelet_metrics(name)),
                Err(error) => (Err(error.clone()), Err(error.clone())),
            };
            (info, configz, rest)
        };
        let mut read_nodes = Vec::with_capacity(nodes.len());
        let mut replies = stream::iter(nodes).map(read).buffer_unordered(self.concurrency);
        while let Some((info, configz, (usage, metrics))) = replies.next().await {
            let trouble = configz.as_ref().err().and_then(|error| match error.failure {
                Failure::KubeletUnreachable => Some(Trouble::KubeletSilent),
                Failure::Forbidden => Some(Trouble::NoAccess),
                _ => None,
            });
            let mut node =
                Node { trouble, metrics: metrics.into(), ..self.intake.node(info, configz.into()) };
            node.add_sample(usage.map_err(|error| error.to_string()));
            read_nodes.push(node);
            progress();
        }
        read_nodes
    }

    pub async fn sample(&self, nodes: &mut [Node]) {
        let readable = nodes.iter_mut().filter(|node| node.config.seen().is_some());
        stream::iter(readable)
            .for_each_concurrent(self.concurrency, |node| async move {
                let sample = self.cluster.usage(&node.info.name).await;
                node.add_sample(sample.map_err(|error| error.to_string()));
            })
            .await;
    }

    /// Reads the threads and the requests of Pods, but only if the measurements call for them.
    pub async fn pods(&self, nodes: &mut [Node]) {
        let crowded = nodes.iter_mut().filter(|node| may_be_near_pid_limit(node));
        stream::iter(crowded)
            .for_each_concurrent(LARGE_PAGES_AT_ONCE.min(self.concurrency), |node| async move {
                node.busiest_pod = Some(self.cluster.busiest_pod(&node.info.name).await.into());
            })
            .await;
        if !nodes.iter().any(may_be_raised) {
            return;
        }
        let sums =
            self.cluster.requested(&Vec::from_iter(nodes.iter().map(|node| node.info.name.as_str()))).await;
        for node in nodes {
            node.requested = match &sums {
                Ok(sums) => Reading::Seen(sums.get(&node.info.name).copied().unwrap_or_default()),
                Err(error) if error.failure == Failure::Forbidden => {
                    Reading::Unknown("you do not have permission to list Pods".to_owned())
                }
                Err(error) => Reading::Unknown(error.to_string()),
            };
        }
    }

    /// Call it after the samples, because a debug Pod adds to what the system uses.
    pub async fn files(&mut self, scan: &Scan, nodes: &mut [Node], progress: impl Fn()) {
        let services = self.cluster.service_addresses().await;
        let read = async |info: NodeInfo| {
            let (state, pod) = scan.read(info).await;
            let mut modes = Err("the files were not read".to_owned());
            if let Some((host, pod)) = state.host.seen().zip(pod.as_ref()) {
                let paths = Vec::from_iter(files_of(host).into_keys());
                modes = file_modes(pod, host.running.pid, &paths).await.map_err(|error| error.to_string());
                pod.delete().await;
            }
            (state, modes)
        };
        let read = &read;
        let with_node = |node| async move {
            let node: &mut Node = node;
            (read(node.info.clone()).await, node)
        };
        let mut replies = stream::iter(nodes).map(with_node).buffer_unordered(self.concurrency);
        while let Some(((state, modes), node)) = replies.next().await {
            node.host = Some(self.intake.hosts.judge(&state, &services, modes));
            node.trouble = node.trouble.or(state.trouble);
            progress();
        }
    }
}
