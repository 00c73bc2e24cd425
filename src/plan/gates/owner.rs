//! Nodes whose kubelet configuration is not ours to write, and where it is changed instead.

use super::{Finding, Gate};
use crate::drift::NoTarget;
use crate::node::guard::Denial;
use crate::record::node::{HostState, NodeInfo};
use crate::suggest::Next;

/// Needs no debug Pod to have worked: on several of these none does.
pub fn not_ours(info: &NodeInfo, host: Option<&HostState>) -> Option<Finding> {
    let runs = |build: &str| info.kubelet_version.contains(build);
    let labelled = |label: &str| info.labels.contains_key(label);
    let exported =
        |advice: &str, format| format!("{advice}; this writes it for each class: {}", Next::Export(format));
    let by_hand = "change it with whatever provisions this node";
    let (why, instead) = if info.os_image.starts_with("Talos") {
        (
            "Talos writes the kubelet's file itself",
            &*exported("give a patch to talosctl patch machineconfig", "talos"),
        )
    } else if info.os_image.starts_with("Bottlerocket") {
        (
            "Bottlerocket writes the kubelet's file itself",
            "set settings.kubernetes in the user data, or with: apiclient set",
        )
    } else if labelled("node.openshift.io/os_id") {
        (
            "OpenShift marks a node Degraded when its file is edited",
            "create a KubeletConfig for the node's MachineConfigPool",
        )
    } else if runs("+k3s") {
        (
            "k3s writes the kubelet's files at every start",
            &*exported("set kubelet-arg in /etc/rancher/k3s/config.yaml, and restart k3s", "k3s"),
        )
    } else if runs("+rke2") {
        (
            "RKE2 writes the kubelet's files at every start",
            &*exported("set kubelet-arg in /etc/rancher/rke2/config.yaml, and restart RKE2", "rke2"),
        )
    } else if runs("+k0s") {
        ("k0s writes the kubelet's file at every start", "set a worker profile in k0s.yaml, and restart k0s")
    } else if labelled("microk8s.io/cluster") {
        ("MicroK8s takes only flags", "edit /var/snap/microk8s/current/args/kubelet, and restart MicroK8s")
    } else if !matches!(info.operating_system.as_str(), "linux" | "") {
        ("only Linux nodes can be changed", by_hand)
    } else if host.is_some_and(|host| !host.facts.has_systemd || host.unit.is_none()) {
        ("the kubelet is no systemd service, so no guard could undo a failure", by_hand)
    } else if host.is_some_and(|host| !host.facts.has_shell) {
        ("the host has no shell, so no guard could undo a failure", by_hand)
    } else {
        return None;
    };
    Some(Gate::Unsupported.because(why).then(instead))
}

/// We could leave our confinement by another way, but whoever set the policy decides that.
pub fn denied(Denial { said, selinux_context }: &Denial) -> Finding {
    let why = format!("the debug Pod cannot use systemctl ({said}), so it could start no guard");
    match selinux_context {
        Some(context) => Gate::Unsupported
            .because(format!("{why}; SELinux is enforcing, and the Pod runs as {context}"))
            .then("on the node, see what was denied: ausearch -m user_avc")
            .then("allow that with a policy module, as in docs/supported-nodes.md#selinux"),
        None => {
            Gate::Unsupported.because(why).then("on the node, see whether systemd answers: systemctl status")
        }
    }
}

pub fn no_target(cause: &NoTarget) -> Finding {
    match cause {
        NoTarget::NoConfigFlag => Gate::Unsupported
            .because(cause.to_string())
            .then("move its flags into a file and name that with --config, wherever the node is provisioned"),
        NoTarget::Uneditable(_) => Gate::Invalid
            .because(cause.to_string())
            .then("mend it by hand, or replace it whole with --match bytes"),
        NoTarget::NotAKubeletFile => Gate::Invalid.because(cause.to_string()),
    }
}
