//! Diff, apply and roll back, where nothing goes wrong.

use serde_json::json;

use super::support::{ALL_CHECKS, QUICK, checks, says};
use crate::harness::{CLASS_LABEL, Lab, Node, Run};

#[test]
fn drift_is_found_repaired_and_taken_back() {
    let lab = Lab::borrow(3);
    let (edited, small) = (&lab.nodes[1], &lab.nodes[2]);
    small.label(&format!("{CLASS_LABEL}=small")).set("podPidsLimit: 512").restart();
    let by_hand = edited.set("maxPods: 31").restart().config();
    lab.write("kubeletcfg.yaml", format!("classLabel: {CLASS_LABEL}\n"));
    lab.write("worker.yaml", "maxPods: 110\n").write("small.yaml", "podPidsLimit: 512\n");

    let diff = lab.run("diff $NODES");
    assert!(
        diff.code == 1 && diff.stdout.contains(&edited.name) && diff.stdout.contains("maxPods"),
        "{diff}"
    );

    let untouched = [lab.nodes[0].invocation(), small.invocation()];
    let apply = lab.run(format!("apply $NODES {QUICK}"));
    let nodes = apply.json()["nodes"].take();
    let outcome = |node: &Node| {
        nodes.as_array().unwrap().iter().find(|it| it["name"] == node.name).unwrap()["outcome"].clone()
    };
    assert_eq!(apply.code, 0, "{apply}");
    assert_eq!(lab.nodes.iter().map(outcome).collect::<Vec<_>>(), ["unchanged", "applied", "unchanged"]);
    assert_eq!(edited.configz()["maxPods"], 110);
    assert_eq!(edited.config(), by_hand.replace("maxPods: 31", "maxPods: 110"));
    assert_eq!([lab.nodes[0].invocation(), small.invocation()], untouched);
    assert_eq!(lab.run("diff $NODES").code, 0);

    let rollback = lab.roll_back(edited, "").ended(0, "restored");
    assert_eq!(checks(&rollback["apply"], "passed"), ALL_CHECKS);
    assert_eq!((edited.config(), &edited.configz()["maxPods"]), (by_hand, &json!(31)));
    assert_eq!(edited.leftovers(), "");
}

#[test]
fn nothing_changes_in_a_dry_run_or_without_a_terminal() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let before = (node.config(), node.invocation());

    let client = lab.apply_to(node, "maxPods: 50", "--dry-run").ended(0, "planned");
    assert_eq!(client["plan"]["fields"], json!([{"path": "maxPods", "from": 110, "to": 50}]));
    assert_eq!(client["plan"]["preflight"], json!(null));
    let server = lab.apply_to(node, "maxPods: 50", "--dry-run=server").ended(0, "planned");
    assert_eq!(server["plan"]["preflight"], "passed");

    let unasked = lab.run(format!("apply -f reference.yaml {node} --soak 2s"));
    assert!(unasked.code == 1 && unasked.stdout.contains("+maxPods: 50"), "{unasked}");
    assert!(unasked.stdout.contains("no terminal") && unasked.stdout.contains("--yes"), "{unasked}");

    assert_eq!((node.config(), node.invocation()), before);
    assert_eq!(node.exec(&["test", "-e", "/var/lib/kubeletcfg"], b"").code, 1);
    assert_eq!(lab.report("status $NODES -o json")["nodes"][0]["lastChange"], json!(null));
}

#[test]
fn a_write_that_makes_disk_equal_active_restarts_nothing() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let invocation = node.set("maxPods: 20").invocation();
    let report = lab.apply_to(node, "maxPods: 110", "").ended(0, "applied");
    assert_eq!(report["plan"]["restorePoint"], json!(null));
    assert!(node.config().contains("maxPods: 110"));
    assert_eq!(node.invocation(), invocation);
}

#[test]
fn history_tells_who_and_why_and_any_revision_can_be_gone_back_to() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let original = node.config();
    lab.write("git/reference.yaml", "maxPods: 51\n");
    let commit = "cd git && git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm 'Fewer Pods' && git rev-parse HEAD";
    let commit =
        Run::of(std::process::Command::new("sh").args(["-c", commit]).current_dir(lab.home.path())).stdout;
    let first = lab.run(format!("apply -f git/reference.yaml {node} {QUICK}")).ended(0, "applied");
    let odd_cause = "--change-cause=$(touch${IFS}/ran)'\"\x1b[2J";
    lab.apply_to(node, "podPidsLimit: 4000", odd_cause).ended(0, "applied");

    let history = lab.run(format!("history {node}")).stdout;
    let rows: Vec<Vec<_>> = history
        .lines()
        .map(|row| row.split("   ").map(str::trim).filter(|it| !it.is_empty()).collect())
        .collect();
    assert_eq!(rows[0], ["REVISION", "CHANGE-CAUSE", "KIND", "BY", "WHEN", "COMMIT", "RESULT"]);
    assert_eq!((&rows[2][..4], rows[2][6]), (&["2", "Fewer Pods", "apply", "admin"][..], "applied"));
    assert!(commit.starts_with(rows[2][5]), "{history}");
    assert_eq!((rows[3][1], rows[3][6]), (r#"$(touch${IFS}/ran)'"\u{1b}[2J"#, "applied (last-known-good)"));
    assert_eq!(node.exec(&["test", "-e", "/ran"], b"").code, 1);
    assert_eq!(lab.report(format!("history {node} --revision 1 -o json"))["content"], original);
    let operations = lab.report("history -o json")["operations"].take();
    assert_eq!(
        (&operations[0]["id"], &operations[0]["nodes"]),
        (&first["operation"], &json!({&node.name: "applied"}))
    );
    assert!(lab.kubectl("get events -n default").contains(first["operation"].as_str().unwrap()));

    // The later apply stays.
    lab.run(format!("rollback --operation {} {QUICK}", first["operation"].as_str().unwrap()))
        .ended(0, "restored");
    let active = node.configz();
    assert_eq!((&active["maxPods"], &active["podPidsLimit"]), (&json!(110), &json!(4000)));

    says(&lab.roll_back(node, "--to-revision 9").ended(1, "refused")["reason"], "no revision 9");
    lab.roll_back(node, "--to-revision 1").ended(0, "restored");
    assert_eq!(node.config(), original);
}

#[test]
fn a_colleague_with_only_a_kubeconfig_can_roll_back() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let original = node.config();
    lab.apply_to(node, "maxPods: 52", "").ended(0, "applied");
    let empty = tempfile::tempdir().unwrap();
    let mut command = lab.command(format!("rollback {node} {QUICK}"));
    command.current_dir(empty.path()).env("HOME", empty.path()).env_remove("XDG_STATE_HOME");
    Run::of(&mut command).ended(0, "restored");
    assert_eq!(node.config(), original);
}

#[test]
fn a_drill_stops_the_kubelet_and_the_guard_brings_it_back() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let (config, invocation) = (node.config(), node.invocation());
    let report = lab.run(format!("drill {node} {QUICK}")).ended(0, "restored");
    assert_eq!(checks(&report["rollback"], "passed"), ALL_CHECKS);
    assert_ne!(node.invocation(), invocation);
    assert_eq!((node.config(), node.leftovers(), lab.quarantine()), (config, String::new(), vec![]));
}
