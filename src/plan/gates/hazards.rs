//! Decides which hazards of a candidate block the change.

use std::cell::LazyCell;
use std::net::IpAddr;

use serde_json::Value;

use super::{Gate, Objection};
use crate::drift::{Evidence, Findings, Hazard, Target, When};
use crate::finding::{Code, Needs, Severity};
use crate::kubelet::{Fault, Quantity, Threshold, is_group_address};
use crate::plan::transition::{Transition, parsed, texts};
use crate::record::workload::Workloads;

const FEWEST_PIDS_FOR_PODS: i64 = 1000;

/// Returns the objections and the remaining hazards. `present` is the node's state without the change.
pub fn of_hazards(
    hazards: Vec<Hazard>,
    restarts: bool,
    present: impl FnOnce() -> Findings,
    of_fields: &[Objection],
    transition: Option<&Transition<'_>>,
) -> (Vec<Objection>, Vec<Hazard>) {
    let present = LazyCell::new(present);
    // A value that is only on disk does no harm yet. The restart would activate it.
    let is_present = |hazard: &Hazard| {
        let counts = |it: &Hazard| it.when == When::Now || it.code.row().needs != Needs::Values;
        let is_milder = transition.is_some_and(|transition| is_no_worse(hazard.code, transition));
        present
            .hazards
            .iter()
            .any(|it| counts(it) && (it.is_same(hazard) || is_milder && it.code == hazard.code))
    };
    // The objection to a field already explains what to do.
    let is_unsupported = of_fields.iter().any(|it| it.gate == Gate::Unsupported);
    let is_explained = |hazard: &Hazard| hazard.checkpoint.is_some() && is_unsupported;
    let mut objections = Vec::new();
    let mut others = Vec::new();
    for hazard in hazards.into_iter().filter(|hazard| !is_explained(hazard)) {
        let objection = match (hazard.is_fatal(), hazard.when) {
            // Even if the change does not cause the hazard, the restart would fail, and so would a restore.
            (true, When::Restart) => Gate::Invalid.because(hazard.in_full()),
            (true, When::Boot) if !is_present(&hazard) => Gate::FatalAtBoot.because(hazard.in_full()),
            (_, when) if is_unsettled(&hazard) && !is_present(&hazard) => {
                if when == When::Boot { Gate::FatalAtBoot } else { Gate::PendingChange }
                    .because(hazard.in_full())
            }
            _ if hazard.evidence == Evidence::Pending && restarts => Gate::PendingChange
                .because(format!("the restart may fail: {}", Hazard { fix: None, ..hazard.clone() })),
            _ if hazard.code.row().needs == Needs::Values && is_present(&hazard) => {
                others.push(Hazard { when: When::Now, ..hazard });
                continue;
            }
            // It stays in the list, in case its objection is waived.
            _ if is_harmful(&hazard) && !is_present(&hazard) => {
                others.push(hazard.clone());
                Gate::Harmful.because(hazard.in_full())
            }
            _ => {
                others.push(hazard);
                continue;
            }
        };
        // The detail has the fix only if it is words.
        let command = hazard.fix.filter(|fix| fix.command.is_some());
        objections.push(command.into_iter().fold(objection.found_by(hazard.code), Objection::then));
    }
    (objections, others)
}

/// Whether the change leaves a finding of this kind as it is, or fixes it in part.
fn is_no_worse(code: Code, transition: &Transition<'_>) -> bool {
    let is_off = |value: &Option<Value>| value.as_ref().and_then(parsed).is_none_or(Threshold::never_fires);
    match code {
        Code::NoMemoryEviction | Code::NoDiskEviction => {
            let mut changes = transition.changes.iter().filter(|change| change.path.name() == "evictionHard");
            changes.all(|change| is_off(&change.left) || !is_off(&change.right))
        }
        Code::PodPidsLimitLow => {
            transition.next("podPidsLimit").as_i64() >= transition.before["podPidsLimit"].as_i64()
        }
        _ => false,
    }
}

/// An empty list is valid on a cluster without DNS, so only its removal is a finding.
pub(super) fn lost_dns(transition: &Transition<'_>) -> Option<Objection> {
    // Link-local addresses are usable: a node-local DNS cache has one.
    let is_unusable = |it: IpAddr| it.is_unspecified() || it.is_loopback() || is_group_address(it);
    let has_server =
        |values: &Value| texts(&values["clusterDNS"]).any(|it| !it.parse().is_ok_and(is_unusable));
    let resolves = |values: &Value| {
        has_server(values) && values["clusterDomain"].as_str().is_some_and(|it| !it.is_empty())
    };
    let loses = |has: &dyn Fn(&Value) -> bool| has(transition.before) && !has(transition.after.configz());
    let code = Code::DnsServersRemoved;
    (loses(&has_server) || loses(&resolves)).then(|| {
        let detail = "with this clusterDNS and clusterDomain, new Pods could not resolve Services";
        Gate::Harmful.because(format!("{detail} [{code}]")).found_by(code)
    })
}

/// What is not reserved is the limit for all Pods together.
pub fn too_few_pids(transition: &Transition<'_>, workloads: &Workloads) -> Option<Objection> {
    let reserved = |values: &Value| {
        let amounts = ["kubeReserved", "systemReserved"].map(|map| parsed::<Quantity>(&values[map]["pid"]));
        amounts.into_iter().flatten().sum::<Quantity>().units()
    };
    let after = reserved(transition.after.configz());
    let left = workloads.usage.seen()?.get("pid.available")?.capacity.saturating_sub(after).max(0);
    let code = Code::TooFewPidsLeft;
    (after > reserved(transition.before) && left < FEWEST_PIDS_FOR_PODS).then(|| {
        let detail =
            format!("the pid reservations would leave {left} process IDs for all Pods together [{code}]");
        Gate::Harmful.because(detail).found_by(code)
    })
}

fn is_unsettled(hazard: &Hazard) -> bool {
    hazard.evidence == Evidence::Unsettled && hazard.accepted.is_none()
}

fn is_harmful(hazard: &Hazard) -> bool {
    // The safety gate for slow heartbeats is `channel-risk`.
    hazard.code.severity() == Severity::Harmful && hazard.code != Code::SlowHeartbeats
}

/// An objection for each harmful mistake in the text of a reference that changes a value on this node.
pub fn of_misleading_values(faults: impl Iterator<Item = Fault>, target: &Target) -> Vec<Objection> {
    let changes_a_value = |fault: &Fault| {
        fault.path.as_ref().is_some_and(|path| target.changed.iter().any(|change| change.path.overlaps(path)))
    };
    let harmful = faults.filter(|fault| fault.code().severity() == Severity::Harmful).filter(changes_a_value);
    harmful.map(|fault| Gate::Harmful.because(fault.with_code()).found_by(fault.code())).collect()
}
