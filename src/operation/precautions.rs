//! What is done for a node's workloads around a change: the forecast, cordons, drains and the autoscaler.

use super::{NodePlan, Operation};
use crate::cluster::client::ApiError;
use crate::record::change::{Outcome, Tolerated};

impl Operation {
    /// Adds the forecast and its gates.
    pub(super) async fn assess(&self, plan: &mut NodePlan) {
        plan.assess(&self.cluster.workloads(&plan.info.name).await, None);
    }

    /// What `--allow` let through does not fail the `workloads` check.
    pub(super) fn tolerate_allowed_harm(&self, plan: &NodePlan, tolerated: &mut Tolerated) {
        if let Some(forecast) = &plan.assessment.forecast {
            tolerated.doomed_pods = forecast.lost_pods.iter().map(|lost| lost.pod.clone()).collect();
            tolerated.new_pressure = !forecast.crossed_thresholds.is_empty();
        }
    }

    /// Between the staging and the handover. An error calls the change off; `notes` reach the report.
    pub(super) async fn take_precautions(
        &self,
        plan: &NodePlan,
        _notes: &mut Vec<String>,
    ) -> Result<(), String> {
        let held = self.cluster.hold_scale_down(&plan.info.name, &self.id).await;
        held.map_err(|error| format!("the autoscaler could not be kept away: {error}"))
    }

    /// After every ending, also of an earlier run's change. Gives notes for the report.
    pub(super) async fn lift_precautions(
        &self,
        node: &str,
        outcome: Outcome,
    ) -> Result<Vec<String>, ApiError> {
        if !outcome.needs_attention() {
            self.cluster.uncordon(node).await?;
        }
        self.cluster.allow_scale_down(node).await.map(|()| Vec::new())
    }
}
