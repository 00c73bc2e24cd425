//! Commands that change nodes. The tests in this file go as far as they can without one.

mod access;
mod concurrent;
mod confined;
mod credentials;
mod draining;
mod faults;
mod fixes;
mod fleet;
mod gates;
mod history;
mod layers;
mod look_back;
mod namespaces;
mod new_pod;
mod own_drop_in;
mod pasted;
mod prompt;
mod records;
mod reviewed;
mod rivals;
mod scale;
mod set_values;
mod signals;
mod startup;
mod stopping;
mod transcripts;
mod upgrade;

use crate::plugin::{Run, Sandbox, project};

/// A home whose kubeconfig names a port on which nothing listens.
fn without_a_server() -> Sandbox {
    let sandbox = Sandbox::new();
    let config = serde_json::json!({
        "current-context": "gone",
        "contexts": [{"name": "gone", "context": {"cluster": "gone"}}],
        "clusters": [{"name": "gone", "cluster": {"server": "http://127.0.0.1:1"}}],
    });
    sandbox.write(".kube/config", config.to_string()).write("small.yaml", "maxPods: 50\n");
    sandbox
}

fn run(sandbox: &Sandbox, line: &str) -> Run {
    sandbox.run(&line.split(' ').collect::<Vec<_>>())
}

#[test]
fn bad_input_gets_its_cause_and_a_next_step() {
    let sandbox = without_a_server();
    sandbox.write("broken.yaml", "maxPods: [\n");
    for (line, cause, next_step) in [
        ("apply -f small.yaml", "requires a selection of nodes", "--all"),
        ("rollback", "requires a selection of nodes", "--all"),
        ("resume", "requires a selection of nodes", "--all"),
        ("apply -f small.yaml node-1 --all", "--all cannot be used with", "use either"),
        ("apply -f absent.yaml node-1", "could not read absent.yaml", "check the path"),
        ("apply -f broken.yaml node-1", "broken.yaml cannot be used", "lint -f broken.yaml"),
        ("apply -f small.yaml node-1 --yes", "could not reach the API server", "kubectl cluster-info"),
        ("rollback node-1 --yes", "could not reach the API server", "kubectl cluster-info"),
        ("apply -f small.yaml node-1 --allow invalid", "cannot be overridden", "--help"),
        ("apply -f small.yaml node-1 --allow quarantined", "cannot override a quarantine", "release"),
        ("apply -f small.yaml node-1 --confirm-timeout 0s", "more than zero", "--help"),
        ("rollback node-1 --to-revision 2 --operation x", "cannot be used with", "--help"),
        ("apply node-1 --set maxpods=5", "has no field maxpods", "did you mean maxPods?"),
        ("apply node-1 --set maxPods=5 -f small.yaml", "cannot be used with", "--help"),
        ("apply --all --set maxPods=5 --allow concurrent", "only one node", "name exactly one"),
        ("rollback node-1 node-2 --allow concurrent", "only one node", "name exactly one"),
        ("apply --all --kubelet-version 1.20", "older than the plugin supports", "from 1.30"),
        ("apply --all --kubelet-version 1.35 -f small.yaml", "cannot be used with", "--help"),
        ("restart", "requires a selection of nodes", "--all"),
        ("apply --plan small.yaml", "is not a usable plan", "--dry-run=server -o json"),
        ("apply --plan plan.json -f small.yaml", "cannot be used with", "--help"),
        ("apply -f small.yaml node-1 -o markdown", "required", "--dry-run"),
        ("history --since yesterday", "invalid value", "such as 7d"),
        ("history --revision 2", "required", "<NODE>"),
    ] {
        let run = run(&sandbox, line);
        assert!(run.code == 2 && run.stdout.is_empty(), "{line}\n{run}");
        assert!(run.stderr.contains(cause) && run.stderr.contains(next_step), "{line}\n{run}");
    }
}

fn saved_runbook(adjust: impl FnOnce(&mut serde_json::Value)) -> Run {
    let stored = std::fs::read(project("tests/fixtures/records/1/last-change.json")).unwrap();
    let mut change = serde_json::from_slice(&stored).unwrap();
    adjust(&mut change);
    let sandbox = Sandbox::new();
    sandbox.write(".local/state/kubeletcfg/runbooks/cluster/node-3.json", change.to_string());
    run(&sandbox, "runbook node-3")
}

#[test]
fn a_runbook_needs_not_even_a_kubeconfig() {
    let run = saved_runbook(|change| (change["outcome"], change["closed"]) = (().into(), false.into()));
    assert_eq!(run.code, 0, "{run}");
    insta::assert_snapshot!(run.stdout);
}

#[test]
fn a_runbook_keeps_odd_text_as_text() {
    let run = saved_runbook(|change| {
        change["by"] = "eve\n    reboot\x1b[2J".into();
        change["terms"]["path"] = "/etc/it's $(reboot)".into();
    });
    assert!(run.stdout.contains(r"by eve\n    reboot\u{1b}[2J, at"), "{run}");
    assert!(run.stdout.contains("\n  File: /etc/it's $(reboot)\n"), "{run}");

    let forged = saved_runbook(|change| change["terms"]["candidate"] = "$(reboot)".into());
    assert!(forged.stdout.contains("no record of a change") && !forged.stdout.contains("reboot"), "{forged}");
}
