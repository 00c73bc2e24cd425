//! A real upgrade of the kubelet. The test brings both releases, so the lab's own version does not matter.

use super::support::{QUICK, says};
use crate::harness::{Lab, eventually, released_kubelet};

const OLD: &str = "1.30.3";
const NEW: &str = "1.34.3";
const HEADER: &str = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";

#[test]
fn an_upgrade_kills_the_kubelet_unless_the_node_was_prepared() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let flags = "--config-dir=/etc/kubelet.d --register-schedulable=true --feature-gates=KMSv2=true";
    node.write("/etc/default/kubelet", format!("KUBELET_EXTRA_ARGS={flags}\n"))
        .write(
            "/etc/kubelet.d/10-a.conf",
            format!("{HEADER}featureGates: {{PodHostIPs: true}}\nmaxPods: 90\n"),
        )
        .write("/etc/kubelet.d/20-b.conf", format!("{HEADER}featureGates: {{WatchBookmark: true}}\n"))
        .set("featureGates: {CPUManager: true, GracefulNodeShutdown: true}");
    // A lab of 1.35 or later has this line, which the last step is to write.
    node.sh("sed -i /^failCgroupV1:/d /var/lib/kubelet/config.yaml");

    node.install(&released_kubelet(NEW)).sh("systemctl start kubelet");
    let exit_status = || node.sh("systemctl show kubelet --property ExecMainStatus --value");
    eventually("the new kubelet to exit", || exit_status().trim() != "0");
    assert!(!node.answers());

    let before = node.install(&released_kubelet(OLD)).restart().await_lease().configz();
    let found = lab.run(format!("diff {node} --kubelet-version 1.34 -o json"));
    says(&found.json()["nodes"][0]["hazards"], &format!("apply --kubelet-version 1.34 {node}"));
    let prepared = lab.run(format!("apply --kubelet-version 1.34 {node} {QUICK}")).ended(0, "applied");
    assert_eq!(prepared["plan"]["files"].as_array().unwrap().len(), 4, "{prepared:#}");
    let mut expected = before;
    expected["featureGates"] = serde_json::json!({"GracefulNodeShutdown": true});
    assert_eq!(node.configz(), expected);

    node.install(&released_kubelet(NEW)).restart();
    assert_eq!((node.version(), &node.configz()["maxPods"]), (format!("v{NEW}"), &90.into()));

    // The next version changes this default, so the value is written although the kubelet has it already.
    let invocation = node.invocation();
    lab.run(format!("apply {node} --set failCgroupV1=false {QUICK}")).ended(0, "applied");
    assert!(node.config().contains("failCgroupV1: false") && node.invocation() == invocation);
}
