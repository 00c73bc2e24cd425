//! Cluster-wide facts that one run needs. They are cached, so that the run does not list all nodes per node.

use std::sync::Arc;

use futures::future::try_join_all;
use tokio::sync::{Mutex, OnceCell};

use crate::cluster::{ApiError, Cluster, Failure, Records, Selection, is_released};
use crate::error::Result;
use crate::plan::Failures;
use crate::record::change::{Kind, Outcome, Summary};
use crate::record::node::NodeInfo;

/// A node with applied values, all listed in `change.fields`. If it fails, they are blocked for other nodes.
#[derive(Clone)]
pub struct Applied {
    pub change: Summary,
    pub is_ready: bool,
}

impl Applied {
    pub fn on(node: &NodeInfo, records: &Records) -> Option<Self> {
        let mut change = Summary::on(node)?;
        if change.kind != Kind::Apply {
            change.fields.clear();
        }
        change.fields.append(&mut change.earlier_fields);
        let holds_values = change.outcome.is_some_and(Outcome::is_verified_change)
            && !change.fields.is_empty()
            && records.cover(node, &change)
            && !is_released(node, &change);
        holds_values.then(|| Self { change, is_ready: node.ready() })
    }
}

pub struct Survey {
    cluster: Cluster,
    records: Records,
    operation: String,
    /// The nodes that other runs left unfinished. No apply adds to them while this run holds the Lease.
    unfinished: Mutex<Option<Vec<String>>>,
    /// Taken from the same list of nodes as `unfinished`.
    applied: Mutex<Vec<Applied>>,
    failures: Mutex<Option<Arc<Failures>>>,
    kubeadm_file: OnceCell<Option<String>>,
    /// The title of the running rollout beside which this run changes a node.
    beside: Mutex<Option<String>>,
}

impl Survey {
    pub fn new(cluster: &Cluster, records: &Records, operation: &str) -> Self {
        let (unfinished, applied, failures, kubeadm_file) = Default::default();
        Self {
            cluster: cluster.clone(),
            records: records.clone(),
            operation: operation.to_owned(),
            unfinished,
            applied,
            failures,
            kubeadm_file,
            beside: Mutex::default(),
        }
    }

    /// A running rollout always has open trials. They are not lost results, so they block no value.
    pub async fn run_beside(&self, title: &str) {
        *self.beside.lock().await = Some(title.to_owned());
    }

    pub fn is_left_unfinished(&self, node: &NodeInfo) -> bool {
        Summary::on(node).is_some_and(|last| {
            !last.closed && last.terms.operation != self.operation && self.records.cover(node, &last)
        })
    }

    /// The current state of the nodes on which another run has not finished.
    pub async fn unfinished(&self) -> Result<Vec<NodeInfo>> {
        let mut known = self.unfinished.lock().await;
        let mut nodes = match &*known {
            None => {
                let nodes = self.cluster.nodes(&Selection::default()).await?;
                let applied = nodes.iter().filter_map(|node| Applied::on(node, &self.records));
                *self.applied.lock().await = applied.collect();
                nodes
            }
            Some(names) => {
                let reads = names.iter().map(|name| self.cluster.node_if_any(name));
                try_join_all(reads).await?.into_iter().flatten().collect()
            }
        };
        nodes.retain(|node| self.is_left_unfinished(node));
        *known = Some(nodes.iter().map(|node| node.name.clone()).collect());
        Ok(nodes)
    }

    /// The nodes with applied values, at the time when the nodes were listed.
    pub async fn applied(&self) -> Result<Vec<Applied>> {
        self.unfinished().await?;
        Ok(self.applied.lock().await.clone())
    }

    /// Call this when another run may have changed nodes.
    pub async fn forget_unfinished(&self) {
        *self.unfinished.lock().await = None;
    }

    pub async fn forget_failures(&self) {
        *self.failures.lock().await = None;
    }

    pub(super) async fn known_failures(&self) -> Result<Arc<Failures>, ApiError> {
        let mut known = self.failures.lock().await;
        if let Some(failures) = &*known {
            return Ok(failures.clone());
        }
        let (quarantined, mut unfinished) = tokio::try_join!(self.records.quarantine(), self.unfinished())
            .map_err(|error| ApiError::new(Failure::Other, error))?;
        let beside = self.beside.lock().await;
        unfinished.retain(|node| Summary::on(node).map(|last| last.title()) != *beside);
        Ok(known.insert(Failures::new(quarantined, &unfinished).into()).clone())
    }

    pub(super) async fn kubeadm_file(&self) -> Result<Option<String>, ApiError> {
        self.kubeadm_file.get_or_try_init(|| self.cluster.kubeadm_kubelet_file()).await.cloned()
    }
}
