//! Values that the kubelet accepts, but that hurt the node, open it, or are probably mistakes.

use std::net::IpAddr;

use super::{Check, path};
use crate::finding::Code;
use crate::kubelet::{
    Duration, Effect, FieldPath, HEARTBEAT_FIELDS, Heartbeats, Quantity, Source, Threshold,
};

/// The limit counts threads, and many runtimes start dozens of them in an idle process.
const LOWEST_USABLE_PID_LIMIT: i64 = 100;
const NANOS_PER_SECOND: i64 = 1_000_000_000;

const AMOUNTS: [&str; 5] =
    ["kubeReserved", "systemReserved", "evictionHard", "evictionSoft", "evictionMinimumReclaim"];

pub(super) const RULES: [fn(&mut Check); 8] = [
    missing_hard_thresholds,
    units,
    soft_not_above_hard,
    slow_heartbeats,
    open_api,
    dns_servers,
    pid_limit,
    ineffective_settings,
];

/// Whether a rule in this file can find a harmful value in this field.
pub fn can_be_harmful(field: &str) -> bool {
    let others = [
        "authentication.anonymous.enabled",
        "authorization.mode",
        "readOnlyPort",
        "clusterDNS",
        "podPidsLimit",
        "containerLogMaxSize",
        "runtimeRequestTimeout",
    ];
    AMOUNTS.contains(&field) || others.contains(&field)
}

impl Check<'_> {
    fn suspect(&mut self, code: Code, path: FieldPath, message: impl Into<String>, fix: impl Into<String>) {
        self.effect = Effect::Suspect(code);
        self.report(path, message, fix.into());
    }
}

fn open_api(check: &mut Check) {
    let is_serving = check.config.is_true("enableServer");
    let anonymous = "authentication.anonymous.enabled";
    if is_serving && check.config.is_true(anonymous) {
        let message = "the kubelet's API accepts requests without credentials";
        check.suspect(Code::AnonymousAccess, path(anonymous), message, format!("set {anonymous} to false"));
    }
    if is_serving && check.config.text("authorization.mode") == "AlwaysAllow" {
        let message = "the kubelet's API allows every request without asking the API server";
        check.suspect(
            Code::AlwaysAllow,
            path("authorization.mode"),
            message,
            "set authorization.mode to Webhook",
        );
    }
    if let Some(port @ 1..) = check.config.get("readOnlyPort").and_then(|port| port.as_i64()) {
        let message = format!("port {port} serves Pod specs without authentication");
        check.suspect(Code::ReadOnlyPort, path("readOnlyPort"), message, "set readOnlyPort to 0");
    }
}

fn dns_servers(check: &mut Check) {
    for server in check.texts("clusterDNS").filter(|server| server.parse::<IpAddr>().is_err()) {
        let message = format!("the kubelet drops {server:?} from clusterDNS: it is not an IP address");
        check.suspect(
            Code::DnsServerDropped,
            path("clusterDNS"),
            message,
            "write one IP address in each item",
        );
    }
}

fn pid_limit(check: &mut Check) {
    if let Some(limit @ 1..LOWEST_USABLE_PID_LIMIT) =
        check.config.get("podPidsLimit").and_then(|it| it.as_i64())
    {
        let message = format!(
            "podPidsLimit allows a Pod only {limit} processes and threads, too few for ordinary Pods"
        );
        check.suspect(Code::PodPidsLimitLow, path("podPidsLimit"), message, "use a limit such as 4096");
    }
}

fn ineffective_settings(check: &mut Check) {
    let driver = check.config.text("cgroupDriver");
    if !matches!(driver, "systemd" | "cgroupfs") {
        let message = format!("the kubelet treats the cgroupDriver {driver:?} as cgroupfs");
        check.suspect(
            Code::UnknownCgroupDriver,
            path("cgroupDriver"),
            message,
            "write `systemd` or `cgroupfs`",
        );
    }
    let merges = path("mergeDefaultEvictionSettings");
    if check.config.is_true(merges.name()) && matches!(check.config.source(&merges), Source::DropIn(_)) {
        let message = "mergeDefaultEvictionSettings has no effect in a drop-in";
        check.suspect(Code::MergeInDropIn, merges, message, "set it in the main file");
    }
}

fn slow_heartbeats(check: &mut Check) {
    let values = HEARTBEAT_FIELDS.map(|name| (name, check.config.get(name).cloned()));
    let heartbeats = Heartbeats::of(&values.into_iter().collect(), check.version);
    if let Some((reason, fix)) = heartbeats.and_then(Heartbeats::objection) {
        check.effect = Effect::Suspect(Code::SlowHeartbeats);
        check.report_among(&HEARTBEAT_FIELDS.map(path), reason, fix);
    }
}

/// Setting one signal turns off the defaults of the others.
fn missing_hard_thresholds(check: &mut Check) {
    let fix = match check.version.at_least(33) {
        true => "set every signal, or add `mergeDefaultEvictionSettings: true` to the main file",
        false => "set every signal",
    };
    let missing = |signals: &[&'static str]| {
        Vec::from_iter(signals.iter().copied().filter(|signal| check.entry("evictionHard", signal).is_none()))
    };
    let memory = missing(&["memory.available"]);
    let disk = missing(&["nodefs.available", "nodefs.inodesFree"]);
    let images = missing(&["imagefs.available", "imagefs.inodesFree"]);
    let codes = [Code::NoMemoryEviction, Code::NoDiskEviction, Code::NoImageDiskEviction];
    for (code, signals) in codes.into_iter().zip([memory, disk, images]).filter(|it| !it.1.is_empty()) {
        let message = format!(
            "evictionHard turns off the default thresholds that it leaves out: {}",
            signals.join(", ")
        );
        check.suspect(code, path("evictionHard"), message, fix);
    }
    for (path, signal, text) in check.pairs("evictionHard") {
        let group = ["memory.available", "nodefs.", "imagefs."].iter().position(|it| signal.starts_with(it));
        if let Some(group) = group.filter(|_| text.parse().is_ok_and(Threshold::never_fires)) {
            let message = format!("{path}: {text:?} turns off eviction for this signal");
            check.suspect(codes[group], path, message, "set a threshold above zero");
        }
    }
}

fn units(check: &mut Check) {
    let timeout = check.config.text("runtimeRequestTimeout");
    if timeout.parse::<Duration>().is_ok_and(|it| (1..NANOS_PER_SECOND).contains(&it.nanos)) {
        let message = format!("runtimeRequestTimeout: {timeout:?} is less than a second");
        check.suspect(Code::WrongUnit, path("runtimeRequestTimeout"), message, "write minutes, such as `2m`");
    }
    if check.config.text("containerLogMaxSize").parse() == Ok(Quantity::ZERO) {
        let message = "containerLogMaxSize: 0 does not mean no limit: every log is larger than that";
        check.suspect(Code::WrongUnit, path("containerLogMaxSize"), message, "write a size such as `10Mi`");
    }
    let log_size = (path("containerLogMaxSize"), "", check.config.text("containerLogMaxSize"));
    for (path, _, text) in AMOUNTS.map(|name| check.pairs(name)).into_iter().flatten().chain([log_size]) {
        if let Some((meaning, meant)) = misread(&path, text) {
            let fix = meant.map_or_else(str::to_owned, |meant| format!("write `{meant}`"));
            check.suspect(Code::WrongUnit, path.clone(), format!("{path}: {text:?} means {meaning}"), fix);
        }
    }
}

/// The amount that was probably meant, if this one has the wrong unit.
pub fn meant_amount(path: &FieldPath, text: &str) -> Option<String> {
    misread(path, text)?.1.ok()
}

/// What an amount with a wrong unit means, and either the right amount or advice.
fn misread(path: &FieldPath, text: &str) -> Option<(String, Result<String, &'static str>)> {
    let key = path.key().unwrap_or_default();
    let amount = text.parse::<Quantity>().ok().filter(|amount| key != "cpu" && *amount > Quantity::ZERO)?;
    let is_count = key.ends_with("inodesFree") || key.starts_with("pid");
    let is_bare = text.ends_with(|last: char| last.is_ascii_digit());
    let unit = if is_count { "" } else { " bytes" };
    Some(match text.strip_suffix('m') {
        Some(number) => (
            format!("{number} thousandths{}", if is_count { "" } else { " of a byte" }),
            Ok(format!("{number}{}", if is_count { "M" } else { "Mi" })),
        ),
        None if is_bare && path.name().starts_with("eviction") && amount.units() <= 100 => {
            (format!("{text}{unit}, not a percentage"), Ok(format!("{text}%")))
        }
        None if is_bare && !is_count && amount.units() < 1 << 16 => {
            (format!("{text} bytes"), Ok(format!("{text}Mi")))
        }
        // Small log files can be intended.
        None if !is_count
            && !key.is_empty()
            && text.trim_end_matches('i').ends_with(['k', 'K'])
            && amount.units() < 1 << 20 =>
        {
            ("less than 1Mi".to_owned(), Err("use the unit Mi or Gi"))
        }
        None if is_count && text.ends_with('i') => {
            (format!("a count of {}, not a size", amount.units()), Err("write a plain count or a percentage"))
        }
        None => return None,
    })
}

fn soft_not_above_hard(check: &mut Check) {
    for (path, signal, soft) in check.pairs("evictionSoft") {
        let Some(hard) = check.entry("evictionHard", signal) else { continue };
        let is_not_above = match (soft.parse(), hard.parse()) {
            (Ok(Threshold::Percent(soft)), Ok(Threshold::Percent(hard))) => soft <= hard,
            (Ok(Threshold::Amount(soft)), Ok(Threshold::Amount(hard))) => soft <= hard,
            _ => false,
        };
        if is_not_above {
            let message =
                format!("the soft threshold {signal} ({soft}) is never reached before the hard one ({hard})");
            check.suspect(Code::SoftThresholdUnused, path, message, format!("raise it above {hard}"));
        }
    }
}
