//! Changes that restoring the file would not undo, or that could never be verified.

use super::{Finding, Gate};
use crate::drift;
use crate::kubelet::{Difference, FieldPath, RESERVABLE, Risk, SIGNALS};
use crate::plan::transition::{Transition, describe, texts};
use crate::suggest::{ANY_NODE, Next};

enum Way {
    /// Delete this checkpoint while the kubelet is stopped.
    Checkpoint(&'static str),
    Reboot,
    /// Make the change by hand, after this step.
    ByHand(&'static str),
}

/// The paths of those that would no longer fit.
pub fn outdated_checkpoints(transition: &Transition<'_>) -> Vec<String> {
    let path = |change| match objection(transition, change)?.1 {
        Way::Checkpoint(name) => Some(drift::checkpoint_path(transition.host, name)),
        _ => None,
    };
    transition.changes.iter().filter_map(path).collect()
}

pub fn field(transition: &Transition<'_>, change: &Difference, resets_managers: bool) -> Option<Finding> {
    let (why, way) = objection(transition, change)?;
    let file = transition.host.config.as_ref().map_or("the kubelet's file", |file| &file.path);
    let unit = transition.host.unit.as_ref().map_or("kubelet", |unit| &unit.name);
    let finding = Gate::Unsupported.because(format!("{}: {why}", describe(change)));
    let drained = |on_node: String| {
        finding
            .clone()
            .then(Next::Kubectl(&["drain", ANY_NODE, "--ignore-daemonsets"]).to_string())
            .then(on_node)
            .then(Next::Kubectl(&["uncordon", ANY_NODE]).to_string())
    };
    Some(match way {
        Way::Checkpoint(_) if resets_managers => return None,
        Way::Checkpoint(_) => finding.then("to drain the node and delete it: --reset-managers --drain"),
        Way::Reboot => drained(format!("on the node: edit {file}, and reboot")),
        Way::ByHand(step) => {
            finding.then(step).then(format!("on the node: edit {file}; systemctl restart {unit}"))
        }
    })
}

/// What holds before or after a change, as far as that decides what it leaves behind.
#[derive(Clone, Copy, Default)]
struct Case {
    static_cpus: bool,
    static_memory: bool,
    enforces_kube: bool,
    enforces_system: bool,
    switched_off: bool,
}

/// Why no change of this is ever made.
pub(super) fn always(path: &FieldPath) -> Option<&'static str> {
    objection_in(Case::default(), path).map(|(why, _)| why)
}

/// When a change of this would be refused, and why.
pub(super) fn sometimes(path: &FieldPath) -> Vec<String> {
    let plain = Case::default();
    let cases = [
        ("under the static CPU manager", Case { static_cpus: true, ..plain }),
        ("under the static memory manager", Case { static_memory: true, ..plain }),
        ("where kube-reserved is enforced", Case { enforces_kube: true, ..plain }),
        ("where system-reserved is enforced", Case { enforces_system: true, ..plain }),
        ("if it is switched off", Case { switched_off: true, ..plain }),
    ];
    let refusal = |(when, case): (&str, Case)| {
        let whole = objection_in(case, path).map(|(why, _)| format!("{when}: {why}"));
        let of_entry = |key: &&str| {
            objection_in(case, &path.entry(*key)).map(|(why, _)| format!("for {key}, {when}: {why}"))
        };
        whole
            .or_else(|| RESERVABLE.iter().chain(&SIGNALS).filter(|_| path.key().is_none()).find_map(of_entry))
    };
    cases.into_iter().filter_map(refusal).collect()
}

fn objection(transition: &Transition<'_>, change: &Difference) -> Option<(&'static str, Way)> {
    let states = [transition.before, transition.after.configz()];
    let is = |field: &str, value: &str| states.iter().any(|config| config[field] == value);
    let enforces = |cgroup: &str| {
        states
            .iter()
            .flat_map(|config| texts(&config["enforceNodeAllocatable"]))
            .any(|it| it.starts_with(cgroup))
    };
    let case = Case {
        static_cpus: is("cpuManagerPolicy", "static"),
        static_memory: is("memoryManagerPolicy", "Static"),
        enforces_kube: enforces("kube-reserved"),
        enforces_system: enforces("system-reserved"),
        switched_off: change.right.as_ref().is_some_and(|value| value == false),
    };
    objection_in(case, &change.path)
}

fn objection_in(case: Case, path: &FieldPath) -> Option<(&'static str, Way)> {
    let Case { static_cpus, static_memory, enforces_kube, enforces_system, switched_off } = case;
    let cpu_state =
        ("the CPU manager's checkpoint would no longer fit", Way::Checkpoint("cpu_manager_state"));
    let memory_state =
        ("the memory manager's checkpoint would no longer fit", Way::Checkpoint("memory_manager_state"));
    let limits = ("the limits written to a reserved cgroup stay after a restore", Way::Reboot);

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
            ("every container would be killed and made anew", Way::Reboot)
        }
        ("containerRuntimeEndpoint" | "imageServiceEndpoint", _) => {
            ("the containers of the old runtime would be orphaned", Way::Reboot)
        }
        ("staticPodPath" | "staticPodURL", _) => (
            "that decides which static Pods run, and on a control-plane node those are etcd and the API server",
            Way::ByHand(
                "if the reference only omits it, add it there; otherwise put the manifests in the new place",
            ),
        ),
        ("podLogsDir", _) => (
            "the kubelet deletes everything in that folder that is not a Pod's log",
            Way::ByHand("make a new, empty folder for it, and drain the node"),
        ),
        ("enableDebuggingHandlers" | "enableServer", _) if switched_off => (
            "exec and /configz would be gone, so the change could be neither verified nor rolled back",
            Way::ByHand("make sure that you can reach the node without the kubelet"),
        ),
        _ if path.field()?.risk == Risk::Migration => {
            ("that leaves state on the node which a restore would not undo", Way::Reboot)
        }
        _ => return None,
    })
}
