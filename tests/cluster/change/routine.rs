//! An operator's day: a question, a reviewed plan, a restart, and a dead kubelet.

use serde_json::json;

use super::support::{ALL_CHECKS, MARKER, QUICK, checks, says};
use crate::harness::{Lab, Node};

#[test]
fn a_reviewed_plan_is_carried_out_found_again_and_outlasts_a_restart() {
    let lab = Lab::borrow(2);
    let [planned, edited] = &lab.nodes[..] else { unreachable!() };
    lab.write("r.yaml", "kubeReserved: {memory: 200Mi}");
    lab.write("plan.json", lab.run("apply -f r.yaml $NODES --dry-run=server --soak 2s -o json").stdout);
    lab.write("r.yaml", "").nodes[1].write(Node::CONFIG, edited.config() + "# a remark\n");

    let run = lab.run(format!("apply --plan plan.json {QUICK}"));
    run.ended(1, "applied");
    says(&run.json()["nodes"][1]["reason"], "no longer matches the plan");
    let values = lab.report("get kubeReserved[memory] $NODES -o json")["nodes"].take();
    assert_eq!(values[0]["values"], json!({"kubeReserved[memory]": "200Mi"}));
    let unlike = lab.run(format!("diff --like {planned} $NODES -o name"));
    assert_eq!((unlike.code, unlike.stdout.trim()), (1, &*format!("node/{edited}")), "{unlike}");
    let found = lab.report("history --field kubeReserved --since 1h -o json")["operations"].take();
    assert_eq!(found[0]["nodes"], json!({&planned.name: "applied"}));

    let (file, invocation) = (planned.config(), planned.invocation());
    let restarted = lab.run(format!("restart {planned} {QUICK}")).ended(0, "restarted");
    assert_eq!(checks(&restarted["apply"], "passed"), ALL_CHECKS);
    assert!(planned.config() == file && planned.invocation() != invocation);
    lab.roll_back(planned, "").ended(0, "restored");
    assert_eq!(planned.configz()["kubeReserved"], edited.configz()["kubeReserved"]);
}

#[test]
fn the_runbooks_script_brings_back_a_dead_kubelet_and_confirms_nothing() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let script = || lab.rescue(node);
    let original = node.refuse_marker().config();

    let dead = lab.apply_to(node.await_lease(), MARKER, "--no-auto-rollback --start-timeout 8s");
    assert!(matches!(dead.code, 4 | 5) && !node.answers(), "{dead}");
    let restored = script();
    assert!(restored.code == 0 && restored.stdout.contains("The node is not verified yet"), "{restored}");
    assert_eq!(node.config(), original);
    assert_eq!(lab.report("status $NODES -o json")["nodes"][0]["unfinished"], true);
    lab.resume(node).ended(3, "rolled_back");

    // A verified change stays while a kubelet lasts with it, and goes when none does.
    lab.apply_to(node, "maxPods: 55", "").ended(0, "applied");
    node.sh("systemctl stop kubelet");
    assert!(script().code == 0 && node.config().contains("maxPods: 55"));
    node.before_each_start(&format!("! grep -q 'maxPods: 55' {}", Node::CONFIG)).sh("systemctl stop kubelet");
    assert_eq!((script().code, node.config()), (0, original));
    lab.resume(node).ended(3, "rolled_back");
}
