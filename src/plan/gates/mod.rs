//! Evaluates the safety gates against a node's state, its target, its forecast and earlier failures.

mod gate;
mod hazards;
mod heartbeats;
mod history;
mod owner;
mod unsupported;

use super::forecast::{Forecast, Harm};
use super::transition::{Transition, describe};
use crate::drift::{self, Target};
use crate::hint::{Hint, Next};
use crate::kubelet::{
    Difference, Effective, Fault, FieldPath, Flags, HEARTBEAT_FIELDS, Risk, Source, Version,
};
use crate::record::node::{Configz, HostState, NodeInfo};
pub use gate::{Gate, Objection};
pub(super) use hazards::{of_hazards, of_misleading_values, too_few_pids};
pub(super) use history::{of_failures, of_pending_edits};
pub use owner::{denied, managed_elsewhere, no_target};
pub(super) use unsupported::outdated_checkpoints;
pub use unsupported::why_unsupported;

/// Changing one of these can lock the API server out of the kubelet.
const CHANNEL_FIELDS: [&str; 8] = [
    "address",
    "port",
    "tlsCertFile",
    "tlsPrivateKeyFile",
    "serverTLSBootstrap",
    "authentication.x509.clientCAFile",
    "authentication.webhook.enabled",
    "authorization.mode",
];

const HEALTH_FIELDS: [&str; 2] = ["healthzPort", "healthzBindAddress"];

/// The safety gate that blocks every change to this field, and that `--allow` can override.
pub fn certain_gate(path: &FieldPath) -> Option<Gate> {
    if CHANNEL_FIELDS.contains(&path.name()) || HEALTH_FIELDS.contains(&path.name()) {
        return Some(Gate::ChannelRisk);
    }
    path.field()?.fits_one_machine.then_some(Gate::Identity)
}

/// The safety gates that can block a change to this field, each with a condition or a reason.
pub fn possible_gates(path: &FieldPath) -> Vec<(Gate, String)> {
    let Some(field) = path.field() else { return Vec::new() };
    if let Some(why) = unsupported::always(path) {
        return vec![(Gate::Unsupported, format!("always: {why}"))];
    }
    let affects_pods = field.risk == Risk::RunningPods;
    let others = [
        (affects_pods, Gate::PodLoss, "if the forecast finds a Pod that would be rejected or evicted"),
        (
            affects_pods && field.name.starts_with("eviction"),
            Gate::Pressure,
            "if the node has already crossed a new threshold",
        ),
        (CHANNEL_FIELDS.contains(&field.name), Gate::ChannelRisk, "always: it can lock out the API server"),
        (
            HEALTH_FIELDS.contains(&field.name),
            Gate::ChannelRisk,
            "always: a watchdog may still check the old address",
        ),
        (
            HEARTBEAT_FIELDS.contains(&field.name),
            Gate::ChannelRisk,
            "if heartbeats would be too slow for the node controller",
        ),
        (
            matches!(field.name, "protectKernelDefaults" | "failSwapOn" | "failCgroupV1"),
            Gate::Invalid,
            "if the kubelet would exit on this machine as it is now",
        ),
        (
            field.name == "protectKernelDefaults",
            Gate::FatalAtBoot,
            "if no sysctl file sets the values that the kubelet needs",
        ),
        (field.name == "failSwapOn", Gate::FatalAtBoot, "if a reboot turns swap on"),
        (
            crate::kubelet::can_be_harmful(field.name),
            Gate::Harmful,
            "if the new value would harm the node or make it less secure",
        ),
        (field.fits_one_machine, Gate::Identity, "always: the value is specific to one machine"),
    ];
    let others = others.into_iter().filter(|it| it.0).map(|(_, gate, when)| (gate, when.to_owned()));
    unsupported::sometimes(path).into_iter().map(|when| (Gate::Unsupported, when)).chain(others).collect()
}

pub(super) fn of_file(
    info: &NodeInfo,
    host: &HostState,
    active: &Configz,
    target: &Target,
) -> Vec<Objection> {
    let ignored =
        target.ignored.iter().map(|fault| Gate::Invalid.because(fault.with_code()).found_by(fault.code()));
    let shadowed = target.shadowed.iter().filter_map(|difference| shadowed(difference, info, host, target));
    let unclassified = target.changed.iter().filter(|change| change.path.field().is_none()).map(|change| {
        let newest = Version::NEWEST;
        Gate::Unclassified.because(format!(
            "{}; the plugin does not know the risk of fields newer than Kubernetes {newest}",
            describe(change)
        ))
    });
    let unproven = unproven(info, host, active, target).into_iter();
    let unproven = unproven.map(|fault| Gate::Unclassified.because(fault.to_string()));
    // The guard stores one path per line.
    let unlisted = target.paths().into_iter().filter(|path| path.contains('\n'));
    let unlisted =
        unlisted.map(|path| Gate::Unsupported.because(format!("the path {path:?} has a line break in it")));
    ignored.chain(shadowed).chain(unclassified).chain(unproven).chain(unlisted).collect()
}

/// Settings that the plugin cannot check, and that the running kubelet is not known to accept.
fn unproven(info: &NodeInfo, host: &HostState, active: &Configz, target: &Target) -> Vec<Fault> {
    let mut faults = target.expected.as_ref().map(Effective::unclassified).unwrap_or_default();
    // A new field that changes has a finding of its own.
    let new_fields =
        || target.changed.iter().map(|change| &change.path).filter(|path| path.field().is_none());
    faults.retain(|fault| !new_fields().any(|path| fault.path.as_ref() == Some(path)));
    if faults.is_empty() {
        return faults;
    }
    let Some(disk) = drift::disk(info, host).ok().filter(|disk| disk.version() == info.version()) else {
        return faults;
    };
    let (found, pending) = (disk.unclassified(), disk.mismatches(active));
    let running = Flags::parse(&host.running.command.args);
    faults.retain(|fault| match &fault.path {
        None => !running.iter().any(|flag| fault.source == Source::Flag(format!("--{}", flag.name))),
        Some(path) => {
            // Any feature gate may affect which values a field allows.
            let affects = |it: &Difference| path.contains(&it.path) || it.path.name() == "featureGates";
            let is_found = found.iter().any(|it| it.path == fault.path && it.message == fault.message);
            let is_changed = path.key().is_some() && target.changed.iter().any(|it| it.path == *path);
            !is_found || is_changed || pending.iter().any(affects)
        }
    });
    faults
}

fn shadowed(
    difference: &Difference,
    info: &NodeInfo,
    host: &HostState,
    target: &Target,
) -> Option<Objection> {
    let expected = target.expected.clone().ok()?.in_effect();
    let (mut could_win, mut snapshot_note) = (false, "");
    let (layer, step) = match expected.source(&difference.path) {
        Source::Flag(flag) => {
            let file = host.flag_file(flag).unwrap_or("the kubelet's unit");
            could_win = host.is_in_environment_file(flag);
            if host.unit_files().is_none() {
                snapshot_note = " (this cannot be planned from a snapshot)";
            }
            (
                format!("{flag} in {file}"),
                format!("remove {flag} from {file}, restart the kubelet, and apply again"),
            )
        }
        // Only `--match bytes` gets here: any other apply updates the plugin's drop-in.
        source @ Source::DropIn(place) if drift::is_own_drop_in(host, source) => (
            format!("the plugin's drop-in {place}"),
            "update the drop-in first: apply with --match all, then repeat this command".to_owned(),
        ),
        Source::DropIn(place) => {
            could_win = drift::own_drop_in(host).is_some_and(|own| place.file.split('/').lt(own.split('/')));
            (format!("the drop-in {place}"), format!("change or remove the field in {}", place.file))
        }
        Source::Default | Source::File(_) => {
            let objection = Gate::Shadowed
                .because(format!("{} would be overridden by a flag or a drop-in", difference.path));
            return Some(objection.then(Hint::run("see each value's source", Next::Show(info.name.clone()))));
        }
    };
    let objection = Gate::Shadowed.because(format!("{} would be overridden by {layer}", difference.path));
    Some(match could_win {
        true => objection
            .then(format!("to write each value where it takes effect, add: --write=auto{snapshot_note}"))
            .then(format!("or {step}")),
        false => objection.then(step),
    })
}

pub(super) fn of_fields(transition: &Transition<'_>, resets_managers: bool) -> Vec<Objection> {
    let mut objections =
        Vec::from_iter(heartbeats::too_slow(transition).into_iter().chain(hazards::lost_dns(transition)));
    for change in transition.changes.iter().filter(|change| !is_side_effect(transition, change)) {
        if let Some(objection) = unsupported::field(transition, change, resets_managers) {
            objections.push(objection);
            continue;
        }
        if CHANNEL_FIELDS.contains(&change.path.name()) {
            objections.push(channel_risk(change));
        }
        if HEALTH_FIELDS.contains(&change.path.name()) {
            let risk = format!(
                "{}, and a watchdog restarts a kubelet whose health port does not answer",
                describe(change)
            );
            objections.push(
                Gate::ChannelRisk
                    .because(risk)
                    .then("first update everything that checks that port, such as node-problem-detector"),
            );
        }
        if change.path.field().is_some_and(|field| field.fits_one_machine) {
            let objection = Gate::Identity
                .because(format!("{}, and this value is specific to one machine", describe(change)));
            objections.push(objection.then(
                "remove the field from the reference, or give this node an exception in kubeletcfg.yaml",
            ));
        }
    }
    objections
}

/// `/configz` names the self-signed pair only while `serverTLSBootstrap` is off.
fn is_side_effect(transition: &Transition<'_>, change: &Difference) -> bool {
    matches!(change.path.name(), "tlsCertFile" | "tlsPrivateKeyFile")
        && transition.changes("serverTLSBootstrap")
        && *transition.after.source(&change.path) == Source::Default
        && drift::disk(transition.info, transition.host)
            .is_ok_and(|disk| *disk.source(&change.path) == Source::Default)
}

fn channel_risk(change: &Difference) -> Objection {
    let objection =
        Gate::ChannelRisk.because(format!("{}, which can lock out the API server", describe(change)));
    match (change.path.name(), change.right.as_ref().and_then(|value| value.as_bool())) {
        ("serverTLSBootstrap", Some(true)) => objection.then(Hint::run(
            "approve the node's certificate request during the trial; find it with",
            Next::kubectl(&["get", "csr"]),
        )),
        _ => objection,
    }
}

pub(super) fn of_forecast(forecast: &Forecast) -> Vec<Objection> {
    let drains = forecast.drained_pods.is_some();
    let or_drain = |objection: Objection| {
        if drains { objection } else { objection.then("to evict the Pods first, add: --drain") }
    };
    let not_overridable = |objection| Objection { liftable: false, ..objection };
    let mut objections = Vec::new();
    if !forecast.drain_blockers.is_empty() {
        let blockers = forecast.drain_blockers.join("; ");
        objections
            .push(not_overridable(Gate::PodLoss.because(format!("the node cannot be drained: {blockers}"))));
    }
    if !forecast.lost_pods.is_empty() {
        let pods: Vec<_> =
            forecast.lost_pods.iter().map(|lost| format!("{} ({})", lost.pod, lost.reason)).collect();
        let objection = Gate::PodLoss.because(format!("the restart would terminate {}", pods.join(", ")));
        objections.push(Objection { liftable: !forecast.loses_own_pod, ..or_drain(objection) });
    }
    if forecast.loses_own_pod {
        let objection =
            Gate::PodLoss.because("the debug Pod would be rejected, so the change could not be confirmed");
        objections.push(not_overridable(if objections.is_empty() { or_drain(objection) } else { objection }));
    }
    // A drain may free enough resources. The forecast is repeated after the drain.
    if !drains {
        let crossed =
            forecast.crossed_thresholds.iter().map(|crossing| Gate::Pressure.because(crossing.to_string()));
        objections.extend(crossed);
    }
    for blind in &forecast.not_forecast {
        let gate = match blind.hides {
            Some(Harm::PodLoss) => Gate::PodLoss,
            Some(Harm::Pressure) => Gate::Pressure,
            None => continue,
        };
        objections.push(gate.because(format!("it is not known {}", blind.reason)));
    }
    objections
}
