//! What a change would do to a node, what stops it, and the order of a rollout. Nothing here does I/O.

mod forecast;
mod gates;
mod notes;
mod overwriting;
#[cfg(test)]
mod tests;
mod transition;
mod waves;

use serde::Serialize;

use crate::drift::Target;
use crate::record::node::{HostState, NodeState};
use crate::record::workload::{DrainRules, Workloads};
pub use forecast::{Forecast, readable};
pub use gates::{Finding, Gate, no_target, not_ours};
pub use overwriting::{is_kubeadms, lost_to_kubeadm};
use transition::Transition;
pub use waves::{Candidate, Schedule, Wave};

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Without a restart nothing is forecast, since nothing that runs is touched.
    pub restarts: bool,
    pub drain: Option<Drain>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Drain {
    /// Only where the restart would cost Pods.
    pub when_needed: bool,
    pub rules: DrainRules,
    /// A selector narrows the drain, so which Pods it meets is known only when it runs.
    pub selective: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Assessment {
    pub forecast: Option<Forecast>,
    /// Whether or not `--allow` lifts them.
    pub findings: Vec<Finding>,
    pub notes: Vec<String>,
}

/// Judges writing `target` to this node. `host` is the one in `node`, which must have been seen.
pub fn assess(
    node: &NodeState,
    host: &HostState,
    workloads: &Workloads,
    target: &Target,
    options: Options,
) -> Assessment {
    let mut assessment = Assessment { findings: gates::of_file(node, host, target), ..Assessment::default() };
    if let Ok(after) = &target.expected {
        let transition = Transition::new(node, host, target, after);
        assessment.findings.extend(gates::of_fields(&transition));
        if options.restarts {
            let forecast = Forecast::new(&transition, workloads, options.drain);
            assessment.findings.extend(gates::of_forecast(&forecast));
            assessment.forecast = Some(forecast);
            assessment.notes = notes::of_restart(&transition);
        }
    }
    if host.config.as_ref().is_some_and(|file| file.content != target.content) {
        assessment.notes.extend(overwriting::owner(host, target));
    }
    assessment.findings.sort_by_key(|finding| finding.gate);
    assessment
}
