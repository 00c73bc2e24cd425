use super::*;
use crate::drift::disk;
use crate::hint::{Hint, Next};
use crate::record::node::{
    Checkpoint, Content, DropIns, HostFile, Machine, PathKind, Preparation, Setting, sample,
};
use crate::record::reading::Reading;

const HEADER: &str = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";
const CPU_STATE: &str = "/var/lib/kubelet/cpu_manager_state";

/// A healthy node whose kubelet runs with its files, unless a test changes it.
struct Case {
    info: NodeInfo,
    host: HostState,
    active: Option<Value>,
    upgrade: Option<u16>,
}

impl Case {
    fn new(fields: &str, flags: &[&str]) -> Self {
        let info = sample::info("node");
        let host = sample::host(&format!("{HEADER}{fields}"), flags);
        let active = disk(&info, &host).ok().map(|disk| disk.configz().clone());
        Self { info, host, active, upgrade: None }
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn on(self, change: impl FnOnce(&mut Machine)) -> Self {
        self.with(|case| change(case.host.facts.machine.as_mut().unwrap()))
    }

    fn having(self, path: &str, kind: PathKind) -> Self {
        self.on(|machine| machine.paths.extend([(path.to_owned(), kind)]))
    }

    fn upgraded(self, minor: u16) -> Self {
        Self { upgrade: Some(minor), ..self }
    }

    fn findings(&self) -> Findings {
        let services = ServiceAddresses::Seen(["10.96.0.10".to_owned()].into());
        FutureStart::of_disk(&self.info, &self.host, self.active.as_ref(), self.upgrade.map(Version::minor))
            .judge(&self.info, &self.host, Some(&services))
    }

    /// Each of `expected` starts with `WHEN!` (fatal), `WHEN` (not fatal) or `?` (not checked), then some text.
    #[track_caller]
    fn has(&self, expected: &[&str]) {
        let Findings { hazards, unjudged, doubts, .. } = self.findings();
        let hazards = hazards.iter().map(|it| {
            let commands = match it.fix.as_ref().and_then(|fix| fix.command.as_ref()) {
                Some(crate::hint::Next::OnNode(commands)) => commands.concat().join(" "),
                _ => String::new(),
            };
            format!("{}{} {it} {commands}", it.when.name(), if it.is_fatal() { "!" } else { "" })
        });
        let found: Vec<_> =
            hazards.chain(doubts.iter().chain(&unjudged).map(|it| format!("? {it}"))).collect();
        let fits = |(found, expected): (&String, &&str)| {
            let (kind, words) = expected.split_once(' ').unwrap();
            found.starts_with(&format!("{kind} ")) && found.contains(words)
        };
        assert!(found.len() == expected.len() && found.iter().zip(expected).all(fits), "{found:#?}");
    }
}

#[test]
fn a_default_kubeadm_node_has_no_hazards() {
    let file = include_str!("../../../tests/fixtures/kubelet-cases/kubeadm-default/config.yaml");
    let flags = [
        "--kubeconfig=/kubelet.conf",
        "--bootstrap-kubeconfig=/bootstrap.conf",
        "--container-runtime-endpoint=unix:///run/containerd/containerd.sock",
        "--pod-infra-container-image=pause",
    ];
    let host = sample::host(file, &flags);
    let active = Some(disk(&sample::info("node"), &host).unwrap().configz().clone());
    let case = Case { host, active, ..Case::new("", &[]) }
        .with(|it| it.info.pod_cidrs = vec!["10.244.0.0/24".into()]);
    let case =
        case.having("/etc/kubernetes/pki/ca.crt", PathKind::File).having("/bootstrap.conf", PathKind::Absent);
    let case = case.having("/kubelet.conf", PathKind::File);
    case.has(&[]);
    let case = case.upgraded(35);
    case.has(&[
        "upgrade! --pod-infra-container-image in /etc/default/kubelet",
        "upgrade crashLoopBackOff",
        "upgrade the default of failCgroupV1 changes from false to true",
        "upgrade imagePullCredentialsVerificationPolicy",
    ]);
    Case { upgrade: None, ..case }
        .having("/kubelet.conf", PathKind::Absent)
        .has(&["restart! /kubelet.conf does not exist"]);
}

#[test]
fn a_running_kubelet_clears_model_hazards_but_not_machine_hazards() {
    let vendor = || Case::new("featureGates: {VendorsOwn: true}", &["--vendors-own=1"]);
    vendor().has(&[]);
    vendor().with(|it| it.active = None).has(&["? /configz is needed"]);
    vendor()
        .upgraded(35)
        .with(|it| it.host.facts.swap_on = true)
        .findings()
        .fatal()
        .for_each(|it| assert_eq!(it.when, When::Restart));
    vendor().with(|it| it.host.facts.swap_on = true).has(&["restart! /proc/swaps: swap is on"]);
    Case::new("maxPods: -1", &[]).with(|it| it.active = None).has(&["restart! config.yaml:3: maxPods"]);
}

#[test]
fn swap_is_harmless_where_it_is_allowed_or_turned_off_first() {
    let with_swap = |fields| {
        let fstab = Setting { value: "/swap.img".into(), source: "/etc/fstab:9".into() };
        Case::new(fields, &[])
            .with(|it| it.host.facts.swap_on = true)
            .on(|it| it.boot.as_mut().unwrap().swap.push(fstab))
    };
    with_swap("").has(&["restart! swap is on", "boot! /etc/fstab:9: a reboot turns swap on"]);
    with_swap("failSwapOn: false").has(&[]);
    with_swap("").with(|it| it.host.facts.preparations = [Preparation::Swap].into()).has(&[]);
    let scripted = with_swap("").on(|it| it.boot.as_mut().unwrap().swapoff = Some("/etc/rc.local".into()));
    scripted.has(&["restart! swap is on", "boot /etc/rc.local may turn it off"]);
}

#[test]
fn a_missing_file_is_a_hazard_only_if_the_kubelet_opens_it() {
    let pair = "tlsCertFile: /a.crt\ntlsPrivateKeyFile: /a.key\n";
    let lacking = |fields: &str| {
        Case::new(fields, &[]).having("/a.crt", PathKind::Empty).having("/a.key", PathKind::File)
    };
    lacking(pair).has(&["restart! config.yaml:3: tlsCertFile names /a.crt, which is empty"]);
    lacking(&format!("{pair}serverTLSBootstrap: true")).has(&[]);
    lacking("resolvConf: /a.crt").has(&[]);
    lacking("resolvConf: ''").having("/etc/resolv.conf", PathKind::Absent).has(&[]);
    lacking("").having("/etc/resolv.conf", PathKind::Absent).has(&["restart! so no Pod could start"]);
    let unseen = lacking("resolvConf: other");
    unseen.has(&["? whether /var/lib/kubelet/other exists"]);
    let start = FutureStart::of_disk(&unseen.info, &unseen.host, None, None);
    assert_eq!(start.unseen(&unseen.host), [("resolvConf", "/var/lib/kubelet/other".to_owned())]);
}

#[test]
fn each_credential_provider_needs_its_program() {
    let flags = ["--image-credential-provider-config=/p.yaml", "--image-credential-provider-bin-dir=/bin/"];
    let case = |names: &[&str]| {
        let names = names.iter().map(|&name| name.to_owned()).collect();
        let case =
            Case::new("", &flags).on(|it| drop(it.credential_providers.insert("/p.yaml".into(), names)));
        case.having("/p.yaml", PathKind::File)
            .having("/bin", PathKind::Directory)
            .having("/bin/ecr", PathKind::Program)
    };
    case(&["ecr"]).has(&[]);
    case(&["ecr", "acr"]).has(&["restart! /bin/acr is missing or not executable"]);
    case(&[]).has(&["restart! is not a list of credential providers"]);
    case(&["ecr"]).having("/bin", PathKind::Absent).has(&["restart! /bin/ does not exist"]);
    Case::new("", &flags[..1]).has(&["restart! needs --image-credential-provider-bin-dir"]);
}

#[test]
fn a_reserved_cgroup_counts_only_where_it_is_enforced() {
    let case = |more: &str, controllers: &[&str]| {
        let set = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect();
        let cgroups = [
            ("/", set(&["cpu", "io", "memory"])),
            ("/a-b", set(&["cpu", "memory"])),
            ("/a.slice/a-b.slice", set(controllers)),
        ];
        Case::new(&format!("kubeReservedCgroup: /a-b\nkubeReserved: {{cpu: 1m}}\n{more}"), &[])
            .on(|it| it.cgroups = cgroups.map(|(path, set)| (path.to_owned(), set)).into())
    };
    let enforced = "enforceNodeAllocatable: [pods, kube-reserved]\ncgroupDriver: systemd";
    case("cgroupDriver: systemd", &[]).has(&[]);
    case(&enforced.replace("systemd", "cgroupfs"), &[]).has(&[]);
    case(enforced, &["cpu", "memory"]).has(&[]);
    case(enforced, &["cpu"]).has(&["restart! /a.slice/a-b.slice, which lacks memory"]);
    case(enforced, &[]).has(&["restart! which does not exist"]);
    case(enforced, &[])
        .with(|it| it.host.facts.preparations = [Preparation::Cgroups].into())
        .has(&["restart ExecStartPre may fix that"]);
}

#[test]
fn a_checkpoint_must_match_the_policy_and_its_cpus() {
    let case = |fields: &str, policy: &str, shared: &str, taken: &str| {
        let checkpoint = Checkpoint {
            policy: Some(policy.to_owned()),
            shared_cpus: shared.into(),
            taken_cpus: taken.into(),
            ..Checkpoint::default()
        };
        Case::new(fields, &[]).on(|it| drop(it.checkpoints.insert(CPU_STATE.into(), checkpoint)))
    };
    let first = "cpuManagerPolicy: static\nreservedSystemCPUs: '0'\n";
    let amount = "cpuManagerPolicy: static\nkubeReserved: {cpu: 1100m}\n";
    let strict = |fields| format!("{fields}cpuManagerPolicyOptions: {{strict-cpu-reservation: 'true'}}");
    case("", "none", "", "").has(&[]);
    case("", "static", "0-3", "").has(&["restart! cpuManagerPolicy is none"]);
    case(first, "none", "", "").has(&["restart! was written with the policy none"]);
    case(first, "static", "0,2-3", "1").has(&[]);
    case(first, "static", "1-3", "0").has(&["restart! the reserved CPUs 0 are not all free"]);
    case(first, "static", "0-7", "")
        .has(&["restart! Pods may use 4 of the CPUs 0-3, but were given the CPUs 0-7"]);
    case(&strict(first), "static", "0-3", "").has(&["restart! strictly reserved"]);
    case(&strict(first), "static", "1-3", "").has(&[]);
    case(&strict(amount), "static", "2-3", "").has(&[]);
    case(&strict(amount), "static", "1-3", "").has(&["restart! Pods may use 2 of"]);
    Case::new("", &[]).having(CPU_STATE, PathKind::File).has(&["? cpu_manager_state matches"]);
}

#[test]
fn protected_sysctls_must_be_right_now_and_after_a_boot() {
    let case = || Case::new("protectKernelDefaults: true", &[]);
    case().has(&["boot! config.yaml:3: protectKernelDefaults needs kernel.panic=10, kernel.panic_on_oops=1, vm.overcommit_memory=1,"]);
    let saved =
        || case().with(|it| it.host.facts.saved_sysctls = it.host.facts.machine.clone().unwrap().sysctls);
    saved().has(&[]);
    saved()
        .on(|it| drop(it.sysctls.insert("kernel.panic".into(), "0".into())))
        .has(&["restart! needs kernel.panic=10,"]);
    saved().on(|it| it.sysctls.clear()).has(&["? could not be read"]);
}

#[test]
fn logind_may_allow_less_than_a_shutdown_takes() {
    let case = |fields, limit: &str| {
        let limit = Some(Setting { value: limit.into(), source: "/z.conf".into() });
        Case::new(fields, &[]).on(|it| it.boot.as_mut().unwrap().shutdown_limit = limit)
    };
    case("shutdownGracePeriod: 1m", "30")
        .has(&["boot /z.conf: graceful shutdown is off: it needs 1m, but InhibitDelayMaxSec allows 30s"]);
    let by_priority = "shutdownGracePeriodByPodPriority: [{priority: 0, shutdownGracePeriodSeconds: 40}, {priority: 9, shutdownGracePeriodSeconds: 40}]";
    case(by_priority, "1min").has(&["boot it needs 1m 20s"]);
    for (fields, limit) in
        [("shutdownGracePeriod: 30s", "30"), ("shutdownGracePeriod: 1m", "infinity"), ("", "0")]
    {
        case(fields, limit).has(&[]);
    }
}

#[test]
fn a_likely_mistake_is_reported_and_is_not_fatal() {
    let in_range = |fields| {
        Case::new(fields, &[]).with(|it| it.info.pod_cidrs = vec!["fd00::/120".into(), "10.0.0.0/25".into()])
    };
    in_range("maxPods: 125").has(&[]);
    in_range("maxPods: 126").has(&["restart (/25) has only 125 addresses"]);
    Case::new("clusterDNS: [10.96.0.10, 169.254.20.10, 10.96.0.11]", &[]).has(&["restart names 10.96.0.11,"]);
    let off = "streamingConnectionIdleTimeout: 0s\nimageMaximumGCAge: 0s\n";
    Case::new(off, &[])
        .has(&["restart config.yaml:3: for streamingConnectionIdleTimeout, 0s means the default of 4h0m0s"]);
    Case::new(off, &["--streaming-connection-idle-timeout=0", "--max-pods=9"]).has(&[
        "upgrade /etc/default/kubelet: deprecated flags: --max-pods, --streaming-connection-idle-timeout",
    ]);
    let skipped = ["/d/10-a.yaml", "/d/10-a.conf.bak", "/d/README", "/d/20-b"].map(str::to_owned).into();
    Case::new("", &[])
        .on(|it| it.skipped_drop_ins = skipped)
        .has(&["restart /d/10-a.yaml: ", "restart /d/20-b: "]);
}

#[test]
fn migrate_flags_is_suggested_only_for_a_flag_that_it_can_move() {
    let fix = |file: &str| {
        let case = Case::new("", &["--max-pods=9"]).with(|it| {
            let Reading::Seen(next) = &mut it.host.next else { panic!() };
            next.flag_files.insert("--max-pods".into(), file.into());
        });
        case.findings().hazards.remove(0).fix.unwrap()
    };
    assert_eq!(fix("/etc/default/kubelet"), Hint::run("move them to maxPods with", Next::MigrateFlags));
    for unit in ["/lib/systemd/system/kubelet.service", "/etc/systemd/system/kubelet.service.d/10-a.conf"] {
        assert_eq!(fix(unit), "set maxPods in the configuration file, and remove the flags by hand".into());
    }
}

#[test]
fn a_zero_counts_only_if_nothing_overrides_it() {
    let content = Content::of(&format!("{HEADER}imageMinimumGCAge: 1m"));
    let files = vec![HostFile { path: "/d/a.conf".into(), link_target: None, content }];
    let drop_ins = Some(DropIns { dir: "/d".into(), exists: true, files });
    Case::new("imageMinimumGCAge: 0s", &[]).with(|it| it.host.drop_ins = drop_ins).has(&[]);
}

#[test]
fn an_upgrade_names_what_is_refused_and_what_changes() {
    let fatal = |case: Case| case.findings().fatal().map(ToString::to_string).collect::<Vec<_>>().join("\n");
    assert!(
        fatal(Case::new("", &[]).with(|it| it.host.facts.cgroup_version = 1).upgraded(35))
            .contains("cgroup v1")
    );
    assert_eq!(
        fatal(Case::new("failCgroupV1: false", &[]).with(|it| it.host.facts.cgroup_version = 1).upgraded(35)),
        ""
    );
    let aging = || {
        Case::new(
            "featureGates: {SidecarContainers: true}\nmemoryThrottlingFactor: 0.9",
            &["--containerd=/a"],
        )
    };
    assert_eq!(fatal(aging().upgraded(36)), "");
    let found = fatal(aging().upgraded(37));
    assert!(
        found.contains("--containerd in") && found.contains("SidecarContainers was removed in 1.37"),
        "{found}"
    );
    assert!(
        aging().upgraded(37).findings().hazards.iter().any(|it| it.reason.contains("turns throttling on"))
    );
    assert!(
        Case::new("", &[]).upgraded(99).findings().doubts.iter().any(|it| it.contains("checked only as"))
    );
}

#[test]
fn kubelet_1_38_has_other_needs_of_the_machine() {
    let doubts_runtime = |runtime: &str, minor| {
        let case = Case::new("", &[]).with(|it| it.info.container_runtime = runtime.to_owned());
        case.upgraded(minor).findings().doubts.iter().any(|doubt| doubt.contains("containerd 1.x"))
    };
    assert!(doubts_runtime("containerd://1.7.27", 38));
    assert!(!doubts_runtime("containerd://1.7.27", 37) && !doubts_runtime("containerd://2.1.4", 38));

    let is_fatal = |version: &str, has_getsubids, count| {
        let mut case = Case::new("", &[]).on(|machine| {
            let inputs = machine.inputs.get_or_insert_default();
            inputs.programs.insert("getsubids".to_owned(), has_getsubids);
            let account = inputs.account.get_or_insert_default();
            account.user_ids = vec![(65536, count)];
            account.group_ids = vec![(65536, count)];
        });
        case.info.kubelet_version = version.to_owned();
        if let crate::record::reading::Reading::Seen(next) = &mut case.host.next {
            next.version = crate::record::reading::Reading::Seen(version.to_owned());
        }
        case.findings().fatal().any(|hazard| hazard.code == crate::finding::Code::KubeletUser)
    };
    assert_eq!(["v1.37.0", "v1.38.0"].map(|version| is_fatal(version, false, 110 << 16)), [true, false]);
    assert_eq!(["v1.37.0", "v1.38.0"].map(|version| is_fatal(version, true, 4_294_901_760)), [false, true]);
}

#[test]
fn what_was_not_read_is_reported_as_not_checked() {
    Case::new("", &[])
        .with(|it| it.host.facts.machine = None)
        .has(&["? the snapshot is from an earlier release"; 3]);
    Case::new("", &[]).on(|it| it.boot = None).has(&["? the effect of a reboot"]);
    Case::new("", &[]).with(|it| it.host.unit = None).has(&["? not a systemd service"]);
    Case::new("", &[])
        .on(|it| it.boot.as_mut().unwrap().starter = None)
        .has(&["boot! systemctl enable kubelet.service"]);
}

#[path = "runtime_tests.rs"]
mod runtime;
