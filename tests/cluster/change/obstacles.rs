//! Whatever stands in the way of a restore, the node ends with a kubelet.

use super::support::{MARKER, REVERT, says};
use crate::harness::{Lab, Node, eventually};

#[test]
fn a_rename_that_fails_for_a_while_is_tried_again() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let original = node.config();
    let mut trial = lab.open_trial(node, "maxPods: 61", "");
    node.sh(&format!("mount --bind {0} {0}; systemctl kill --signal=KILL kubelet", Node::CONFIG));
    let journal = || node.sh("journalctl --identifier kubeletcfg-guard --output cat");
    eventually("the guard to fail", || journal().contains("the files could not be restored: unwritable"));
    node.sh(&format!("umount --lazy {}", Node::CONFIG));
    trial.wait().ended(3, "rolled_back");
    assert_eq!((node.config(), node.leftovers()), (original, String::new()));
    for step in ["contains the candidate", "the trial has ended: exited", "the files are restored", "done"] {
        assert!(journal().contains(step), "{step}\n{}", journal());
    }
}

#[test]
fn a_mount_that_is_meant_for_the_next_boot_is_not_started() {
    let lab = Lab::borrow(1);
    let node = lab.nodes[0].write("/etc/fstab", "/srv /var/lib/kubelet none bind 0 0\n");
    node.sh("systemctl daemon-reload");
    lab.apply_to(node, "maxPods: 63", "").ended(0, "applied");
    assert_eq!(node.sh("systemctl show -P ActiveState var-lib-kubelet.mount").trim(), "inactive");
}

#[test]
fn a_restore_needs_no_free_inode() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let original = node.config();
    node.sh("mkdir /var/lib/kubeletcfg; mount -t tmpfs -o nr_inodes=100 few /var/lib/kubeletcfg");
    lab.open_trial(node, "maxPods: 62", "").signal("KILL").wait();
    node.sh("cd /var/lib/kubeletcfg; ! touch $(seq -f filler-%g 100); systemctl stop kubelet");
    eventually("the guard to restore", || node.guard_is_done());
    assert_eq!((node.config(), &node.await_kubelet().configz()["maxPods"]), (original, &110.into()));

    node.sh("rm /var/lib/kubeletcfg/filler-*");
    lab.resume(node).ended(3, "rolled_back");
}

#[test]
fn an_edit_with_which_no_kubelet_starts_is_set_aside() {
    let lab = Lab::borrow(1);
    let edit = format!("grep -q 'by hand' {0} || echo '# by hand' >>{0}", Node::CONFIG);
    let node = lab.nodes[0].before_each_start(&format!("if marked; then {edit}; exit 1; fi"));
    let original = node.config();
    let report = lab.apply_to(node, MARKER, "").ended(3, "rolled_back");
    let copy = format!("/var/lib/kubeletcfg/edited-{}-1", report["operation"].as_str().unwrap());
    says(&report["notes"], &copy);
    assert!(node.read(&copy).ends_with("# by hand\n"));
    assert_eq!(node.config(), original);
}

#[test]
fn an_edit_of_another_file_keeps_no_failed_flag_in_place() {
    const FLAGS: &str = "/etc/default/kubelet";
    let lab = Lab::borrow(1);
    let node = lab.nodes[0].write(FLAGS, "KUBELET_EXTRA_ARGS=--pod-max-pids=4096\n").restart();
    let files = || [node.config(), node.read(FLAGS)];
    let before = files();
    let is_kept = |comment: &str| node.sh("cat /var/lib/kubeletcfg/edited-*").contains(comment);
    let edit = |comment: &str| node.sh(&format!("echo '{comment}' >>{}", Node::CONFIG));

    // With this limit no Pod starts.
    let mut trial = lab.spawn(lab.waiting_apply(node, "podPidsLimit: 1", "--write=auto --allow harmful"));
    eventually("the trial", || node.read(FLAGS).contains("pids=1\n"));
    edit("# for the guard");
    says(&trial.wait().ended(3, "rolled_back")["notes"], "someone edited /var/lib/kubelet/config.yaml");
    assert!(files() == before && is_kept("# for the guard"));

    lab.open_trial(node, "podPidsLimit: 5000", "--write=auto --no-auto-rollback").signal("KILL").wait();
    edit("# for the script");
    let by_hand = node.follow(&lab.run(format!("runbook {node}")).stdout, REVERT);
    assert!(by_hand.code == 0 && files() == before && is_kept("# for the script"), "{by_hand}");
    lab.resume(node.await_kubelet()).ended(3, "rolled_back");
}

#[test]
fn a_kubelet_that_finds_no_runtime_quarantines_nothing() {
    let lab = Lab::borrow(1);
    let socket = "/run/containerd/containerd.sock";
    let away = format!(
        "if marked; then mv {socket} /run/away; elif [ -e /run/away ]; then mv /run/away {socket}; fi"
    );
    let node = lab.nodes[0].before_each_start(&away);
    says(
        &lab.apply_to(node, MARKER, "").ended(3, "rolled_back")["notes"],
        "the container runtime was unavailable",
    );
    assert_eq!(lab.quarantine().len(), 0);
}

#[test]
fn with_uutils_a_change_and_its_restore_never_flush_the_whole_machine() {
    let lab = Lab::borrow(1);
    let node = lab.nodes[0].refuse_marker();
    node.write("/opt/coreutils", std::fs::read("/usr/bin/coreutils").expect("the package rust-coreutils"));
    node.write("/opt/sync", "#!/bin/sh\necho \"$1\" >>/run/syncs\nexec /opt/coreutils sync \"$@\"\n");
    node.sh("cd /opt; chmod +x coreutils sync
        for tool in cat chmod cp date env head ln mkdir mv readlink rm sha256sum sleep tail timeout touch; do
            ./coreutils ln -sf /opt/coreutils /usr/bin/$tool
        done
        ln -sf /opt/sync /usr/bin/sync");
    lab.apply_to(node, "maxPods: 63", "").ended(0, "applied");
    lab.apply_to(node, MARKER, "").ended(3, "rolled_back");
    assert_eq!(node.sh("sort -u /run/syncs"), "--version\n-d\n");
}
