//! Each finding and safety gate that suggests a command. `tests/fast/change/fixes.rs` checks that none is missing.

use super::case::Step::*;
use super::case::{Case, Step};

const DIFF: &str = "diff -f r.yaml $NODE";
const APPLY: &str = "apply -f r.yaml $NODE";
const PLAN: &str = "apply -f r.yaml $NODE --dry-run=server";
const COMMANDS: &str = "drift/hazards/commands.rs";
const GATES: &str = "plan/gates/mod.rs";
const UNSUPPORTED: &str = "plan/gates/unsupported.rs";
const ALLOW: (&str, &str) = ("report/forecast.rs", "--allow {gate}");
const SET: &[Step] = &[Paste("kubectl kubeletcfg apply")];

const fn hazard(
    name: &'static str,
    finding: &'static str,
    plant: &'static [Step],
    fix: &'static [Step],
) -> Case {
    Case {
        name,
        finding,
        sources: &[],
        plant,
        ask: DIFF,
        fix,
        repair: "",
        needs_a_kubelet: true,
        is_sampled: false,
    }
}

const fn gate(
    name: &'static str,
    finding: &'static str,
    plant: &'static [Step],
    fix: &'static [Step],
) -> Case {
    Case { ask: APPLY, needs_a_kubelet: false, ..hazard(name, finding, plant, fix) }
}

impl Case {
    const fn from(self, sources: &'static [(&'static str, &'static str)]) -> Self {
        Self { sources, ..self }
    }

    const fn asking(self, ask: &'static str) -> Self {
        Self { ask, ..self }
    }

    const fn undone_by(self, repair: &'static str) -> Self {
        Self { repair, ..self }
    }

    const fn on_a_kubelet(self, needs_a_kubelet: bool) -> Self {
        Self { needs_a_kubelet, ..self }
    }

    const fn sampled(self) -> Self {
        Self { is_sampled: true, ..self }
    }
}

/// The lab's nodes share the machine's kernel, so both the swap and `swapoff` are stand-ins.
const SWAP_ON: &str = r#"printf '#!/bin/sh\n[ "$*" = -a ] && umount /proc/swaps\n' >/run/swapoff; chmod +x /run/swapoff
    mv /run/swapoff "$(command -v swapoff)"
    printf 'Filename\n/swap.img file 1024 0 -2\n' >/run/swaps; mount --bind /run/swaps /proc/swaps"#;
/// The lab gives each node files of its own for these settings.
const LOST_SYSCTLS: &str = r"printf '%s\n' vm.overcommit_memory=1 kernel.panic=10 kernel.panic_on_oops=1 >/etc/sysctl.d/case.conf
    echo 0 >/proc/sys/kernel/panic; echo 0 >/proc/sys/vm/overcommit_memory";
const MISSING_PROGRAM: &str = r"printf '[Service]\nExecStartPre=/absent\n' >/etc/systemd/system/kubelet.service.d/case.conf; systemctl daemon-reload";
const NO_OWN_DROP_IN: &str = "rm -f /etc/systemd/system/kubelet.service.d/case.conf";
const DROP_INS: Step = Flags("--config-dir=/etc/kubelet.d");
const STATIC_CPUS: &str = "{cpuManagerPolicy: static, kubeReserved: {cpu: 100m}}";
const WHOLE_FILE: &str = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: 40\ncgroupDriver: systemd\n";

#[rustfmt::skip]
pub const CASES: &[Case] = &[
    hazard("a read-only port in a flag", "[read-only-port]", &[Flags("--read-only-port=10255"), Restart], SET)
        .from(&[(COMMANDS, "readOnlyPort=0"), (COMMANDS, "Next::OnAffected"), (COMMANDS, "\"--write\"")]).sampled(),
    hazard("a read-only port, seen without a debug Pod", "[read-only-port]", &[Set("readOnlyPort: 10255"), Restart], SET)
        .asking("diff -f r.yaml --active-only").on_a_kubelet(false).sampled(),
    hazard("a read-only port on disk", "[read-only-port]", &[Set("readOnlyPort: 10255")], SET).asking("show $NODE -f r.yaml").on_a_kubelet(false),
    hazard("anonymous access", "[anonymous-access]", &[Flags("--anonymous-auth=true"), Restart], SET).from(&[(COMMANDS, "anonymous.enabled=false")]),
    hazard("no authorization", "[always-allow]", &[Set("authorization: {mode: AlwaysAllow}"), Restart], SET).from(&[(COMMANDS, "mode=Webhook")]),
    hazard("few process IDs", "[pod-pids-limit-low]", &[Set("podPidsLimit: 90"), Restart], SET).from(&[(COMMANDS, "podPidsLimit=")]),
    hazard("few open files", "[max-open-files-low]", &[Set("maxOpenFiles: 900"), Restart], SET).from(&[(COMMANDS, "maxOpenFiles=")]).on_a_kubelet(false),
    hazard("no eviction for memory", "[no-memory-eviction]", &[Set("evictionHard: {nodefs.available: 1%}"), Restart], &[Paste("kubectl kubeletcfg apply $NODE --set 'evictionHard[memory")])
        .from(&[(COMMANDS, "[\"--set\", setting]")]),
    hazard("no eviction for the disk", "[no-disk-eviction]", &[Set("evictionHard: {nodefs.available: 0%}"), Restart], &[Paste("kubectl kubeletcfg apply $NODE --set 'evictionHard[nodefs")]).on_a_kubelet(false),
    hazard("no eviction for images", "[no-image-disk-eviction]", &[Set("evictionHard: {}"), Restart], &[Paste("kubectl kubeletcfg apply $NODE --set 'evictionHard[imagefs")]).on_a_kubelet(false),
    hazard("deprecated flags", "[deprecated-flags]", &[Flags("--max-pods=40"), Restart], SET).from(&[("drift/hazards/advice.rs", "Next::MigrateFlags")]),

    hazard("a changed environment", "[environment-changed]", &[Script("echo GOGC=90 >>/etc/default/kubelet")], &[Paste("kubectl kubeletcfg restart")])
        .from(&[(COMMANDS, "\"pending-change\""), ("drift/hazards/hazard.rs", "--allow pending-change")]),
    hazard("a changed unit", "[unit-cannot-start]", &[Script(r"printf '[Service]\nLimitNOFILE=50000\nRestrictRealtime=yes\n' >/etc/systemd/system/kubelet.service.d/case.conf")], &[Paste("kubectl kubeletcfg restart")])
        .undone_by(NO_OWN_DROP_IN),
    hazard("a unit that names a missing program", "[unit-cannot-start]", &[Script(MISSING_PROGRAM)], &[Script(NO_OWN_DROP_IN), OnNode("systemctl daemon-reload")])
        .from(&[("drift/hazards/unit.rs", "daemon-reload")]).undone_by(NO_OWN_DROP_IN),
    hazard("a disabled kubelet", "[unit-not-enabled]", &[Script("systemctl disable kubelet")], &[OnNode("systemctl enable")])
        .from(&[("drift/hazards/boot.rs", "\"enable\"")]).undone_by("systemctl enable kubelet").sampled(),
    hazard("a disabled runtime", "[runtime-at-boot]", &[Script("systemctl disable containerd")], &[OnNode("systemctl enable")])
        .from(&[("drift/hazards/runtime.rs", "Hint::on_node")]).undone_by("systemctl enable containerd"),
    hazard("a disabled and masked runtime", "[runtime-at-boot]", &[Script("systemctl disable containerd; systemctl mask containerd")], &[OnNode("systemctl unmask")])
        .undone_by("systemctl unmask containerd; systemctl enable containerd"),
    hazard("swap", "[swap-on]", &[Script(SWAP_ON)], &[OnNode("swapoff")])
        .from(&[("drift/hazards/machine.rs", "swapoff")]).undone_by("! grep -q swap.img /proc/swaps || umount /proc/swaps"),
    hazard("swap at boot", "[swap-at-boot]", &[Script("touch /swap.img; echo /swap.img none swap sw 0 0 >>/etc/fstab")], &[OnNode("systemctl mask")])
        .from(&[("drift/hazards/boot.rs", "swap.target")]).undone_by("sed -i /swap.img/d /etc/fstab; systemctl unmask swap.target"),
    hazard("kernel settings", "[kernel-settings]", &[Set("protectKernelDefaults: true"), Restart, Script(LOST_SYSCTLS)], &[OnNode("sysctl -w")])
        .from(&[("drift/hazards/machine.rs", "\"sysctl\"")]).undone_by("rm /etc/sysctl.d/case.conf"),
    hazard("an empty checkpoint", "[checkpoint-damaged]", &[Script(": >/var/lib/kubelet/memory_manager_state")], &[OnNode("rm /var")])
        .from(&[("drift/hazards/checkpoints.rs", "Hint::on_node")]),
    hazard("a checkpoint with a wrong checksum", "[checkpoint-damaged]", &[Script(r#"sed -i 's/"checksum":[0-9]*/"checksum":1/' /var/lib/kubelet/cpu_manager_state"#)], &[OnNode("rm /var")])
        .asking("restart $NODE --dry-run"),
    hazard("a checkpoint for another policy", "[checkpoint-mismatch]", &[Script("cp $FILE /run/before"), Set(STATIC_CPUS), Reference(STATIC_CPUS)], &[Script("cp /run/before $FILE"), Replace("diff", "apply"), Add("--reset-managers")])
        .from(&[("drift/hazards/checkpoints.rs", "--reset-managers"), (UNSUPPORTED, "--reset-managers")]),

    gate("a change that needs a reboot", "unsupported:", &[Reference("cgroupRoot: /")], &[Paste("kubectl drain"), Set("cgroupRoot: /"), Reboot, Paste("kubectl uncordon")])
        .from(&[(UNSUPPORTED, "\"drain\""), (UNSUPPORTED, "\"uncordon\"")]).on_a_kubelet(true),
    gate("a change by hand", "unsupported:", &[Reference("podLogsDir: /var/log/new")], &[Script("mkdir -p /var/log/new"), Set("podLogsDir: /var/log/new"), OnNode("systemctl restart")])
        .from(&[(UNSUPPORTED, "Hint::on_node")]).on_a_kubelet(true),
    gate("a value that is fatal at boot", "fatal-at-boot:", &[Reference("protectKernelDefaults: true")], &[Add("--allow")]).asking(PLAN).on_a_kubelet(true),
    gate("a flag in the way", "shadowed:", &[Flags("--max-pods=40"), Restart, Reference("maxPods: 50")], &[Add("--write=auto")]).from(&[(GATES, "--write=auto")]).sampled(),
    gate("a drop-in in the way", "shadowed:", &[Script(r"mkdir /etc/kubelet.d; printf 'apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: 40\n' >/etc/kubelet.d/10.conf"), DROP_INS, Restart, Reference("maxPods: 50")], &[Add("--write=auto")]),
    gate("the plugin's drop-in in the way", "shadowed:", &[Script("mkdir /etc/kubelet.d"), Reference(WHOLE_FILE), Write(WHOLE_FILE), DROP_INS, Restart, Plugin("apply $NODE --set maxPods=50 --write drop-in"), Script("echo '# other bytes' >>$FILE")], &[Replace("--match bytes", "--match all"), Plugin("apply -f r.yaml $NODE --match bytes")])
        .asking("apply -f r.yaml $NODE --match bytes").from(&[(GATES, "--match all")]),
    gate("no directory for drop-ins", "unsupported:", &[Reference("maxPods: 50")], &[Replace("--write=drop-in", "--write=file")])
        .asking("apply -f r.yaml $NODE --write=drop-in").from(&[("plan/goal.rs", "--write=file")]),
    gate("a file that cannot be edited", "cannot be edited", &[Reference(WHOLE_FILE), Write(WHOLE_FILE), Restart, Plugin("restart $NODE"), Script("echo 'a: [' >>$FILE")], &[Add("--match bytes")])
        .from(&[("plan/gates/owner.rs", "--match bytes")]),
    gate("Pods that would be lost", "pod-loss:", &[Pods, Reference("maxPods: 2")], &[Add("--drain")]).from(&[(GATES, "add: --drain")]),
    gate("Pods that may be lost", "pod-loss:", &[Pods, Reference("kubeReserved: {cpu: 3200m}")], &[Add("--allow")]).asking(PLAN).from(&[ALLOW]),
    gate("a crossed threshold", "pressure:", &[Reference("evictionSoft: {nodefs.available: 99%}\nevictionSoftGracePeriod: {nodefs.available: 1h}")], &[Add("--allow")]).asking(PLAN),
    gate("a harmful value", "harmful:", &[Reference("readOnlyPort: 10255")], &[Add("--allow")]),
    gate("a risk to the channel", "channel-risk:", &[Reference("healthzPort: 10249")], &[Add("--allow")]),
    gate("one machine's value", "identity:", &[Reference("providerID: lab://a")], &[Add("--allow")]),
    gate("somebody's pending edit", "pending-change:", &[Set("podPidsLimit: 777"), Reference("maxPods: 50")], &[Add("--allow pending"), Add("--allow unverified")]),
    gate("somebody's later edit", "foreign-change:", &[Plugin("apply $NODE --set maxPods=50"), Set("maxPods: 60"), Restart], &[Add("--allow")]).asking("rollback $NODE"),
    gate("fields that cannot be reverted", "cannot be reverted", &[Plugin("apply $NODE --set maxPods=50"), Script("echo 'a: [' >>$FILE")], &[Add("--to-revision")])
        .asking("rollback $NODE").from(&[("plan/rollback.rs", "--allow foreign-change")]),
    gate("a quarantined value", "quarantined:", &[Reference("maxPods: 50"), Plugin(APPLY), Plugin("rollback $NODE")], &[Paste("kubectl kubeletcfg release")])
        .from(&[("plan/gates/history.rs", "Next::Release")]),
    gate("an unfinished trial", "quarantined:", &[KillTrialElsewhere("maxPods: 50"), Reference("maxPods: 50")], &[Paste("kubectl kubeletcfg resume")])
        .asking(PLAN).from(&[("plan/gates/history.rs", "Next::Resume")]),
];
