//! What else an operator should know before a restart. None of it stops a change.

use super::transition::Transition;
use crate::kubelet::{Risk, Version};

/// From this version a restart leaves each container's readiness as it was.
pub const KEEPS_READINESS: Version = Version::minor(35);

/// What `protectKernelDefaults` demands, and whether a kernel boots with that value by itself.
const PROTECTED_SYSCTLS: [(&str, &str, bool); 6] = [
    ("vm.overcommit_memory", "1", false),
    ("vm.panic_on_oom", "0", true),
    ("kernel.panic", "10", false),
    ("kernel.panic_on_oops", "1", false),
    ("kernel.keys.root_maxkeys", "1000000", true),
    ("kernel.keys.root_maxbytes", "25000000", true),
];

pub fn of_restart(transition: &Transition<'_>) -> Vec<String> {
    let readiness = match transition.after.version() < KEEPS_READINESS {
        true => format!(
            " Before {KEEPS_READINESS} it also marks containers unready until their probes pass again."
        ),
        false => String::new(),
    };
    let mut notes = vec![format!(
        "A restart leaves containers running, cancels image pulls and pauses eviction.{readiness}"
    )];
    notes.extend(unsaved_sysctls(transition));
    notes.extend(by_risk(transition, Risk::NewPods, "Only new Pods and containers get"));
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

/// The running kubelet has set them itself, so the trial passes whether or not they are saved.
fn unsaved_sysctls(transition: &Transition<'_>) -> Option<String> {
    let saved = &transition.host.facts.saved_sysctls;
    let unsaved: Vec<_> = (PROTECTED_SYSCTLS.iter())
        .filter(|&&(name, wanted, by_default)| !saved.get(name).map_or(by_default, |value| value == wanted))
        .map(|(name, wanted, _)| format!("{name}={wanted}"))
        .collect();
    (transition.next("protectKernelDefaults") == true && !unsaved.is_empty()).then(|| {
        let unsaved = unsaved.join(", ");
        format!("With protectKernelDefaults the kubelet will not start after the next boot, unless /etc/sysctl.d sets {unsaved}.")
    })
}

fn by_risk(transition: &Transition<'_>, risk: Risk, opening: &str) -> Option<String> {
    let fields = transition.changes.iter().filter_map(|change| change.path.field());
    let mut names: Vec<_> = fields.filter(|field| field.risk == risk).map(|field| field.name).collect();
    names.dedup();
    (!names.is_empty()).then(|| format!("{opening} the new {}.", names.join(", ")))
}
