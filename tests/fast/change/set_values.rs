//! `apply --set`, and what a rollback or a quarantine says about the other values.

use serde_json::{Value, json};

use crate::stand_in::{Lab, MARKER, Node, QUICK, Run, says};

fn plan_of(lab: &Lab, flags: &str) -> Run {
    lab.run(format!("apply node-1 --dry-run {flags}"))
}

#[test]
fn an_entry_leaves_the_rest_of_its_map_alone() {
    let lab = Lab::with_nodes(1);
    let node = &lab.nodes[0];
    node.set("evictionSoft: {nodefs.available: 0%}\nkubeReserved: {cpu: 100m, pid: '900'}").restart();
    let run = plan_of(
        &lab,
        "-o json --set evictionHard[memory.available]=200Mi --set kubeReserved[memory]=1Gi \
         --set kubeReserved[pid]=null",
    );
    assert_eq!(
        run.ended(0, "planned")["plan"]["fields"],
        json!([
            {"path": "evictionHard[memory.available]", "from": "100Mi", "to": "200Mi"},
            {"path": "kubeReserved[memory]", "from": null, "to": "1Gi"},
            {"path": "kubeReserved[pid]", "from": "900", "to": null},
        ])
    );
}

#[test]
#[ignore = "slow; .ci/run runs it"]
fn an_entry_leaves_the_entries_of_flags_and_drop_ins_alone() {
    let lab = Lab::with_nodes(1);
    let node = &lab.nodes[0];
    node.set("kubeReserved: {cpu: 100m}").sh("mkdir /etc/kubelet.d");
    let flags = "KUBELET_EXTRA_ARGS=--config-dir=/etc/kubelet.d --system-reserved=cpu=50m\n";
    node.write(Node::FLAGS, flags).restart();
    let set = |flags: &str| lab.run(format!("apply {node} {QUICK} {flags}"));
    set("--set kubeReserved[cpu]=200m --write drop-in").ended(0, "applied");
    set("--set kubeReserved[memory]=100Mi --write drop-in").ended(0, "applied");
    assert_eq!(node.configz()["kubeReserved"], json!({"cpu": "200m", "memory": "100Mi"}));
    set("--set systemReserved[memory]=100Mi").refused_by(&["shadowed"]);
    set("--set systemReserved[memory]=100Mi --write auto").ended(0, "applied");
    assert_eq!(node.configz()["systemReserved"], json!({"cpu": "50m", "memory": "100Mi"}));
}

#[test]
fn an_exception_protects_a_node_unless_it_is_named() {
    let lab = Lab::with_nodes(1);
    lab.write("kubeletcfg.yaml", "exceptions: [{field: maxPods, nodes: [node-1], reason: a test rig}]");
    let skipped = lab.run("apply --all --dry-run -o json --set maxPods=50").json()["nodes"][0].take();
    says(&skipped["reason"], "name the node");
    plan_of(&lab, "-o json --set maxPods=50").ended(0, "planned");
}

#[test]
#[ignore = "slow; .ci/run runs it"]
fn a_rollback_quarantines_what_its_plan_says_and_nothing_from_a_reviewed_set() {
    let lab = Lab::with_nodes(1);
    let node = &lab.nodes[0];
    lab.apply_to(node, "maxPods: 90", "").ended(0, "applied");
    lab.write("plan.json", plan_of(&lab, "-o json --set logging.verbosity=4").stdout);
    lab.run(format!("apply --plan plan.json {QUICK}")).ended(0, "applied");
    let planned = lab.run(format!("rollback {node} --dry-run"));
    assert!(planned.stdout.contains("Quarantines nothing."), "{planned}");

    let both = lab.roll_back(node, "--to-revision 1").ended(0, "restored");
    assert_eq!(both["plan"]["quarantines"], json!([{"path": "maxPods", "value": 90}]));
    let paths: Vec<Value> = lab.quarantine().iter().map(|entry| entry["path"].clone()).collect();
    assert_eq!(paths, ["maxPods"]);
}

#[test]
#[ignore = "slow; .ci/run runs it"]
fn a_failed_value_is_quarantined_and_the_refusal_shows_how_to_apply_the_others() {
    let lab = Lab::with_nodes(1);
    let node = lab.nodes[0].refuse_marker();
    lab.run(format!("apply {node} {QUICK} --set maxPods=66")).ended(3, "rolled_back");
    lab.write("both.yaml", format!("{MARKER}\nkubeAPIQPS: 60"));
    for flags in ["-f both.yaml", "--set maxPods=66 --set kubeAPIQPS=60"] {
        let refused = lab.run(format!("apply --all --dry-run -o json {flags}")).refused_by(&["quarantined"]);
        let step = refused["plan"]["findings"][0]["procedure"][1].as_str().unwrap();
        let others = lab.run(step.split_once("kubectl kubeletcfg ").unwrap().1).ended(0, "planned");
        assert_eq!(others["plan"]["fields"], json!([{"path": "kubeAPIQPS", "from": 50, "to": 60}]));
    }
}
