//! A record is not an observation, and says no more than was seen.

use serde_json::json;

use crate::stand_in::{Lab, MARKER, NAMESPACE, Node, eventually, says};

fn reject(lab: &Lab, pod: &str) {
    assert!(lab.objects.patch(pod, &json!({"status": {"phase": "Failed", "reason": "OutOfmemory"}})));
}

#[test]
fn a_trial_that_cost_a_pod_stays_failed() {
    let lab = Lab::with_nodes(1);
    let node = &lab.nodes[0];
    let pod = lab.add_pod(node, "web");
    let mut running = lab.open_trial(node, "maxPods: 50", "--no-auto-rollback");
    reject(&lab, &pod);
    let lost = json!(["test/web (OutOfmemory)"]);
    assert_eq!(running.wait().ended(4, "failed")["lostPods"], lost);

    lab.objects.delete(&pod);
    let resumed =
        lab.run(format!("resume {node} --soak 0s --verify-command true -o json")).ended(4, "failed");
    assert_eq!(resumed["lostPods"], lost);
    assert_eq!(lab.quarantine()[0]["value"], 50);
}

#[test]
fn an_heir_learns_from_events_what_the_trial_cost_while_nobody_watched() {
    let lab = Lab::with_nodes(1);
    let node = &lab.nodes[0];
    lab.open_trial(node, "maxPods: 50", "").signal("KILL").wait();
    lab.objects.put(
        &format!("/api/v1/namespaces/{NAMESPACE}/events/web.1"),
        &json!({
            "involvedObject": {"kind": "Pod", "namespace": NAMESPACE, "name": "web", "uid": "1"},
            "type": "Warning",
            "reason": "OutOfpods",
            "source": {"component": "kubelet", "host": node.name},
            "lastTimestamp": jiff::Timestamp::now(),
        }),
    );
    let resumed = lab.run(format!("resume {node} --soak 0s --verify-command true -o json"));
    assert_eq!(resumed.ended(3, "rolled_back")["lostPods"], json!(["test/web (OutOfpods)"]));
    assert_eq!(lab.our_pods(node), [""; 0], "the Pod of the run that was killed is left");
}

#[test]
fn a_write_without_a_restart_proves_nothing_of_pending_flags() {
    let lab = Lab::with_nodes(1);
    let node = &lab.nodes[0];
    node.set("maxPods: 50").write(Node::FLAGS, "KUBELET_EXTRA_ARGS=--node-ip=192.0.2.9\n");
    lab.apply_to(node, "maxPods: 110", "--allow pending-change").ended(0, "applied");
    assert_eq!(node.starts(), 1);
    assert_eq!(lab.report(format!("show {node} -o json"))["lastKnownGood"], json!(null));
}

#[test]
#[ignore = "slow; .ci/run runs it"]
fn a_node_made_anew_is_checked_again_and_revives_no_quarantine() {
    let lab = Lab::with_nodes(1);
    let node = lab.nodes[0].refuse_marker();
    lab.apply_to(node, MARKER, "").ended(3, "rolled_back");
    assert_eq!(lab.run("release --all").code, 0);
    let make_anew = |ready: &str| {
        let mut anew = lab.objects.get(&node.url());
        lab.objects.delete(&node.url());
        anew["metadata"] = json!({"labels": anew["metadata"]["labels"]});
        let mut conditions = anew["status"]["conditions"].as_array_mut().unwrap().iter_mut();
        conditions.find(|condition| condition["type"] == "Ready").unwrap()["status"] = json!(ready);
        lab.objects.put(&node.url(), &anew);
    };

    make_anew("True");
    let report = lab.resume(node).ended(0, "unchanged");
    says(&report["notes"], "the node's journal shows");
    assert_eq!(lab.quarantine(), [json!(null); 0]);

    make_anew("False");
    lab.write("kubeletcfg.yaml", "apiVersion: kubeletcfg/v1\nstartTimeout: 3s\n");
    let run = lab.run(format!("resume {node} --soak 0s -o json"));
    assert!(matches!(run.code, 4 | 5) && !run.stdout.contains("Verified"), "{run}");
}

#[test]
fn a_rollback_says_that_it_mixes_operations() {
    let lab = Lab::with_nodes(2);
    let operations = lab.nodes.iter().map(|node| lab.apply_to(node, "maxPods: 50", "").json()["id"].take());
    let operations: Vec<_> = operations.collect();
    let run = lab.run("rollback --all --dry-run --soak 0s");
    assert!(run.to_string().contains("This reverts 2 different operations"), "{run}");
    let nodes = lab.run("rollback --all --dry-run --soak 0s -o json").json()["nodes"].take();
    assert_eq!([0, 1].map(|index| nodes[index]["plan"]["undoes"].clone()), operations[..]);
}

#[test]
fn a_rollback_over_a_file_that_does_not_parse_never_returns_to_that_file() {
    let lab = Lab::with_nodes(1);
    let node = &lab.nodes[0];
    let original = node.config();
    lab.apply_to(node, "maxPods: 50", "").ended(0, "applied");
    node.write(Node::CONFIG, "maxPods: [\n");
    let flags = "--to-revision 1 --allow foreign-change";
    let planned = lab.roll_back(node, &format!("{flags} --dry-run")).ended(0, "planned");
    assert_eq!(planned["plan"]["restorePoint"]["revision"], 2);

    node.sh(&format!("rm /var/lib/kubeletcfg/files/{}", planned["plan"]["restorePoint"]["sha256"]));
    let run = lab.roll_back(node.exit_on("maxPods: 110"), &format!("{flags} --start-timeout 3s"));
    says(&run.json()["nodes"][0]["plan"]["noWayBack"], "missing or damaged");
    assert!(matches!(run.code, 4 | 5) && run.stderr.contains("Restore point: none"), "{run}");
    assert_eq!(node.config(), original);
}

#[test]
fn nothing_to_apply_is_no_success_where_the_kubelet_would_exit() {
    let lab = Lab::with_nodes(1);
    let node = lab.nodes[0].set("imageGCLowThresholdPercent: 99");
    lab.apply_to(node, "maxPods: 110", "").refused_by(&["invalid"]);
}

#[test]
fn resume_clears_a_record_of_which_the_node_knows_nothing() {
    let lab = Lab::with_nodes(1);
    let node = &lab.nodes[0];
    lab.apply_to(node, "maxPods: 46", "").ended(0, "applied");
    let status = || lab.report("status $NODES -o json")["nodes"][0].take();
    let mut unanswered = status()["lastChange"].take();
    (unanswered["terms"]["operation"], unanswered["revision"]) = (json!("never-staged"), json!(3));
    (unanswered["outcome"], unanswered["closed"]) = (json!(null), json!(false));
    let annotations = json!({"kubeletcfg.io/last-change": unanswered.to_string()});
    assert!(lab.objects.patch(&node.url(), &json!({"metadata": {"annotations": annotations}})));
    assert_eq!(status()["unfinished"], true);
    says(&lab.resume(node).ended(0, "unchanged")["notes"], "never-staged");
    assert_eq!(status()["unfinished"], false);
}

#[test]
fn a_newer_journal_is_refused_and_not_rewritten() {
    let lab = Lab::with_nodes(1);
    let node = lab.nodes[0].write("/var/lib/kubeletcfg/format", "4\n");
    says(&lab.apply_to(node, "maxPods: 44", "").ended(1, "refused")["reason"], "format 4");
    assert_eq!(node.sh("cd /var/lib/kubeletcfg; ls; cat format"), "format\n4\n");
}

#[test]
fn a_restart_makes_nobodys_edit_ours() {
    let lab = Lab::with_nodes(1);
    let node = &lab.nodes[0];
    lab.apply_to(node, "maxPods: 50", "").ended(0, "applied");
    node.set("podPidsLimit: 4096").restart();
    lab.run("restart node-1 --yes --soak 0s -o json").ended(0, "restarted");
    lab.roll_back(node, "--to-revision 1").refused_by(&["foreign-change"]);
}

#[test]
fn different_edits_without_a_restart_are_each_shown() {
    let lab = Lab::with_nodes(2);
    lab.nodes[0].set("maxPods: 61");
    lab.nodes[1].set("podPidsLimit: 99");
    let run = lab
        .write("r.yaml", "maxPods: 110\npodPidsLimit: -1")
        .run("apply -f r.yaml --all --dry-run --soak 0s");
    assert!(run.stdout.contains("-maxPods: 61") && run.stdout.contains("-podPidsLimit: 99"), "{run}");
}

#[test]
fn no_record_holds_a_command_line() {
    let lab = Lab::with_nodes(1);
    let (node, flags) = (lab.nodes[0].refuse_marker(), "--verify-command=true#s3cr3t");
    let failed = lab.apply_to(node, MARKER, flags).ended(3, "rolled_back");

    // With no free slot, the plugin does not try a critical Pod by itself.
    lab.add_pod(node, "web");
    let mut running = lab.start_apply(node.set("maxPods: 1").restart().hold_pods(true), "maxPods: 50", flags);
    eventually("the debug Pod", || !lab.our_pods(node).is_empty());
    let pod = format!("/api/v1/namespaces/{NAMESPACE}/pods/{}", lab.our_pods(node)[0]);
    let rejected = json!({"phase": "Failed", "reason": "Evicted", "message": "[DiskPressure]"});
    assert!(lab.objects.patch(&pod, &json!({"status": rejected})));
    let refused = running.wait().ended(1, "refused");
    says(&refused["hints"], "apply node-1 --priority-class system-node-critical");

    let objects = ["configmaps", "nodes", "events"].map(|kind| lab.objects.list(&format!("/api/v1/{kind}")));
    let stored = json!(objects).to_string() + &node.sh("cat /var/lib/kubeletcfg/operations/*/journal.json");
    assert!(
        stored.contains(failed["operation"].as_str().unwrap()) && stored.contains("[DiskPressure]"),
        "{stored}"
    );
    assert!(!stored.contains("kubectl ") && !stored.contains("s3cr3t"), "{stored}");
}

#[test]
fn a_change_cause_is_stored_without_the_credentials_of_a_url() {
    let lab = Lab::with_nodes(1);
    let run = lab.apply_to(&lab.nodes[0], "maxPods: 50", "--change-cause=http://u:s3cr3t@example.com/x");
    run.ended(0, "applied");
    let history = lab.run("history -o json").stdout;
    assert!(history.contains("example.com/x") && !history.contains("s3cr3t"), "{history}");
}
