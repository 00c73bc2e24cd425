//! What else an operator should know before a restart. None of it stops a change.

use super::forecast::Forecast;
use super::transition::Transition;
use crate::kubelet::{Risk, Version};
use crate::record::workload::{Owner, Workloads};

/// From this version a restart leaves each container's readiness as it was.
pub const KEEPS_READINESS: Version = Version::minor(35);

pub fn of_any_restart(transition: &Transition<'_>) -> String {
    let readiness = match transition.after.version() < KEEPS_READINESS {
        true => format!(
            " Before {KEEPS_READINESS} it also marks containers unready until their probes pass again."
        ),
        false => String::new(),
    };
    format!("A restart leaves containers running, cancels image pulls and pauses eviction.{readiness}")
}

pub fn of_restart(transition: &Transition<'_>) -> Vec<String> {
    let mut notes = Vec::from_iter(by_risk(transition, Risk::NewPods, "Only new Pods and containers get"));
    notes.extend(by_risk(transition, Risk::Inert, "A node that is registered already pays no heed to"));
    if transition.changes("featureGates") {
        notes.push("What a feature gate does to running Pods is not forecast.".to_owned());
    }
    if transition.changes("rotateCertificates") && transition.next("rotateCertificates") != true {
        notes.push(
            "Without rotateCertificates the node is lost when its client certificate expires.".to_owned(),
        );
    }
    if transition.changes("shutdownGracePeriod") {
        notes.push(
            "The kubelet may write /etc/systemd/logind.conf.d/99-kubelet.conf, which a restore leaves."
                .to_owned(),
        );
    }
    notes
}

/// The Pods that a reset of the managers finds running.
pub fn of_reset(workloads: &Workloads, forecast: &Forecast) -> Option<String> {
    let running = workloads.pods.seen()?.iter().filter(|pod| !pod.finished() && pod.owner != Owner::Plugin);
    let is_left = |pod: &String| !forecast.drained_pods.iter().flatten().any(|drained| drained == pod);
    let left: Vec<_> = running.map(ToString::to_string).filter(is_left).collect();
    (!left.is_empty()).then(|| {
        format!(
            "The drain leaves {}, which keep their old CPUs and memory until they are made again.",
            left.join(", ")
        )
    })
}

fn by_risk(transition: &Transition<'_>, risk: Risk, opening: &str) -> Option<String> {
    let fields = transition.changes.iter().filter_map(|change| change.path.field());
    let mut names: Vec<_> = fields.filter(|field| field.risk == risk).map(|field| field.name).collect();
    names.dedup();
    (!names.is_empty()).then(|| format!("{opening} the new {}.", names.join(", ")))
}
