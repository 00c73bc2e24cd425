//! Whatever stands in the way of a restore, the node ends with a kubelet.

use super::support::{MARKER, says};
use crate::harness::{Lab, Node, eventually};

#[test]
fn a_rename_that_fails_for_a_while_is_tried_again() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let original = node.config();
    let mut trial = lab.open_trial(node, "maxPods: 61", "");
    node.sh(&format!("mount --bind {0} {0}; systemctl stop kubelet", Node::CONFIG));
    let journal = || node.sh("journalctl --identifier kubeletcfg-guard --output cat");
    eventually("the guard to fail", || journal().contains("the restore point is not back: unwritable"));
    node.sh(&format!("umount --lazy {}", Node::CONFIG));
    trial.wait().ended(3, "rolled_back");
    assert_eq!((node.config(), node.leftovers()), (original, String::new()));
    for step in ["holds the candidate", "the trial is over: exited", "the restore point is back", "done"] {
        assert!(journal().contains(step), "{step}\n{}", journal());
    }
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
    let copy = format!("/var/lib/kubeletcfg/edited-{}", report["operation"].as_str().unwrap());
    says(&report["notes"], &copy);
    assert!(node.read(&copy).ends_with("# by hand\n"));
    assert_eq!(node.config(), original);
}
