//! Before an upgrade: values whose default changes, and `apply --kubelet-version`.

use std::collections::BTreeSet;

use crate::stand_in::{Lab, Node, QUICK, says};

#[test]
#[ignore = "slow; .ci/run runs it"]
fn a_value_whose_default_changes_later_is_drift_until_it_is_written_without_a_restart() {
    for flags in ["", "--write auto", "--write drop-in"] {
        let lab = Lab::with_nodes(1);
        let node = &lab.nodes[0];
        node.sh("mkdir /etc/kubelet.d");
        let starts =
            node.write(Node::FLAGS, "KUBELET_EXTRA_ARGS=--config-dir=/etc/kubelet.d\n").restart().starts();
        lab.write("r.yaml", "failCgroupV1: false\nmemoryThrottlingFactor: 0.9\nkubeAPIQPS: 50");
        let drift = lab.run("diff -f r.yaml");
        assert!(drift.code == 1 && drift.stdout.contains("kubelet 1.35 has another default"), "{drift}");

        let apply = format!("apply -f r.yaml {node} {QUICK} {flags}");
        lab.run(apply.as_str()).ended(0, "applied");
        let files = node.sh("cat /var/lib/kubelet/config.yaml; find /etc/kubelet.d -type f -exec cat {} +");
        assert!(
            files.contains("failCgroupV1: false") && files.contains("memoryThrottlingFactor: 0.9"),
            "{files}"
        );
        assert_eq!((lab.run("diff -f r.yaml").code, node.starts()), (0, starts));
        lab.run(apply.as_str()).ended(0, "unchanged");
    }
}

#[test]
#[ignore = "slow; .ci/run runs it"]
fn each_suggested_command_removes_its_finding() {
    let lab = Lab::with_nodes(1);
    let node = &lab.nodes[0];
    node.set("featureGates: {InPlacePodVerticalScaling: false, SidecarContainers: true}\nmemoryThrottlingFactor: 0.9");
    node.write(Node::FLAGS, "KUBELET_EXTRA_ARGS=--pod-infra-container-image=pause --containerd=/a\n")
        .restart();
    lab.write("plan.json", lab.run("apply --all --kubelet-version 1.37 --dry-run -o json").stdout);
    let partly = lab.run(format!("apply --plan plan.json {QUICK}")).ended(1, "applied");
    says(&partly["hints"], "featureGates[InPlacePodVerticalScaling]=null");
    assert!(!node.config().contains("Sidecar") && !node.read(Node::FLAGS).contains("pause"));
    let undecided = lab.run(format!("apply --all --kubelet-version 1.37 {QUICK}")).ended(1, "refused");
    says(&undecided["hints"], "--allow=harmful");

    let commands = || {
        let hazards = lab.run("diff --kubelet-version 1.37 -o json").json()["nodes"][0]["hazards"].take();
        let fixes = hazards.as_array().unwrap().iter().filter(|hazard| hazard["when"] == "upgrade");
        let fixes = fixes.filter_map(|hazard| hazard["mend"].as_str()?.split_once("kubectl kubeletcfg "));
        BTreeSet::from_iter(fixes.map(|(_, command)| command.replace('\'', "")))
    };
    let suggested = commands();
    assert!(suggested.len() >= 3, "{suggested:?}");
    for command in suggested {
        let run = lab.run(format!("{command} {QUICK}"));
        assert_eq!(run.json()["nodes"][0]["outcome"], "applied", "{command}\n{run}");
        assert!(!commands().contains(&command), "{command}");
    }
    lab.run(format!("apply --all --kubelet-version 1.37 {QUICK}")).ended(0, "unchanged");
}

#[test]
fn a_feature_gate_at_its_default_is_written() {
    let lab = Lab::with_nodes(1);
    let run = lab.run("apply node-1 --dry-run --set featureGates[MemoryQoS]=false");
    assert!(run.code == 0 && run.stdout.contains("+  MemoryQoS: false"), "{run}");
}
