//! One run of a command that may change nodes, and what it tells of them.

use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex, PoisonError};

use super::machine::Activity;
use super::stop::Stop;
use super::survey::Survey;
use crate::cluster::Cluster;
use crate::node::DebugPods;
use crate::plan::{NodePlan, NodeReport, Policy, Shelf};
use crate::record::change::{Author, Summary, Terms};

/// A node's report, where the work on it ends early.
pub type Early<T> = Result<T, Box<NodeReport>>;

pub struct Operation {
    pub author: Author,
    /// As it was typed, for advice that repeats it.
    pub command: String,
    pub policy: Policy,
    pub cluster: Cluster,
    pub debug_pods: DebugPods,
    pub observer: Arc<dyn Observer>,
    pub stop: Stop,
    pub survey: Survey,
    pub shelf: Mutex<Shelf>,
    /// How many nodes it has begun to stage.
    pub staged: AtomicU32,
}

/// Every display reads this one stream.
pub trait Observer: Send + Sync {
    fn tell(&self, node: &str, event: Event<'_>);
    /// About the whole run.
    fn notice(&self, line: &str);
}

#[derive(Clone, Debug)]
pub enum Event<'a> {
    /// The node does not answer or is not Ready. Its guard, if it has one, may yet bring it back.
    AwaitingNode(Option<&'a Summary>),
    AwaitingBaseline,
    /// An earlier operation is unfinished.
    Resolving(&'a Summary),
    /// That operation's end, where the run goes on to its own work.
    Resolved(&'a NodeReport),
    /// Before the handover, and at each end: what a runbook would be made from.
    Recorded(&'a Summary),
    Activity(Activity, &'a Terms),
    /// A cordon, an eviction, a warning.
    Remark(String),
}

impl Operation {
    pub fn id(&self) -> &str {
        self.debug_pods.run_id()
    }

    pub(super) fn shelve(&self, plan: &NodePlan) -> Arc<NodePlan> {
        self.shelf.lock().unwrap_or_else(PoisonError::into_inner).keep(plan)
    }

    pub(super) fn remark(&self, node: &str, line: impl Into<String>) {
        self.observer.tell(node, Event::Remark(line.into()));
    }
}
