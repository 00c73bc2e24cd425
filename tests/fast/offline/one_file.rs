//! `-f FILE` beside a `kubeletcfg.yaml`.

use serde_json::{Value, json};

use crate::plugin::{Run, Sandbox, project};

/// The example directory in `refs`, with more settings. node-2 is small, and node-3 is large and has drifted.
fn example(more: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let read = |name: &str| std::fs::read_to_string(project("docs/examples").join(name)).unwrap();
    for name in ["base.yaml", "worker-large.yaml", "worker-small.yaml"] {
        sandbox.write(&format!("refs/{name}"), read(&format!("references/{name}")));
    }
    sandbox.write("refs/kubeletcfg.yaml", read("references/kubeletcfg.yaml") + more);
    sandbox.write("snapshot.json", include_str!("../../fixtures/snapshot/three-nodes.json"));
    sandbox
}

fn run(sandbox: &Sandbox, line: &str) -> Run {
    sandbox.run(&line.split(' ').collect::<Vec<_>>())
}

fn nodes(sandbox: &Sandbox, line: &str) -> Vec<Value> {
    run(sandbox, &format!("{line} --snapshot snapshot.json -o json")).json()["nodes"]
        .as_array()
        .unwrap()
        .clone()
}

#[test]
fn a_class_file_gives_its_class_what_the_directory_gives_and_other_nodes_nothing() {
    let sandbox = example("exceptions: [{nodes: [node-3], field: maxPods, reason: small subnet}]\n");
    let whole = nodes(&sandbox, "diff -f refs");
    let (large, others): (Vec<_>, Vec<_>) = nodes(&sandbox, "diff -f refs/worker-large.yaml")
        .into_iter()
        .partition(|it| it["class"] == "worker-large");
    assert!(large.iter().all(|node| whole.contains(node)), "{large:?}");
    assert!(large.iter().any(|node| node["excepted"][0]["path"] == "maxPods"), "{large:?}");
    assert!(!others.is_empty() && others.iter().all(|node| node["status"] == "skipped"), "{others:?}");

    let plans = nodes(&sandbox, "apply -f refs/worker-small.yaml --all --dry-run=client");
    let plan = plans.iter().find(|node| node["name"] == "node-3").unwrap();
    assert_eq!((&plan["outcome"], &plan["plan"]), (&json!("not_started"), &Value::Null));
}

#[test]
fn the_base_is_no_reference_by_itself() {
    let refused =
        run(&example(""), "apply -f refs/base.yaml --all --dry-run=client --snapshot snapshot.json");
    assert!(refused.code == 2 && refused.stderr.contains("use -f refs,"), "{refused}");
}

#[test]
fn another_file_gets_the_exceptions_but_not_the_match_mode() {
    let sandbox =
        example("match: all\nexceptions: [{nodes: [node-3], field: maxPods, reason: small subnet}]\n");
    sandbox.write("refs/once.txt", "maxPods: 60");
    let found = nodes(&sandbox, "diff -f refs/once.txt node-2 node-3");
    assert!(found.iter().all(|node| node["status"] == "in_sync"), "{found:?}");
    assert_eq!(found[1]["excepted"][0]["path"], "maxPods");
}

#[test]
fn a_map_that_drops_entries_of_the_base_is_refused_by_every_command() {
    let sandbox = example("");
    sandbox.write("refs/base.yaml", "kubeReserved: {pid: '1000'}");
    for (line, code) in [
        ("lint -f refs/worker-small.yaml", 1),
        ("export --format drop-in -f refs/worker-small.yaml", 2),
        ("apply -f refs --dry-run=client --snapshot snapshot.json", 2),
    ] {
        let run = run(&sandbox, line);
        assert!(run.code == code && run.to_string().contains("which drops pid"), "{line}: {run}");
    }
}

#[test]
fn a_kubeadm_patch_clears_only_what_the_reference_names() {
    let patch =
        run(&example("match: all\n"), "export --format kubeadm-patch -f refs/worker-small.yaml").stdout;
    assert_eq!(Vec::from_iter(patch.lines().filter(|line| line.contains("null"))), ["kubeReserved: null"]);
    assert!(patch.contains("podPidsLimit: 4096"), "the base is missing from {patch}");
}

#[cfg(unix)]
#[test]
fn a_link_to_a_class_file_keeps_to_that_class() {
    let sandbox = example("");
    std::os::unix::fs::symlink("refs/worker-small.yaml", sandbox.path().join("link.yaml")).unwrap();
    assert_eq!(nodes(&sandbox, "apply node-3 -f link.yaml --dry-run=client")[0]["outcome"], "not_started");
}
