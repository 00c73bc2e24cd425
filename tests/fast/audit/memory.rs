//! The verdict on a memory reservation, and the value that is recommended.

use serde_json::{Value, json};

use super::{Fleet, MI, Node, codes, fix};

fn reserving(name: &str, class: &str, mebibytes: i64) -> Node {
    Node::tuned(name, class).runs(&format!("kubeReserved: {{memory: {mebibytes}Mi}}"))
}

fn memory<'a>(report: &'a Value, name: &str) -> &'a Value {
    &report["nodes"].as_array().unwrap().iter().find(|node| node["name"] == name).unwrap()["memory"]
}

#[test]
fn the_verdict_follows_anonymous_memory_and_not_the_cache() {
    let young =
        json!({"workloads": {"system": {"time": "2026-01-01T00:01:00Z", "booted": "2026-01-01T00:00:00Z"}}});
    let node = |name: &str, reserved: i64| reserving(name, name, reserved);
    let cases = [
        (node("short", 256).uses(737, 0), "short", Some("memory-reservation-short")),
        (node("tight", 256).uses(356, 0), "tight", Some("memory-reservation-tight")),
        (node("fits", 1024).uses(256, 0), "fits", None),
        (node("fits-until-full", 256).uses(240, 0), "fits", Some("memory-reservation-tight")),
        (node("cached", 1024).uses(200, 5000), "fits", Some("system-cache-large")),
        (node("many-pods", 512).runs("maxPods: 250"), "fits", Some("memory-reservation-tight")),
        // One sample never lowers a reservation.
        (node("generous", 4096), "generous", None),
        (node("young", 1024).with(young.clone()), "unknown", None),
        (node("young-and-short", 100).with(young), "short", Some("memory-reservation-short")),
        (node("unmeasured", 1024).with(json!({"workloads": null})), "unknown", None),
        (node("default", 0), "short", Some("no-memory-reservation")),
        (node("default-with-agents", 0).uses(2000, 0), "short", Some("memory-reservation-short")),
    ];
    let report = Fleet::of(cases.iter().map(|case| case.0.clone())).with_classes().report();
    for (node, verdict, code) in cases {
        let name = node.name();
        assert_eq!(memory(&report, name)["verdict"], verdict, "{name}");
        assert_eq!(codes(&report, name), code.into_iter().collect(), "{name}");
    }
    assert_eq!(memory(&report, "short")["neededBytes"], 737 * MI);
    assert_eq!(memory(&report, "short")["reservedBytes"], 256 * MI);
    assert_eq!(memory(&report, "unmeasured")["neededBytes"], Value::Null);
}

#[test]
fn each_class_and_size_gets_what_its_worst_node_needs() {
    let mut fleet = Fleet::of([
        reserving("web-1", "web", 512).uses(900, 50),
        reserving("web-2", "web", 512),
        reserving("web-small", "web", 256).size(2).uses(400, 0),
        Node::tuned("db-1", "db")
            .runs("{kubeReserved: {memory: null}, systemReserved: {memory: 200Mi, pid: '1000'}}")
            .uses(600, 0),
        Node::tuned("sound", "other"),
    ])
    .with_classes();
    fleet.apply_reference("");
    let [first, second, small, database, sound] = [0, 1, 2, 3, 4].map(|at| fleet.nodes[at].values());
    // (900 + 90 Pods * 8 + 50) * 1.15, rounded up to 64.
    assert_eq!(
        [&first["kubeReserved"], &second["kubeReserved"]],
        [&json!({"cpu": "100m", "memory": "1984Mi"}); 2]
    );
    // A machine of 2Gi is full long before it has 110 Pods.
    assert_eq!(small["kubeReserved"]["memory"], "768Mi");
    assert_eq!(database["systemReserved"], json!({"memory": "1536Mi", "pid": "1000"}));
    assert_eq!(sound, Node::tuned("sound", "other").values());
    assert_eq!(fleet.report()["findings"], json!([]));
}

#[test]
fn the_growth_for_each_pod_is_measured_where_the_nodes_differ_enough() {
    let node = |pods: i64| {
        reserving(&format!("n{pods}"), "web", 600)
            .uses(100 + 12 * pods, 0)
            .with(json!({"workloads": {"system": {"pods": pods}}}))
    };
    let report = Fleet::of([2, 10, 20, 30, 40].map(node)).report();
    assert!(
        fix(&report, "n2", "memory-reservation-tight").contains("the measured 12Mi for each further Pod")
    );
}

#[test]
fn a_reservation_is_not_recommended_if_the_pods_would_no_longer_fit() {
    // Each node has 16028Mi for Pods now, and would have 14684Mi.
    let cases = [
        ([9000, 9000, 9000], "also with one node drained", true),
        ([15000, 5000, 5000], "some must leave n0: apply with --drain=needed", true),
        ([10000, 10000, 10000], "add capacity first: with one node drained", false),
        ([14000, 14000, 14000], "With one node drained, they do not fit even now", true),
        ([15000, 15000, 15000], "add capacity first: the Pods would request 948Mi more", false),
    ];
    for (requests, words, is_in_reference) in cases {
        let node =
            |(at, requested)| reserving(&format!("n{at}"), "web", 256).uses(650, 0).requests(requested);
        let fleet = Fleet::of(requests.into_iter().enumerate().map(node));
        let report = fleet.report();
        assert!(fix(&report, "n0", "memory-reservation-short").contains(words), "{report:#}");
        assert_eq!(fleet.reference()["kubeReserved"]["memory"] == "1600Mi", is_in_reference, "{words}");
    }
}

#[test]
fn a_change_that_apply_would_refuse_is_left_out() {
    let pinned = "{memoryManagerPolicy: Static, reservedMemory: [{numaNode: 0, limits: {memory: 356Mi}}]}";
    let enforced = "{enforceNodeAllocatable: [pods, kube-reserved], kubeReservedCgroup: /kube}";
    let node = |name: &str, values: &str| reserving(name, name, 256).uses(650, 0).runs(values);
    let fleet = Fleet::of([node("pinned", pinned), node("enforced", enforced)]).with_classes();
    assert!(
        fix(&fleet.report(), "pinned", "memory-reservation-short")
            .contains("leaves this out, because the memory manager")
    );
    let layer =
        json!({"selector": "example.com/class=enforced", "fields": {"systemReserved": {"memory": "1344Mi"}}});
    assert_eq!(fleet.reference()["layers"], json!([layer]));
}

#[test]
fn a_higher_reservation_leaves_the_soft_threshold_working() {
    for (soft, after) in [("500Mi", "500Mi"), ("200Mi", "512Mi")] {
        let values = format!(
            "{{evictionSoft: {{memory.available: {soft}}}, evictionSoftGracePeriod: {{memory.available: 1m}}, evictionMaxPodGracePeriod: 9}}"
        );
        let node = |name: &str, used: i64| reserving(name, "web", 256).uses(used, 0).runs(&values);
        let mut fleet = Fleet::of([node("a", 700), node("b", 650)]);
        fleet.apply_reference("");
        assert_eq!(fleet.report()["findings"], json!([]));
        assert_eq!(fleet.nodes[0].values()["evictionSoft"]["memory.available"], after);
    }
}
