//! The runbook's script on a node whose kubelet does not work. `sweep/rescue.rs` has many more causes.

use super::support::OWN_COPY;
use crate::harness::plugin::project;
use crate::harness::{Lab, Node, Run};

const FLAGS: &str = "/etc/default/kubelet";

#[track_caller]
fn assert_ended(run: &Run, code: i32, words: &[&str]) {
    assert!(run.code == code && words.iter().all(|it| run.stdout.contains(it)), "{words:?}, {code}:\n{run}");
}

fn break_config(node: &Node) -> String {
    node.sh(&format!("echo 'maxPods: [' >>{}; systemctl restart kubelet", Node::CONFIG));
    node.config()
}

#[test]
fn a_fatal_edit_is_replaced_and_a_dead_runtime_reverts_nothing() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let original = node.config();
    break_config(node);
    let lint = format!("ssh {node} sudo cat {} | kubectl kubeletcfg lint -f -", Node::CONFIG);
    assert_ended(&lab.rescue(node), 1, &["failed to load kubelet config file", "never changed", &lint]);
    node.write(Node::CONFIG, &original).write(FLAGS, "KUBELET_EXTRA_ARGS=--manifest-url-header=s3cr3t\n");
    node.sh("systemctl restart kubelet");
    let run = lab.rescue(node);
    assert_ended(&run, 1, &[&format!("--manifest-url-header is set in {FLAGS}")]);
    assert!(!run.to_string().contains("s3cr3t"), "{run}");
    node.write(FLAGS, "KUBELET_EXTRA_ARGS=\n").restart();

    lab.apply_to(node, "maxPods: 120", "").ended(0, "applied");
    let verified = node.config();
    node.sh("systemctl stop containerd; systemctl restart kubelet");
    assert_ended(&lab.rescue(node), 1, &["Cause: the container runtime", "systemctl start containerd"]);
    assert_eq!(node.config(), verified);

    node.write(FLAGS, "KUBELET_EXTRA_ARGS=--v=1\n").sh("systemctl start containerd");
    let broken = break_config(node);
    let words = ["is restored", "The edit changed: maxPods", &format!("kubeletcfg resume {node}")];
    assert_ended(&node.follow(&lab.run(format!("runbook {node}")).stdout, OWN_COPY), 0, &words);
    assert_eq!((node.config(), node.leftovers()), (verified, String::new()));
    assert_eq!(node.sh(&format!("cat /var/lib/kubeletcfg/saved-*{}", Node::CONFIG)), broken);
    assert_eq!(node.read(FLAGS), "KUBELET_EXTRA_ARGS=--v=1\n", "a good edit stays");

    assert_eq!(lab.report(format!("diff -f reference.yaml {node} -o json"))["nodes"][0]["status"], "in_sync");
    lab.roll_back(node, "").ended(0, "restored");
    assert_eq!(node.config(), original);
}

#[test]
#[ignore = "takes two minutes"]
fn a_running_kubelet_is_never_restarted_for_a_cause_outside_its_files() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    lab.apply_to(node, "maxPods: 120", "").ended(0, "applied");
    let state = || (node.config(), node.invocation());
    node.set("maxPods: 130").restart();
    let before = state();
    assert_ended(&lab.rescue(node), 0, &["reaches the API server"]);
    for (fault, cause, repair) in [
        ("systemctl stop containerd", "the container runtime", "systemctl start containerd"),
        (
            "iptables -I OUTPUT -p tcp --dport 6443 -j DROP",
            "the connection to the API server",
            "iptables -D OUTPUT 1",
        ),
    ] {
        node.sh(fault);
        assert_ended(&lab.rescue(node), 1, &[&format!("Cause: {cause}"), "No file was changed"]);
        node.sh(repair);
        assert_eq!(state(), before);
    }
}

#[test]
#[ignore = "takes two minutes"]
fn several_files_are_restored_or_put_back_and_the_history_stays_true() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let drop_in = "/etc/kubelet.d/new.conf";
    node.write(FLAGS, "KUBELET_EXTRA_ARGS=--config-dir=/etc/kubelet.d\n").sh("mkdir /etc/kubelet.d");
    lab.apply_to(node.restart(), "maxPods: 120", "").ended(0, "applied");
    let verified = node.config();
    let files = || node.sh(&format!("ls -ilA /etc/kubelet.d {0}; cat {0} {drop_in}", Node::CONFIG));

    node.write(drop_in, "maxPods: [").sh("mv /dev/kmsg /dev/moved");
    break_config(node);
    let found = files();
    assert_ended(&lab.rescue(node), 1, &["That did not help", "/dev/kmsg", "No file was changed"]);
    assert_eq!((files(), node.leftovers()), (found, String::new()));

    node.sh("mv /dev/moved /dev/kmsg");
    assert_ended(&lab.rescue(node), 0, &[&format!("{drop_in} is removed"), "config.yaml is restored"]);
    assert_eq!(node.config(), verified);
    lab.resume(node).ended(0, "unchanged");
    assert_eq!(lab.report(format!("history {node} -o json"))["revisions"].as_array().unwrap().len(), 2);
    lab.apply_to(node, "maxPods: 2", "").ended(0, "applied");

    // The last-known-good has become too small for the node's Pods.
    node.set("maxPods: 10").restart();
    ["a", "b", "c"].iter().for_each(|name| lab.pod(name, node));
    node.sh(&format!("echo 'eventBurst: [' >>{}; systemctl restart kubelet", Node::CONFIG));
    assert_ended(&lab.rescue(node), 1, &["allows 2 Pods", "No file was changed"]);

    node.sh("rm -r /var/lib/kubeletcfg");
    assert_ended(&lab.rescue(node), 1, &["The machine was replaced"]);
    lab.kubectl(format!("annotate node {node} kubeletcfg.io/last-change-"));
    assert_ended(&lab.run(format!("runbook {node}")), 0, &["no record of a change"]);
}

#[test]
#[ignore = "takes two minutes"]
fn a_cut_channel_is_restored_and_a_reservation_that_would_kill_pods_is_not() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    lab.apply_to(node, "kubeReserved: {cpu: 500m}", "").ended(0, "applied");
    node.set("address: 127.0.0.1").sh("systemctl restart kubelet");
    assert_ended(&lab.rescue(node), 0, &["listens only on loopback", "is restored"]);
    lab.pod("a", node.await_kubelet());

    // No kubelet has run with this lower reservation, so no Pod depends on it.
    node.set("kubeReserved: {cpu: 100m}");
    break_config(node);
    assert_ended(&lab.rescue(node), 0, &["is restored"]);

    node.set("kubeReserved: {cpu: 100m}").restart();
    assert_ended(&lab.rescue(node), 0, &["differs from its last-known-good", "cpu"]);
    let broken = break_config(node);
    assert_ended(&lab.rescue(node), 1, &["running Pods could be killed", "No file was changed"]);
    assert_eq!(node.config(), broken);
}

#[test]
#[ignore = "takes half a minute"]
fn a_confirmed_change_that_was_reverted_manually_is_not_called_a_failure() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    lab.apply_to(node, "maxPods: 120", "").ended(0, "applied");
    node.sh("sh /var/lib/kubeletcfg/recover --even-if-confirmed");
    for command in [format!("resume {node} --soak 2s"), format!("status {node}"), format!("history {node}")] {
        let run = lab.run(command);
        assert!(run.stdout.contains("reverted manually") && !run.stdout.contains("automatically"), "{run}");
    }
}

#[test]
#[ignore = "takes half a minute"]
fn the_script_uses_what_fd11376_stored() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let stored = std::fs::read(project("tests/fixtures/released/fd11376/node.tar")).unwrap();
    assert_eq!(node.exec(&["tar", "-xC", "/"], &stored).code, 0);
    node.sh("systemctl stop kubelet");
    assert_ended(&lab.rescue(node), 0, &["which was never verified"]);
    let verified = (node.config(), node.read(FLAGS));
    assert_eq!(node.configz()["maxPods"], 50);

    node.write(FLAGS, "KUBELET_EXTRA_ARGS=--absent\n");
    break_config(node);
    assert_ended(&lab.rescue(node), 0, &["is restored"]);
    assert_eq!((node.config(), node.read(FLAGS)), verified);
}
