//! Loses a verified node by each case, and then runs the runbook's script on it.

use super::cases::Case;
use super::{SECRET, for_each_case, is_lost_by_a_restart, is_requested};
use crate::harness::{Lab, Node};

const FILES: &str = "the kubelet's configuration or flags";
const UNIT: &str = "the systemd unit";
const NAME: &str = "the node's name";
const CREDENTIALS: &str = "the kubelet's credentials";
const NETWORK: &str = "the connection to the API server";
const STATE: &str = "the kubelet's saved state";
const OTHER: &str = "what the kubelet's error says";
const MACHINE: &str = "something on this machine";

/// The start of a case's name, the cause that the script must name, and whether it must bring the node back.
/// The first row that matches counts.
const EXPECTED: &[(&str, &str, bool)] = &[
    ("name: another host name", NAME, false),
    ("name: another --hostname-override", NAME, true),
    ("name: a --node-ip", "the node's address", true),
    ("unit: its stop script", CREDENTIALS, false),
    ("unit: a mount", CREDENTIALS, false),
    ("unit: its ", UNIT, false),
    ("unit: a condition", UNIT, false),
    ("unit: a required unit", UNIT, false),
    ("unit: another unit", UNIT, false),
    ("unit: an inline", UNIT, false),
    ("unit: another user", CREDENTIALS, true),
    ("unit: a sandbox", MACHINE, true),
    ("unit: few files", OTHER, true),
    ("unit: an uncommon specifier", FILES, true),
    ("unit: ", UNIT, true),
    ("environment: a flag", FILES, true),
    ("environment: a required file", UNIT, true),
    ("environment: DefaultEnvironment", OTHER, false),
    ("environment: DefaultLimit", MACHINE, false),
    ("environment: systemctl", NETWORK, false),
    ("environment: ", NETWORK, true),
    ("binary: ", UNIT, false),
    ("kubeconfig: another port", NETWORK, false),
    ("kubeconfig: a name that", NETWORK, false),
    ("kubeconfig: another node's", NAME, false),
    ("kubeconfig: ", CREDENTIALS, false),
    ("credential providers: ", CREDENTIALS, false),
    ("rotation: ", CREDENTIALS, false),
    ("client CA: ", CREDENTIALS, false),
    ("serving pair: ", CREDENTIALS, false),
    ("state: ", STATE, false),
    ("directories: checkpoints", STATE, false),
    ("directories: device-plugins is a link", STATE, false),
    ("directories: that of the lock", OTHER, false),
    ("directories: no serving pair", CREDENTIALS, false),
    ("machine: the runtime's", "the container runtime", false),
    ("", MACHINE, false),
];

/// The inode, mode and content of everything that the script could be tempted to change.
fn files(node: &Node) -> String {
    node.sh("find /etc/kubernetes /etc/default /etc/systemd /usr/lib/systemd/system/kubelet.service /opt \
           /var/lib/kubelet/config.yaml /var/lib/kubelet/*.env /var/lib/kubelet/.kubeletcfg* ! -type d \
           -printf '%p %i %m %u %l\\n' -type f -exec sha256sum {} + 2>/dev/null | sort")
}

/// Returns what went wrong, if anything did.
fn try_case(lab: &Lab, case: &Case) -> Option<String> {
    let node = lab.nodes[0].set_up(case);
    let verified = lab.run("restart $NODES --yes --soak 0s");
    node.damage(case);
    let fault = is_lost_by_a_restart(lab, case).then(|| {
        let found = files(node);
        let run = lab.rescue(node);
        let (_, cause, must_return) = EXPECTED.iter().find(|row| case.name.starts_with(row.0)).unwrap();
        let faults = [
            (run.code == 0 && is_lost_by_a_restart(lab, case), "it exited with 0, and the node is lost"),
            (run.code != 0 && files(node) != found, "it changed files, and the node is still lost"),
            (!run.stdout.contains(&format!("Cause: {cause}")), "it did not name the cause"),
            (*must_return && run.code != 0, "it did not bring the node back"),
            (run.to_string().contains(SECRET), "it printed a value of the environment"),
        ];
        let fault = faults.into_iter().find_map(|(is_so, fault)| is_so.then_some(fault));
        let fault =
            fault.map(|fault| format!("{fault}\n{run}\nThe earlier restart exited with {}.", verified.code));
        println!("exit {}  {}: {}", run.code, case.name, fault.as_deref().unwrap_or("ok"));
        fault
    });
    node.repair(case).sh("rm -rf /var/lib/kubeletcfg");
    lab.kubectl(format!("annotate node {node} kubeletcfg.io/last-change-"));
    fault.flatten()
}

fn sweep(nodes: usize, is_chosen: impl Fn(&Case) -> bool) {
    let findings = for_each_case(nodes, is_chosen, try_case);
    let failed: Vec<_> =
        findings.iter().filter(|(_, fault)| fault.is_some()).map(|(case, _)| case.name).collect();
    assert!(failed.is_empty(), "{failed:#?}");
}

#[test]
fn a_few_lost_nodes() {
    sweep(1, |case| ["unit: a missing ExecStartPre", "kubeconfig: empty"].contains(&case.name));
}

#[test]
#[ignore = "takes about fifteen minutes"]
fn every_lost_node() {
    sweep(3, |case| !case.is_everyday && is_requested(case));
}
