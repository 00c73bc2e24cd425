//! The plugin is killed.

use super::support::{QUICK, REVERT, says};
use crate::harness::{Lab, Node, eventually};

#[test]
fn after_a_kill_the_guard_restores_and_the_next_command_only_verifies() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let original = node.config();
    lab.open_trial(node, "maxPods: 71", "--confirm-timeout 15s").signal("KILL").wait();
    assert_ne!(node.config(), original);
    eventually("the guard to restore", || node.guard_is_done());
    let invocation = node.await_kubelet().invocation();

    says(&lab.roll_back(node, "--dry-run").ended(1, "refused")["reason"], "is unfinished");
    let next = lab.roll_back(node, "");
    next.ended(0, "unchanged");
    assert!(
        next.stderr.contains("the earlier operation has ended (failed, reverted automatically)"),
        "{next}"
    );
    assert_eq!((node.config(), node.invocation()), (original, invocation));
    assert_eq!(
        lab.report(format!("history {node} -o json"))["revisions"][1]["change"]["ending"]["outcome"],
        "rolled_back"
    );
    lab.delete_our_pods();
}

#[test]
fn resume_finishes_a_trial_that_is_still_open() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    lab.open_trial(node, "maxPods: 72", "").signal("KILL").wait();
    let invocation = node.invocation();
    lab.run(format!("resume {node} -o json --verify-command true")).ended(0, "applied");
    assert_eq!(
        (node.invocation(), node.leftovers(), lab.our_pods(node)),
        (invocation, String::new(), vec![])
    );
}

/// Kills an apply whose handover has reached the node, where it waits for /run/go.
fn kill_at_the_handover(lab: &Lab, node: &Node) {
    // Every handover waits just before it takes the lock. Its inputs stay in case its shell is killed.
    let slow_flock = r#"#!/bin/sh
        mark=$(tr '\0' '\n' </proc/$PPID/cmdline | grep -xE '[0-9a-f]{32}')
        if grep -qs '^hand-over' "/run/kubeletcfg.$mark/in/request"; then
          echo $PPID >/run/handover
          until [ -e /run/go ]; do sleep 0.1; done
          touch /run/arrived
        fi
        exec /usr/bin/real-flock "$@""#;
    node.sh("cp /usr/bin/flock /usr/bin/real-flock");
    node.write("/usr/bin/flock", slow_flock);
    let mut apply =
        lab.write("reference.yaml", "maxPods: 73").spawn(format!("apply -f reference.yaml {node} {QUICK}"));
    eventually("the handover", || exists(node, "/run/handover"));
    apply.signal("KILL").wait();
}

fn exists(node: &Node, path: &str) -> bool {
    node.exec(&["test", "-e", path], b"").code == 0
}

#[test]
fn a_revert_restarts_no_kubelet_whose_file_was_never_replaced() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let before = (node.config(), node.invocation());
    kill_at_the_handover(&lab, node);
    let by_hand = node.follow(&lab.run(format!("runbook {node}")).stdout, REVERT);
    assert!(by_hand.code == 1 && by_hand.stderr.contains("did not change any file"), "{by_hand}");
    lab.resume(node).ended(1, "not_started");
    assert_eq!((node.config(), node.invocation()), before);
}

#[test]
fn an_operation_that_was_only_staged_is_voided_and_its_late_handover_does_nothing() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let before = (node.config(), node.invocation());
    kill_at_the_handover(&lab, node);
    // Resume would delete the Pod, and the handover with it.
    lab.kubectl("label pods --all app.kubernetes.io/managed-by-");
    says(&lab.resume(node).ended(1, "not_started")["reason"], "was cancelled");

    node.sh("touch /run/go");
    let handover = format!("/proc/{}", node.read("/run/handover").trim());
    eventually("the late handover to end", || exists(node, "/run/arrived") && !exists(node, &handover));
    assert_eq!(((node.config(), node.invocation()), node.leftovers()), (before, String::new()));
    lab.kubectl("delete pods --all --force");
}
