//! Who else writes a kubelet's file, and when that will undo our change.

use crate::drift::Target;
use crate::kubelet::differences;
use crate::record::node::{Content, HostState, NodeInfo};

const KUBEADM_FILE: &str = "/var/lib/kubelet/config.yaml";

/// Each of these keeps its file where no other does.
const OWNERS: [(&str, &str); 6] = [
    (
        "/etc/kubernetes/kubelet-config.yaml",
        "Kubespray rewrites this file when its playbooks next run; set the values in its inventory too",
    ),
    (
        "/var/lib/kubelet/kubelet.conf",
        "kOps rewrites this file at every boot; set the values in the InstanceGroup too",
    ),
    (
        "/etc/kubernetes/kubelet/config.json",
        "nodeadm rewrites this file at every boot; set the values in the NodeConfig too",
    ),
    (
        "/etc/kubernetes/kubelet/kubelet-config.json",
        "EKS writes this file anew on every new node; set the values in the launch template too",
    ),
    (
        "/home/kubernetes/kubelet-config.yaml",
        "GKE rewrites this file at every boot; set the values in the node pool's system configuration too",
    ),
    (
        "/etc/default/kubeletconfig.json",
        "AKS writes this file anew at every upgrade; set the values in the node pool's kubelet configuration too",
    ),
];

pub(super) fn owner(host: &HostState, target: &Target) -> Option<String> {
    if is_kubeadms(host, target) {
        let keep = "to keep the values: kubectl kubeletcfg export --format kubeadm-patch";
        return Some(format!("kubeadm rewrites this file at the next upgrade; {keep}"));
    }
    OWNERS.iter().find(|(path, _)| *path == target.path).map(|(_, note)| format!("{note}."))
}

pub fn is_kubeadms(host: &HostState, target: &Target) -> bool {
    let mut flag_files = host.next.seen().into_iter().flat_map(|next| next.flag_files.values());
    target.path == KUBEADM_FILE && flag_files.any(|file| file.contains("kubeadm"))
}

/// Compares the target with `shared`, the file that kubeadm would write in its place.
pub fn lost_to_kubeadm(info: &NodeInfo, host: &HostState, target: &Target, shared: &str) -> Option<String> {
    let ours = target.expected.as_ref().ok()?;
    let Ok(theirs) = Target::of_content(info, host, Content::of(shared)).ok()?.expected else {
        return Some(
            "This kubelet could not load what the ConfigMap kube-system/kubelet-config holds.".to_owned(),
        );
    };
    let mut lost = differences(ours.configz(), theirs.configz());
    // kubeadm works these out for each node.
    lost.retain(|difference| !difference.path.field().is_some_and(|field| field.fits_one_machine));
    let lost: Vec<_> = lost.iter().map(|difference| difference.path.to_string()).collect();
    Some(match lost.is_empty() {
        true => "The ConfigMap kube-system/kubelet-config has the same values, so an upgrade keeps them."
            .to_owned(),
        false => format!(
            "Without a patch, an upgrade or a new node loses what the ConfigMap kube-system/kubelet-config lacks: {}.",
            lost.join(", ")
        ),
    })
}
