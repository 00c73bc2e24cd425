//! Nodes that are sick or closed, and runs that are cut short. The harness fails any test that
//! leaves a Pod.

use serde_json::json;

use super::{AS_LENT, assert_says, assert_unknown, diff, lab_with};
use crate::harness::{Lab, Running, eventually};

#[test]
fn a_dead_or_frozen_kubelet_is_unknown_and_the_others_are_reported() {
    let lab = lab_with(3, AS_LENT);
    lab.nodes[0].sh("systemctl stop kubelet");
    lab.nodes[1].sh("systemctl kill --kill-who=main --signal=STOP kubelet");
    for states in ["", "--files-only"] {
        let nodes = diff(&lab, states, 2);
        assert_unknown(&nodes[0], "the kubelet does not answer");
        assert_unknown(&nodes[1], "the kubelet does not answer");
        assert_eq!(nodes[2]["status"], "in_sync");
    }
    let dead = &lab.nodes[0];
    assert_says(&lab.run(format!("diff -f r.yaml {dead}")), 2, &format!("kubectl kubeletcfg runbook {dead}"));
    assert!(lab.nodes.iter().all(|node| lab.our_pods(node).is_empty()));
}

#[test]
fn a_cordoned_tainted_and_not_ready_node_is_read() {
    let lab = lab_with(1, AS_LENT);
    let node = &lab.nodes[0];
    lab.kubectl(format!("cordon {node}"));
    lab.kubectl(format!("taint node {node} a=b:NoExecute"));
    node.sh("rm /etc/cni/net.d/*; systemctl restart containerd kubelet");
    eventually("NotReady", || node.object().to_string().contains("KubeletNotReady"));
    node.await_kubelet();
    assert_eq!(diff(&lab, "", 0)[0]["ready"], false);
}

#[test]
fn a_full_node_keeps_its_pods_and_still_shows_configz() {
    let lab = lab_with(1, "maxPods: 1\n");
    let node = lab.nodes[0].set("maxPods: 1").restart();
    lab.pod("web", node);
    assert_unknown(&diff(&lab, "", 2)[0], "OutOfpods");
    lab.write("r.yaml", AS_LENT);
    assert_eq!(diff(&lab, "", 1)[0]["fields"][0]["active"], 1);
    assert_eq!(lab.get("pod web")["status"]["phase"], "Running");
    assert_says(
        &lab.run("diff -f r.yaml $NODES --priority-class system-node-critical"),
        1,
        "can preempt another Pod",
    );
}

#[test]
fn a_node_under_disk_pressure_is_read_and_a_dead_runtime_is_named() {
    let lab = lab_with(1, AS_LENT);
    let node = lab.nodes[0].set("evictionHard: {nodefs.available: 1020Mi}").restart();
    eventually("disk pressure", || node.object().to_string().contains("KubeletHasDiskPressure"));
    assert_eq!(diff(&lab, "", 0)[0]["status"], "in_sync");
    node.sh("systemctl stop containerd");
    assert_unknown(&diff(&lab, "", 2)[0], "containerd.sock");
}

#[test]
fn an_image_that_cannot_be_pulled_falls_back_to_the_hosts_programs() {
    let lab = lab_with(1, AS_LENT);
    // Nothing listens there, inside the node's own network.
    let image = "--image 127.0.0.1:1/busybox";
    assert_eq!(diff(&lab, image, 0)[0]["status"], "in_sync");
    assert_unknown(&diff(&lab, &format!("{image} --fallback-image absent"), 2)[0], "--image-pull-secret");
}

#[test]
fn a_private_image_is_pulled_with_its_secret_even_if_the_kubelet_gets_that_late() {
    let lab = lab_with(1, AS_LENT);
    let node = &lab.nodes[0];
    node.sh(include_str!("registry.sh"));
    let image = "--image 127.0.0.1:5000/busybox:1.json --fallback-image absent";
    assert_unknown(&diff(&lab, image, 2)[0], "--image-pull-secret");

    // To the kubelet, a Secret that comes late is like one that it may not read yet.
    let mut running =
        lab.spawn(format!("diff -f r.yaml $NODES {image} --image-pull-secret key --pod-timeout 4m"));
    eventually("a pull without the secret", || {
        !lab.kubectl("get events -o name --field-selector reason=FailedToRetrieveImagePullSecret").is_empty()
    });
    lab.kubectl(
        "create secret docker-registry key --docker-server 127.0.0.1:5000 --docker-username a --docker-password b",
    );
    assert_says(&running.wait(), 0, "1 in sync");
}

/// A diff and its Pod, on a node whose next binary does not answer `--version`.
fn stuck_diff(lab: &Lab) -> (Running, String) {
    let node = &lab.nodes[0];
    let before = lab.our_pods(node);
    let running = lab.spawn("diff -f r.yaml $NODES");
    let new_pod = || lab.our_pods(node).into_iter().find(|pod| !before.contains(pod));
    eventually("a debug Pod", || new_pod().is_some());
    (running, new_pod().unwrap())
}

#[test]
fn ctrl_c_leaves_no_pod_and_cleanup_takes_only_those_of_a_killed_run() {
    let lab = lab_with(1, AS_LENT);
    let node = &lab.nodes[0];
    lab.pod("web", node);
    node.sh("printf '#!/bin/sh\\nexec sleep 600\\n' >/usr/bin/new; chmod +x /usr/bin/new; mv /usr/bin/new /usr/bin/kubelet");

    assert_says(&stuck_diff(&lab).0.signal("INT").wait(), 2, "interrupted");
    assert_eq!(lab.our_pods(node), [""; 0]);

    let (mut killed, orphan) = stuck_diff(&lab);
    killed.signal("KILL").wait();
    let (mut live, in_use) = stuck_diff(&lab);
    live.signal("STOP");
    let labels = json!({"app.kubernetes.io/managed-by": "kubeletcfg", "kubeletcfg.io/run": "elsewhere"});
    let metadata = json!({"name": "foreign", "labels": labels});
    lab.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": Lab::pod_spec(node)}));

    assert_says(&lab.run("cleanup --dry-run"), 0, "deleted (dry run)");
    assert_says(&lab.run("cleanup"), 0, &format!("pod/{orphan} in {} deleted:", lab.namespace));
    let left = lab.get("pods");
    let left: Vec<_> = left["items"].as_array().unwrap().iter().map(|pod| &pod["metadata"]["name"]).collect();
    assert_eq!(left, ["foreign", &in_use, "web"]);
    live.signal("CONT").signal("INT").wait();
    lab.kubectl("delete pod foreign --force");
}
