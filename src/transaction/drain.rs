//! Evicts a staged node's Pods, if the plan says so.

use std::time::Duration;

use tokio::time::sleep;

use super::gather::Visit;
use crate::cluster::DrainEvent;
use crate::plan::NodePlan;
use crate::record::change::Terms;

/// Often enough that nobody takes a staged operation for abandoned.
const KEEP_ALIVE: Duration = Duration::from_secs(2);

/// An error calls the change off. `notes` reach the report either way.
pub async fn make_room(
    visit: &mut Visit<'_>,
    plan: &NodePlan,
    terms: &Terms,
    notes: &mut Vec<String>,
) -> Result<(), String> {
    let (operation, node, forecast) = (visit.operation, &plan.info.name, plan.assessment.forecast.as_ref());
    let Some(options) =
        operation.policy.drain.as_ref().filter(|_| forecast.is_some_and(|it| it.drained_pods.is_some()))
    else {
        return Ok(());
    };
    let tell = |event| match event {
        DrainEvent::Evicted { pod } => operation.remark(node, format!("evicting pod {pod}")),
        DrainEvent::Blocked { pod, reason } => {
            operation.remark(node, format!("waiting to evict pod {pod}: {reason}"))
        }
        DrainEvent::StillWaiting { after, reasons } => {
            let limit =
                options.timeout.map_or("with no --drain-timeout".to_owned(), |limit| format!("of {limit:?}"));
            operation.remark(node, format!("the drain has waited {after:?} {limit}: {reasons}"))
        }
    };
    let keep_alive = async {
        loop {
            sleep(KEEP_ALIVE).await;
            visit.channel.check_in(terms.into()).await;
        }
    };
    let drained = tokio::select! {
        drained = operation.cluster.drain(node, options, || operation.stop.reason().is_some(), tell) => drained,
        never = keep_alive => never,
    };
    // A drain may outlast the debug Pod.
    visit.channel.check_in(terms.into()).await;
    if !drained.evicted.is_empty() {
        notes.push(format!("the drain evicted {}", drained.evicted.join(", ")));
    }
    drained.failure.map_or(Ok(()), Err)
}
