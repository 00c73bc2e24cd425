//! Nodes that are not laid out as kubeadm does it.

use serde_json::json;

use super::{AS_LENT, diff, lab_with};
use crate::harness::Lab;
use crate::harness::{Node, eventually};

const UNIT: &str = "/usr/lib/systemd/system/kubelet.service";

#[test]
fn json_with_drop_ins_behind_a_symlink_under_another_unit_and_beside_a_decoy() {
    let lab = lab_with(1, "maxPods: 50\npodPidsLimit: 900\n");
    let node = &lab.nodes[0];
    let header = json!({"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"});
    let (mut config, mut drop_in) = (node.configz(), header.clone());
    config.as_object_mut().unwrap().extend(header.as_object().unwrap().clone());
    (config["maxPods"], drop_in["podPidsLimit"]) = (json!(50), json!(800));
    node.write("/srv/real.json", config.to_string())
        .write("/etc/k/config.json.d/40-a.conf", drop_in.to_string());
    node.set("maxPods: 1").sh(&format!(
        "ln -s /srv/real.json /etc/k/config.json
         sed 's|--config=[^ ]*|--config /etc/k/config.json --config-dir /etc/k/config.json.d|' {UNIT} \
           >/etc/systemd/system/k8s-node.service"
    ));
    node.restart_as("k8s-node");

    let found = &diff(&lab, "", 1)[0];
    let row = json!({
        "path": "podPidsLimit", "desired": 900, "disk": 800, "active": 800,
        "cause": "drop_in", "source": "/etc/k/config.json.d/40-a.conf:1",
    });
    assert_eq!((&found["fields"], &found["notes"]), (&json!([row]), &json!([])));
    assert_eq!(lab.run(format!("show {node} -o json")).json()["unit"], "k8s-node.service");
}

#[test]
fn a_kubelet_with_only_flags_has_the_legacy_defaults() {
    let lab = lab_with(1, "readOnlyPort: 0\ncgroupDriver: systemd\n");
    let node = &lab.nodes[0];
    node.drop_config_file().restart();
    let found = &diff(&lab, "", 1)[0];
    assert_eq!(found["fields"].as_array().unwrap().len(), 1, "{found:#}");
    assert_eq!([&found["fields"][0]["disk"], &found["fields"][0]["active"]], [10255, 10255]);
    let doctor = lab.run("doctor $NODES -o json").json();
    assert_eq!([&doctor["nodes"][0]["files"]["ok"], &doctor["nodes"][0]["change"]["ok"]], [true, false]);
}

#[test]
fn reading_needs_no_shell_on_the_host_and_executes_nothing_there() {
    let lab = lab_with(1, AS_LENT);
    let node = &lab.nodes[0];
    node.sh("mount -t tmpfs -o noexec none /tmp; mount --rbind /var /var; mount -o remount,bind,noexec /var");
    node.sh("cd /usr/bin; mv sh dash bash cat head sed sha256sum readlink systemctl /srv");
    assert_eq!(diff(&lab, "", 0)[0]["configPath"], Node::CONFIG);
}

#[test]
fn a_pod_or_a_child_that_calls_itself_kubelet_is_not_taken_for_it() {
    let lab = lab_with(1, AS_LENT);
    let node = &lab.nodes[0];
    lab.pod_with("impostor", node, |spec| {
        let script = "printf '#!/bin/sh\\nwhile sleep 9; do :; done' >/kubelet; chmod +x /kubelet; exec /kubelet --config=/etc/passwd";
        spec["hostPID"] = json!(true);
        spec["containers"][0]["command"] = json!(["sh", "-c", script]);
    });
    // As a child of the kubelet looks between fork and exec.
    node.sh("cp /bin/sleep /srv/kubelet; systemd-run /srv/kubelet 600");
    eventually("two more kubelets", || node.sh("pgrep -x kubelet").lines().count() > 2);
    assert_eq!(diff(&lab, "", 0)[0]["configPath"], Node::CONFIG);
}

/// The kubelet's own command line says what systemd made of a file. A flag that we read otherwise would be pending.
#[test]
fn environment_files_are_read_as_systemd_reads_them() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let mut rng = fastrand::Rng::with_seed(0);
    let mut pick = |choices: &'static str| rng.choice(Vec::from_iter(choices.split('|'))).unwrap();
    let (mut file, mut variables) = (String::new(), String::new());
    for number in 0..150 {
        let word = pick(
            "--node-labels=@|--node-labels @|--node-labels='@'|--node-labels=\\\"@\\\"|--node-labels=a=b,\\\n@",
        );
        let value = [word, word].join(pick(" |  |\t| \\\n")).replace('@', &format!("k{number}=v"));
        let quote = if value.contains(['\'', '\\']) { "\"" } else { pick("|\"|'") };
        let (before, equals) = (pick("|  |# V=\"\n|; a\n|junk\n|\n"), pick("=|= | ="));
        file += &format!("{before}V{number}{equals}{quote}{value}{quote}{}", pick("\n|\r\n| \n"));
        variables += &format!(" $V{number}");
    }
    let start = node.sh("grep ^ExecStart= /usr/lib/systemd/system/kubelet.service");
    let unit = format!("[Service]\nEnvironmentFile=/flags\nExecStart=\n{}{variables}\n", start.trim());
    node.write("/flags", file).write("/etc/systemd/system/kubelet.service.d/test.conf", unit);
    node.sh("systemctl daemon-reload");
    node.restart();
    let snapshot = lab.run(format!("snapshot {node}")).json();
    let host = &snapshot["nodes"][0]["host"]["seen"];
    let args = &host["running"]["command"]["args"];
    assert!(args.as_array().is_some_and(|args| args.len() > 300), "{snapshot}");
    assert_eq!(host["next"]["seen"]["command"]["args"], *args);
}
