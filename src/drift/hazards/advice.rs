//! What stops no kubelet, and does not do what its author meant.

use std::net::IpAddr;

use super::{Hazard, Judge, When, listed, texts};
use crate::kubelet::{self, Effect, Effective, Fault, File, Quantity, Source};
use crate::record::node::{HostState, ServiceAddresses};
use crate::suggest::Next;

/// The network's, the gateway's and the broadcast address.
const UNUSABLE_ADDRESSES: i64 = 3;
/// Installers give these to every node.
const INSTALLERS_FLAGS: [&str; 4] = [
    "--container-runtime-endpoint",
    "--pod-infra-container-image",
    "--register-with-taints",
    "--volume-plugin-dir",
];

pub(super) fn check(judge: &mut Judge<'_>) {
    pod_addresses(judge);
    skipped_drop_ins(judge);
    deprecated_flags(judge);
}

/// Each zero that has the last word, and that the kubelet takes for the default.
pub(super) fn zeros(host: &HostState, disk: &Effective) -> Vec<Fault> {
    let files = host.files().filter_map(|file| Some(File { path: &file.path, bytes: file.content.bytes()? }));
    let is_in_effect = |fault: &Fault| {
        let Some(path) = fault.path.as_ref().filter(|_| fault.effect == Effect::Suspect) else {
            return false;
        };
        let file = |source: &Source| source.place().map(|place| place.file.clone());
        let is_kept = path.get(disk.configz()).is_none_or(|value| value == "0s");
        !is_kept && file(disk.source(path)) == file(&fault.source)
    };
    files.flat_map(|file| kubelet::spelling(file, Source::File)).filter(is_in_effect).collect()
}

fn pod_addresses(judge: &mut Judge<'_>) {
    let ranges = judge.info.pod_cidrs.iter().filter(|range| !range.contains(':'));
    let Some(prefix) =
        ranges.filter_map(|range| range.split_once('/')?.1.parse::<u8>().ok()).find(|it| *it <= 32)
    else {
        return;
    };
    let addresses = ((1 << (32 - prefix)) - UNUSABLE_ADDRESSES).max(0);
    let cpus = judge.info.capacity.get("cpu").and_then(|cpus| cpus.parse::<Quantity>().ok());
    let by_core =
        judge.value("podsPerCore").as_i64().zip(cpus).map(|(each, cpus)| each.saturating_mul(cpus.units()));
    let pods = judge.value("maxPods").as_i64().unwrap_or_default();
    if pods > addresses && by_core.is_none_or(|pods| pods > addresses) {
        let reason = format!(
            "maxPods is {pods}, and the node's podCIDR, a /{prefix}, has {addresses} addresses for Pods"
        );
        let mend = "lower maxPods, unless the network plugin takes its addresses elsewhere";
        judge.add(Hazard::minor(When::Restart, reason).at(judge.source("maxPods")).mend(mend));
    }
}

pub(super) fn cluster_dns(judge: &mut Judge<'_>, services: &ServiceAddresses) {
    // A cache on the node has no Service.
    let is_local = |address: &IpAddr| {
        address.is_loopback()
            || matches!(address, IpAddr::V4(address) if address.is_link_local())
            || judge.info.addresses.iter().any(|own| own.address.parse() == Ok(*address))
    };
    let servers = texts(judge.value("clusterDNS")).filter_map(|server| server.parse().ok());
    let servers: Vec<_> =
        servers.filter(|server| !is_local(server)).map(|server| server.to_string()).collect();
    match services.as_result() {
        Err(_) if servers.is_empty() => {}
        Err(reason) => judge.cannot(format!("whether clusterDNS is a Service's address: {reason}")),
        Ok(addresses) => {
            for server in servers.iter().filter(|server| !addresses.contains(*server)) {
                let hazard = Hazard::minor(
                    When::Restart,
                    format!("clusterDNS names {server}, which is no Service's address"),
                );
                let mend = format!(
                    "see the right one with: {}",
                    Next::Kubectl(&["get", "services", "-n", "kube-system"])
                );
                judge.add(hazard.at(judge.source("clusterDNS")).mend(mend));
            }
        }
    }
}

/// `a.conf.bak` was put aside on purpose.
fn skipped_drop_ins(judge: &mut Judge<'_>) {
    for path in judge.host.facts.machine.iter().flat_map(|machine| &machine.skipped_drop_ins) {
        let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
        let suffix = name.rsplit_once('.').map(|(_, suffix)| suffix);
        let is_meant = suffix.is_none_or(|it| ["yaml", "yml", "json", "conf", "config", "cfg"].contains(&it));
        if is_meant && !name.starts_with("readme") {
            let hazard = Hazard::minor(
                When::Restart,
                "the kubelet skips this file: a drop-in's name must end in `.conf`",
            );
            judge.add(hazard.at(path.clone()).mend("rename it, or move it out of the folder"));
        }
    }
}

/// Where there is no file, the flags are all that the installer gave.
fn deprecated_flags(judge: &mut Judge<'_>) {
    let mut flags = judge.flags.deprecated(judge.effective.version());
    flags.retain(|(flag, _)| !INSTALLERS_FLAGS.contains(&flag.as_str()));
    if flags.is_empty() || judge.host.config.is_none() {
        return;
    }
    let files = listed(flags.iter().filter_map(|(flag, _)| judge.host.flag_file(flag)));
    let mend = match listed(flags.iter().filter_map(|(_, field)| *field)) {
        fields if fields.is_empty() => "remove them".to_owned(),
        fields => format!("move them to {fields} with: {}", Next::MigrateFlags),
    };
    let reason = format!("deprecated flags: {}", listed(flags.iter().map(|(flag, _)| flag)));
    judge.add(Hazard::minor(When::Upgrade, reason).at((!files.is_empty()).then_some(files)).mend(mend));
}
