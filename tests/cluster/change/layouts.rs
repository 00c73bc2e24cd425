//! Changing a node that is not laid out as kubeadm does it.

use serde_json::json;

use crate::harness::Lab;

#[test]
fn json_under_another_unit_with_an_odd_path_on_noexec_mounts() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let path = "/srv/it's a (config).json";
    let mut config = node.configz();
    (config["apiVersion"], config["kind"]) =
        (json!("kubelet.config.k8s.io/v1beta1"), json!("KubeletConfiguration"));
    let original = format!("{config:#}\n");
    let unit = node.read("/usr/lib/systemd/system/kubelet.service");
    let unit = unit.replace("--config=/var/lib/kubelet/config.yaml", &format!("\"--config={path}\""));
    node.write(path, &original).write("/etc/systemd/system/k8s-node.service", unit);
    node.sh("systemctl daemon-reload; systemctl stop kubelet; systemctl start k8s-node
             mkdir -p /var/lib/kubeletcfg; for folder in /tmp /var/lib/kubeletcfg; do mount -t tmpfs -o noexec none $folder; done");
    let decoy = node.await_kubelet().config();

    lab.apply_to(node, "maxPods: 31", "--verify-command false").ended(3, "rolled_back");
    assert_eq!(node.read(path), original);
    lab.apply_to(node, "maxPods: 32", "").ended(0, "applied");
    assert_eq!(
        (node.read(path), node.config()),
        (original.replace("\"maxPods\": 110", "\"maxPods\": 32"), decoy)
    );
    assert_eq!(node.exec(&["systemctl", "is-active", "kubelet"], b"").stdout, "inactive\n");
}
