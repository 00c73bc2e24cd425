//! Nodes whose kubelet configuration the plugin cannot change, and how to change it instead.

use super::{Gate, Objection};
use crate::drift::NoTarget;
use crate::hint::{Hint, Next};
use crate::node::guard::Denial;
use crate::record::node::{HostState, NodeInfo};

/// Works without a debug Pod, because several of these platforms cannot run one.
pub fn managed_elsewhere(info: &NodeInfo, host: Option<&HostState>) -> Option<Objection> {
    let runs = |build: &str| info.kubelet_version.contains(build);
    let labelled = |label: &str| info.labels.contains_key(label);
    let exported = |advice: &str, format| {
        Hint::run(format!("{advice}; to generate it for each class, run"), Next::Export(format))
    };
    // From 1.32, both rewrite only their own files in the kubelet's drop-in directory.
    let rancher = |name: &str, format| match info.version().minor {
        32.. => exported(
            &format!(
                "put a drop-in in /var/lib/rancher/{format}/agent/etc/kubelet.conf.d, and restart {name}"
            ),
            "drop-in",
        ),
        _ => exported(
            &format!("set kubelet-arg in /etc/rancher/{format}/config.yaml, and restart {name}"),
            format,
        ),
    };
    let use_provisioner = Hint::from("change the configuration with the tool that provisions this node");
    let (why, instead) = if info.os_image.starts_with("Talos") {
        (
            "Talos writes the kubelet's file itself",
            exported("apply a patch with talosctl patch machineconfig", "talos"),
        )
    } else if info.os_image.starts_with("Bottlerocket") {
        (
            "Bottlerocket writes the kubelet's file itself",
            "set settings.kubernetes in the user data, or with: apiclient set".into(),
        )
    } else if labelled("node.openshift.io/os_id") {
        (
            "OpenShift marks a node Degraded when its file is edited",
            "create a KubeletConfig for the node's MachineConfigPool".into(),
        )
    } else if runs("+k3s") {
        ("k3s writes the kubelet's files at every start", rancher("k3s", "k3s"))
    } else if runs("+rke2") {
        ("RKE2 writes the kubelet's files at every start", rancher("RKE2", "rke2"))
    } else if runs("+k0s") {
        (
            "k0s writes the kubelet's file at every start",
            "set a worker profile in k0s.yaml, and restart k0s".into(),
        )
    } else if labelled("microk8s.io/cluster") {
        (
            "MicroK8s configures the kubelet only with flags",
            "edit /var/snap/microk8s/current/args/kubelet, and restart MicroK8s".into(),
        )
    } else if !matches!(info.operating_system.as_str(), "linux" | "") {
        ("only Linux nodes can be changed", use_provisioner)
    } else if host.is_some_and(|host| !host.facts.has_systemd || host.unit.is_none()) {
        (
            "the kubelet is not a systemd service, so the guard could not revert a failed change",
            use_provisioner,
        )
    } else if host.is_some_and(|host| !host.facts.has_shell) {
        ("the host has no shell, so the guard could not revert a failed change", use_provisioner)
    } else {
        return None;
    };
    Some(Gate::Unsupported.because(why).then(instead))
}

/// The debug Pod does not work around the policy: that decision belongs to the policy's owner.
pub fn denied(Denial { said, selinux_context }: &Denial) -> Objection {
    let why = format!("the debug Pod cannot use systemctl ({said}), so it cannot start the guard");
    match selinux_context {
        Some(context) => Gate::Unsupported
            .because(format!("{why}; SELinux is enforcing, and the Pod runs as {context}"))
            .then("on the node, see what was denied: ausearch -m user_avc")
            .then("allow that access with a policy module, as described in docs/reference/supported-nodes.md#selinux"),
        None => {
            Gate::Unsupported.because(why).then("on the node, check that systemd responds: systemctl status")
        }
    }
}

pub fn no_target(cause: &NoTarget) -> Objection {
    match cause {
        NoTarget::NoConfigFlag => Gate::Unsupported
            .because(cause.to_string())
            .then("in the tool that provisions the node, move the kubelet's flags into a file and pass it with --config"),
        NoTarget::Uneditable(_) => Gate::Invalid
            .because(cause.to_string())
            .then("fix the file manually, or replace the whole file with --match bytes"),
        NoTarget::NotAKubeletFile => Gate::Invalid.because(cause.to_string()),
    }
}
