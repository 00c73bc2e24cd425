//! The ways in which the channel goes, and the runbook.

use serde_json::json;

use super::support::{ALL_CHECKS, MARKER, OWN_COPY, REVERT, checks, says};
use crate::harness::{Lab, eventually};

#[test]
fn an_unguarded_kubelet_comes_back_by_the_nodes_own_script() {
    let lab = Lab::borrow(1);
    let node = lab.nodes[0].refuse_marker();
    let original = node.config();
    lab.write("reference.yaml", MARKER);
    let run = lab.run(format!("apply -f reference.yaml {node} --yes --soak 2s --no-auto-rollback"));
    assert_eq!(run.code, 5, "{run}");
    // A dead kubelet's Node says Ready for some 50 s, so this also shows that we did not wait for it.
    assert!(
        run.stdout.contains("cannot be reached through the cluster")
            && run.stdout.contains("still shows Ready"),
        "{run}"
    );
    assert!(
        run.stdout.contains(node.object()["status"]["addresses"][0]["address"].as_str().unwrap()),
        "{run}"
    );
    assert!(run.stdout.trim_end().contains(&format!("kubectl kubeletcfg resume {node}")), "{run}");
    assert!(node.config().contains(MARKER) && !node.answers());

    // The same commands come from the cluster's record, and from this machine's copy.
    let commands =
        |text: &str| text.lines().filter(|line| line.starts_with("    ")).collect::<Vec<_>>().join("\n");
    let recorded = lab.run(format!("runbook {node}")).stdout;
    lab.door.cut();
    let saved = lab.run(format!("runbook {node}")).stdout;
    lab.door.restore();
    assert!(
        recorded.contains("the cluster's record") && saved.contains("saved on this machine"),
        "{recorded}{saved}"
    );
    assert!(
        commands(&saved) == commands(&recorded) && commands(&run.stdout).contains(&commands(&saved)),
        "{saved}"
    );

    let by_hand = node.follow(&run.stdout, OWN_COPY);
    assert_eq!(by_hand.code, 0, "{by_hand}");
    let invocation = node.await_kubelet().invocation();
    assert_eq!(checks(&lab.resume(node).ended(3, "rolled_back")["rollback"], "passed"), ALL_CHECKS);
    assert_eq!((node.config(), node.invocation(), node.leftovers()), (original, invocation, String::new()));
}

#[test]
fn an_old_runbook_stops_after_a_newer_revision() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let mut trial = lab.open_trial(node, "maxPods: 61", "");
    let old = lab.run(format!("runbook {node}")).stdout;
    lab.end_trial(0);
    trial.wait().ended(0, "applied");
    let stops = |because: &str| {
        let before = (node.config(), node.invocation());
        let by_hand = node.follow(&old, REVERT);
        assert!(by_hand.code == 1 && by_hand.to_string().contains(because), "{by_hand}");
        assert_eq!((node.config(), node.invocation()), before);
    };
    stops("confirmed");
    // The file is now the old runbook's restore point, so its hashes alone would let it through.
    lab.roll_back(node, "").ended(0, "restored");
    stops("change");
}

#[test]
fn a_healthy_kubelet_that_cannot_be_reached_is_restored_at_the_deadline() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let run =
        lab.apply_to(node, "serverTLSBootstrap: true", "--allow channel-risk,identity --confirm-timeout 15s");
    let report = run.ended(3, "rolled_back");
    assert!(run.stderr.contains("the kubelet is running, but the API server cannot reach it"), "{run}");
    says(&report["reason"], "its serving certificate request csr-");
    assert_eq!(checks(&report["rollback"], "passed"), ALL_CHECKS);
    assert_eq!(lab.quarantine(), [json!(null); 0]);
}

#[test]
fn without_the_api_server_the_outcome_is_unknown_until_resume() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let original = node.config();
    let mut trial = lab.open_trial(node, "maxPods: 62", "--start-timeout 25s --confirm-timeout 15s");
    lab.door.cut();
    let report = trial.wait().ended(5, "unknown");
    says(&report["reason"], "the plugin cannot reach the API server");
    assert!(node.guard_is_done() && node.config() == original);

    lab.door.restore();
    assert_eq!(lab.report("status $NODES -o json")["nodes"][0]["unfinished"], true);
    says(&lab.resume(node).ended(3, "rolled_back")["reason"], "did not check in");
    assert_eq!(lab.quarantine(), [json!(null); 0]);
    assert_eq!(lab.report("status $NODES -o json")["nodes"][0]["unfinished"], false);
    lab.delete_our_pods();
}

#[test]
fn a_trial_outlasts_losses_that_pass_and_names_each() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let user = lab.unrestricted_user("operator");
    let mut trial =
        lab.open_trial(node, "maxPods: 63", &format!("{user} --start-timeout 5m --confirm-timeout 5m"));

    let first = lab.our_pods(node);
    lab.delete_our_pods();
    trial.until("the debug Pod is gone").until("running --verify-command");
    assert_ne!(lab.our_pods(node), first);

    lab.restricted_user("operator", json!([]), json!([]));
    trial.until("no longer accepts your credentials or allows the plugin's requests");
    lab.unrestricted_user("operator");
    trial.until("running --verify-command");

    node.sh("systemctl stop containerd");
    trial.until("its container runtime does not run commands");
    node.sh("systemctl start containerd");

    lab.end_trial(0);
    trial.wait().ended(0, "applied");
    assert_eq!(node.configz()["maxPods"], 63);
}

#[test]
fn a_node_that_we_never_changed_gets_a_general_runbook() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    node.sh("systemctl stop kubelet");
    says(&lab.apply_to(node, "maxPods: 64", "").ended(1, "refused")["reason"], "unhealthy");
    let report = lab.roll_back(node, "").ended(5, "unknown");
    let runbook = lab.run(format!("runbook {node}")).stdout;
    assert!(runbook.contains("no record of a change") && report["runbook"] == runbook, "{runbook}");
    assert_eq!(lab.rescue(node).code, 0);
    eventually("the kubelet", || node.answers());
    assert_eq!(checks(&lab.resume(node).ended(0, "unchanged")["apply"], "passed"), ALL_CHECKS);
}
