//! Hazards: problems that are harmless now but would stop a kubelet after a restart, a reboot or an upgrade.

mod account;
mod advice;
mod boot;
mod certificates;
mod checkpoints;
mod commands;
mod hazard;
mod identity;
mod kubeconfig;
mod machine;
mod reclaim;
mod runtime;
mod skew;
mod state;
mod static_pods;
#[cfg(test)]
mod tests;
mod unit;
mod upgrade;

use std::collections::BTreeSet;

use serde_json::Value;

use super::disk::{Kubelet, Loaded, exits, summary};
use super::row::pending_upgrade;
use super::target::Target;
use crate::finding::Code;
use crate::kubelet::{Effect, Effective, Fault, FieldPath, Flags, Source, Version};
use crate::record::node::{HostState, Inputs, Machine, NodeInfo, Preparation, ServiceAddresses};
pub use checkpoints::checkpoint_path;
pub use hazard::{Evidence, Findings, Hazard, When};
pub use runtime::is_containerd_1;

const NOT_RECORDED: &str = "files and cgroups that the kubelet needs, checkpoints, live sysctls, swap at boot, \
    whether its unit is enabled, logind, podCIDR and skipped drop-ins: the snapshot is from an earlier release";

const INPUTS_NOT_RECORDED: &str = "the host name, the environment, the unit's commands, the kubeconfig, certificates \
    and the kubelet's state: the snapshot is from an earlier release";

/// The rules for what the kubelet reads at startup. An input is valid, fatal, or changed with unknown effect.
const INPUT_RULES: [fn(&mut Checker<'_>, &Machine, &Inputs); 6] =
    [unit::check, identity::check, kubeconfig::check, certificates::check, state::check, account::check];

/// A future start of the kubelet. Nodes with the same files, flags and `/configz` can share one.
#[derive(Debug)]
pub struct FutureStart {
    pub(super) loaded: Loaded,
    version: Version,
    status: ConfigStatus,
    /// The findings in the values that it would start with.
    suspects: Vec<Fault>,
    /// The findings in the values that the kubelet runs with now.
    running: Vec<Hazard>,
    rotates_serving_certificate: bool,
    upgraded: Option<(Version, Loaded)>,
}

/// Whether the running kubelet already uses the configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ConfigStatus {
    /// The kubelet runs with it, so it works even if the model predicts a failure.
    Running,
    Pending,
    /// `/configz` was not read, so it may be running or pending.
    Unobserved,
    /// The plugin would write it.
    Candidate,
}

/// The context in which the rules check one node and collect their findings.
struct Checker<'a> {
    info: &'a NodeInfo,
    host: &'a HostState,
    effective: &'a Effective,
    flags: Flags,
    /// Whether the running kubelet is known to rotate its serving certificate.
    rotates_serving_certificate: bool,
    findings: Findings,
}

impl FutureStart {
    /// Uses the current files and flags. With `upgrade`, also loads them as that kubelet version would.
    pub fn of_disk(
        info: &NodeInfo,
        host: &HostState,
        active: Option<&Value>,
        upgrade: Option<Version>,
    ) -> Self {
        let kubelet = Kubelet::next(info, host);
        let main = host.config.as_ref().map(|file| &file.content);
        let loaded = kubelet.load(main);
        let status = match (&loaded, active) {
            _ if Self::has_new_command(info, host) => ConfigStatus::Pending,
            (Ok(disk), Some(active)) if disk.mismatches(active).is_empty() => ConfigStatus::Running,
            (Ok(_), None) => ConfigStatus::Unobserved,
            _ => ConfigStatus::Pending,
        };
        let upgrade = upgrade.filter(|version| *version != kubelet.version);
        Self {
            suspects: loaded.as_ref().map(|disk| advice::of_values(host, disk)).unwrap_or_default(),
            running: active.map(|active| Findings::of_active(info, active).hazards).unwrap_or_default(),
            upgraded: upgrade.map(|version| (version, kubelet.of_version(version).load(main))),
            rotates_serving_certificate: active.is_some_and(|active| active["serverTLSBootstrap"] == true),
            version: kubelet.version,
            loaded,
            status,
        }
    }

    /// Whether the next start has other flags or another version than the running kubelet.
    pub fn has_new_command(info: &NodeInfo, host: &HostState) -> bool {
        host.has_new_flags() || pending_upgrade(&info.kubelet_version, host).is_some()
    }

    /// `None` if the files cannot be loaded.
    pub fn effective(&self) -> Option<&Effective> {
        self.loaded.as_ref().ok()
    }

    /// The field behind a hazard in the values.
    pub fn field_of(&self, hazard: &Hazard) -> Option<&FieldPath> {
        self.suspects.iter().find(|it| it.code() == hazard.code && it.message == hazard.reason)?.path.as_ref()
    }

    pub fn of_candidate(info: &NodeInfo, host: &HostState, target: &Target) -> Self {
        let enables_rotation = target.changed.iter().any(|it| it.path.name() == "serverTLSBootstrap");
        Self {
            loaded: target.expected.clone(),
            version: Kubelet::next(info, host).version,
            rotates_serving_certificate: !enables_rotation,
            status: ConfigStatus::Candidate,
            suspects: target.expected.as_ref().map(Effective::suspects).unwrap_or_default(),
            running: Vec::new(),
            upgraded: None,
        }
    }

    /// Without `services`, `clusterDNS` is not checked.
    pub fn judge(&self, info: &NodeInfo, host: &HostState, services: Option<&ServiceAddresses>) -> Findings {
        let mut findings = self.model_hazards(info, host);
        let unit = host.unit.as_ref().map(|unit| unit.name.clone());
        findings.hazards.extend(host.facts.unit_fault.iter().map(|fault| {
            Hazard::new(Code::UnitCannotStart, When::Restart, fault)
                .at(unit.clone())
                .fix(unit::then_reload("fix the unit"))
        }));
        findings.hazards.extend(self.value_hazards(host));
        let Ok(effective) = &self.loaded else { return findings };
        let flags = Flags::parse(&host.command().args);
        let rotates_serving_certificate = self.rotates_serving_certificate;
        let mut checker = Checker { info, host, effective, flags, rotates_serving_certificate, findings };
        match host.facts.machine.as_ref().map(|machine| (machine, &machine.inputs)) {
            None => [NOT_RECORDED, INPUTS_NOT_RECORDED].into_iter().for_each(|what| checker.cannot(what)),
            Some((_, None)) => checker.cannot(INPUTS_NOT_RECORDED),
            Some((machine, Some(inputs))) => {
                inputs.unread.iter().for_each(|what| checker.cannot_read(what));
                INPUT_RULES.iter().for_each(|rules| rules(&mut checker, machine, inputs));
            }
        }
        for rules in
            [machine::check, checkpoints::check, boot::check, runtime::check, reclaim::check, advice::check]
        {
            rules(&mut checker);
        }
        services.into_iter().for_each(|services| advice::cluster_dns(&mut checker, services));
        if let Some((version, upgraded)) = &self.upgraded {
            upgrade::check(&mut checker, *version, upgraded);
        }
        checker.findings.hazards.sort_by_key(Hazard::rank);
        checker.findings
    }

    /// The fields that name a path or cgroup that was not read from the node, with their values.
    pub fn unseen(&self, host: &HostState) -> Vec<(&'static str, String)> {
        self.loaded.as_ref().map(|effective| machine::unseen(effective, host)).unwrap_or_default()
    }

    /// A finding that is both on disk and in the running kubelet is listed once, with its source.
    fn value_hazards(&self, host: &HostState) -> Vec<Hazard> {
        let mut hazards =
            Vec::from_iter(self.suspects.iter().map(|it| Hazard::of_fault(When::Restart, it, host)));
        for running in &self.running {
            match hazards.iter_mut().find(|hazard| hazard.is_same(running)) {
                Some(hazard) => hazard.when = When::Now,
                None => hazards.push(running.clone()),
            }
        }
        hazards
    }

    /// The hazards that follow from the files, the flags, and facts that cannot change while a kubelet runs.
    fn model_hazards(&self, info: &NodeInfo, host: &HostState) -> Findings {
        let mut findings = Findings::default();
        if self.status == ConfigStatus::Running {
            return findings;
        }
        let mut faults = exits(info, host, self.loaded.as_ref());
        let is_certain =
            self.version >= Version::OLDEST && faults.iter().any(|fault| fault.effect == Effect::Exits);
        if !faults.is_empty() && !is_certain && self.status != ConfigStatus::Candidate {
            findings.doubts.push(format!("the kubelet's files cannot be checked: {}", summary(&faults)));
            return findings;
        }
        if self.status == ConfigStatus::Pending {
            let unclassified = self.loaded.iter().flat_map(Effective::unclassified);
            findings.unjudged.extend(unclassified.map(|fault| fault.to_string()));
        }
        if self.status == ConfigStatus::Unobserved {
            // The kubelet already runs with these flags, and a vendor's build may have extra feature gates.
            faults.retain(|fault| !matches!(fault.source, Source::Flag(_)));
            let gates =
                faults.extract_if(.., |it| it.path.as_ref().is_some_and(|it| it.name() == "featureGates"));
            findings
                .unjudged
                .extend(gates.map(|fault| format!("/configz is needed to confirm this: {fault}")));
        }
        findings.hazards.extend(faults.iter().map(|fault| Hazard {
            code: Code::InvalidConfiguration,
            ..Hazard::of_fault(When::Restart, fault, host)
        }));
        findings
    }
}

impl Findings {
    /// The findings that need only `/configz`.
    pub fn of_active(info: &NodeInfo, active: &Value) -> Self {
        let suspects = Effective::of_configz(info.version(), active).suspects();
        Self {
            hazards: suspects.iter().map(|it| Hazard::without_source(When::Now, it)).collect(),
            ..Self::default()
        }
    }
}

impl<'a> Checker<'a> {
    /// Says so if the unit runs a command before each start that may do this.
    fn prepares(&self, preparation: Preparation) -> Option<String> {
        let is_prepared = self.host.facts.preparations.contains(&preparation);
        is_prepared.then(|| "the unit's ExecStartPre may fix that".to_owned())
    }

    fn value(&self, field: &'static str) -> &'a Value {
        value(self.effective, field)
    }

    fn text(&self, field: &'static str) -> &'a str {
        self.value(field).as_str().unwrap_or_default()
    }

    fn source(&self, field: &'static str) -> Option<String> {
        hazard::place(self.effective.source(&FieldPath::new(field)), self.host)
    }

    fn add(&mut self, hazard: Hazard) {
        self.findings.hazards.push(hazard);
    }

    fn cannot(&mut self, what: impl Into<String>) {
        self.findings.unjudged.push(what.into());
    }

    /// Records an unread startup input. For a snapshot from an earlier release, it only counts as not checked.
    fn cannot_read(&mut self, what: impl Into<String>) {
        let what = what.into();
        let has_inputs = self.host.facts.machine.as_ref().is_some_and(|machine| machine.inputs.is_some());
        self.findings.unread.extend(has_inputs.then(|| what.clone()));
        self.cannot(what);
    }

    /// `since` is the minor version from which the feature gate is on by default.
    fn has_gate(&self, name: &str, since: Option<u16>) -> bool {
        let default = since.is_some_and(|minor| self.effective.version() >= Version::minor(minor));
        self.value("featureGates")[name].as_bool().unwrap_or(default)
    }
}

fn value<'a>(effective: &'a Effective, field: &'static str) -> &'a Value {
    FieldPath::new(field).get(effective.configz()).unwrap_or(&Value::Null)
}

fn texts(value: &Value) -> impl Iterator<Item = &str> {
    value.as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn listed<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    let items: BTreeSet<_> = items.into_iter().map(|item| item.as_ref().to_owned()).collect();
    Vec::from_iter(items).join(", ")
}
