//! Each fatal hazard both ways: it is reported and the kubelet then fails; mended, it is not and the kubelet starts.

use serde_json::{Value, json};

use super::{AS_LENT, diff, lab_with};
use crate::harness::{Lab, Node, eventually};

const FLAGS: &str = "/etc/default/kubelet";
const SWAP_ON: &str =
    "printf 'Filename\\n/swap.img file 1024 0 -2\\n' >/run/swaps; mount --bind /run/swaps /proc/swaps";

/// Fields to set and a script to run; words of the hazard and of the kubelet's log; a script that mends what the old
/// file and flags do not.
struct Fault<'a>(&'a str, &'a str, &'a str, &'a str, &'a str);

/// The node's only fatal hazard.
#[track_caller]
fn reported(lab: &Lab, when: &str, words: &str) -> Value {
    let node = diff(lab, "", 1)[0].take();
    let fatal: Vec<_> = node["hazards"].as_array().unwrap().iter().filter(|it| it["fatal"] == true).collect();
    let [hazard] = fatal[..] else { panic!("{words}: {node:#}") };
    assert!(hazard["when"] == when && hazard["reason"].as_str().unwrap().contains(words), "{node:#}");
    assert!(hazard["source"].is_string() && hazard["mend"].is_string(), "{hazard:#}");
    hazard.clone()
}

#[track_caller]
fn has_none(lab: &Lab) {
    let node = diff(lab, "", 0)[0].take();
    assert!(
        node["hazards"] == Value::Array(vec![]) && node["unjudgedHazards"] == node["hazards"],
        "{node:#}"
    );
}

#[track_caller]
fn await_exit(node: &Node, last_words: &str) {
    let log =
        "journalctl --quiet --output=cat _SYSTEMD_INVOCATION_ID=$(systemctl show -P InvocationID kubelet)";
    eventually(&format!("the kubelet to exit with {last_words:?}"), || {
        node.sh("systemctl show -P MainPID kubelet").trim() == "0" && node.sh(log).contains(last_words)
    });
}

/// That the next fault is the only one shows that the last is no longer reported.
fn each_is_fatal_at_a_restart(lab: &Lab, faults: &[Fault]) {
    let node = &lab.nodes[0];
    let (config, flags) = (node.read(Node::CONFIG), node.read(FLAGS));
    for Fault(fields, script, words, last_words, mend) in faults {
        node.set(fields).sh(script);
        reported(lab, "restart", words);
        node.sh("systemctl restart kubelet");
        await_exit(node, last_words);
        node.write(Node::CONFIG, &config).write(FLAGS, &flags).sh(mend);
        node.restart();
    }
    has_none(lab);
}

#[test]
fn what_the_kubelet_needs_at_its_start() {
    let lab = lab_with(1, AS_LENT);
    has_none(&lab);
    let providers = "mkdir /providers; printf '%s\\n' 'apiVersion: kubelet.config.k8s.io/v1' 'kind: CredentialProviderConfig' \
        'providers: [{name: ecr, apiVersion: credentialprovider.kubelet.k8s.io/v1, matchImages: [a.example], defaultCacheDuration: 1m}]' >/p.yaml
        echo KUBELET_EXTRA_ARGS=--image-credential-provider-config=/p.yaml --image-credential-provider-bin-dir=/providers >/etc/default/kubelet";
    let no_providers = "echo KUBELET_EXTRA_ARGS=--image-credential-provider-config=/gone.yaml --image-credential-provider-bin-dir=/providers >/etc/default/kubelet";
    let label = "echo KUBELET_EXTRA_ARGS=--node-labels=node-role.kubernetes.io/worker= >/etc/default/kubelet";
    each_is_fatal_at_a_restart(
        &lab,
        &[
            Fault(
                "{}",
                "mv /etc/kubernetes/pki/ca.crt /",
                "clientCAFile names",
                // From 1.36 the kubelet gives only the file's error, and does not say what the file is for.
                "ca.crt: no such file",
                "mv /ca.crt /etc/kubernetes/pki",
            ),
            Fault(
                "{tlsCertFile: /gone.crt, tlsPrivateKeyFile: pki/kubelet.key}",
                "",
                "tlsCertFile names /gone.crt",
                "/gone.crt",
                "",
            ),
            Fault("{}", providers, "/providers/ecr is missing or not executable", "CRI auth plugins", ""),
            Fault("{}", no_providers, "/gone.yaml does not exist", "/gone.yaml", ""),
            Fault(
                "{}",
                "mv /etc/kubernetes/kubelet.conf /",
                "kubelet.conf does not",
                "kubelet.conf: no such",
                "mv /kubelet.conf /etc/kubernetes",
            ),
            Fault("{}", label, "may not set the label", "node-role.kubernetes.io/worker", ""),
            Fault("{}", SWAP_ON, "swap is on", "swap on is not supported", "umount /proc/swaps"),
        ],
    );

    let (node, swap) = (&lab.nodes[0], "memorySwap: {swapBehavior: LimitedSwap}");
    if node.has_cgroup_v2() {
        node.set(swap).restart();
        has_none(&lab);
    } else {
        each_is_fatal_at_a_restart(&lab, &[Fault(swap, "", "needs cgroup v2", "LimitedSwap", "")]);
    }
}

#[test]
fn what_the_kubelet_finds_once_it_runs() {
    let lab = lab_with(1, AS_LENT);
    let cgroup =
        "{enforceNodeAllocatable: [pods, kube-reserved], kubeReserved: {cpu: 1m}, kubeReservedCgroup: /gone}";
    let damage = ": >/var/lib/kubelet/memory_manager_state";
    each_is_fatal_at_a_restart(
        &lab,
        &[
            Fault(
                "{cpuManagerPolicy: static, kubeReserved: {cpu: 1m}}",
                "",
                "was written with the policy none",
                "checkpoint",
                "",
            ),
            Fault("{}", damage, "damaged", "checkpoint", "rm /var/lib/kubelet/memory_manager_state"),
            Fault(cgroup, "", "/gone.slice, which does not exist", "Kube Reserved Cgroup", ""),
            Fault("reservedSystemCPUs: '4000'", "", "are online", "online", ""),
        ],
    );

    // It lets the kubelet run, and no Pod start: not even ours.
    let node = &lab.nodes[0];
    node.set("resolvConf: /gone.conf");
    reported(&lab, "restart", "no Pod could start");
    node.restart();
    assert!(diff(&lab, "--pod-timeout 15s", 2)[0]["reason"].as_str().unwrap().contains("/gone.conf"));
    node.write("/gone.conf", "");
    has_none(&lab);
}

#[test]
fn what_a_static_manager_has_handed_out() {
    let lab = lab_with(1, AS_LENT);
    let node = &lab.nodes[0];
    let memory = |mebibytes: u32| {
        let reserved = format!("[{{numaNode: 0, limits: {{memory: {}Mi}}}}]", mebibytes + 100);
        format!("kubeReserved: {{memory: {mebibytes}Mi}}\nreservedMemory: {reserved}")
    };
    node.set("{cpuManagerPolicy: static, reservedSystemCPUs: '0', memoryManagerPolicy: Static}")
        .set(&memory(100));
    node.sh("systemctl stop kubelet; rm /var/lib/kubelet/*_manager_state");
    lab.pod_with("own-cpu", node.restart(), |spec| {
        spec["containers"][0]["resources"] = json!({"limits": {"cpu": "1", "memory": "64Mi"}});
    });
    let state: Value = serde_json::from_str(&node.read("/var/lib/kubelet/cpu_manager_state")).unwrap();
    let taken = format!(
        "reservedSystemCPUs: {}",
        state["entries"].as_object().unwrap().values().next().unwrap()["main"]
    );
    each_is_fatal_at_a_restart(
        &lab,
        &[
            Fault(&taken, "", "are not all free", "not all reserved cpus", ""),
            Fault(
                &memory(200),
                "",
                "reserves 300Mi of memory, but previously reserved 200Mi",
                "expected machine state is different",
                "",
            ),
        ],
    );
}

/// The kernel is the machine's, so a unit stands in for what systemd does with sysctl.d and fstab.
#[test]
fn what_a_boot_takes_away() {
    let lab = lab_with(1, AS_LENT);
    let node = &lab.nodes[0];
    let sysctl = "/lib/systemd/systemd-sysctl --prefix=/vm/overcommit_memory --prefix=/kernel/panic --prefix=/kernel/panic_on_oops";
    node.write("/boot.sh", format!("{sysctl}; ! grep -q '^/.* swap ' /etc/fstab || {{ {SWAP_ON}; }}"));
    let unit = "[Unit]\nBefore=kubelet.service\n[Service]\nType=oneshot\nExecStart=sh /boot.sh\n[Install]\nWantedBy=multi-user.target";
    node.write("/etc/systemd/system/early.service", unit).sh("systemctl enable early.service");
    let boot = || node.power_cycle().sh("systemctl is-system-running --wait || true");

    node.set("protectKernelDefaults: true").restart();
    let hazard = reported(&lab, "boot", "vm.overcommit_memory=1, which no sysctl file sets");
    assert!(hazard["source"].as_str().unwrap().starts_with("/var/lib/kubelet/config.yaml:"));
    boot();
    await_exit(node, "invalid kernel flag");
    node.write(
        "/etc/sysctl.d/kubelet.conf",
        "vm.overcommit_memory=1\nkernel.panic=10\nkernel.panic_on_oops=1\n",
    );
    node.sh(sysctl);
    node.restart().sh("echo 0 >/proc/sys/kernel/panic");
    reported(&lab, "restart", "needs kernel.panic=10, which the kernel does not have now");
    node.sh("systemctl restart kubelet");
    await_exit(node, "invalid kernel flag");
    node.sh(sysctl);

    node.restart().write("/etc/fstab", "/swap.img none swap sw 0 0\n");
    has_none(&lab);
    node.write("/swap.img", "");
    reported(&lab, "boot", "a reboot turns swap on");
    boot();
    await_exit(node, "swap on is not supported");
    node.write("/etc/fstab", "#/swap.img none swap sw 0 0\n").sh("umount /proc/swaps");

    node.restart().sh("systemctl disable kubelet");
    reported(&lab, "boot", "not enabled");
    boot();
    assert_eq!(node.sh("systemctl show -P ActiveState kubelet").trim(), "inactive");
    node.sh("systemctl enable kubelet");

    boot();
    node.await_kubelet();
    has_none(&lab);
}
