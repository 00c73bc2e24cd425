//! What a file would do to a node: the forecast, and the gates that need no history.

use serde::Serialize;

use super::facts::{Facts, Policy};
use super::forecast::Forecast;
use super::gates::{self, Finding};
use super::transition::Transition;
use super::{notes, overwriting};
use crate::drift::{self, Target};
use crate::record::node::Configz;
use crate::record::workload::Workloads;

#[derive(Clone, Debug, Default, PartialEq, Serialize, schemars::JsonSchema)]
pub struct Assessment {
    pub forecast: Option<Forecast>,
    /// Whether or not `--allow` lifts them.
    pub findings: Vec<Finding>,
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
        self.findings.extend(gates::of_file(info, host, active, target));
        if let Ok(after) = &target.expected {
            let transition = Transition::new(info, host, active, after);
            self.findings.extend(gates::of_fields(&transition));
            if let Some(workloads) = restart {
                let forecast = Forecast::new(&transition, workloads, policy.drain.as_ref());
                self.findings.extend(gates::of_forecast(&forecast));
                self.forecast = Some(forecast);
                self.notes.extend(notes::of_restart(&transition));
            }
        }
        if *drift::found(host, &target.path) != target.content {
            self.notes.extend(overwriting::owner(host, target));
        }
    }
}
