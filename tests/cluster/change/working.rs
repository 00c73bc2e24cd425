//! Verified means that the node works: new Pods start, Ready Pods are Ready again, and we can get back in.

use serde_json::{Value, json};

use super::support::{ALL_CHECKS, QUICK, REVERT, checks, hinted, says};
use crate::harness::{Lab, Node, eventually, minor};

fn is_taken_back(lab: &Lab, fields: &str, flags: &str, cause: &str) {
    let node = &lab.nodes[0];
    let original = node.config();
    let report = lab.apply_to(node, fields, flags).ended(3, "rolled_back");
    assert_eq!(checks(&report["apply"], "failed"), ["new-pod"], "{report}");
    says(&report["reason"], cause);
    assert_eq!(checks(&report["rollback"], "passed"), ALL_CHECKS);
    assert_eq!((node.config(), lab.quarantine().len()), (original, 1));
    assert_eq!(lab.run("release --all").code, 0);
}

#[test]
fn a_change_under_which_no_pod_starts_is_taken_back() {
    let lab = Lab::borrow(1);
    is_taken_back(&lab, "podPidsLimit: 1", "--allow harmful", "sandbox");
    let (node, absent) = (&lab.nodes[0], "resolvConf: /etc/absent.conf");
    says(
        &lab.apply_to(node, absent, "--allow identity").refused_by(&["invalid"])["reason"],
        "does not exist",
    );
    node.before_each_start("rm -f /etc/absent.conf").write("/etc/absent.conf", "");
    is_taken_back(&lab, absent, "--allow identity", "/etc/absent.conf");
}

#[test]
fn on_a_full_node_the_new_pod_takes_the_place_of_the_first() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    lab.pod("web", node);
    lab.apply_to(node, "maxPods: 2", "--priority-class system-node-critical").ended(0, "applied");
    is_taken_back(&lab, "podPidsLimit: 1", "--allow harmful --confirm-timeout 20s", "sandbox");
    assert_eq!(lab.get("pod web")["status"]["phase"], "Running");
}

#[test]
fn a_quota_of_one_pod_is_enough() {
    let lab = Lab::borrow(1);
    lab.kubectl("create quota one --hard=pods=1");
    eventually("the quota", || lab.get("quota one")["status"]["used"]["pods"] == "0");
    lab.apply_to(&lab.nodes[0], "maxPods: 50", "").ended(0, "applied");
}

/// As etcd and the API server have on a kubeadm control plane.
#[test]
fn a_static_pod_with_a_readiness_probe_is_seen_to_be_ready() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let probe = json!({"exec": {"command": ["true"]}, "periodSeconds": 2, "timeoutSeconds": 20});
    let spec = json!({"containers": [{"name": "main", "image": "busybox:1.37", "readinessProbe": probe}]});
    let metadata = json!({"name": "static", "namespace": lab.namespace});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    node.write("/etc/kubernetes/manifests/static.json", pod.to_string());
    eventually("its mirror to be Ready", || {
        lab.try_kubectl(format!("wait pod static-{node} --for condition=Ready --timeout 0")).code == 0
    });
    lab.apply_to(node, "maxPods: 50", "").ended(0, "applied");
}

#[test]
fn a_rollout_never_has_both_replicas_unready() {
    let lab = Lab::borrow(2);
    let probe = json!({"exec": {"command": ["true"]}, "periodSeconds": 5, "successThreshold": 3, "timeoutSeconds": 20});
    for (name, node) in ["a", "b"].into_iter().zip(&lab.nodes) {
        lab.pod_with(name, node, |spec| spec["containers"][0]["readinessProbe"] = probe.clone());
    }
    let ready = || {
        let is_ready = |pod: &&Value| pod["status"]["containerStatuses"][0]["ready"] == true;
        lab.get("pods -l app")["items"].as_array().unwrap().iter().filter(is_ready).count()
    };
    eventually("both replicas", || ready() == 2);

    let (run, fewest) = std::thread::scope(|scope| {
        let apply = scope.spawn(|| {
            lab.write("small.yaml", "maxPods: 50").run(format!("apply -f small.yaml $NODES {QUICK}"))
        });
        let mut fewest = 2;
        eventually("the rollout", || {
            fewest = fewest.min(ready());
            apply.is_finished()
        });
        (apply.join().unwrap(), fewest)
    });
    let restart_keeps_readiness = minor(&lab.nodes[0].version()) >= 35;
    assert_eq!((run.code, fewest), (0, if restart_keeps_readiness { 2 } else { 1 }), "{run}");
    eventually("both replicas", || ready() == 2);

    let hasty = lab.apply_to(&lab.nodes[0], "maxPods: 51", "--allow readiness").ended(0, "applied");
    let waited = checks(&hasty["apply"], "passed").contains(&"readiness");
    assert_ne!(waited, hasty["notes"].to_string().contains("did not wait for Pod readiness"), "{hasty}");
}

#[test]
fn a_rejection_is_seen_however_short_the_soak() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    lab.pod_with("stale", node, |spec| spec["nodeSelector"] = json!({"example.com/class": "worker"}));
    // The label goes only once the last forecast has been made.
    node.before_each_start("until [ -e /run/go ]; do sleep 0.1; done");
    lab.write("small.yaml", "maxPods: 50");
    let mut running = lab.spawn(format!("apply -f small.yaml {node} --yes --soak 0s -o json"));
    running.until("the guard is applying the change");
    node.label("example.com/class=other").sh("touch /run/go");
    let report = running.wait().ended(3, "rolled_back");
    assert_eq!(report["lostPods"], json!([format!("{}/stale (NodeAffinity)", lab.namespace)]));
    says(&report["notes"], "any kubelet restart would have stopped them");
    assert_eq!(lab.quarantine(), [json!(null); 0]);
}

fn await_disk_pressure(node: &Node) {
    eventually("the pressure", || node.object()["spec"]["taints"].to_string().contains("disk-pressure"));
}

#[test]
fn under_disk_pressure_a_critical_pod_gets_in() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let fields = "evictionHard: {nodefs.available: 99%}";
    lab.apply_to(node, fields, "--allow pressure,harmful").ended(0, "applied");
    await_disk_pressure(node);

    lab.apply_to(node, "maxPods: 50", "--dry-run").ended(0, "planned");

    let run = lab.roll_back(node, "");
    run.ended(0, "restored");
    assert!(run.stderr.contains("with critical priority, which preempts no Pod"), "{run}");
}

#[test]
#[ignore = "waits for an eviction, and takes a minute"]
fn under_memory_pressure_no_debug_pod_is_evicted() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let fields = "evictionSoft: {memory.available: 99.9%}\nevictionSoftGracePeriod: {memory.available: 1s}";
    lab.apply_to(node, fields, "--allow pressure,harmful").ended(0, "applied");
    eventually("the pressure", || node.object()["spec"]["taints"].to_string().contains("memory-pressure"));
    assert_eq!(lab.report(format!("history {node} -o json"))["revisions"].as_array().unwrap().len(), 2);

    // This quota refuses critical Pods, as a managed cluster does outside kube-system.
    let critical =
        json!({"scopeName": "PriorityClass", "operator": "In", "values": ["system-node-critical"]});
    let spec = json!({"hard": {"pods": "0"}, "scopeSelector": {"matchExpressions": [critical]}});
    lab.apply(
        &json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": spec}),
    );
    eventually("the quota", || lab.get("quota none")["status"]["used"]["pods"] == "0");
    let ordinary = lab.run(format!("history {node}"));
    assert!(ordinary.code == 0 || ordinary.stderr.contains("such as kube-system"), "{ordinary}");
    lab.kubectl("delete quota none");

    let mut trial = lab.open_trial(node, "maxPods: 50", "--allow pressure,harmful");
    let container = json!({"name": "main", "image": "busybox:1.37", "command": ["sleep", "1000"]});
    let spec =
        json!({"nodeName": node.name, "tolerations": [{"operator": "Exists"}], "containers": [container]});
    lab.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ordinary"}, "spec": spec}));
    eventually("an eviction", || lab.get("pod ordinary")["status"]["reason"] == "Evicted");
    let running = lab.get("pods --field-selector status.phase=Running")["items"].take();
    assert_eq!(running[0]["spec"]["priorityClassName"], "system-node-critical");
    lab.end_trial(0);
    trial.wait().ended(0, "applied");
    let run = lab.roll_back(node, "--to-revision 1");
    run.ended(0, "restored");
    assert!(run.stderr.contains("with critical priority, which preempts no Pod"), "{run}");
}

#[test]
fn on_a_full_node_resume_takes_the_slot_of_a_killed_run_and_never_says_that_the_kubelet_is_gone() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    node.set("maxPods: 1").restart();
    lab.open_trial(node, "eventBurst: 77", "--no-auto-rollback").signal("KILL").wait();
    lab.run(format!("resume {node} --soak 2s --verify-command true -o json")).ended(0, "applied");

    eventually("the slot", || lab.our_pods(node).is_empty());
    lab.pod("web", node);
    let refusal = lab.resume(node).ended(1, "refused");
    says(&refusal["reason"], "the kubelet answers, but the node has no free Pod slot");
    says(&refusal["reason"], "/web");
    assert_eq!(
        (&refusal["runbook"], &lab.get("pod web")["status"]["phase"]),
        (&json!(null), &json!("Running"))
    );
}

#[test]
fn on_a_full_node_under_pressure_the_pod_that_is_named_is_the_one_preempted() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    // A soft threshold evicts nobody. It is crossed only later, since a restart under pressure rejects Pods.
    let free: u64 = node.sh("df -m --output=avail /var/lib/kubelet | tail -1").trim().parse().unwrap();
    let soft = format!("evictionSoft: {{nodefs.available: {}Mi}}", free - 50);
    node.set(&format!("maxPods: 2\n{soft}\nevictionSoftGracePeriod: {{nodefs.available: 1h}}")).restart();
    lab.pod("small", node);
    lab.pod_with("large", node, |spec| {
        spec["containers"][0]["resources"]["requests"]["memory"] = "9Mi".into()
    });
    node.sh("fallocate -l 100M /var/lib/kubelet/filler");
    await_disk_pressure(node);

    let refusal = lab.run(format!("rollback {node} --dry-run -o json")).ended(1, "refused");
    assert!(refusal["reason"].as_str().unwrap().ends_with("/small"), "{refusal}");
    lab.run(hinted(&refusal, "on this node, run"));
    eventually("the preemption", || lab.get("pod small")["status"]["reason"] == "Preempting");
    assert_eq!(lab.get("pod large")["status"]["phase"], "Running");
}

#[test]
fn a_confirmed_change_that_is_recovered_by_hand_is_recorded_and_quarantined() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let original = node.read(Node::CONFIG);
    lab.apply_to(node, "maxPods: 51", "").ended(0, "applied");
    assert_eq!(node.follow(&lab.run(format!("runbook {node}")).stdout, REVERT).code, 0);
    lab.apply_to(node.await_kubelet(), "maxPods: 51", "").refused_by(&["quarantined"]);
    assert_eq!(lab.report("status $NODES -o json")["nodes"][0]["lastChange"]["outcome"], "rolled_back");
    assert_eq!(node.config(), original);
}
