//! The transaction that changes a node, and the rollout that runs many.
//!
//! [`Operation::prepare`] reads a node and plans; [`Operation::execute`] stages the plan and drives the
//! state machine of [`machine`] to an outcome. Both first find out what an earlier run left.

mod aim;
mod driver;
mod execute;
mod gates;
mod link;
mod machine;
mod node_plan;
mod node_report;
mod precautions;
mod prepare;
mod quarantine;
mod recording;
mod restore_point;
pub mod rollout;
mod settle;
mod survey;
mod values;
mod verify_command;

use std::sync::Arc;

use jiff::Timestamp;

use crate::cluster::client::Cluster;
use crate::executor::pod::Executor;
use crate::plan::Gate;
use crate::record::change::{Author, Summary, Terms, Timings};
pub use aim::{Goal, Toward, Write};
pub use machine::{Activity, LossKind};
pub use node_plan::NodePlan;
pub use node_report::{NodeReport, exit_code};
pub use precautions::Draining;
use prepare::Prepared;
pub use restore_point::RestorePoint;
pub use values::shown;

/// One run of a command that may change nodes.
pub struct Operation {
    pub id: String,
    pub author: Author,
    pub options: Options,
    pub drain: Option<Draining>,
    cluster: Cluster,
    executor: Executor,
    observer: Arc<dyn Observer>,
    refused: quarantine::Cache,
    brake: rollout::Brake,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub timings: Timings,
    pub auto_rollback: bool,
    pub allowed: Vec<Gate>,
    pub verify_command: Option<String>,
    pub reach: Reach,
}

/// How far a run may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// Reads nodes and plans.
    Plan,
    /// Also asks each node's kubelet about its candidate.
    Preflight,
    Change,
}

/// Every display reads this one stream.
pub trait Observer: Send + Sync {
    fn tell(&self, node: &str, event: Event<'_>);
}

#[derive(Clone, Debug)]
pub enum Event<'a> {
    /// The node does not answer, but its guard may yet bring it back.
    AwaitingNode(&'a Summary),
    AwaitingBaseline,
    /// An earlier operation is unfinished.
    Resolving(&'a Summary),
    /// That operation's end, where the run goes on to its own work.
    Resolved(&'a NodeReport),
    /// Before the handover, and at each end: what a runbook would be made from.
    Recorded(&'a Summary),
    Activity(Activity, &'a Terms),
    /// A cordon, an eviction, or something else that is done for the node's workloads.
    Precaution(String),
    Warning(String),
}

impl Operation {
    pub fn new(
        cluster: Cluster,
        executor: Executor,
        author: Author,
        options: Options,
        observer: Arc<dyn Observer>,
    ) -> Self {
        // Sorts by time, and is fit for the name of a ConfigMap and of a systemd unit.
        let id = format!("{}-{:04x}", Timestamp::now().strftime("%Y%m%d-%H%M%S"), fastrand::u16(..));
        let (refused, brake) = Default::default();
        Self { id, author, options, drain: None, cluster, executor, observer, refused, brake }
    }
}
