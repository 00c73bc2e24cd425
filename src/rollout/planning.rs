//! Before any change: what earlier runs left, and each node's plan.

use futures::{StreamExt, stream};

use super::{Operator, Progress};
use crate::error::Result;
use crate::plan::Goal;
use crate::record::node::NodeInfo;
use crate::transaction::{self, Early, Operation, Planned};

/// Each Pod goes as soon as its node is planned, unless `keep_pods` is set.
pub async fn prepare_all<'a>(
    operation: &'a Operation,
    goals: &'a [(NodeInfo, Goal)],
    concurrency: usize,
    keep_pods: bool,
    operator: &impl Operator,
) -> Vec<Early<Planned<'a>>> {
    // An unresolved attempt keeps its values from the other nodes, so it is resolved first.
    let (unfinished, others): (Vec<_>, Vec<_>) =
        goals.iter().partition(|(node, _)| operation.survey.is_left_unfinished(node));
    let mut results = Vec::with_capacity(goals.len());
    for batch in [unfinished, others] {
        operation.survey.forget_failures().await;
        let prepare = |(node, goal): &'a (NodeInfo, Goal)| async move {
            let mut planned = transaction::prepare(operation, node, goal).await?;
            if !keep_pods {
                planned.let_go().await;
            }
            Ok(planned)
        };
        let mut planned = stream::iter(batch).map(prepare).buffer_unordered(concurrency);
        loop {
            operator.show_progress(Progress::Planning { done: results.len(), total: goals.len() });
            let Some(result) = planned.next().await else { break };
            results.push(result);
        }
    }
    results
}

/// Nodes outside the choice on which an earlier run has not finished.
pub async fn unfinished_elsewhere(
    operation: &Operation,
    goals: &[(NodeInfo, Goal)],
) -> Result<Vec<NodeInfo>> {
    let mut nodes = operation.survey.unfinished().await?;
    nodes.retain(|node| !goals.iter().any(|(chosen, _)| chosen.name == node.name));
    Ok(nodes)
}
