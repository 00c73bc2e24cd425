//! Gives a fix to the findings that the kubelet's model makes in a configuration.

use std::net::IpAddr;

use serde_json::Value;

use crate::audit::found::Found;
use crate::audit::node::{Config, Node, next_version};
use crate::audit::values::Values;
use crate::finding::Code;
use crate::kubelet::{self, Fault, FieldPath, HEARTBEAT_FIELDS, Threshold};

/// The kubelet's defaults.
const HARD_THRESHOLDS: [(Code, &str, &str); 5] = [
    (Code::NoMemoryEviction, "memory.available", "100Mi"),
    (Code::NoDiskEviction, "nodefs.available", "10%"),
    (Code::NoDiskEviction, "nodefs.inodesFree", "5%"),
    (Code::NoImageDiskEviction, "imagefs.available", "15%"),
    (Code::NoImageDiskEviction, "imagefs.inodesFree", "5%"),
];
const CLIENT_CA: &str = "authentication.x509.clientCAFile";

/// The field behind a finding about the kubelet's API, and its safe value.
pub fn security_field(code: Code) -> Option<(&'static str, Value)> {
    Some(match code {
        Code::AnonymousAccess => ("authentication.anonymous.enabled", false.into()),
        Code::AlwaysAllow => ("authorization.mode", "Webhook".into()),
        Code::ReadOnlyPort => ("readOnlyPort", 0.into()),
        _ => return None,
    })
}

pub fn known_to_lint(node: &Node, config: &Config, values: Values<'_>) -> Vec<Found> {
    // The rule for the whole class gives `podPidsLimit` its fix.
    let suspects = config.suspects.iter().filter(|fault| fault.code() != Code::PodPidsLimitLow);
    suspects.map(|fault| with_fix(node, fault, values)).collect()
}

fn with_fix(node: &Node, fault: &Fault, values: Values<'_>) -> Found {
    let code = fault.code();
    let found = Found::new(code, &fault.message);
    let in_words = |found: Found| Found { advice: fault.fix.clone().map(Into::into), ..found };
    let Some(path) = fault.path.clone() else { return in_words(found) };
    if let Some((field, safe)) = security_field(code) {
        // Without a client CA, the API server is an anonymous client too.
        return match code != Code::ReadOnlyPort && values.get(CLIENT_CA).as_str().is_none_or(str::is_empty) {
            true => found.advise(format!(
                "first set {CLIENT_CA} to the CA of the API server's kubelet client certificate. Without it, changing {field} locks out the API server"
            )),
            false => found.set(field, safe),
        };
    }
    let whole = values.whole(&path.whole());
    let value = path.key().map_or(whole, |key| &whole[key]);
    let found = match code {
        Code::NoMemoryEviction | Code::NoDiskEviction | Code::NoImageDiskEviction => {
            return missing_thresholds(node, found, values);
        }
        Code::WrongUnit => {
            match (path.name(), value.as_str().and_then(|text| kubelet::meant_amount(&path, text))) {
                (_, Some(meant)) => found.set_path(path, meant),
                ("runtimeRequestTimeout", _) => found.set_path(path, "2m"),
                ("containerLogMaxSize", _) => found.set_path(path, "10Mi"),
                _ => found,
            }
        }
        Code::SoftThresholdUnused => {
            let grace_period =
                FieldPath::new("evictionSoftGracePeriod").entry(path.key().unwrap_or_default());
            found.set_path(path, Value::Null).set_path(grace_period, Value::Null)
        }
        Code::DnsServerDropped => {
            let mut servers = value.as_array().cloned().unwrap_or_default();
            servers.retain(|server| server.as_str().is_some_and(|it| it.parse::<IpAddr>().is_ok()));
            if servers.is_empty() { found } else { found.set_path(path, servers) }
        }
        Code::SlowHeartbeats => found.set(HEARTBEAT_FIELDS[0], 40),
        _ => found,
    };
    if found.settings.is_empty() { in_words(found) } else { found }
}

/// A threshold that the node has already crossed would evict Pods at once, so a lower one is tried.
fn missing_thresholds(node: &Node, mut found: Found, values: Values<'_>) -> Found {
    let code = found.code;
    let missing = HARD_THRESHOLDS
        .into_iter()
        .filter(|it| it.0 == code && values.threshold("evictionHard", it.1).is_none());
    for (_, signal, default) in missing {
        let is_clear = |text: &&str| {
            let both = node.level(signal).zip(text.parse::<Threshold>().ok());
            both.is_none_or(|(level, threshold)| level.available > threshold.of(level.capacity))
        };
        found = match [default, "5%"].into_iter().find(is_clear) {
            Some(threshold) => found.set_path(FieldPath::new("evictionHard").entry(signal), threshold),
            None => found.advise(format!(
                "free some of {signal} first, because a threshold for it would evict Pods now"
            )),
        };
    }
    found
}

pub fn refused_by_next_version(node: &Node, config: &Config, values: Values<'_>) -> Vec<Found> {
    let Some(next) = next_version(&node.info) else { return Vec::new() };
    let found = |fault: &Fault| {
        let found =
            Found::new(Code::NextVersionBlocked, format!("Kubelet {next} would exit: {}", fault.message));
        let changes_nothing = |gate: &str| {
            values.get("featureGates")[gate] == kubelet::is_gate_on_by_default(gate, node.info.version())
        };
        match &fault.path {
            Some(path) if path.name() == "featureGates" && path.key().is_some_and(changes_nothing) => {
                found.set_path(path.clone(), Value::Null)
            }
            _ => Found { advice: fault.fix.clone().map(Into::into), ..found },
        }
    };
    config.refused_by_next.iter().map(found).collect()
}
