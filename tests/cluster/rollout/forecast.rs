//! Each forecast is held against a real kubelet, given the same change.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{apply, fingerprint, is_cordoned, items};
use crate::harness::{Lab, eventually};

/// Starts Pods, each in a later second than the last: the kubelet orders them by no finer time.
fn start_in_order(lab: &Lab, pods: &[(&str, Value)]) {
    for (name, fields) in pods {
        lab.pod_with(name, &lab.nodes[0], |spec| {
            spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        });
        let second = Timestamp::now().as_second();
        eventually("the next second", || Timestamp::now().as_second() > second);
    }
}

fn requesting(name: &str, memory: i64) -> Value {
    json!({"name": name, "image": "busybox:1.37", "resources": {"requests": {"memory": memory.to_string()}}})
}

/// `apply` refuses and names `expected`. Then the change is made by hand, and the kubelet must agree.
fn forecast_comes_true(lab: &Lab, fields: &str, expected: &[&str]) {
    let node = &lab.nodes[0];
    let untouched = fingerprint(node);
    let run = apply(lab, fields, "-o json");
    let report = &run.json()["nodes"][0];
    assert_eq!(
        (run.code, &report["outcome"], &report["gates"]),
        (1, &json!("refused"), &json!(["pod-loss"])),
        "{run}"
    );
    assert_eq!(fingerprint(node), untouched);
    let lost = &report["plan"]["forecast"]["lostPods"];
    let named = items(lost, "pod").into_iter().zip(items(lost, "reason"));
    let named: Vec<_> =
        named.map(|(pod, reason)| format!("{} {reason}", pod.split_once('/').unwrap().1)).collect();
    assert_eq!(named, expected, "{run}");

    // The first start may still admit against the old allocatable. The second cannot.
    node.set(fields).restart().restart();
    let rejected = || {
        let pods = lab.get("pods --field-selector status.phase=Failed");
        let pods = pods["items"].as_array().unwrap().iter();
        let line =
            |pod: &Value| format!("{} {}", pod["metadata"]["name"], pod["status"]["reason"]).replace('"', "");
        pods.map(line).collect::<Vec<_>>()
    };
    eventually("the rejections", || rejected().len() >= named.len());
    assert_eq!(rejected(), named);
}

#[test]
fn a_lower_max_pods_costs_the_newest_pods() {
    let lab = Lab::borrow(1);
    start_in_order(&lab, &["z", "y", "a", "b"].map(|name| (name, json!({}))));

    let forced = apply(&lab, "maxPods: 2", "--allow pod-loss");
    assert!(forced.code == 1 && forced.to_string().contains("our debug Pod would be rejected"), "{forced}");
    forecast_comes_true(&lab, "maxPods: 2", &["a OutOfpods", "b OutOfpods"]);
}

#[test]
fn a_larger_memory_reservation_costs_the_pods_that_no_longer_fit() {
    let lab = Lab::borrow(1);
    let memory = lab.nodes[0].object()["status"]["capacity"]["memory"].clone();
    let tenth = memory.as_str().unwrap().trim_end_matches("Ki").parse::<i64>().unwrap() * 1024 / 10;
    let mut sidecar = requesting("sidecar", tenth);
    sidecar["restartPolicy"] = json!("Always");
    start_in_order(
        &lab,
        &[
            ("first", json!({"containers": [requesting("main", tenth * 2)], "initContainers": [sidecar]})),
            ("large", json!({"containers": [requesting("main", tenth * 2)]})),
            ("small", json!({"containers": [requesting("main", tenth)]})),
        ],
    );

    forecast_comes_true(&lab, &format!("kubeReserved: {{memory: '{}'}}", tenth * 5), &["large OutOfmemory"]);
}

#[test]
fn any_restart_costs_a_pod_whose_selector_is_stale() {
    let lab = Lab::borrow(1);
    lab.nodes[0].label("disk=ssd").label("rack=7");
    let selecting = |key: &str, value: &str| json!({"nodeSelector": {key: value}});
    lab.nodes[0].restart(); // so that the kubelet has seen the labels
    start_in_order(&lab, &[("stale", selecting("disk", "ssd")), ("fine", selecting("rack", "7"))]);
    lab.nodes[0].label("disk=hdd");

    forecast_comes_true(&lab, "containerLogMaxFiles: 3", &["stale NodeAffinity"]);
}

#[test]
fn a_loss_that_was_allowed_is_no_failure() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    lab.pod_with("stale", node, |spec| spec["nodeSelector"] = json!({"example.com/class": "worker"}));
    node.label("example.com/class=other");

    let run = apply(&lab, "containerLogMaxFiles: 3", "--allow pod-loss");

    assert_eq!(run.code, 0, "{run}");
    eventually("the Pod to be rejected", || lab.get("pod stale")["status"]["phase"] == "Failed");
}

#[test]
fn allocatable_is_forecast_to_the_byte() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let percentages = "evictionHard: {memory.available: 3.3%, nodefs.available: 7%}\npodsPerCore: 9";
    let quantities = "evictionHard: {memory.available: 123M, nodefs.available: 0.05Gi}\npodsPerCore: 12\n\
        kubeReserved: {cpu: 150m, memory: '1000001', ephemeral-storage: 10Mi}\nsystemReserved: {cpu: '0.1', memory: '1e8'}";
    for fields in [percentages, quantities] {
        let run = apply(&lab, fields, "-o json");
        assert_eq!(run.code, 0, "{run}");
        let forecast = &run.json()["nodes"][0]["plan"]["forecast"];
        let allocatable = &node.object()["status"]["allocatable"];
        for resource in ["cpu", "memory", "ephemeral-storage", "pods"] {
            let shift = &forecast["allocatable"][resource];
            assert_eq!(
                thousandths(&shift["after"]),
                thousandths(&allocatable[resource]),
                "{resource}: {run}"
            );
        }
        assert_eq!(forecast["raisesAllocatable"], true);
        assert!(run.stderr.contains("cordoned") && !is_cordoned(node), "{run}");
    }
}

/// A quantity's value, worked out without the code under test.
fn thousandths(quantity: &Value) -> i64 {
    let text = quantity.as_str().unwrap();
    let digits = text.trim_end_matches(char::is_alphabetic);
    let factor = match &text[digits.len()..] {
        "m" => 1,
        "" => 1000,
        "k" => 1_000_000,
        "Ki" => 1000 << 10,
        "Mi" => 1000 << 20,
        other => panic!("the suffix {other}"),
    };
    digits.parse::<i64>().unwrap() * factor
}
