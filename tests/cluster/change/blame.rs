//! A trial fails, and its values are quarantined, only on evidence that points at them.

use jiff::Timestamp;
use serde_json::json;

use super::support::{MARKER, checks, hinted, says};
use crate::harness::{Lab, Node, eventually, minor};

/// The verdict is read after the Pods are, so a whole round has to pass first.
fn await_a_whole_round(node: &Node) {
    let check_in = || node.sh("cd /var/lib/kubeletcfg; cat operations/$(cat current)/check-in");
    for _ in 0..2 {
        let last = check_in();
        eventually("another round", || check_in() != last);
    }
}

#[test]
fn what_pods_do_to_themselves_is_a_note_and_what_the_values_do_to_them_is_quarantined() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    lab.pod_that_will_crash("crasher", node);
    lab.pod_that_will_overrun_its_limit("hoarder", node);
    let cpus: u32 = node.object()["status"]["allocatable"]["cpu"].as_str().unwrap().parse().unwrap();

    let mut trial = lab.open_trial(node, "kubeReserved: {cpu: 100m}", "--start-timeout 5m");
    node.trigger("crasher").trigger("hoarder");
    lab.bind_pod("giant", node, &(cpus + 64).to_string());
    let mut job = Lab::pod_spec(node);
    (job["restartPolicy"], job["containers"][0]["command"]) = (json!("Never"), json!(["false"]));
    lab.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "job"}, "spec": job}));
    eventually("the job to fail", || lab.get("pod job")["status"]["phase"] == "Failed");
    lab.await_failure("giant", "OutOfcpu");
    lab.await_failure("hoarder", "Evicted");
    lab.await_readiness("crasher", false);
    await_a_whole_round(node);
    lab.end_trial(0);
    let report = trial.wait().ended(0, "applied");
    for note in ["/giant (OutOfcpu)", "/hoarder (Evicted)", "/crasher crashed", "/job failed"] {
        says(&report["notes"], note);
    }
    assert_eq!(lab.quarantine(), [json!(null); 0]);

    let mut trial = lab.open_trial(node, "kubeReserved: {cpu: 600m}", "");
    lab.bind_pod("modest", node, &format!("{}m", cpus * 1000 - 300));
    let report = trial.wait().ended(3, "rolled_back");
    assert_eq!(report["lostPods"], json!([format!("{}/modest (OutOfcpu)", lab.namespace)]));
    assert_eq!(lab.quarantine()[0]["value"], "600m");
}

#[test]
#[ignore = "slow; it waits out a deadline"]
fn a_trial_gets_back_the_time_in_which_the_api_server_was_away() {
    let lab = Lab::borrow(1);
    let node = lab.nodes[0].await_lease();
    let server = node.sh("sed -n 's|.*server: https://\\(.*\\):.*|\\1|p' /etc/kubernetes/kubelet.conf");
    let route = |verb: &str| node.sh(&format!("ip route {verb} blackhole {}", server.trim()));
    let flags = "--allow channel-risk --start-timeout 15s --confirm-timeout 2m";
    let mut trial = lab.open_trial(node, "nodeLeaseDurationSeconds: 8", flags);

    // It is away for the plugin and for this kubelet, until the trial's own time is over.
    lab.door.freeze();
    route("add");
    eventually("the Lease to go stale", || {
        let lease = lab.get(&format!("lease {node} --namespace kube-node-lease"));
        let renewed: Timestamp = lease["spec"]["renewTime"].as_str().unwrap().parse().unwrap();
        Timestamp::now().duration_since(renewed).as_secs() > 17
    });
    route("del");
    lab.door.restore();
    lab.end_trial(0);
    trial.wait().ended(0, "applied");
    assert_eq!(lab.quarantine(), [json!(null); 0]);
}

#[test]
fn values_that_run_again_after_a_failed_rollback_are_not_quarantined() {
    let lab = Lab::borrow(1);
    let node = lab.nodes[0].before_each_start("marked || test ! -e /needs-marker");
    lab.apply_to(node, MARKER, "").ended(0, "applied");
    let report = lab.roll_back(node.write("/needs-marker", ""), "").ended(3, "rolled_back");
    assert_eq!(checks(&report["apply"], "failed"), ["service"]);
    assert_eq!((&node.configz()["maxPods"], lab.quarantine()), (&json!(66), vec![]));
}

#[test]
#[ignore = "slow; it waits out three deadlines"]
fn a_pod_that_stays_unready_keeps_its_reason_and_leaves_a_way_out() {
    let lab = Lab::borrow(1);
    let node = lab.nodes[0].await_lease();
    if minor(&node.version()) >= 35 {
        // Otherwise the Pod would still be Ready from before the restart, until its probe has run.
        node.set("featureGates: {ChangeContainerStatusOnKubeletRestart: true}").restart();
    }
    let is_cordoned = || node.object()["spec"]["unschedulable"] == true;
    // A drain leaves a static Pod alone.
    let probe = json!({"exec": {"command": ["test", "!", "-e", "/run/ill"]}, "periodSeconds": 2, "failureThreshold": 1, "timeoutSeconds": 20});
    let mounts = json!([{"name": "run", "mountPath": "/run"}]);
    let container =
        json!({"name": "main", "image": "busybox:1.37", "readinessProbe": probe, "volumeMounts": mounts});
    let volume = json!({"name": "run", "hostPath": {"path": "/run/triggers", "type": "DirectoryOrCreate"}});
    let spec = json!({"hostNetwork": true, "containers": [container], "volumes": [volume]});
    let metadata = json!({"name": "ill", "namespace": lab.namespace});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    node.write("/etc/kubernetes/manifests/ill.json", pod.to_string());
    node.before_each_start("touch /run/triggers/ill");
    let ends_unknown = |flags: &str| {
        node.sh("rm -f /run/triggers/ill");
        eventually("its mirror to be Ready", || {
            lab.try_kubectl(format!("wait pod ill-{node} --for condition=Ready --timeout 0")).code == 0
        });
        let report = lab
            .apply_to(node, "maxPods: 50", &format!("--drain --start-timeout 20s {flags}"))
            .ended(5, "unknown");
        assert!(is_cordoned());
        lab.run(format!("{} -o json", hinted(&report, "its Pods")))
    };

    let resumed = ends_unknown("").ended(3, "rolled_back");
    says(&resumed["reason"], &format!("the readiness check did not pass in time: {}/ill-", lab.namespace));
    says(&resumed["notes"], "did not wait for Pod readiness");
    assert_eq!((is_cordoned(), lab.quarantine()), (false, vec![]));

    says(&ends_unknown("--no-auto-rollback").ended(0, "applied")["notes"], "did not wait for Pod readiness");
    assert!(!is_cordoned());
}

#[test]
fn a_clean_restart_starts_the_soak_again_and_an_exit_with_0_is_an_exit() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let mut trial = lab.open_trial(node, "maxPods: 51", "--start-timeout 5m");
    node.sh("systemctl restart kubelet");
    let restarted = node.invocation();
    lab.end_trial(0);
    says(&trial.wait().ended(0, "applied")["notes"], "someone else restarted the kubelet");
    assert_eq!((node.invocation(), &node.configz()["maxPods"]), (restarted, &json!(51)));

    // The guard may well see only the next kubelet.
    node.amend_unit("[Service]\nRestartSec=1ms\n");
    let mut trial = lab.open_trial(node, "maxPods: 52", "");
    node.sh("systemctl kill --kill-who=main --signal=TERM kubelet");
    says(&trial.wait().ended(3, "rolled_back")["reason"], "the kubelet exited");
    assert_eq!(lab.quarantine()[0]["value"], 52);
}

#[test]
#[ignore = "slow; run it after a change to the guard"]
fn a_kubelet_that_somebody_stops_is_waited_for_and_its_values_are_not_blamed() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let mut trial = lab.open_trial(node, "maxPods: 51", "--start-timeout 5m");
    node.sh("systemctl stop kubelet; sleep 1; systemctl start kubelet");
    lab.end_trial(0);
    trial.wait().ended(0, "applied");

    let mut trial = lab.open_trial(node, "maxPods: 52", "");
    node.sh("systemctl stop kubelet");
    says(&trial.wait().ended(3, "rolled_back")["reason"], "someone else stopped the kubelet");

    let mut trial = lab.open_trial(node, "maxPods: 53", "");
    node.sh(&format!("echo '[' >>{}; systemctl restart kubelet", Node::CONFIG));
    trial.wait().ended(3, "rolled_back");
    assert_eq!(lab.quarantine(), [json!(null); 0]);

    // Without Restart=always, an exit with 0 leaves the unit as a stop does.
    node.amend_unit("[Service]\nRestart=on-failure\n");
    let mut trial = lab.open_trial(node, "maxPods: 54", "");
    node.sh("systemctl kill --kill-who=main --signal=TERM kubelet");
    says(&trial.wait().ended(3, "rolled_back")["reason"], "the kubelet exited");
    assert_eq!(lab.quarantine()[0]["value"], 54);
}
