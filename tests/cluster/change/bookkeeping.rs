//! Writes that fail: the staging, the node's journal and the cluster's records.

use serde_json::json;

use super::support::{QUICK, says};
use crate::harness::{Lab, Node};

#[test]
fn a_full_or_read_only_disk_refuses_the_staging() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let config = Node::CONFIG;
    node.sh(&format!("mkdir /real; mv {config} /real/; ln -s /real/config.yaml {config}; chown 12:34 /real/*; chmod 640 /real/*"));
    let before = (node.config(), node.invocation());
    let refused = |cause: &str| {
        says(&lab.apply_to(node, "maxPods: 41", "").ended(1, "refused")["reason"], cause);
        assert_eq!(
            (&(node.config(), node.invocation()), node.sh("ls -A /real")),
            (&before, "config.yaml\n".to_owned())
        );
    };

    node.sh("mkdir /var/lib/kubeletcfg; mount -t tmpfs -o size=32k tmpfs /var/lib/kubeletcfg");
    refused("No space left");
    node.sh("umount /var/lib/kubeletcfg; mount --bind /real /real; mount -o remount,bind,ro /real");
    refused("Read-only file system");

    node.sh("umount /real");
    lab.apply_to(node, "maxPods: 41", "").ended(0, "applied");
    assert_eq!(
        node.sh(&format!("readlink {config}; stat -c '%u:%g %a' /real/*; ls -A /real")),
        "/real/config.yaml\n12:34 640\nconfig.yaml\n"
    );
}

#[test]
fn a_record_that_cannot_be_written_leaves_the_outcome_standing() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let last_change = || lab.report("status $NODES -o json")["nodes"][0].take();

    let mut trial = lab.open_trial(node, "maxPods: 42", "");
    let record = format!(
        "configmap kubeletcfg-operation-{}",
        last_change()["lastChange"]["terms"]["operation"].as_str().unwrap()
    );
    lab.kubectl(format!(r#"patch {record} -p {{"immutable":true}}"#));
    lab.end_trial(0);
    says(&trial.wait().ended(6, "applied")["recordError"], "immutable");
    let invocation = node.invocation();
    assert_eq!(last_change()["unfinished"], true);
    lab.kubectl(format!("delete {record}"));
    assert_eq!(
        lab.run(format!("apply -f reference.yaml {node} {QUICK}")).ended(0, "unchanged")["recordError"],
        json!(null)
    );
    assert_eq!((&last_change()["lastChange"]["outcome"], node.invocation()), (&json!("applied"), invocation));
    assert_eq!(lab.report("history -o json")["operations"][0]["nodes"][&node.name], "applied");

    let mut trial = lab.open_trial(node, "maxPods: 43", "");
    let in_the_way = "/var/lib/kubeletcfg/operations/$(cat /var/lib/kubeletcfg/current)/journal.json.part";
    node.sh(&format!("mkdir {in_the_way}"));
    lab.end_trial(0);
    says(&trial.wait().ended(6, "applied")["recordError"], "the node's journal");
    let invocation = node.invocation();
    node.sh(&format!("rmdir {in_the_way}"));
    lab.resume(node).ended(0, "applied");
    assert_eq!((&last_change()["unfinished"], node.invocation()), (&json!(false), invocation));
}

#[test]
fn missing_access_is_named_before_anything_changes() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let reader =
        json!([{"apiGroups": [""], "resources": ["nodes", "nodes/proxy", "pods"], "verbs": ["get", "list"]}]);
    let user = lab.restricted_user("reader", reader, json!([]));
    let run = lab.apply_to(node, "maxPods: 45", &user);
    assert!(run.code == 2 && run.stderr.contains("patch nodes") && run.stderr.contains("hint:"), "{run}");
    assert_eq!(node.configz()["maxPods"], 110);
}
