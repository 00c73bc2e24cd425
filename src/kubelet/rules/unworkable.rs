//! Values that pass the kubelet's validation and a trial, but that a node cannot work with for long.

use std::net::IpAddr;

use super::{Check, path};
use crate::finding::Code;
use crate::kubelet::{Duration, Effect, FieldPath};

/// The usual soft limit of a Linux process. The kubelet has files and sockets open for every Pod.
const FEWEST_OPEN_FILES: i64 = 1024;
const NANOS_PER_SECOND: i64 = 1_000_000_000;
const LONGEST_DOMAIN: usize = 253;
const LONGEST_LABEL: usize = 63;
/// Not the TTLs of caches or the minimum ages: zero means the default there, so `1ms` is how to turn them off.
const PERIODS: [&str; 11] = [
    "syncFrequency",
    "fileCheckFrequency",
    "httpCheckFrequency",
    "nodeStatusUpdateFrequency",
    "nodeStatusReportFrequency",
    "volumeStatsAggPeriod",
    "cpuManagerReconcilePeriod",
    "streamingConnectionIdleTimeout",
    "imageMaximumGCAge",
    "shutdownGracePeriod",
    "shutdownGracePeriodCriticalPods",
];

pub(super) const RULES: [fn(&mut Check); 4] = [open_files, short_periods, dns_addresses, cluster_domain];

/// Whether a rule in this file can find a harmful value in this field.
pub(super) fn can_be_harmful(field: &str) -> bool {
    PERIODS.contains(&field) || ["maxOpenFiles", "evictionSoftGracePeriod", "clusterDomain"].contains(&field)
}

/// Whether the address stands for many hosts, and so cannot be a DNS server's.
pub fn is_group_address(address: IpAddr) -> bool {
    address.is_multicast() || matches!(address, IpAddr::V4(address) if address.is_broadcast())
}

fn report(check: &mut Check, code: Code, path: FieldPath, message: String, fix: &str) {
    check.effect = Effect::Suspect(code);
    check.report(path, message, fix.to_owned());
}

fn open_files(check: &mut Check) {
    if let limit @ 1..FEWEST_OPEN_FILES = check.config.integer("maxOpenFiles") {
        let message = format!("maxOpenFiles allows the kubelet only {limit} open files and sockets");
        report(check, Code::MaxOpenFilesLow, path("maxOpenFiles"), message, "use the default, 1000000");
    }
}

fn short_periods(check: &mut Check) {
    let fields = PERIODS.map(|name| (path(name), check.config.text(name)));
    let grace_periods =
        check.pairs("evictionSoftGracePeriod").into_iter().map(|(path, _, text)| (path, text));
    for (path, text) in fields.into_iter().chain(grace_periods) {
        // Unless it is set, this field repeats the other one.
        let is_repeated = path.name() == "nodeStatusReportFrequency"
            && text == check.config.text("nodeStatusUpdateFrequency");
        if !is_repeated && text.parse::<Duration>().is_ok_and(|it| (1..NANOS_PER_SECOND).contains(&it.nanos))
        {
            let message = format!("{path}: {text:?} is less than a second");
            report(check, Code::WrongUnit, path, message, "write `s` for seconds, or `m` for minutes");
        }
    }
}

fn dns_addresses(check: &mut Check) {
    for server in check.texts("clusterDNS").filter(|server| server.parse().is_ok_and(is_group_address)) {
        let message = format!("clusterDNS names {server}, which is a broadcast or multicast address");
        report(check, Code::UnusableDns, path("clusterDNS"), message, "use the address of the DNS Service");
    }
}

fn cluster_domain(check: &mut Check) {
    let domain = check.config.text("clusterDomain");
    let is_label = |label: &str| {
        (1..=LONGEST_LABEL).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    let name = domain.strip_suffix('.').unwrap_or(domain);
    let is_valid = name.len() <= LONGEST_DOMAIN && name.split('.').all(is_label);
    if !domain.is_empty() && !is_valid {
        let message = format!("clusterDomain: {domain:?} is not a DNS name, so Pods cannot resolve Services");
        report(
            check,
            Code::UnusableDns,
            path("clusterDomain"),
            message,
            "write a name such as `cluster.local`",
        );
    }
}
