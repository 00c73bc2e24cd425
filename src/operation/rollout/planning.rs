//! Before any change: what earlier runs left, and each node's plan.

use futures::{StreamExt, stream};

use super::{Operator, Progress};
use crate::cluster::client::Selection;
use crate::cluster::records::last_change;
use crate::operation::survey::Early;
use crate::operation::{Goal, NodeReport, Operation, Prepared};
use crate::record::change::Outcome;
use crate::record::node::NodeInfo;

impl Operation {
    /// Each Pod goes as soon as its node is planned, unless `keep_pods` is set.
    pub(super) async fn prepare_all(
        &self,
        goals: &[(NodeInfo, Goal)],
        concurrency: usize,
        keep_pods: bool,
        operator: &impl Operator,
    ) -> Vec<Early<Prepared>> {
        // An unresolved attempt keeps its values from the other nodes, so it is resolved first.
        let (unfinished, others): (Vec<_>, Vec<_>) =
            goals.iter().partition(|(node, _)| self.is_unfinished(node));
        let mut results = Vec::with_capacity(goals.len());
        for batch in [unfinished, others] {
            self.refused.forget();
            let mut planned = stream::iter(batch)
                .map(|(node, goal)| async move {
                    let stopped = |reason| NodeReport::new(node, Outcome::NotStarted, reason);
                    // An inherited trial is open like any other, so it is seen to its end once begun.
                    let mut prepared = match self.is_unfinished(node) && self.brake.reason().is_none() {
                        true => self.prepare(node, goal).await?,
                        false => {
                            self.brake.unless_stopped(self.prepare(node, goal)).await.map_err(stopped)??
                        }
                    };
                    if !keep_pods {
                        prepared.let_go().await;
                    }
                    Ok(prepared)
                })
                .buffer_unordered(concurrency);
            loop {
                operator.show_progress(Progress::Planning { done: results.len(), total: goals.len() });
                let Some(result) = planned.next().await else { break };
                results.push(result);
            }
        }
        results
    }

    /// Nodes outside the choice on which an earlier run has not finished.
    pub(super) async fn unfinished_elsewhere(&self, goals: &[(NodeInfo, Goal)]) -> Vec<NodeInfo> {
        // If they cannot be listed, neither can the plans be made, and those say why.
        let mut nodes = self.cluster.nodes(&Selection::default()).await.unwrap_or_default();
        nodes.retain(|node| {
            self.is_unfinished(node) && !goals.iter().any(|(chosen, _)| chosen.name == node.name)
        });
        nodes
    }

    fn is_unfinished(&self, node: &NodeInfo) -> bool {
        let last = last_change(node).and_then(Result::ok);
        last.is_some_and(|last| !last.closed && last.author.namespace == self.cluster.namespace())
    }
}
