//! Changes of several steps: flags beside the file, and the checkpoints of the CPU and memory managers.

use serde_json::{Value, json};

use super::support::{MARKER, QUICK, says};
use crate::harness::{Lab, Node, eventually};

const FLAGS: &str = "/etc/default/kubelet";
const RESET: &str = "--reset-managers --drain";
const STATIC: &str = "cpuManagerPolicy: static\nreservedSystemCPUs: '0'";

fn files(node: &Node) -> [String; 2] {
    [node.config(), node.read(FLAGS)]
}

/// As `/configz` and the checkpoint name it.
fn cpu_policy(node: &Node) -> [Value; 2] {
    let mut state: Value = serde_json::from_str(&node.read("/var/lib/kubelet/cpu_manager_state")).unwrap();
    [node.configz()["cpuManagerPolicy"].take(), state["policyName"].take()]
}

#[test]
fn a_flag_and_a_field_change_together_and_go_back_together() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let flags = "# --max-pods=30\r\nKUBELET_EXTRA_ARGS=\"--max-pods 30 \\\n  --node-labels='a=30'\"\r\nB=30";
    node.write(FLAGS, flags).restart().before_each_start("echo >>/run/starts");
    let (before, fields) = (files(node), "maxPods: 40\nimageGCLowThresholdPercent: 70");
    says(&lab.apply_to(node, fields, "").refused_by(&["shadowed"]), "--write=auto");

    says(&lab.apply_to(node, fields, "--write=auto").ended(0, "applied")["plan"]["files"], FLAGS);
    assert_eq!(
        (node.read(FLAGS), node.read("/run/starts")),
        (flags.replace("pods 30", "pods 40"), "\n".into())
    );
    assert_eq!(lab.run("diff -f reference.yaml $NODES").code, 0);
    lab.roll_back(node, "").ended(0, "restored");
    assert_eq!(
        (files(node), &node.configz()["maxPods"], node.leftovers()),
        (before, &json!(30), String::new())
    );
}

#[test]
fn a_kubelet_with_no_file_has_its_flags_changed() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    node.drop_config_file().write(FLAGS, "KUBELET_EXTRA_ARGS=--max-pods=30\n").restart();
    lab.apply_to(node, "maxPods: 40", "--write=auto").ended(0, "applied");
    assert_eq!(node.configz()["maxPods"], 40);
    lab.roll_back(node, "").ended(0, "restored");
    assert_eq!(node.read(FLAGS), "KUBELET_EXTRA_ARGS=--max-pods=30\n");
}

#[test]
fn flags_move_to_the_file_and_no_value_changes() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let flags = "--max-pods=30 --node-labels=a=b --eviction-hard=memory.available<150Mi \
                 --kube-reserved cpu=100m --feature-gates=MemoryQoS=false --registry-qps=0";
    node.write(FLAGS, format!("KUBELET_EXTRA_ARGS={flags}\n")).restart();
    let (before, migrate) = (node.configz(), || lab.run(format!("apply --migrate-flags {node} {QUICK}")));
    migrate().ended(0, "applied");
    assert_eq!(
        (node.read(FLAGS).as_str(), node.configz()),
        ("KUBELET_EXTRA_ARGS=--node-labels=a=b\n", before)
    );
    assert!(!node.sh("cat /proc/$(systemctl show --value -p MainPID kubelet)/cmdline").contains("max-pods"));
    migrate().ended(0, "unchanged");
}

#[test]
fn static_policies_give_a_guaranteed_pod_its_own_cpu_and_roll_back() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let memory = "memoryManagerPolicy: Static\nreservedMemory: [{numaNode: 0, limits: {memory: 100Mi}}]\n\
                  evictionHard: {memory.available: 100Mi}";
    lab.write("reference.yaml", format!("{STATIC}\n{memory}"));
    let applied = lab.run(format!("apply -f reference.yaml {node} --yes --soak 2s {RESET} --allow harmful"));
    let (_, way_back) = applied
        .stdout
        .split_once("To roll back, run: kubectl kubeletcfg ")
        .unwrap_or_else(|| panic!("{applied}"));
    assert_eq!(cpu_policy(node), ["static"; 2]);
    assert!(node.read("/var/lib/kubelet/memory_manager_state").contains("Static"));
    lab.pod_with("pinned", node, |spec| {
        spec["containers"][0]["resources"] = json!({"limits": {"cpu": "1", "memory": "32Mi"}});
    });
    let status = lab.kubectl("exec pinned -- cat /proc/self/status");
    assert!(status.contains("Cpus_allowed_list:\t1\n"), "{status}");
    lab.kubectl("delete pod pinned");

    says(&lab.roll_back(node, "").refused_by(&["unsupported"]), RESET);
    lab.run(format!("{} {QUICK}", way_back.trim())).ended(0, "restored");
    assert_eq!(cpu_policy(node), ["none"; 2]);
}

#[test]
fn a_power_cut_and_a_killed_plugin_end_on_the_old_policy() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    for is_cut in [true, false] {
        lab.open_trial(node, STATIC, &format!("{RESET} --confirm-timeout 15s")).signal("KILL").wait();
        assert_eq!(cpu_policy(node), ["static"; 2]);
        if is_cut {
            node.power_cycle();
        }
        eventually("the guard to restore", || node.sh("ls /etc/systemd/system").find("kubeletcfg").is_none());
        lab.resume(node.await_kubelet()).ended(3, "rolled_back");
        assert_eq!(
            (cpu_policy(node), node.object()["spec"]["unschedulable"].as_bool()),
            ([json!("none"), json!("none")], None)
        );
    }
}

#[test]
fn a_fatal_set_goes_back_though_systemd_upholds_the_kubelet() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    node.write(FLAGS, "KUBELET_EXTRA_ARGS=--cpu-manager-policy=none\n").restart();
    node.write("/etc/systemd/system/multi-user.target.d/test.conf", "[Unit]\nUpholds=kubelet.service\n");
    // The trial's kubelet lives long enough to write its own checkpoint.
    let dies = format!(
        "grep -qx '{MARKER}' {} || exit 0\nuntil grep -qs static /var/lib/kubelet/cpu_manager_state; do sleep 0.1; done\nkill -KILL $MAINPID",
        Node::CONFIG
    );
    node.write("/after-start", dies).amend_unit("[Service]\nExecStartPost=/bin/sh /after-start\n");
    let before = files(node);
    lab.apply_to(node, &format!("{STATIC}\n{MARKER}"), &format!("{RESET} --write=auto"))
        .ended(3, "rolled_back");
    assert_eq!((files(node), cpu_policy(node)), (before, [json!("none"), json!("none")]));
}

#[test]
fn the_runbooks_script_takes_back_a_whole_set() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    node.write(FLAGS, "KUBELET_EXTRA_ARGS=--cpu-manager-policy=none\n").restart();
    let before = files(node);
    lab.open_trial(node, STATIC, &format!("{RESET} --write=auto --no-auto-rollback")).signal("KILL").wait();
    let by_hand = lab.rescue(node);
    assert_eq!(by_hand.code, 0, "{by_hand}");
    lab.resume(node.await_kubelet()).ended(3, "rolled_back");
    assert_eq!((files(node), cpu_policy(node)), (before, [json!("none"), json!("none")]));
}
