//! `--allow concurrent`: changes one node without the Lease, beside the run that may hold it.
//!
//! The node's own lock keeps the two runs apart, and the other run skips a node that has changed since its plan.

use super::{NotReached, Rollout};
use crate::cluster::RolloutLease;
use crate::record::change::{Kind, Outcome};
use crate::rollout::Operator;
use crate::transaction::Operation;

impl<O: Operator> Rollout<'_, O> {
    /// Refuses a node that the running rollout is changing now.
    pub(super) async fn avoid_current_wave(&self, nodes: &[String]) -> Result<(), NotReached> {
        let Operation { records, stop, observer, survey, .. } = self.operation;
        let running = RolloutLease::running(records, |holder| self.say_who_holds_the_lease(holder));
        let rollout = match stop.unless_stopped(running).await.map_err(NotReached::stopped)? {
            Ok(None) => return Ok(()),
            Ok(Some(rollout)) => rollout,
            Err(error) if self.kind == Kind::Rollback => {
                observer
                    .notice(&format!("continuing although the rollout's Lease could not be read: {error}"));
                return Ok(());
            }
            Err(error) => {
                return Err(NotReached::error(format!("the rollout's Lease could not be read: {error}")));
            }
        };
        let holder = &rollout.holder;
        if nodes.iter().any(|node| rollout.wave.contains(node)) {
            let reason = format!("the node is in the current wave of {holder}; try again after that wave");
            return Err(NotReached::new(Outcome::Refused, reason));
        }
        observer.notice(&format!("{holder} is still running, and this node is not in its current wave"));
        survey.run_beside(holder).await;
        Ok(())
    }
}
