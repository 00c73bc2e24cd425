//! Whole changes on stand-in nodes, as the operator reads them.

use crate::stand_in::{CLASS_LABEL, Lab, MARKER, Node, Run, Transcript};

#[test]
fn an_apply_is_not_repeated_and_can_be_rolled_back() {
    let lab = Lab::with_nodes(1);
    let (node, mut transcript) = (&lab.nodes[0], Transcript::of(&lab));
    let original = node.config();
    lab.write("small.yaml", "maxPods: 50\n");

    transcript.run("apply -f small.yaml node-1 --yes --soak 1s");
    assert_eq!(node.config(), original.replace("maxPods: 110", "maxPods: 50"));
    assert_eq!(node.configz()["maxPods"], 50);
    assert_eq!(lab.objects.get(&node.url())["status"]["allocatable"]["pods"], "50");

    transcript.run("apply -f small.yaml node-1 --yes --soak 1s");
    assert_eq!(node.starts(), 2);

    transcript.run("rollback node-1 --yes --soak 1s").assert_is("apply_and_rollback");
    assert_eq!((node.config(), node.starts(), node.leftovers()), (original, 3, String::new()));
    assert_eq!(node.configz()["maxPods"], 110);
}

#[test]
fn a_fatal_change_is_rolled_back_and_kept_from_other_nodes_until_it_is_released() {
    let lab = Lab::with_nodes(2);
    let (first, second, mut transcript) = (&lab.nodes[0], &lab.nodes[1], Transcript::of(&lab));
    let original = first.refuse_marker().config();
    lab.write("fatal.yaml", MARKER);

    transcript.run("apply -f fatal.yaml node-1 --yes --soak 0s");
    assert_eq!((&first.config(), first.starts(), first.leftovers()), (&original, 3, String::new()));

    transcript.run("apply -f fatal.yaml node-2 --yes --soak 0s");
    assert_eq!((&second.config(), second.starts()), (&original, 1));

    transcript.run("release").run("apply -f fatal.yaml node-2 --yes --soak 0s").assert_is("fatal_change");
    assert_eq!(second.config(), original.replace("maxPods: 110", MARKER));
}

#[test]
fn a_dry_run_leaves_no_trace() {
    let lab = Lab::with_nodes(1);
    let node = &lab.nodes[0];
    let before = (node.config(), node.starts(), lab.objects.get(&node.url()));
    lab.write("small.yaml", "maxPods: 50\n");
    Transcript::of(&lab)
        .run("apply -f small.yaml node-1 --dry-run --soak 0s")
        .run("apply -f small.yaml node-1 --dry-run=server --soak 0s -o wide")
        .assert_is("dry_run");
    assert_eq!((node.config(), node.starts(), lab.objects.get(&node.url())), before);
    assert_eq!(node.sh("ls /var/lib"), "kubelet\n");
    assert!(lab.objects.list("/api/v1/configmaps").is_empty());
}

#[test]
fn a_write_that_makes_disk_equal_active_restarts_nothing() {
    let lab = Lab::with_nodes(1);
    let node = &lab.nodes[0];
    let original = node.config();
    node.write(Node::CONFIG, original.replace("maxPods: 110", "maxPods: 20"));
    lab.write("usual.yaml", "maxPods: 110\n");
    Transcript::of(&lab).run("apply -f usual.yaml node-1 --yes --soak 0s").assert_is("write_without_restart");
    assert_eq!((node.config(), node.starts()), (original, 1));
}

#[test]
fn a_drill_stops_the_kubelet_and_the_guard_brings_it_back() {
    let lab = Lab::with_nodes(1);
    let node = &lab.nodes[0];
    let original = node.config();
    Transcript::of(&lab).run("drill node-1 --yes --soak 0s").assert_is("drill");
    assert_eq!((node.config(), node.starts(), node.leftovers()), (original, 2, String::new()));
    assert!(lab.quarantine().is_empty());
}

#[test]
fn a_rollout_begins_with_a_canary() {
    let lab = Lab::with_nodes(3);
    let changed = lab.nodes[0].config().replace("maxPods: 110", "maxPods: 50");
    lab.write("kubeletcfg.yaml", format!("classLabel: {CLASS_LABEL}\n"))
        .write("worker.yaml", "maxPods: 50\n");
    Transcript::of(&lab).run("apply --all --yes --soak 0s").assert_is("rollout");
    for node in &lab.nodes {
        assert_eq!((&node.config(), node.starts()), (&changed, 2), "{node}");
    }
}

#[test]
fn resume_confirms_the_trial_of_a_killed_plugin() {
    let lab = Lab::with_nodes(1);
    let node = &lab.nodes[0];
    let changed = node.config().replace("maxPods: 110", "maxPods: 50");
    lab.open_trial(node, "maxPods: 50", "").signal("KILL").wait();
    lab.delete_our_pods();
    Transcript::of(&lab).run("resume node-1 --soak 0s --verify-command true").assert_is("resume");
    assert_eq!((node.config(), node.starts(), node.leftovers()), (changed, 2, String::new()));
}

#[test]
fn a_drop_in_is_added_and_its_rollback_removes_it() {
    let lab = Lab::with_nodes(1);
    let (node, mut transcript) = (&lab.nodes[0], Transcript::of(&lab));
    let header = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";
    node.write("/etc/kubelet.d/10-site.conf", format!("{header}maxPods: 90\n"));
    node.write(Node::FLAGS, "KUBELET_EXTRA_ARGS=--config-dir=/etc/kubelet.d\n").restart();
    let (main, before) = (node.config(), node.configz());
    lab.write("small.yaml", "maxPods: 50\n");

    transcript.run("apply -f small.yaml node-1 --write=drop-in --yes --soak 0s");
    assert!(node.sh("cat /etc/kubelet.d/*kubeletcfg.conf").ends_with("maxPods: 50\n"));
    assert_eq!((node.config(), &node.configz()["maxPods"]), (main, &50.into()));

    transcript.run("rollback node-1 --yes --soak 0s").assert_is("drop_in");
    assert_eq!((node.sh("ls -A /etc/kubelet.d"), node.configz()), ("10-site.conf\n".to_owned(), before));
}

#[test]
fn a_drain_evicts_and_its_cordon_is_lifted() {
    let lab = Lab::with_nodes(1);
    let node = &lab.nodes[0];
    let pod = lab.write("small.yaml", "maxPods: 50\n").add_pod(node, "web");
    Transcript::of(&lab).run("apply -f small.yaml node-1 --drain --yes --soak 0s").assert_is("drain");
    assert!(lab.objects.get(&pod).is_null());
    assert!(lab.objects.get(&node.url())["spec"]["unschedulable"].is_null());
    assert!(node.config().contains("maxPods: 50"));
}

#[test]
fn a_restart_changes_no_file_and_takes_up_no_untried_edit() {
    let lab = Lab::with_nodes(3);
    let original = lab.nodes[0].config();
    lab.nodes[2].write(Node::CONFIG, original.replace("maxPods: 110", "maxPods: 20"));
    Transcript::of(&lab).run("restart --all --yes --soak 0s").assert_is("restart");
    assert_eq!(Vec::from_iter(lab.nodes.iter().map(Node::starts)), [2, 2, 1]);
    assert_eq!((lab.nodes[0].config(), lab.nodes[0].leftovers()), (original, String::new()));
    assert_eq!(lab.report("status node-1 -o json")["nodes"][0]["lastChange"]["outcome"], "restarted");
    lab.roll_back(&lab.nodes[0], "").ended(1, "refused");
}

#[test]
fn the_plan_for_one_field_on_four_like_nodes_fits_in_22_lines() {
    let lab = Lab::with_nodes(4);
    let mut command = lab
        .write("more.yaml", "maxPods: 120\n")
        .command("apply -f more.yaml --all --dry-run=server --soak 0s");
    let run = Run::of(command.env_remove("COLUMNS"));
    assert!(run.code == 0 && run.stdout.contains("+maxPods: 120"), "{run}");
    assert!(run.stdout.lines().count() <= 22 && run.stdout.lines().all(|line| line.len() <= 100), "{run}");
}

#[test]
fn a_narrow_terminal_shows_the_states_that_differ() {
    let lab = Lab::with_nodes(1);
    lab.write("small.yaml", "maxPods: 50\n").nodes[0].set("podPidsLimit: 4096");
    Transcript::of(&lab).run("show node-1 -f small.yaml").assert_is("show");
}
