//! Takes many nodes through the transaction: plan them all, ask, then canaries and waves.

mod brake;
mod order;
mod planning;
mod recorded;
mod run;

use std::sync::Arc;

use super::{Goal, NodePlan, NodeReport, Operation};
use crate::plan::Wave;
use crate::record::change::Kind;
use crate::record::node::NodeInfo;
use crate::reference::folder::Budget;
pub(super) use brake::Brake;
pub use recorded::RecordedPlanner;

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub max_unavailable: Budget,
    pub canary_only: bool,
    /// How many nodes are read at once.
    pub concurrency: usize,
}

/// Where the yes comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consent {
    Given,
    Ask,
    /// There is no terminal to ask on.
    Unavailable,
}

#[derive(Clone, Copy, Debug)]
pub enum Question<'a> {
    /// Whether to change this many nodes.
    Plan(usize),
    /// Whether to go on to this many more.
    AfterCanaries(usize),
    Node(&'a NodePlan),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Yes,
    No,
    EachNode,
    AllRemaining,
    Quit,
}

/// What a run would do, before it has done anything.
#[derive(Default)]
pub struct Outline {
    pub plans: Vec<Arc<NodePlan>>,
    /// The nodes that need no change, or may not have one.
    pub settled: Vec<NodeReport>,
    /// If all goes well.
    pub waves: Vec<Wave>,
}

/// What a run did.
#[derive(Default)]
pub struct Account {
    /// By the nodes' names.
    pub reports: Vec<NodeReport>,
    /// Those that ran, or for a dry run those that would.
    pub waves: Vec<Wave>,
    /// Nodes that came to match the choice while it ran. It left them alone.
    pub joined: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    Planning { done: usize, total: usize },
    Wave { number: usize, wave: &'a Wave, waiting: usize },
    Notice(&'a str),
}

/// The person at the keyboard.
pub trait Operator {
    fn show_progress(&self, progress: Progress<'_>);
    fn show_outline(&self, outline: &Outline);
    fn show_report(&self, report: &NodeReport);
    async fn ask(&self, question: Question<'_>) -> Answer;
    /// Resolves once no new node may be started.
    async fn interrupted(&self);
    fn is_interrupted(&self) -> bool;
}

/// The chosen nodes.
pub struct Fleet {
    pub goals: Vec<(NodeInfo, Goal)>,
    /// Those that have no goal.
    pub skipped: Vec<NodeReport>,
}

impl Operation {
    pub async fn roll_out(
        &self,
        fleet: Fleet,
        pace: Pace,
        consent: Consent,
        operator: &impl Operator,
    ) -> Account {
        let kind = fleet.goals.first().map_or(Kind::Apply, |(_, goal)| goal.kind());
        let watch = async {
            operator.interrupted().await;
            self.brake.stop("the run was interrupted");
            std::future::pending().await
        };
        let mut account = tokio::select! {
            biased;
            never = watch => never,
            account = run::Rollout::new(self, kind, pace, consent, operator).run(fleet) => account,
        };
        account.reports.sort_by(|a, b| a.node.name.cmp(&b.node.name));
        account
    }
}
