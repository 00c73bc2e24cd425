//! Kubelets that pass their trial and fail later.

use super::{apply, fingerprint, outcomes};
use crate::harness::{Lab, Node, eventually};

const VALUE: &str = "containerLogMaxFiles: 7";

/// While the file `/run/doomed` exists, a kubelet with [`VALUE`] dies whenever it has run for five seconds.
fn arm(node: &Node) {
    let script = format!(
        "while sleep 0.3; do pid=$(systemctl show kubelet -p MainPID --value)
           [ -e /run/doomed ] && [ $pid != 0 ] && grep -q '{VALUE}' {} &&
             [ $(( $(cut -d. -f1 /proc/uptime) - $(cut -d' ' -f22 /proc/$pid/stat) / 100 )) -ge 5 ] && kill -KILL $pid
         done",
        Node::CONFIG
    );
    node.write("/run/reaper", script)
        .write("/etc/systemd/system/kubelet.service.d/quick.conf", "[Service]\nRestartSec=1\n");
    node.sh("systemctl daemon-reload; systemd-run --quiet sh /run/reaper");
}

fn crashes(node: &Node) -> u32 {
    node.sh("systemctl show kubelet -p NRestarts --value").trim().parse().unwrap()
}

#[test]
fn a_crash_loop_under_a_ready_node_stops_this_rollout_and_the_next() {
    let lab = Lab::borrow(3);
    let [canary, second, third] = &lab.nodes[..] else { unreachable!() };
    arm(canary);
    let untouched = fingerprint(third);
    lab.write("reference.yaml", VALUE).write(
        "verify",
        format!("[ $KUBELETCFG_NODE != {second} ] || until [ -e go-on ]; do sleep 0.2; done"),
    );
    let mut running =
        lab.spawn("apply -f reference.yaml $NODES --yes --soak 1s -o json --verify-command=sh<verify");
    running.until("Wave 2 of 3");
    canary.sh("touch /run/doomed");
    eventually("a crash", || crashes(canary) > 0);
    lab.write("go-on", "");

    let first = running.wait();
    assert_eq!(outcomes(&first), ["failed", "applied", "not_started"], "{first}");
    assert!(first.code == 4 && first.stderr.contains("--even-if-confirmed"), "{first}");
    let now = lab.run(format!("status {canary} -o json")).json()["nodes"][0]["now"]["state"].take();
    assert!(now == "restarted" || now == "not_answering", "{now}");

    let next = lab.run(format!("apply -f reference.yaml {third} --yes --soak 1s"));
    assert!(next.code == 1 && next.stdout.contains("which later failed"), "{next}");
    assert_eq!(fingerprint(third), untouched);

    canary.sh("rm /run/doomed");
    // systemd keeps its count of restarts if the unit is stopped while it waits for one.
    canary.await_kubelet().restart();
    let last = lab.run(format!("apply -f reference.yaml {third} --dry-run=client"));
    assert_eq!(last.code, 0, "a clean restart ends it: {last}");

    let slow =
        apply(&lab, "nodeLeaseDurationSeconds: 1200\nnodeStatusUpdateFrequency: 5m", "--dry-run=client");
    assert!(slow.code == 1 && slow.stdout.contains("heartbeats would be up to 312s apart"), "{slow}");
    lab.delete_our_pods();
}
