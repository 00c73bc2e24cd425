//! Changes that restoring the file would not undo, or that could never be verified.

use serde_json::Value;

use super::{Gate, Objection};
use crate::drift;
use crate::hint::{Hint, Next};
use crate::kubelet::{Difference, FieldPath, RESERVABLE, Risk, SIGNALS};
use crate::plan::transition::{Transition, describe, texts};

enum Procedure {
    /// Delete this checkpoint while the kubelet is stopped.
    Checkpoint(&'static str),
    Reboot,
    /// Make the change manually, after this step.
    Manual(&'static str),
}

/// The paths of the checkpoints that would no longer match the configuration.
pub fn outdated_checkpoints(transition: &Transition<'_>) -> Vec<String> {
    let path = |change| match objection(transition, change)?.1 {
        Procedure::Checkpoint(name) => Some(drift::checkpoint_path(transition.host, name)),
        _ => None,
    };
    transition.changes.iter().filter_map(path).collect()
}

pub fn field(transition: &Transition<'_>, change: &Difference, resets_managers: bool) -> Option<Objection> {
    let (why, procedure) = objection(transition, change)?;
    let file = transition.host.config.as_ref().map_or("the kubelet's file", |file| &file.path);
    let unit = transition.host.unit.as_ref().map_or("kubelet", |unit| &unit.name);
    let objection = Gate::Unsupported.because(format!("{}: {why}", describe(change)));
    let drained = |on_node: String| {
        objection
            .clone()
            .then(Hint::run("", Next::kubectl(&["drain", &transition.info.name, "--ignore-daemonsets"])))
            .then(on_node)
            .then(Hint::run("", Next::kubectl(&["uncordon", &transition.info.name])))
    };
    Some(match procedure {
        Procedure::Checkpoint(_) if resets_managers => return None,
        Procedure::Checkpoint(_) => {
            objection.then("to drain the node and delete the checkpoint, add: --reset-managers --drain")
        }
        Procedure::Reboot => drained(format!("on the node: edit {file}, and reboot")),
        Procedure::Manual(step) => {
            let restart =
                Hint::on_node(&format!("edit {file}, then run"), &[&["systemctl", "restart", unit]]);
            objection.then(step).then(restart)
        }
    })
}

/// The settings, before or after a change, that decide which state the change leaves on the node.
#[derive(Clone, Copy, Default)]
struct Circumstances {
    static_cpus: bool,
    static_memory: bool,
    enforces_kube: bool,
    enforces_system: bool,
    switched_off: bool,
}

/// Why a change to this field is always refused.
pub(super) fn always(path: &FieldPath) -> Option<&'static str> {
    objection_in(Circumstances::default(), path).map(|(why, _)| why)
}

/// When a change to this field is refused, and why.
pub(super) fn sometimes(path: &FieldPath) -> Vec<String> {
    let plain = Circumstances::default();
    let cases = [
        ("under the static CPU manager", Circumstances { static_cpus: true, ..plain }),
        ("under the static memory manager", Circumstances { static_memory: true, ..plain }),
        ("where kube-reserved is enforced", Circumstances { enforces_kube: true, ..plain }),
        ("where system-reserved is enforced", Circumstances { enforces_system: true, ..plain }),
        ("if it is switched off", Circumstances { switched_off: true, ..plain }),
    ];
    let refusal = |(when, case): (&str, Circumstances)| {
        let whole = objection_in(case, path).map(|(why, _)| format!("{when}: {why}"));
        let of_entry = |key: &&str| {
            objection_in(case, &path.entry(*key)).map(|(why, _)| format!("for {key}, {when}: {why}"))
        };
        whole
            .or_else(|| RESERVABLE.iter().chain(&SIGNALS).filter(|_| path.key().is_none()).find_map(of_entry))
    };
    cases.into_iter().filter_map(refusal).collect()
}

fn objection(transition: &Transition<'_>, change: &Difference) -> Option<(&'static str, Procedure)> {
    objection_between([transition.before, transition.after.configz()], change)
}

/// Why an apply refuses this change between two configurations, unless it may drain the node.
pub fn why_unsupported(states: [&Value; 2], change: &Difference) -> Option<&'static str> {
    objection_between(states, change).map(|(why, _)| why)
}

fn objection_between(states: [&Value; 2], change: &Difference) -> Option<(&'static str, Procedure)> {
    let is = |field: &str, value: &str| states.iter().any(|config| config[field] == value);
    let enforces = |cgroup: &str| {
        states
            .iter()
            .flat_map(|config| texts(&config["enforceNodeAllocatable"]))
            .any(|it| it.starts_with(cgroup))
    };
    let case = Circumstances {
        static_cpus: is("cpuManagerPolicy", "static"),
        static_memory: is("memoryManagerPolicy", "Static"),
        enforces_kube: enforces("kube-reserved"),
        enforces_system: enforces("system-reserved"),
        switched_off: change.right.as_ref().is_some_and(|value| value == false),
    };
    objection_in(case, &change.path)
}

fn objection_in(case: Circumstances, path: &FieldPath) -> Option<(&'static str, Procedure)> {
    let Circumstances { static_cpus, static_memory, enforces_kube, enforces_system, switched_off } = case;
    let cpu_state =
        ("the CPU manager's checkpoint would no longer match", Procedure::Checkpoint("cpu_manager_state"));
    let memory_state = (
        "the memory manager's checkpoint would no longer match",
        Procedure::Checkpoint("memory_manager_state"),
    );
    let limits = ("the limits written to a reserved cgroup stay after a restore", Procedure::Reboot);

    Some(match (path.name(), path.key()) {
        ("cpuManagerPolicy", _) => cpu_state,
        ("cpuManagerPolicyOptions" | "reservedSystemCPUs", _)
        | ("kubeReserved" | "systemReserved", Some("cpu"))
            if static_cpus =>
        {
            cpu_state
        }
        ("memoryManagerPolicy", _) => memory_state,
        ("reservedMemory", _)
        | ("kubeReserved" | "systemReserved", Some("memory"))
        | ("evictionHard", Some("memory.available"))
            if static_memory =>
        {
            memory_state
        }
        ("kubeReserved" | "kubeReservedCgroup" | "enforceNodeAllocatable", _) if enforces_kube => limits,
        ("systemReserved" | "systemReservedCgroup" | "enforceNodeAllocatable", _) if enforces_system => {
            limits
        }
        // Without the policies above, these leave nothing behind.
        ("cpuManagerPolicyOptions" | "reservedSystemCPUs" | "reservedMemory", _)
        | ("kubeReservedCgroup" | "systemReservedCgroup" | "enforceNodeAllocatable", _) => return None,
        ("cgroupDriver" | "cgroupRoot" | "cgroupsPerQOS", _) => {
            ("every container would be killed and recreated", Procedure::Reboot)
        }
        ("containerRuntimeEndpoint" | "imageServiceEndpoint", _) => {
            ("the containers of the old runtime would be orphaned", Procedure::Reboot)
        }
        ("staticPodPath" | "staticPodURL", _) => (
            "this field selects the static Pods, which on a control-plane node include etcd and the API server",
            Procedure::Manual(
                "if the reference only omits this field, add the field to the reference; otherwise move the manifests to the new location",
            ),
        ),
        ("podLogsDir", _) => (
            "the kubelet deletes everything in that directory that is not a Pod's log",
            Procedure::Manual("create a new, empty directory for the logs, and drain the node"),
        ),
        ("enableDebuggingHandlers" | "enableServer", _) if switched_off => (
            "exec and /configz would stop working, so the change could not be verified or rolled back",
            Procedure::Manual("make sure that you can reach the node without the kubelet"),
        ),
        _ if path.field()?.risk == Risk::Migration => {
            ("this change leaves state on the node that a restore would not undo", Procedure::Reboot)
        }
        _ => return None,
    })
}
