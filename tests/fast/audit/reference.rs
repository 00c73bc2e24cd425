//! A file of layers, which `-o reference` prints when the nodes need different values.

use super::{Fleet, Node};

const HEADER: &str = "apiVersion: kubeletcfg/v1\nkind: Layers\nlayers:\n";

fn fleet_with(layers: &str) -> Fleet {
    let fleet = Fleet::of([Node::tuned("a", "web"), Node::tuned("b", "web"), Node::tuned("c", "db")]);
    fleet.sandbox.write("fixes.yaml", format!("{HEADER}{layers}"));
    fleet
}

#[test]
fn a_layer_selects_by_name_or_by_label_and_other_nodes_stay_as_they_are() {
    let fleet = fleet_with(
        "- {nodes: [a], fields: {maxPods: 50}}\n- {selector: example.com/class=db, fields: {maxPods: 60}}",
    );
    assert_eq!(fleet.run("diff -f fixes.yaml -o name").stdout, "node/a\nnode/c\n");
    assert_eq!(fleet.run("diff -f fixes.yaml b").code, 0);
    assert_eq!(fleet.sandbox.run(&["lint", "-f", "fixes.yaml"]).code, 0);
    // With these, a node that no layer selects would lose every value, or an empty file would be written.
    assert!(fleet.run("diff -f fixes.yaml b --match all").stdout.contains("skipped"));
    assert_eq!(fleet.sandbox.run(&["export", "-f", "fixes.yaml", "--format", "drop-in"]).code, 2);
}

#[test]
fn a_mistake_in_a_layer_is_refused_with_its_line() {
    for (layer, message) in [
        ("- {fields: {maxPods: 50}}", "not clear which nodes"),
        ("- {node: [a], fields: {maxPods: 50}}", "unknown or repeated"),
        ("- {nodes: a, fields: {maxPods: 50}}", "not a list of names"),
        ("- {selector: '', fields: {maxPods: 50}}", "is not valid"),
        ("- {nodes: [a]}", "no map of fields"),
        ("- {nodes: [a], fields: {maxPods: many}}", "maxPods"),
    ] {
        let run = fleet_with(layer).run("diff -f fixes.yaml");
        assert!(
            run.code == 2 && run.stderr.contains("fixes.yaml:4") && run.stderr.contains(message),
            "{run}"
        );
    }
}

#[test]
fn a_node_that_was_not_read_or_not_chosen_gets_no_value() {
    let open = |name: &str, class: &str| Node::tuned(name, class).runs("readOnlyPort: 10255");
    let mut silent = open("silent", "web");
    silent.0["active"] = serde_json::json!({"unknown": "the kubelet does not answer"});
    let fleet =
        Fleet::of([open("a", "web"), silent, Node::tuned("c", "db").runs("podPidsLimit: -1")]).with_classes();
    assert_eq!(fleet.reference()["layers"][0]["nodes"], serde_json::json!(["a"]));
    assert!(!fleet.run("audit a c -o reference").stdout.contains("selector"));
}

#[test]
fn a_secret_is_neither_printed_nor_copied() {
    let node = |name: &str, password: &str| {
        Node::tuned(name, "web").runs(&format!("tracing: {{endpoint: 'https://me:{password}@example.com'}}"))
    };
    let fleet =
        Fleet::of([node("a", "s3cr3t"), node("b", "s3cr3t"), node("c", "s3cr3t2"), Node::tuned("d", "web")]);
    assert!(!fleet.run("audit -o json").stdout.contains("s3cr3t"));
    assert!(fleet.reference().is_null(), "{}", fleet.reference());
}
