//! The real kubectl takes each of its commands that the plugin suggests.

use serde_json::{Value, json};

use super::lab_with;
use crate::harness::{Lab, Run};

/// Without these, a command reaches no cluster.
const WHERE: &str = r"--kubeconfig 'my config' --context 'it'\''s $mine'";

/// Runs `args` with a kubeconfig that `spoil` has changed, then what it suggests with the sound one.
#[track_caller]
fn follow(lab: &Lab, args: &str, spoil: impl FnOnce(&mut Value), expected: &[&str]) {
    let mut sound = lab.kubeconfig();
    sound["contexts"][0]["name"] = json!("it's $mine");
    let mut spoilt = sound.clone();
    spoil(&mut spoilt);
    let sh = |line: &str| Run::of(lab.shell(line).env("KUBECONFIG", "/dev/null").env("KUBE_EDITOR", "true"));

    lab.write("my config", spoilt.to_string());
    let first = sh(&format!("kubectl kubeletcfg {args} {WHERE}"));
    lab.write("my config", sound.to_string());
    let suggested = first.suggested();
    for words in expected {
        let line = suggested.iter().find(|line| line.contains(&format!("kubectl {words} ")));
        let line = line.unwrap_or_else(|| panic!("{words} is not suggested:\n{first}"));
        // Our namespace would become the default of every other test.
        let run = sh(&format!("{line}{}", if *words == "apply" { " --dry-run=client" } else { "" }));
        assert_eq!(run.code, 0, "{first}\n$ {line}\n{run}");
    }
}

#[test]
fn after_trouble_with_the_kubeconfig() {
    let lab = lab_with(1, "maxPods: 110");
    let nobody = lab.restricted_user(
        "nobody",
        json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}]),
        json!([]),
    );
    let nobody = std::fs::read(nobody.trim_start_matches("--kubeconfig=")).unwrap();
    let nobody = serde_yaml::from_slice::<Value>(&nobody).unwrap()["users"][0]["user"].take();
    for (place, value, expected) in [
        ("/contexts/0/name", json!("another"), "config get-contexts"),
        ("/clusters/0/name", json!("another"), "config get-clusters"),
        ("/users/0/name", json!("another"), "config get-users"),
        ("/clusters/0/cluster/server", json!("https://127.0.0.1:1"), "cluster-info"),
        ("/users/0/user", json!({"tokenFile": "missing"}), "config view"),
        ("/users/0/user", json!({"token": "stale"}), "auth whoami"),
        ("/users/0/user", nobody, "apply"),
    ] {
        let spoil = |config: &mut Value| *config.pointer_mut(place).unwrap() = value;
        follow(&lab, &format!("apply -f r.yaml -l {} --yes", lab.selector()), spoil, &[expected]);
    }
}

#[test]
fn after_a_refusal() {
    let lab = lab_with(1, "{cgroupRoot: /other, serverTLSBootstrap: true, clusterDNS: [10.96.9.9]}");
    let node = &lab.nodes[0];
    follow(&lab, "diff -f r.yaml no-such-node", |_| {}, &["get nodes"]);
    follow(&lab, "diff -f r.yaml -l no=such", |_| {}, &["get nodes"]);
    let steps = ["get csr", "get services", "drain", "uncordon"];
    follow(&lab, &format!("apply -f r.yaml {node} --dry-run"), |_| {}, &steps);
    lab.kubectl("create configmap kubeletcfg-quarantine --from-literal=entry=damaged");
    follow(&lab, &format!("status {node}"), |_| {}, &["edit configmap"]);
}
