//! `diff` on three recorded nodes, with the references in docs/examples.

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{run, with_example};
use crate::plugin::{Run, Sandbox, project};

const DIFF: &str = "diff -f references --snapshot snapshot.json";

fn diff(more: &str) -> Run {
    run(&with_example(), format!("{DIFF} {more}").trim())
}

/// The example, after `change` has been at the snapshot.
pub fn changed(change: impl FnOnce(&mut Value)) -> Sandbox {
    let sandbox = with_example();
    let mut snapshot =
        serde_json::from_slice(&std::fs::read(project("tests/fixtures/snapshot/three-nodes.json")).unwrap())
            .unwrap();
    change(&mut snapshot);
    sandbox.write("snapshot.json", snapshot.to_string());
    sandbox
}

#[test]
fn drift_is_shown_by_field_with_its_cause() {
    assert_snapshot!(diff(""), @"
    Snapshot of admin@kubernetes at 2026-12-26T11:01:53Z, references from references, match named

    worker-large: 1 of 2 nodes drifted (node-3)
      FIELD                  DESIRED   DISK    ACTIVE   CAUSE
      kubeReserved[memory]   512Mi     256Mi   256Mi    /var/lib/kubelet/config.yaml:54
      maxPods                150       30      30       --max-pods in /etc/default/kubelet
      podPidsLimit           4096      1024    4096     pending restart (/var/lib/kubelet/config.yaml:50)

    worker-small: 1 of 1 node in sync

    advice (upgrade): node-3: /etc/default/kubelet: deprecated flags: --max-pods [deprecated-flags]
      To fix it: move them to maxPods with: kubectl kubeletcfg apply --migrate-flags --all --class-label example.com/class --context admin@kubernetes

    3 nodes: 2 in sync, 1 drifted
    --- exit 1
    ");
}

#[test]
fn the_unified_diff_is_what_apply_would_write() {
    assert_snapshot!(diff("-u"), @"
    # node-3
    # maxPods: --max-pods in /etc/default/kubelet
    # podPidsLimit: pending restart (/var/lib/kubelet/config.yaml:50)
    --- live/node-3/var/lib/kubelet/config.yaml
    +++ desired/node-3/var/lib/kubelet/config.yaml
    @@ -47,8 +47,8 @@
     volumeStatsAggPeriod: 0s
     resolvConf: /etc/resolv.conf
     containerLogMaxSize: 50Mi
    -podPidsLimit: 1024
    +podPidsLimit: 4096
     maxPods: 150
     kubeReserved:
       cpu: 100m
    -  memory: 256Mi
    +  memory: 512Mi
    --- stderr
    Snapshot of admin@kubernetes at 2026-12-26T11:01:53Z, references from references, match named
    advice (upgrade): node-3: /etc/default/kubelet: deprecated flags: --max-pods [deprecated-flags]
      To fix it: move them to maxPods with: kubectl kubeletcfg apply --migrate-flags --all --class-label example.com/class --context admin@kubernetes
    3 nodes: 2 in sync, 1 drifted
    --- exit 1
    ");
}

#[test]
fn json_and_yaml_hold_the_same_report() {
    let json = diff("node/node-3 --field maxPods -o json");
    assert_snapshot!(json, @r#"
    {
      "apiVersion": "kubeletcfg/v1",
      "kind": "DiffReport",
      "context": "admin@kubernetes",
      "snapshotTakenAt": "2026-12-26T11:01:53.232706075Z",
      "references": {
        "path": "references",
        "git": null
      },
      "match": "named",
      "compared": [
        "disk",
        "active"
      ],
      "summary": {
        "inSync": 0,
        "driftDetected": 1,
        "unknown": 0,
        "skipped": 0
      },
      "nodes": [
        {
          "name": "node-3",
          "class": "worker-large",
          "ready": true,
          "kubeletVersion": "v1.34.3",
          "status": "drift_detected",
          "reason": null,
          "configPath": "/var/lib/kubelet/config.yaml",
          "desiredSha256": "dbc75d3756be0cd78a8da3c200f772a41507aebdd0f16a4aa1b085d5e0f967e0",
          "actualSha256": "dbc75d3756be0cd78a8da3c200f772a41507aebdd0f16a4aa1b085d5e0f967e0",
          "fields": [
            {
              "path": "maxPods",
              "desired": 150,
              "disk": 30,
              "active": 30,
              "cause": "flag",
              "source": "--max-pods",
              "sourceFile": "/etc/default/kubelet"
            }
          ],
          "problems": [],
          "hazards": [
            {
              "code": "deprecated-flags",
              "severity": "advice",
              "when": "upgrade",
              "fatal": false,
              "reason": "deprecated flags: --max-pods",
              "source": "/etc/default/kubelet",
              "mend": "move them to maxPods with: kubectl kubeletcfg apply --migrate-flags node-3 --class-label example.com/class --context admin@kubernetes"
            }
          ],
          "unjudgedHazards": [],
          "excepted": [],
          "notes": []
        }
      ]
    }
    --- exit 1
    "#);
    let yaml = diff("node-3 --field maxPods -o yaml");
    assert_eq!(serde_yaml::from_str::<Value>(&yaml.stdout).unwrap(), json.json());
}

#[test]
fn one_state_can_be_compared_alone() {
    assert_snapshot!(diff("--active-only --class worker-large"), @r"
    Snapshot of admin@kubernetes at 2026-12-26T11:01:53Z, references from references, match named, active state only

    worker-large: 1 of 2 nodes drifted (node-3)
      FIELD                  DESIRED   ACTIVE
      kubeReserved[memory]   512Mi     256Mi
      maxPods                150       30

    2 nodes: 1 in sync, 1 drifted
    --- exit 1
    ");
    assert_snapshot!(diff("--files-only -l kubernetes.io/hostname!=node-3"), @r"
    Snapshot of admin@kubernetes at 2026-12-26T11:01:53Z, references from references, match named, disk state only

    worker-large: 1 of 1 node in sync

    worker-small: 1 of 1 node in sync

    2 nodes: 2 in sync
    --- exit 0
    ");
}

#[test]
fn an_unknown_node_outranks_drift_unless_it_is_tolerated() {
    let sandbox = changed(|snapshot| {
        let silent = json!({"unknown": "the kubelet does not answer: connection refused"});
        (snapshot["nodes"][0]["host"], snapshot["nodes"][0]["active"]) = (silent.clone(), silent);
        snapshot["nodes"][0]["trouble"] = json!("kubelet_silent");
        snapshot["nodes"][1]["info"]["labels"] = json!({});
    });
    assert_snapshot!(run(&sandbox, DIFF), @"
    Snapshot of admin@kubernetes at 2026-12-26T11:01:53Z, references from references, match named

    worker-large: 1 of 2 nodes drifted (node-3)
      FIELD                  DESIRED   DISK    ACTIVE   CAUSE
      kubeReserved[memory]   512Mi     256Mi   256Mi    /var/lib/kubelet/config.yaml:54
      maxPods                150       30      30       --max-pods in /etc/default/kubelet
      podPidsLimit           4096      1024    4096     pending restart (/var/lib/kubelet/config.yaml:50)

    advice (upgrade): node-3: /etc/default/kubelet: deprecated flags: --max-pods [deprecated-flags]
      To fix it: move them to maxPods with: kubectl kubeletcfg apply --migrate-flags --all --class-label example.com/class --context admin@kubernetes

    unknown: node-1
      the kubelet does not answer: connection refused
      To recover it without the kubelet: kubectl kubeletcfg runbook node-1 --context admin@kubernetes

    skipped: node-2
      no class: the label example.com/class is not set

    3 nodes: 1 drifted, 1 unknown, 1 skipped
    --- exit 2
    ");
    let code = |more| run(&sandbox, &format!("{DIFF} {more}")).code;
    assert_eq!(["--max-unknown 1", "--max-unknown 2", "--max-unknown 67%"].map(code), [2, 1, 1]);
    assert_eq!(code("--max-unknown 100% node-1"), 2, "nothing was seen");
}

#[test]
fn text_from_a_node_cannot_reach_the_terminal() {
    let sandbox = changed(|snapshot| {
        let node = &mut snapshot["nodes"][2];
        node["active"]["seen"]["containerLogMaxSize"] = json!("\x1b]0;owned\x07\nforged line");
        node["host"]["seen"]["config"]["path"] = json!("/etc/\x1b[2J$(id).yaml");
    });
    for more in ["", " -u"] {
        let mut command = sandbox.command(&format!("{DIFF}{more}").split(' ').collect::<Vec<_>>());
        let stdout = Run::of(command.env("CLICOLOR_FORCE", "1")).stdout;
        assert!(stdout.contains("/etc/\\u{1b}[2J$(id).yaml") && stdout.contains("\x1b[3"), "{stdout}");
        assert!(!stdout.contains("\x1b]") && !stdout.contains("\x1b[2J") && !stdout.contains("\nforged"));
    }
}

#[test]
fn the_first_format_opens_and_a_newer_one_is_refused() {
    let sandbox = changed(|snapshot| *snapshot = json!({"apiVersion": "kubeletcfg/v2", "kind": "Snapshot"}));
    assert_snapshot!(run(&sandbox, DIFF), @"
    --- stderr
    error: snapshot.json has the format kubeletcfg/v2, but this release reads kubeletcfg/v1
    hint: take a snapshot with: kubectl kubeletcfg snapshot --class-label example.com/class > snapshot-$(date +%s).json
    --- exit 2
    ");
    sandbox.write("snapshot.json", std::fs::read(project("tests/fixtures/snapshot/v1.json")).unwrap());
    assert_eq!(run(&sandbox, &format!("{DIFF} -o json")).json()["nodes"][0]["fields"][1]["cause"], "flag");
}

#[test]
fn an_endless_snapshot_or_plan_is_refused() {
    let home = Sandbox::new();
    let run = home.run(&["get", "maxPods", "--snapshot=/dev/zero"]);
    assert!(run.code == 2 && run.stderr.contains("/dev/zero is not a"), "{run}");
    let run = home.run(&["apply", "--plan=/dev/zero"]);
    assert!(run.code == 2 && run.stderr.contains("the limit for a plan, which is 128 MiB"), "{run}");
}

#[test]
fn a_snapshot_past_its_limit_is_refused_unread() {
    let home = Sandbox::new();
    for (start, mebibytes, words) in [("{", 4096, "--no-workloads"), ("kind: Snapshot", 256, "as JSON")] {
        home.write("large", start);
        let file = std::fs::File::options().write(true).open(home.path().join("large")).unwrap();
        file.set_len((mebibytes << 20) + 1).unwrap();
        let run = home.run(&["diff", "--kubelet-version=1.34", "--snapshot=large"]);
        assert!(run.code == 2 && run.stderr.contains(&format!("larger than {mebibytes} MiB")), "{run}");
        assert!(run.stderr.contains(words), "{run}");
    }
}

#[test]
fn a_bad_choice_of_nodes_is_named() {
    let runs = ["node-9", "-l colour=red", "-l a=(", "--class gpu"].map(|choice| diff(choice).to_string());
    assert_snapshot!(runs.join("\n"), @r#"
    --- stderr
    error: there is no node node-9 in snapshot.json
    hint: omit the node names to see all nodes in the snapshot
    --- exit 2
    --- stderr
    error: no node matches -l colour=red
    hint: see the nodes and their labels with: kubectl get nodes --show-labels --context admin@kubernetes
    --- exit 2
    --- stderr
    error: the selector "a=(" is not valid
    hint: write the selector as for kubectl: -l KEY=VALUE,OTHER!=VALUE
    --- exit 2
    --- stderr
    error: no node matches --class gpu
    hint: see the nodes and their labels with: kubectl get nodes --show-labels --context admin@kubernetes
    --- exit 2
    "#);
}
