//! `apply --dry-run=client --snapshot`, on copies of a recorded node.

use serde_json::{Value, json};

use crate::plugin::{Run, Sandbox, project};

const PLAN: &str = "apply -f refs --class-label=class --dry-run=client --snapshot=fleet.json";

/// Nodes `web-1` to `web-5` and `db-1`, whose class begins their name.
pub fn fleet(adjust: impl FnOnce(&mut [Value])) -> Sandbox {
    let mut snapshot: Value =
        serde_json::from_slice(&std::fs::read(project("tests/fixtures/snapshot/three-nodes.json")).unwrap())
            .unwrap();
    let mut nodes = ["db-1", "web-1", "web-2", "web-3", "web-4", "web-5"].map(|name| {
        let mut node = snapshot["nodes"][1].clone();
        node["info"]["name"] = json!(name);
        node["workloads"]["waitingStaticPods"] = json!({"seen": []});
        node["info"]["labels"] = json!({"class": name.split('-').next()});
        node
    });
    adjust(&mut nodes);
    snapshot["nodes"] = json!(nodes);
    let sandbox = Sandbox::new();
    sandbox.write("fleet.json", snapshot.to_string());
    sandbox.write("refs/web.yaml", "kubeReserved: {cpu: 100m, memory: 4Gi}");
    sandbox.write("refs/db.yaml", "maxPods: 80");
    sandbox
}

pub fn run(sandbox: &Sandbox, command: &str) -> Run {
    Run::of(sandbox.command(&command.split_whitespace().collect::<Vec<_>>()).env_remove("COLUMNS"))
}

fn crowd(node: &mut Value) {
    let pod = |name: &str, created: &str| json!({"namespace": "shop", "name": name, "created": created, "phase": "Running", "owner": "controller", "requests": {"memory": 10_i64 << 30}});
    node["workloads"]["pods"]["seen"] =
        json!([pod("new", "2026-02-01T00:00:00Z"), pod("old", "2026-01-01T00:00:00Z")]);
}

#[test]
fn a_plan_groups_like_changes_and_names_the_pods_that_would_be_lost() {
    let sandbox = fleet(|nodes| crowd(&mut nodes[5]));
    let run = run(&sandbox, &format!("{PLAN} --max-unavailable=50%"));
    insta::with_settings!({filters => [(r"snapshot of [^\s`]+", "snapshot of TIME")]}, {
        insta::assert_snapshot!("plan", run);
        insta::assert_snapshot!("wide_plan", self::run(&sandbox, &format!("{PLAN} -o wide")).stdout);
        insta::assert_snapshot!("markdown_plan", self::run(&sandbox, &format!("{PLAN} -o markdown")).stdout);
    });
}

#[test]
fn a_drain_or_an_allowance_lets_the_node_through_and_json_has_the_forecast() {
    let sandbox = fleet(|nodes| crowd(&mut nodes[5]));
    let node =
        |flags: &str| run(&sandbox, &format!("{PLAN} web-5 -o json {flags}")).json()["nodes"][0].take();

    let refused = node("");
    assert_eq!((&refused["outcome"], &refused["gates"]), (&json!("refused"), &json!(["pod-loss"])));
    assert_eq!(refused["plan"]["forecast"]["lostPods"][0]["pod"], "shop/new");
    assert_eq!(
        refused["plan"]["forecast"]["allocatable"]["cpu"],
        json!({"before": "1900m", "after": "1900m"})
    );
    assert_eq!(node("--allow=pod-loss")["outcome"], "planned");
    let drained = node("--drain=needed");
    assert_eq!(drained["outcome"], "planned");
    assert_eq!(drained["plan"]["forecast"]["drainedPods"], json!(["shop/new", "shop/old"]));
}

#[test]
fn what_the_snapshot_lacks_is_never_planned_as_harmless() {
    let sandbox = fleet(|nodes| {
        nodes[1].as_object_mut().unwrap().remove("workloads");
        nodes[2]["active"] = json!({"unknown": "the kubelet does not answer"});
        nodes[3]["info"]["conditions"] = json!([]);
        nodes[4]["info"]["kubeletVersion"] = json!("v1.34.1+k3s1");
    });
    let run = run(&sandbox, &format!("{PLAN} -o json"));
    let nodes = run.json()["nodes"].take();
    let expected = [
        ("refused", "pod-loss: it is not known which Pods"),
        ("not_started", "the kubelet does not answer"),
        ("refused", "it is not Ready"),
        ("refused", "unsupported: k3s"),
    ];
    for (node, (outcome, reason)) in nodes.as_array().unwrap()[1..].iter().zip(expected) {
        assert!(node["outcome"] == outcome && node["reason"].as_str().unwrap().contains(reason), "{node:#}");
    }
    assert_eq!(run.code, 2);
}

#[test]
fn text_from_a_snapshot_cannot_steer_the_terminal() {
    let sandbox = fleet(|nodes| {
        crowd(&mut nodes[5]);
        nodes[5]["workloads"]["pods"]["seen"][0]["name"] = json!("new\r\u{7}");
    });
    let run = run(&sandbox, PLAN);
    assert!(run.stdout.contains(r"shop/new\r") && !run.stdout.contains(['\r', '\u{7}']), "{run}");
}

#[test]
fn bad_rollout_flags_are_explained() {
    let sandbox = fleet(|_| {});
    let cases = [
        ("apply -f refs --snapshot=fleet.json --yes", "add --dry-run=client"),
        ("apply --all --max-unavailable=0", "more than zero"),
        ("apply --all --max-unavailable=101%", "up to 100%"),
        ("apply --all --force", "--drain"),
        ("apply --all --allow=unsupported", "cannot be overridden"),
        ("rollback --all --drain=sometimes", "always, needed"),
    ];
    for (command, complaint) in cases {
        let run = run(&sandbox, command);
        assert!(run.code == 2 && run.stderr.contains(complaint), "{command}: {run}");
    }
}

#[test]
fn a_plan_for_400_nodes_of_many_sizes_fits_in_30_lines() {
    let sandbox = fleet(|_| {});
    let mut snapshot: Value =
        serde_json::from_slice(&std::fs::read(sandbox.path().join("fleet.json")).unwrap()).unwrap();
    let nodes = (0..400).map(|number| {
        let mut node = snapshot["nodes"][1].clone();
        node["info"]["name"] =
            json!(format!("ip-10-0-{}-{number}.eu-central-1.compute.internal", number % 7));
        node["info"]["capacity"]["memory"] = json!(format!("{}Gi", 32 + number % 9));
        node
    });
    snapshot["nodes"] = nodes.collect();
    let run = run(sandbox.write("fleet.json", snapshot.to_string()), PLAN);
    assert!(run.code == 0 && run.stdout.contains("Use -o wide to see this for"), "{run}");
    assert!(run.stdout.lines().count() <= 30 && run.stdout.lines().all(|line| line.len() <= 100), "{run}");
}
