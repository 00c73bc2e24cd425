//! What a release left on a node and in the cluster, in the middle of a trial.

use serde_json::{Value, json};

use crate::harness::Lab;
use crate::harness::plugin::project;

#[test]
fn an_open_operation_of_a_release_is_ended_and_its_history_still_serves() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let stored = |name: &str| std::fs::read(project("tests/fixtures/released/710f8cd").join(name)).unwrap();
    let maps: Vec<Value> = serde_json::from_slice(&stored("config-maps.json")).unwrap();
    maps.iter().for_each(|map| lab.apply(map));
    assert_eq!(lab.quarantine()[0]["value"], 60);
    assert_eq!(lab.report("history -o json")["operations"].as_array().unwrap().len(), 3);
    let mut change: Value = serde_json::from_slice(&stored("last-change.json")).unwrap();
    change["node"] = json!(node.name);
    lab.kubectl(["annotate", "node", &node.name, &format!("kubeletcfg.io/last-change={change}")]);
    assert_eq!(node.exec(&["tar", "-xC", "/"], &stored("node.tar")).code, 0);

    // The release's own guard finds that the node has booted.
    node.power_cycle().await_kubelet();
    assert_eq!(lab.resume(node).ended(3, "rolled_back")["revision"], 4);
    assert_eq!((&node.configz()["maxPods"], node.leftovers()), (&json!(50), String::new()));
    let format = || node.read("/var/lib/kubeletcfg/format");
    assert_eq!(format(), "1\n", "only a change migrates a node");
    lab.roll_back(node, "--to-revision 1").ended(0, "restored");
    assert_eq!((&node.configz()["maxPods"], format().as_str()), (&json!(110), "2\n"));
    assert_eq!(lab.report(format!("history {node} -o json"))["revisions"].as_array().unwrap().len(), 5);
    lab.kubectl(["delete", "configmap", "--namespace=default", "--selector=kubeletcfg.io/record"]);
}
