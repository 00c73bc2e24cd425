//! Takes the chosen nodes one at a time.

use super::{Goal, NodePlan, NodeReport, Operation, Reach};
use crate::record::change::{Kind, Outcome};
use crate::record::node::NodeInfo;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Yes,
    No,
    AllRemaining,
    Quit,
}

/// Where the yes comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consent {
    Given,
    Ask,
    /// There is no terminal to ask on.
    Unavailable,
}

/// The person at the keyboard.
pub trait Operator {
    fn show_plan(&self, plan: &NodePlan);
    fn show_report(&self, report: &NodeReport);
    async fn ask(&self, plan: &NodePlan) -> Answer;
    /// Resolves once no new node may be started.
    async fn interrupted(&self);
    fn is_interrupted(&self) -> bool;
}

impl Operation {
    pub async fn roll_out(
        &self,
        nodes: &[(NodeInfo, Goal)],
        mut consent: Consent,
        operator: &impl Operator,
    ) -> Vec<NodeReport> {
        let (mut reports, mut halt) = (Vec::new(), None::<String>);
        for (node, goal) in nodes {
            if operator.is_interrupted() {
                halt.get_or_insert_with(|| "the run was interrupted".to_owned());
            }
            let report = match &halt {
                Some(reason) => NodeReport::new(node, Outcome::NotStarted, reason),
                None => self.take_node(node, goal, &mut consent, &mut halt, operator).await,
            };
            if report.outcome().exit_code() > 1 && goal.kind() != Kind::Rollback {
                halt = Some(format!("the run stopped at {}", node.name));
            }
            operator.show_report(&report);
            reports.push(report);
        }
        reports
    }

    async fn take_node(
        &self,
        node: &NodeInfo,
        goal: &Goal,
        consent: &mut Consent,
        halt: &mut Option<String>,
        operator: &impl Operator,
    ) -> NodeReport {
        let mut prepared = tokio::select! {
            prepared = self.prepare(node, goal) => match prepared {
                Ok(prepared) => prepared,
                Err(report) => return *report,
            },
            () = operator.interrupted() => return NodeReport::new(node, Outcome::NotStarted, "the run was interrupted"),
        };
        let plan = prepared.plan.clone();
        operator.show_plan(&plan);
        if *consent == Consent::Given && self.options.reach == Reach::Change {
            return self.execute(prepared).await;
        }
        prepared.let_go().await;
        let no = |reason: &str| NodeReport::of_plan(&plan, Outcome::NotStarted, reason);
        if *consent == Consent::Unavailable {
            return no("nothing was changed: there is no terminal to ask on. Pass --yes to go ahead");
        }
        if self.options.reach != Reach::Change {
            return NodeReport::of_plan(&plan, Outcome::Planned, "a dry run; nothing was changed");
        }
        match operator.ask(&plan).await {
            Answer::No => return no("you said no"),
            Answer::Quit => return no(halt.insert("you quit".to_owned())),
            Answer::AllRemaining => *consent = Consent::Given,
            Answer::Yes => {}
        }
        self.execute(prepared).await
    }
}
