//! What is done for a node's workloads around a change: the forecast, cordons, drains and the autoscaler.

use std::time::Duration;

use super::{Event, NodePlan, NodeReport, Operation, Prepared};
use crate::cluster::client::ApiError;
use crate::cluster::records::last_change;
use crate::cluster::workload::{DrainEvent, DrainOptions};
use crate::plan::{self, Forecast, Gate};
use crate::record::change::{Kind, Outcome, Tolerated};
use crate::record::node::NodeState;
use crate::record::reading::Reading;

const CSR_POLL: Duration = Duration::from_secs(2);

/// What `--drain` and its flags ask for.
#[derive(Clone, Debug)]
pub struct Draining {
    pub when_needed: bool,
    pub options: DrainOptions,
}

impl Draining {
    pub(super) fn foreseen(&self) -> plan::Drain {
        let (rules, selective) = (self.options.rules, self.options.pod_selector.is_some());
        plan::Drain { when_needed: self.when_needed, rules, selective }
    }
}

impl Operation {
    /// Adds the forecast and its gates.
    pub(super) async fn assess(&self, plan: &mut NodePlan) {
        let drain = self.drain.as_ref().map(Draining::foreseen);
        plan.assess(&self.cluster.workloads(&plan.info.name).await, drain);
        if plan.kind == Kind::Apply && plan.writes && plan::is_kubeadms(&plan.host, &plan.target) {
            let note = match self.cluster.kubeadm_kubelet_file().await {
                Ok(shared) => shared
                    .and_then(|shared| plan::lost_to_kubeadm(&plan.info, &plan.host, &plan.target, &shared)),
                Err(error) => Some(format!("What an upgrade would lose is not known: {error}")),
            };
            plan.assessment.notes.extend(note);
        }
    }

    /// What `--allow` let through does not fail the `workloads` check.
    pub(super) fn tolerate_allowed_harm(&self, plan: &NodePlan, tolerated: &mut Tolerated) {
        if let Some(forecast) = &plan.assessment.forecast {
            tolerated.doomed_pods = forecast.pods_at_risk();
            tolerated.new_pressure =
                forecast.expects_pressure() && self.options.allowed.contains(&Gate::Pressure);
        }
    }

    /// Between the staging and the handover. An error calls the change off; `notes` reach the report.
    pub(super) async fn take_precautions(
        &self,
        plan: &NodePlan,
        notes: &mut Vec<String>,
    ) -> Result<(), String> {
        let node = &plan.info.name;
        let held = self.cluster.hold_scale_down(node, &self.id).await;
        held.map_err(|error| format!("the autoscaler could not be kept away: {error}"))?;
        if let Some(forecast) = &plan.assessment.forecast {
            if forecast.cordons() {
                match self.cluster.cordon(node, &self.id).await {
                    Ok(true) => self.say(node, "cordoned"),
                    Ok(false) => {
                        notes.push("somebody else had cordoned the node, so it stays cordoned".to_owned())
                    }
                    Err(error) => return Err(format!("the node could not be cordoned: {error}")),
                }
            }
            if let Some(drain) = self.drain.as_ref().filter(|_| forecast.drained_pods.is_some()) {
                self.drain(node, &drain.options, notes).await?;
            }
            self.forecast_again(plan).await?;
        }
        self.brake.failure().map_or(Ok(()), |reason| Err(reason.to_owned()))
    }

    async fn drain(&self, node: &str, options: &DrainOptions, notes: &mut Vec<String>) -> Result<(), String> {
        let tell = |event| match event {
            DrainEvent::Evicted { pod } => self.say(node, format!("evicting pod {pod}")),
            DrainEvent::Blocked { pod, reason } => {
                self.say(node, format!("waiting to evict pod {pod}: {reason}"))
            }
        };
        let drained = self.cluster.drain(node, options, || self.brake.reason().is_some(), tell).await;
        if !drained.evicted.is_empty() {
            notes.push(format!("the drain evicted {}", drained.evicted.join(", ")));
        }
        drained.failure.map_or(Ok(()), Err)
    }

    /// Against the Node and its Pods as they are now, with no drain to come.
    async fn forecast_again(&self, plan: &NodePlan) -> Result<(), String> {
        let (info, workloads) =
            tokio::join!(self.cluster.node(&plan.info.name), self.cluster.workloads(&plan.info.name));
        let info = info.map_err(|error| format!("the Node could not be read again: {error}"))?;
        let node = NodeState {
            info,
            host: Reading::Seen(plan.host.clone()),
            active: Reading::Seen(plan.active.clone()),
        };
        let options = plan::Options { restarts: true, drain: None };
        let mut findings = plan::assess(&node, &plan.host, &workloads, &plan.target, options).findings;
        findings.retain(|finding| finding.stops(&self.options.allowed));
        if findings.is_empty() {
            return Ok(());
        }
        Err(format!(
            "a fresh forecast stopped it: {}",
            NodeReport::stopped_by(&node.info, findings).ending.reason
        ))
    }

    /// After every ending, also of an earlier run's change. Gives notes for the report.
    pub(super) async fn lift_precautions(
        &self,
        node: &str,
        outcome: Outcome,
    ) -> Result<Vec<String>, ApiError> {
        let mut notes = Vec::new();
        if let Some(cordoned_by) = self.cluster.our_cordon(node).await? {
            // A change that never started has verified nothing, so it lifts no cordon but its own.
            let last = last_change(&self.cluster.node(node).await?).and_then(Result::ok);
            let is_own = last.is_some_and(|last| last.terms.operation == cordoned_by);
            if outcome.needs_attention() || outcome == Outcome::NotStarted && !is_own {
                notes.push(stays_cordoned(node));
            } else if self.cluster.uncordon(node).await? {
                self.say(node, "uncordoned");
            }
        }
        self.cluster.allow_scale_down(node).await.map(|()| notes)
    }

    /// Executes a plan, and meanwhile names a certificate request that the trial waits for.
    pub(super) async fn execute_watched(&self, prepared: Prepared) -> NodeReport {
        let plan = prepared.plan.clone();
        let mut report = tokio::select! {
            report = self.execute(prepared) => report,
            never = self.name_certificate_requests(&plan) => match never {},
        };
        // The API server may have been out of reach when the cordon was due to be lifted or named.
        let cordoned =
            report.change.is_some() && plan.assessment.forecast.as_ref().is_some_and(Forecast::cordons);
        let note = stays_cordoned(&plan.info.name);
        if cordoned
            && report.record_error.is_some()
            && report.outcome().needs_attention()
            && !report.ending.notes.contains(&note)
        {
            report.ending.notes.push(note);
        }
        report
    }

    async fn name_certificate_requests(&self, plan: &NodePlan) -> std::convert::Infallible {
        if !plan.fields.iter().any(|field| field.path == "serverTLSBootstrap" && field.to == true) {
            return std::future::pending().await;
        }
        let (node, mut named) = (&plan.info.name, Vec::new());
        loop {
            tokio::time::sleep(CSR_POLL).await;
            // The plan has already said how to find them, for a user who may not list them.
            for request in self.cluster.pending_certificate_requests(node).await.unwrap_or_default() {
                if !named.contains(&request) {
                    self.say(
                        node,
                        format!("its serving certificate awaits: kubectl certificate approve {request}"),
                    );
                    named.push(request);
                }
            }
        }
    }

    fn say(&self, node: &str, line: impl Into<String>) {
        self.observer.tell(node, Event::Precaution(line.into()));
    }
}

fn stays_cordoned(node: &str) -> String {
    format!("the node stays cordoned until it is verified: kubectl kubeletcfg resume {node}")
}
