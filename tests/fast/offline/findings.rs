//! Every command reports a finding under the same code, and the settings can accept it.

use serde_json::{Value, json};

use super::HEADER;
use crate::plugin::{Run, Sandbox, project};

const PLAN: &str = "apply -f refs --all --dry-run=client --snapshot fleet.json -o json";
const DIFF: &str = "diff -f refs --snapshot fleet.json";
const SOUND: &str = "kubeReserved: {cpu: 100m}";

/// Where a mistake can be seen on a node that has it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Seen {
    /// It is a mistake only in a reference.
    Nowhere,
    InTheFile,
    InConfigz,
}

/// A code, values that cause it, where a node shows it, and whether it trips the safety gate `harmful`.
const CASES: [(&str, &str, Seen, bool); 22] = [
    ("invalid-configuration", "imageGCHighThresholdPercent: 200", Seen::InTheFile, false),
    ("ignored-setting", "maxPod: 50", Seen::InTheFile, false),
    ("octal-number", "maxPods: 050", Seen::InTheFile, true),
    ("blank-value", "kubeReserved:", Seen::Nowhere, true),
    ("zero-means-default", "maxPods: 0", Seen::InTheFile, false),
    ("wrong-unit", "systemReserved: {memory: 512m}", Seen::InConfigz, true),
    ("no-memory-eviction", "evictionHard: {nodefs.available: 1%}", Seen::InConfigz, true),
    ("no-disk-eviction", "evictionHard: {memory.available: 100Mi}", Seen::InConfigz, true),
    (
        "no-image-disk-eviction",
        "evictionHard: {memory.available: 100Mi, nodefs.available: 10%, nodefs.inodesFree: 5%}",
        Seen::InConfigz,
        false,
    ),
    (
        "soft-threshold-unused",
        "evictionSoft: {memory.available: 50Mi}\nevictionSoftGracePeriod: {memory.available: 1m}",
        Seen::InConfigz,
        false,
    ),
    ("dns-server-dropped", "clusterDNS: [not-an-ip]", Seen::InConfigz, true),
    ("unusable-dns", "clusterDNS: [10.96.0.10, 255.255.255.255]", Seen::InConfigz, true),
    ("unusable-dns", "clusterDNS: [10.96.0.10, 'ff02::fb']", Seen::InConfigz, true),
    ("unusable-dns", "clusterDomain: cluster..local", Seen::InConfigz, true),
    ("max-open-files-low", "maxOpenFiles: 64", Seen::InConfigz, true),
    ("wrong-unit", "nodeStatusUpdateFrequency: 10ms", Seen::InConfigz, true),
    ("pod-pids-limit-low", "podPidsLimit: 7", Seen::InConfigz, true),
    // It has a safety gate of its own.
    (
        "slow-heartbeats",
        "nodeLeaseDurationSeconds: 1200\nnodeStatusUpdateFrequency: 5m",
        Seen::InConfigz,
        false,
    ),
    ("unknown-cgroup-driver", "cgroupDriver: Systemd", Seen::InConfigz, false),
    ("anonymous-access", "authentication: {anonymous: {enabled: true}}", Seen::InConfigz, true),
    ("always-allow", "authorization: {mode: AlwaysAllow}", Seen::InConfigz, true),
    ("read-only-port", "readOnlyPort: 10255", Seen::InConfigz, true),
];

/// A snapshot of one node, and a directory of references for it.
struct Fleet {
    sandbox: Sandbox,
    snapshot: Value,
}

impl Fleet {
    /// The node has these values in its file. It also runs with them, unless no kubelet can.
    fn running(values: &str) -> Self {
        let sandbox = Sandbox::new();
        let file = |values: &str| {
            let driver = if values.contains("cgroupDriver") { "" } else { "cgroupDriver: systemd\n" };
            format!("{HEADER}{driver}{values}\n")
        };
        let render = |values: &&str| {
            sandbox.write("config.yaml", file(values));
            let run = sandbox.run(&["render", "--config=config.yaml", "--kubelet-version=1.34"]);
            (!run.stdout.is_empty()).then(|| run.json())
        };
        let mut snapshot: Value = serde_json::from_slice(
            &std::fs::read(project("tests/fixtures/snapshot/three-nodes.json")).unwrap(),
        )
        .unwrap();
        let mut node = snapshot["nodes"][0].take();
        let active = [values, ""].iter().find_map(render).unwrap();
        node["active"] = json!({"seen": active});
        node["workloads"]["waitingStaticPods"] = json!({"seen": []});
        node["host"]["seen"]["config"]["content"]["present"]["bytes"]["text"] = file(values).into();
        snapshot["nodes"] = json!([node]);
        let fleet = Self { sandbox, snapshot };
        fleet.wanting("enableServer: true").accepting("");
        fleet
    }

    fn wanting(&self, values: &str) -> &Self {
        self.sandbox.write("refs/worker-large.yaml", format!("{values}\n"));
        self
    }

    fn accepting(&self, entries: &str) -> &Self {
        self.sandbox
            .write("refs/kubeletcfg.yaml", format!("classLabel: example.com/class\naccept: [{entries}]\n"));
        self
    }

    fn run(&self, line: &str) -> Run {
        self.sandbox
            .write("fleet.json", self.snapshot.to_string())
            .run(&Vec::from_iter(line.split_whitespace()))
    }

    #[track_caller]
    fn trips_harmful(&self, flags: &str) -> bool {
        self.run(&format!("{PLAN} {flags}")).json()["nodes"][0]["gates"]
            .as_array()
            .unwrap()
            .contains(&json!("harmful"))
    }
}

fn names(run: &Run, code: &str) -> bool {
    [format!("[{code}]"), format!("\"code\": \"{code}\"")].iter().any(|it| run.to_string().contains(it))
}

#[test]
fn lint_and_a_plan_report_a_mistake_in_a_reference_under_one_code() {
    let fleet = Fleet::running(SOUND);
    for (code, values, _, is_harmful) in CASES {
        let lint = fleet.wanting(values).run("lint -f refs -o json");
        assert!(names(&lint, code), "{code}\n{lint}");
        let plan = fleet.run(PLAN.trim_end_matches("-o json"));
        assert_eq!(plan.to_string().matches(&format!("[{code}]")).count(), 1, "{code}\n{plan}");
        assert_eq!(plan.stdout.contains("--allow harmful"), is_harmful, "{code}\n{plan}");
    }
}

#[test]
fn diff_reports_a_mistake_on_a_node_although_the_reference_leaves_the_field_free() {
    for (code, values, seen, _) in CASES.into_iter().filter(|case| case.2 > Seen::Nowhere) {
        let fleet = Fleet::running(values);
        let (whole, active) = (fleet.run(DIFF), fleet.run(&format!("{DIFF} --active-only -o json")));
        assert!(names(&whole, code), "{code}\n{whole}");
        assert_eq!(names(&active, code), seen == Seen::InConfigz, "{code}\n{active}");
    }
    let sound = Fleet::running(SOUND).run(&format!("{DIFF} -o json"));
    assert_eq!((sound.code, &sound.json()["nodes"][0]["hazards"]), (0, &json!([])), "{sound}");
}

#[test]
fn every_finding_in_values_has_a_case() {
    // These need a drop-in and a newer kubelet. The tests of lint have them.
    let elsewhere = ["merge-in-drop-in", "unknown-to-plugin"];
    let page = std::fs::read_to_string(project("docs/reference/findings.md")).unwrap();
    let section = page.split("\n## ").find(|section| section.starts_with("Found in the values")).unwrap();
    for code in section.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next()) {
        assert!(CASES.iter().any(|case| case.0 == code) || elsewhere.contains(&code), "{code}");
    }
}

#[test]
fn the_harmful_gate_is_lifted_by_allow_and_by_accept() {
    let fleet = Fleet::running(SOUND);
    for (code, values) in [("pod-pids-limit-low", "podPidsLimit: 7"), ("octal-number", "maxPods: 050")] {
        assert!(fleet.wanting(values).accepting("{code: wrong-unit, reason: another}").trips_harmful(""));
        assert!(!fleet.trips_harmful("--allow harmful"));
        assert!(!fleet.accepting(&format!("{{code: {code}, reason: intended}}")).trips_harmful(""));
        assert!(!names(&fleet.run("lint -f refs"), code));
    }
}

#[test]
fn an_acceptance_covers_only_its_nodes_and_only_until_it_expires() {
    let fleet = Fleet::running(SOUND);
    fleet.wanting("readOnlyPort: 10255");
    for (limit, is_covered) in [
        ("nodes: [node-1]", true),
        ("nodes: [node-2]", false),
        ("nodes: ", false),
        ("selector: kubernetes.io/os=linux", true),
        ("selector: pool=legacy", false),
        ("expires: 2999-01-01", true),
        ("expires: 2020-01-01", false),
    ] {
        fleet.accepting(&format!("{{code: read-only-port, reason: an old agent, {limit}}}"));
        assert_eq!(fleet.trips_harmful(""), !is_covered, "{limit}");
    }
    let lint = fleet.run("lint -f refs");
    assert!(names(&lint, "expired-exception") && names(&lint, "read-only-port"), "{lint}");
}

#[test]
fn a_faulty_acceptance_is_refused_with_its_cause() {
    let fleet = Fleet::running(SOUND);
    for (entry, cause) in [
        ("{reason: r}", "names no finding"),
        ("{code: wrong-unit}", "gives no reason"),
        ("{code: wrong-units, reason: r}", "did you mean `wrong-unit`?"),
        ("{code: wrong-unit, reason: r, expires: soon}", "is not a date"),
        ("{code: wrong-unit, reason: r, nodes: [a], selector: b=c}", "both nodes and a selector"),
        ("{code: wrong-unit, reason: r, node: a}", "nodes"),
    ] {
        let run = fleet.accepting(entry).run(DIFF);
        assert!(run.code == 2 && run.stderr.contains(cause), "{entry}\n{run}");
    }
}

#[test]
fn a_finding_that_the_node_already_has_is_shown_and_blocks_nothing() {
    let fleet = Fleet::running("podPidsLimit: 50");
    let plan = fleet.wanting("maxPods: 60").run(PLAN);
    let hazard = plan.json()["nodes"][0]["plan"]["hazards"][0].take();
    assert_eq!(
        (plan.code, &hazard["code"], &hazard["when"]),
        (0, &json!("pod-pids-limit-low"), &json!("now")),
        "{plan}"
    );
    assert!(fleet.wanting("podPidsLimit: 7").trips_harmful(""));
}

#[test]
fn an_unsettled_fatal_hazard_makes_a_node_unknown_until_it_is_accepted() {
    let mut fleet = Fleet::running(SOUND);
    let boot = &mut fleet.snapshot["nodes"][0]["host"]["seen"]["facts"]["machine"]["boot"];
    boot["swap"] = json!([{"value": "/swap.img", "source": "/etc/fstab:9"}]);
    boot["swapoff"] = json!("/etc/rc.local");
    for (entry, code, status) in
        [("", 2, "unknown"), ("{code: swap-at-boot, reason: rc.local does}", 0, "in_sync")]
    {
        let run = fleet.accepting(entry).run(&format!("{DIFF} -o json"));
        assert_eq!((run.code, &run.json()["nodes"][0]["status"]), (code, &json!(status)), "{run}");
        let text = fleet.run(DIFF);
        assert_eq!(text.stdout.matches("[swap-at-boot]").count(), 1, "{text}");
        let metrics = fleet.run(&format!("{DIFF} -o prometheus")).stdout;
        assert!(metrics.contains(&format!("class=\"worker-large\",status=\"{status}\"}} 1")), "{metrics}");
        assert_eq!(
            metrics.contains("code=\"swap-at-boot\",severity=\"fatal\"} 1"),
            entry.is_empty(),
            "{metrics}"
        );
    }
}

#[test]
fn explain_describes_a_code() {
    let explain = |words: &[&str]| Sandbox::new().run(&[&["explain"], words].concat());
    let finding = explain(&["wrong-unit", "-o", "json"]).json()["finding"].take();
    assert_eq!((&finding["severity"], &finding["needs"]), (&json!("harmful"), &json!("values")));
    assert!(explain(&["wrong-unit"]).stdout.contains("An amount probably has the wrong unit."));

    let both = explain(&["read-only-port"]);
    assert!(both.stdout.contains("Finding:") && both.stdout.contains("Field:"), "it is a flag too:\n{both}");
    let typo = explain(&["wrong-unti"]);
    assert!(typo.code == 2 && typo.stderr.contains("did you mean wrong-unit?"), "{typo}");
}

#[test]
fn the_harmful_gate_stops_what_gets_worse_and_lets_a_partial_fix_pass() {
    let memory = "evictionHard: {memory.available: 100Mi}";
    let others = "imagefs.available: 15%, imagefs.inodesFree: 5%, nodefs.inodesFree: 5%";
    for (running, wanted, trips) in [
        (memory, "evictionHard: {memory.available: 100Mi, nodefs.available: 10%}", false),
        ("podPidsLimit: 90", "podPidsLimit: 95", false),
        ("podPidsLimit: 90", "podPidsLimit: 7", true),
        (SOUND, &format!("evictionHard: {{memory.available: 100Mi, nodefs.available: 0%, {others}}}"), true),
        (SOUND, &format!("evictionHard: {{memory.available: 0.0%, nodefs.available: 10%, {others}}}"), true),
        ("clusterDNS: [10.96.0.10]", "clusterDNS: []", true),
        ("clusterDNS: [10.96.0.10]", "clusterDNS: [0.0.0.0]", true),
        ("clusterDNS: [10.96.0.10]", "clusterDNS: [127.0.0.1]", true),
        ("clusterDNS: [10.96.0.10]", "clusterDNS: [169.254.20.10]", false),
        ("clusterDNS: [10.96.0.10]\nclusterDomain: cluster.local", "clusterDomain: ''", true),
        (SOUND, "systemReserved: {pid: '4194300'}", true),
        (SOUND, "systemReserved: {pid: '1000'}", false),
        (SOUND, "containerLogMaxSize: '0'", true),
        (SOUND, "containerLogMaxSize: '50'", true),
        (SOUND, "containerLogMaxSize: 512Ki", false),
        (SOUND, "systemReserved: {memory: 512Ki}", true),
        (SOUND, "runtimeRequestTimeout: 2ms", true),
    ] {
        assert_eq!(Fleet::running(running).wanting(wanted).trips_harmful(""), trips, "{running} to {wanted}");
    }
}

#[test]
fn accepting_slow_heartbeats_lifts_their_gate_and_turning_off_tokens_has_one() {
    let fleet = Fleet::running(SOUND);
    let is_refused = || fleet.run(PLAN).json()["nodes"][0]["gates"].to_string().contains("channel-risk");
    fleet.wanting("nodeLeaseDurationSeconds: 1200\nnodeStatusUpdateFrequency: 5m");
    assert!(is_refused());
    fleet.accepting("{code: slow-heartbeats, reason: a longer grace period}");
    assert!(!is_refused());
    fleet.wanting("authentication: {webhook: {enabled: false}}");
    assert!(is_refused());
}

#[test]
fn init_names_what_it_would_make_the_desired_state() {
    assert!(names(
        &Fleet::running("readOnlyPort: 10255").run("init -f new --snapshot fleet.json"),
        "read-only-port"
    ));
}

#[test]
fn flags_for_k3s_keep_the_merged_default_thresholds() {
    let fleet = Fleet::running(SOUND);
    fleet.wanting("mergeDefaultEvictionSettings: true\nevictionHard: {memory.available: 200Mi}");
    let run = fleet.run("export -f refs/worker-large.yaml --format k3s");
    assert!(run.stdout.contains("nodefs.available<10%"), "{run}");
}

#[test]
fn a_header_that_yaml_misreads_is_still_a_secret() {
    let sandbox = Sandbox::new();
    for header in ["\nAuthorization: [s3cr3t]", " {Authorization Bearer s3cr3t}", "\n  X:Bearer s3cr3t:"] {
        sandbox.write("a.yaml", format!("{HEADER}staticPodURLHeader:{header}\n"));
        for line in ["lint -f a.yaml", "lint -f a.yaml -o json", "render --config a.yaml"] {
            let run = sandbox.run(&Vec::from_iter(line.split(' ')));
            assert!(!run.to_string().contains("s3cr3t"), "{run}");
        }
    }
}

#[test]
fn a_change_that_brings_in_an_unsettled_hazard_is_refused() {
    let mut fleet = Fleet::running("failSwapOn: false");
    let boot = &mut fleet.snapshot["nodes"][0]["host"]["seen"]["facts"]["machine"]["boot"];
    boot["swap"] = json!([{"value": "/swap.img", "source": "/etc/fstab:9"}]);
    boot["swapoff"] = json!("/etc/rc.local");
    assert_eq!(
        fleet.wanting("failSwapOn: true").run(PLAN).json()["nodes"][0]["gates"],
        json!(["fatal-at-boot"])
    );
}

#[test]
fn a_minimum_reclaim_that_no_eviction_reaches_is_harmful() {
    let fleet = Fleet::running(SOUND);
    for (reclaim, is_harmful) in [
        ("memory.available: 500Gi", true),
        ("nodefs.available: 500Ti", true),
        ("imagefs.available: 90%", true),
        ("nodefs.inodesFree: 100%", true),
        ("memory.available: 500Mi, nodefs.available: 5%, imagefs.available: 2Gi", false),
        ("pid.available: 100%", false),
    ] {
        let plan = fleet.wanting(&format!("evictionMinimumReclaim: {{{reclaim}}}")).run(PLAN);
        assert_eq!(names(&plan, "reclaim-above-capacity"), is_harmful, "{reclaim}\n{plan}");
        assert_eq!(fleet.trips_harmful(""), is_harmful, "{reclaim}\n{plan}");
    }
}

#[test]
fn short_periods_and_domains_that_are_meant_are_no_finding() {
    let meant =
        "cpuCFSQuotaPeriod: 100ms\nimageMinimumGCAge: 1ms\nsyncFrequency: 1s\nclusterDomain: K8s-1.example.";
    let lint = Fleet::running(SOUND).wanting(meant).run("lint -f refs -o json");
    assert!(lint.code == 0 && !names(&lint, "wrong-unit") && !names(&lint, "unusable-dns"), "{lint}");
}

#[test]
fn a_plan_shows_a_threshold_of_zero_as_it_is_written() {
    let plan = Fleet::running(SOUND).wanting("evictionHard: {nodefs.available: 0%}").run(PLAN);
    let fields = plan.json()["nodes"][0]["plan"]["fields"].take();
    let change = json!({"path": "evictionHard[nodefs.available]", "from": "10%", "to": "0%"});
    assert!(fields.as_array().unwrap().contains(&change), "{plan}");
}
