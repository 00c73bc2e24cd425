//! Desired, disk, active and last-known-good, as they come apart.

use serde_json::json;

use super::{AS_LENT, assert_says, diff, lab_with};
use crate::harness::{Node, minor};

const FLAGS: &str = "/etc/default/kubelet";

#[test]
fn an_edit_is_pending_until_a_restart_and_a_flag_beats_a_correct_file() {
    let lab = lab_with(1, "maxPods: 50\n");
    let node = lab.nodes[0].set("maxPods: 50");
    let found = &diff(&lab, "", 1)[0];
    let row = &found["fields"][0];
    assert_eq!(
        [&row["disk"], &row["active"], &row["cause"]],
        [&json!(50), &json!(110), &json!("pending_restart")]
    );
    assert_eq!(found["actualSha256"], node.sh(&format!("sha256sum {}", Node::CONFIG))[..64]);
    assert_eq!(found["desiredSha256"], found["actualSha256"]);

    node.restart();
    assert_eq!(diff(&lab, "", 0)[0]["status"], "in_sync");

    node.write(FLAGS, "KUBELET_EXTRA_ARGS=\"--v=2 --max-pods 30\"\n");
    assert_eq!(diff(&lab, "", 1)[0]["fields"][0]["cause"], "pending_restart");

    node.restart();
    let flag = json!({
        "path": "maxPods", "desired": 50, "disk": 30, "active": 30,
        "cause": "flag", "source": "--max-pods", "sourceFile": FLAGS,
    });
    assert_eq!(diff(&lab, "", 1)[0]["fields"], json!([flag]));
}

#[test]
fn an_upgraded_binary_is_pending_until_a_restart() {
    let lab = lab_with(1, AS_LENT);
    let node = &lab.nodes[0];
    let patched = format!("v1.{}.99", minor(&node.version()));
    node.write("/usr/bin/new", format!("#!/bin/sh\necho Kubernetes {patched}\n"));
    node.sh("chmod +x /usr/bin/new; mv /usr/bin/new /usr/bin/kubelet");
    let row = &diff(&lab, "", 1)[0]["fields"][0];
    assert_eq!([&row["path"], &row["disk"], &row["cause"]], ["kubeletVersion", &patched, "pending_restart"]);

    node.sh("rm /usr/bin/kubelet");
    assert_eq!(diff(&lab, "", 1)[0]["hazards"][0]["reason"], "the kubelet's binary does not exist");
}

#[test]
fn the_next_command_line_is_the_one_that_systemd_makes() {
    let lab = lab_with(1, AS_LENT);
    let node = &lab.nodes[0];
    node.write(
        "/etc/systemd/system/kubelet.service.d/10-more.conf",
        "[Service]\nEnvironment=\"ONE=--cluster-domain=%H.local\" 'TWO=--v=1 --event-burst=7' THREE=lost\n\
         EnvironmentFile=/etc/more\nExecStart=\nExecStart=-/usr/bin/kubelet --kubeconfig /etc/kubernetes/kubelet.conf \\\n\
         # a comment\n  \"--config=/var/lib/kubelet/config.yaml\" ${ONE} $TWO $THREE $FOUR $NONE --provider-id=a$$b${FIVE} $KUBELET_KUBEADM_ARGS\n",
    );
    node.write(
        "/etc/more",
        "; a comment\n THREE = --eviction-hard=\"memory.available<5%\"  \n\
         FOUR=\"--kube-reserved='cpu=1m, memory=1Mi' \\\n--pods-per-core=90\n--registry-burst=\\\"3\\\"\"\nFIVE='x \"y'\r\n",
    );
    let host = || lab.run("snapshot $NODES --no-workloads").json()["nodes"][0]["host"]["seen"].take();
    let foretold = host()["next"]["seen"]["command"].take();
    node.sh("systemctl daemon-reload");
    node.restart();
    assert_eq!(foretold, host()["running"]["command"]);
}

#[test]
fn show_sets_the_four_states_side_by_side() {
    let lab = lab_with(1, "maxPods: 50\n");
    let node = &lab.nodes[0];
    assert_says(&lab.run(format!("show {node}")), 0, "none yet");
    assert_says(&lab.run(format!("apply -f r.yaml {node} --yes --soak 1s")), 0, "applied");
    node.set("maxPods: 60").restart().set("maxPods: 70");
    lab.write("r.yaml", "maxPods: 80\n");

    let show = || lab.run(format!("show {node} -f r.yaml --field maxPods -o json")).json();
    let row = &show()["fields"][0];
    assert_eq!([&row["desired"], &row["disk"], &row["active"], &row["lastKnownGood"]], [80, 70, 60, 50]);
    assert_eq!(row["desiredSource"], "r.yaml:1");
    assert_eq!(show()["lastKnownGood"]["stale"], json!(null));
    node.write(FLAGS, "KUBELET_EXTRA_ARGS=--v=2\n");
    assert_says(&lab.run(format!("show {node}")), 0, "stale: the kubelet's flags have changed");
}

#[test]
fn a_secret_reaches_no_output() {
    let lab = lab_with(1, "maxPods: 7\nstaticPodURLHeader: {Authorization: [hunter3]}\n");
    let node = lab.nodes[0].set("staticPodURLHeader: {Authorization: [hunter2]}").restart();
    node.write(FLAGS, "KUBELET_EXTRA_ARGS=--manifest-url-header=Authorization:hunter4\nTOKEN=hunter5\n");
    for command in
        ["snapshot", "diff -f r.yaml", "diff -f r.yaml -u", "diff -f r.yaml -o json", "show -f r.yaml"]
    {
        let output = lab.run(format!("{command} {node}")).to_string();
        assert!(output.contains("staticPodURLHeader") && !output.contains("hunter"), "{command}:\n{output}");
    }
}
