//! Trials that fail, and what the guard then does.

use serde_json::json;

use super::support::{ALL_CHECKS, MARKER, OWN_COPY, REVERT, checks, says};
use crate::harness::{Lab, Node, eventually};

#[test]
fn a_change_that_kills_the_kubelet_is_rolled_back_by_nobody() {
    let lab = Lab::borrow(1);
    let node = lab.nodes[0].refuse_marker();
    let original = node.config();
    let dependent = "[Unit]\nRequires=kubelet.service\n[Service]\nExecStart=/bin/sleep infinity\n";
    node.write("/etc/systemd/system/dependent.service", dependent).sh("systemctl start dependent");
    let report = lab.apply_to(node, MARKER, "").ended(3, "rolled_back");
    assert_eq!(node.sh("systemctl is-active dependent"), "active\n");
    assert_eq!(report["plan"]["preflight"], "passed");
    assert_eq!(checks(&report["apply"], "failed"), ["service"]);
    assert_eq!(checks(&report["rollback"], "passed"), ALL_CHECKS);
    assert_eq!(
        (node.config(), &node.configz()["maxPods"], node.leftovers()),
        (original, &json!(110), String::new())
    );
}

#[test]
fn a_late_crash_loop_behind_a_fresh_lease_is_never_applied() {
    let lab = Lab::borrow(1);
    // The kubelet finds the checkpoint only after it has renewed its Lease and opened its port.
    let node = lab.nodes[0].before_each_start(
        "cd /var/lib/kubelet; rm -f cpu_manager_state; ! marked || echo '{\"policyName\":\"static\"}' >cpu_manager_state",
    );
    let report = lab.apply_to(node, MARKER, "").ended(3, "rolled_back");
    says(&report["reason"], "checkpoint");
    assert_eq!(checks(&report["apply"], "failed"), ["service"]);

    // The same with a kubelet that has passed every other check.
    let mut trial = lab.open_trial(node, "maxPods: 67", "");
    node.sh("systemctl kill --kill-who=main --signal=KILL kubelet");
    lab.end_trial(0);
    says(&trial.wait().ended(3, "rolled_back")["reason"], "the kubelet exited");
    assert_eq!(node.configz()["maxPods"], 110);
}

#[test]
fn the_restore_starts_a_unit_that_has_hit_its_start_limit() {
    let lab = Lab::borrow(1);
    let node = lab.nodes[0].refuse_marker();
    let limit = "[Unit]\nStartLimitIntervalSec=1h\nStartLimitBurst=1\n[Service]\nRestartSec=1ms\n";
    node.write("/etc/systemd/system/kubelet.service.d/limit.conf", limit).sh("systemctl daemon-reload");
    lab.apply_to(node, MARKER, "").ended(3, "rolled_back");
    assert!(node.sh("journalctl -u kubelet").contains("Start request repeated too quickly"));
}

#[test]
fn a_restore_that_does_not_help_is_never_rolled_back() {
    let lab = Lab::borrow(1);
    let node = lab.nodes[0].before_each_start("! marked || touch /broken; test ! -e /broken");
    let original = node.config();
    let report = lab
        .apply_to(node.await_lease(), MARKER, "--start-timeout 10s --confirm-timeout 5s")
        .ended(5, "unknown");
    says(&report["runbook"], "sh /var/lib/kubeletcfg/recover");
    assert_eq!(node.config(), original);

    node.sh("rm /broken");
    assert_eq!(node.follow(report["runbook"].as_str().unwrap(), OWN_COPY).code, 0);
    says(&lab.resume(node).ended(3, "rolled_back")["notes"], "with the restore point also stopped");
    assert_eq!(lab.quarantine(), [json!(null); 0]);
}

#[test]
fn no_restore_starts_from_a_damaged_copy() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let hash = node.sh(&format!("sha256sum <{}", Node::CONFIG))[..64].to_owned();
    let mut trial = lab.open_trial(node, "maxPods: 56", "");
    let on_trial = (node.config(), node.invocation());
    node.sh(&format!("truncate -s 100 /var/lib/kubeletcfg/files/{hash} /var/lib/kubelet/.kubeletcfg-*"));
    lab.end_trial(1);
    let report = trial.wait().ended(4, "failed");
    says(&report["reason"], "missing or damaged");

    for by_hand in [node.follow(report["runbook"].as_str().unwrap(), REVERT), lab.rescue(node)] {
        assert!(by_hand.code == 1 && by_hand.to_string().contains("missing or damaged"), "{by_hand}");
    }
    node.sh(&format!("rm /var/lib/kubeletcfg/files/{hash}"));
    says(&lab.roll_back(node, "").ended(1, "refused")["reason"], "missing or damaged");
    assert_eq!((node.config(), node.invocation()), on_trial);
}

#[test]
fn an_edit_during_the_trial_is_kept_and_quarantines_nothing() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let original = node.config();
    let mut trial = lab.open_trial(node, "maxPods: 57", "");
    node.sh(&format!("echo '# by hand' >>{}", Node::CONFIG));
    trial.wait().ended(3, "rolled_back");
    assert!(node.sh("cat /var/lib/kubeletcfg/edited-*").ends_with("# by hand\n"));
    assert_eq!((node.config(), lab.quarantine()), (original, vec![]));
}

#[test]
fn a_power_cut_ends_a_trial_but_not_a_confirmed_change() {
    let lab = Lab::borrow(1);
    let node = lab.nodes[0].before_each_start("if marked; then echo new; else echo old; fi >>/starts");
    let mut trial = lab.open_trial(node, MARKER, "");
    node.power_cycle();
    says(&trial.wait().ended(3, "rolled_back")["reason"], "went down before the change was confirmed");
    assert_eq!((lab.quarantine(), node.leftovers()), (vec![], String::new()));

    lab.apply_to(node, MARKER, "").ended(0, "applied");
    assert_eq!(node.power_cycle().await_kubelet().configz()["maxPods"], 66);
    let starts = node.read("/starts");
    let mut files: Vec<_> = starts.lines().collect();
    files.dedup();
    assert!(files == ["new", "old", "new"] && starts.starts_with("new\nold"), "{starts}");
}

#[test]
fn systemd_restarts_a_killed_guard() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let mut trial = lab.open_trial(node, "maxPods: 60", "");
    trial.signal("KILL").wait();
    for signal in ["KILL", "TERM"] {
        let guard = || node.sh("systemctl show 'kubeletcfg-guard-*' --property MainPID --value");
        let killed = guard();
        node.sh(&format!("kill -s {signal} {killed}"));
        eventually("a new guard", || ![killed.trim(), "0", ""].contains(&guard().trim()));
    }
    node.sh("systemctl stop kubelet");
    assert_eq!(node.await_kubelet().configz()["maxPods"], 110);
    lab.delete_our_pods();
}
