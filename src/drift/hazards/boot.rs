//! Problems that appear only when the node reboots or shuts down.

use jiff::SignedDuration;

use super::{Checker, Hazard, When, listed};
use crate::finding::Code;
use crate::hint::Hint;
use crate::kubelet::{Duration, PROTECTED_SYSCTLS};
use crate::record::node::{Boot, Preparation};

pub(super) fn check(checker: &mut Checker<'_>) {
    let host = checker.host;
    let Some(unit) = host.unit.as_ref().filter(|_| host.facts.has_systemd) else {
        return checker.cannot("the effect of a reboot: the kubelet is not a systemd service");
    };
    sysctls(checker);
    let Some(machine) = &host.facts.machine else { return };
    let Some(boot) = &machine.boot else {
        return checker.cannot("the effect of a reboot: fstab or systemd's files could not be read");
    };
    // minikube leaves the unit disabled, and starts it itself.
    if boot.starter.is_none() && !checker.info.labels.contains_key("minikube.k8s.io/name") {
        let hazard = Hazard::new(
            Code::UnitNotEnabled,
            When::Boot,
            "the unit is not enabled, and no other unit starts it",
        );
        let fix = Hint::on_node("run", &[&["systemctl", "enable", &unit.name]]);
        checker.add(hazard.at(unit.name.clone()).fix(fix));
    }
    swap(checker, boot);
    shutdown(checker, boot);
}

/// An earlier kubelet may have set the sysctls, so a running kubelet does not prove that they are saved.
fn sysctls(checker: &mut Checker<'_>) {
    let field = "protectKernelDefaults";
    let facts = &checker.host.facts;
    let unsaved = (PROTECTED_SYSCTLS.iter())
        .filter(|it| facts.saved_sysctls.get(it.name).map_or(it.default, String::as_str) != it.demanded);
    let unsaved = listed(unsaved.map(|it| format!("{}={}", it.name, it.demanded)));
    if checker.value(field) != true || unsaved.is_empty() {
        return;
    }
    let reason = format!("{field} needs {unsaved}, which no sysctl file sets");
    let hazard = Hazard::new(Code::KernelSettingsAtBoot, When::Boot, reason).at(checker.source(field));
    let remedy = checker.prepares(Preparation::Sysctls);
    checker.add(hazard.fix("add these settings to a file in /etc/sysctl.d").unless(remedy));
}

fn swap(checker: &mut Checker<'_>, boot: &Boot) {
    if checker.value("failSwapOn") != true || checker.host.facts.preparations.contains(&Preparation::Swap) {
        return;
    }
    // The message omits the device, because its UUID would prevent grouping the nodes in a report.
    for source in boot.swap.iter().map(|swap| &swap.source) {
        let reason = "a reboot turns swap on, and failSwapOn is true";
        let hazard = Hazard::new(Code::SwapAtBoot, When::Boot, reason).at(source.clone());
        let words = "remove this swap entry, set `failSwapOn: false`, or run";
        let hazard = hazard.fix(Hint::on_node(words, &[&["systemctl", "mask", "swap.target"]]));
        checker.add(hazard.unless(
            boot.swapoff.as_ref().map(|script| format!("{script} may turn it off before the kubelet starts")),
        ));
    }
}

fn shutdown(checker: &mut Checker<'_>, boot: &Boot) {
    let Some(limit) = &boot.shutdown_limit else { return };
    let by_priority = checker.value("shutdownGracePeriodByPodPriority").as_array().into_iter().flatten();
    let by_priority =
        by_priority.filter_map(|it| it["shutdownGracePeriodSeconds"].as_i64()).fold(0, i64::saturating_add);
    let period: Duration = checker.text("shutdownGracePeriod").parse().unwrap_or_default();
    let wanted = SignedDuration::from_nanos(period.nanos).max(SignedDuration::from_secs(by_priority));
    // A bare number is seconds, and `infinity` is no limit.
    let allowed = limit.value.parse().map(SignedDuration::from_secs).or_else(|_| limit.value.parse());
    if let Some(allowed) = allowed.ok().filter(|allowed| *allowed < wanted) {
        let reason = format!(
            "graceful shutdown is off: it needs {wanted:#}, but InhibitDelayMaxSec allows {allowed:#}"
        );
        let hazard = Hazard::new(Code::GracefulShutdownOff, When::Boot, reason).at(limit.source.clone());
        checker.add(
            hazard.fix(
                "raise InhibitDelayMaxSec in a file of the same name in /etc, or shorten the grace period",
            ),
        );
    }
}
