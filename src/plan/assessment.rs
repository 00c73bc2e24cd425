//! What a file would do to a node: the forecast, and the gates that need no history.

use serde::Serialize;

use super::facts::{Facts, Policy};
use super::forecast::Forecast;
use super::gates::{self, Finding};
use super::transition::Transition;
use super::{notes, overwriting};
use crate::drift::{self, Hazard, Prospect, Target};
use crate::record::node::Configz;
use crate::record::workload::Workloads;

#[derive(Clone, Debug, Default, PartialEq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Assessment {
    pub forecast: Option<Forecast>,
    /// Whether or not `--allow` lifts them.
    pub findings: Vec<Finding>,
    /// Those that the node would have, and that trip no gate.
    pub hazards: Vec<Hazard>,
    pub unjudged_hazards: Vec<String>,
    pub notes: Vec<String>,
}

impl Assessment {
    /// Judges writing `target`. `restart` has the workloads that a restart would meet: without one nothing
    /// is forecast, since nothing that runs is touched.
    pub(super) fn add(
        &mut self,
        facts: &Facts,
        active: &Configz,
        target: &Target,
        restart: Option<&Workloads>,
        policy: &Policy,
    ) {
        let Facts { info, host, .. } = facts;
        let transition =
            target.expected.as_ref().ok().map(|after| Transition::new(info, host, active, after));
        let of_fields = transition.as_ref().map(gates::of_fields).unwrap_or_default();
        let outlook = Prospect::of_candidate(info, host, target).judge(info, host, facts.services.as_ref());
        let (of_hazards, others) = gates::of_hazards(outlook.hazards, || facts.outlook(active), &of_fields);
        (self.hazards, self.unjudged_hazards) = (others, outlook.unjudged);
        self.findings.extend([of_hazards, gates::of_file(info, host, active, target), of_fields].concat());
        if let Some((transition, workloads)) = transition.zip(restart) {
            let forecast = Forecast::new(&transition, workloads, policy.drain.as_ref());
            self.findings.extend(gates::of_forecast(&forecast));
            self.forecast = Some(forecast);
            self.notes.extend(notes::of_restart(&transition));
        }
        if *drift::found(host, &target.path) != target.content {
            self.notes.extend(overwriting::owner(host, target));
        }
    }
}
