//! Installers' files and layers, from the command line.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::plugin::{Run, Sandbox, project};

const DIFF: &str = "diff --snapshot fleet.snapshot";

/// Copies of a recorded node that runs `maxPods: 150` and `kubeReserved: {cpu: 100m, memory: 512Mi}`, each with
/// these CPUs, this memory and these labels.
fn fleet(nodes: &[(u8, &str, Value)]) -> Sandbox {
    let mut snapshot: Value =
        serde_json::from_slice(&std::fs::read(project("tests/fixtures/snapshot/three-nodes.json")).unwrap())
            .unwrap();
    let node = |(number, (cpus, memory, labels)): (usize, &(u8, &str, Value))| {
        let mut node = snapshot["nodes"][0].clone();
        node["info"]["name"] = format!("n{number}").into();
        node["info"]["labels"] = labels.clone();
        node["info"]["capacity"] =
            json!({"cpu": cpus.to_string(), "memory": memory, "ephemeral-storage": "100Gi", "pods": "150"});
        node
    };
    snapshot["nodes"] = nodes.iter().enumerate().map(node).collect();
    let sandbox = Sandbox::new();
    sandbox.write("fleet.snapshot", snapshot.to_string());
    sandbox
}

fn three_sizes() -> Sandbox {
    fleet(&[(2, "8Gi", json!({})), (2, "8Gi", json!({"gpu": "true"})), (8, "32Gi", json!({}))])
}

fn run(sandbox: &Sandbox, args: &str) -> Run {
    sandbox.run(&args.split(' ').collect::<Vec<_>>())
}

/// For each node, its status and what it should have where it differs.
fn wanted(run: &Run) -> Value {
    let node = |node: &Value| {
        let rows = node["fields"].as_array().unwrap().iter();
        let rows = rows.map(|row| (row["path"].as_str().unwrap(), row["desired"].clone()));
        json!([node["status"], rows.collect::<Value>()])
    };
    run.json()["nodes"].as_array().unwrap().iter().map(node).collect()
}

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(project("tests/fixtures/installers").join(name)).unwrap()
}

#[test]
fn groups_are_classes_under_the_installers_label() {
    let group = |name: &str| (2, "8Gi", json!({"alpha.eksctl.io/nodegroup-name": name}));
    let sandbox = fleet(&[group("web"), group("system"), group("spare"), group("gone")]);
    sandbox.write("cluster.yaml", fixture("eksctl.yaml"));
    let alone = run(&sandbox, &format!("{DIFF} -f cluster.yaml"));
    assert_snapshot!(alone, @r#"
    Snapshot of admin@kubernetes at 2026-12-26T11:01:53Z, references from cluster.yaml, match named

    system: 1 of 1 node drifted (n1)
      FIELD          DESIRED   DISK   ACTIVE   CAUSE
      podPidsLimit   2048      4096   4096     /var/lib/kubelet/config.yaml:50

    web: 1 of 1 node drifted (n0)
      FIELD                  DESIRED   DISK    ACTIVE   CAUSE
      kubeReserved[memory]   600Mi     512Mi   512Mi    /var/lib/kubelet/config.yaml:54
      maxPods                27        150     150      /var/lib/kubelet/config.yaml:51

    skipped: n2
      cluster.yaml sets no field for spare

    skipped: n3
      class gone has no reference in cluster.yaml

    4 nodes: 2 drifted, 2 skipped
    --- exit 2
    "#);
    let as_file = wanted(&run(&sandbox, &format!("{DIFF} -f cluster.yaml -o json")));
    assert_eq!(wanted(&run(&sandbox, &format!("{DIFF} -f . -o json"))), as_file);
    sandbox.write("refs/kubeletcfg.yaml", "base: ../cluster.yaml");
    assert_eq!(wanted(&run(&sandbox, &format!("{DIFF} -f refs -o json"))), as_file);
    let export = run(&sandbox, "export -f cluster.yaml --format drop-in --dir out");
    assert!(export.stdout.lines().count() == 3 && export.stderr.contains("spare sets no field"), "{export}");
    sandbox.write("k0s.yaml", fixture("k0s.yaml"));
    assert_snapshot!(run(&sandbox, &format!("{DIFF} -f k0s.yaml")), @"
    --- stderr
    error: k0s.yaml has several groups of nodes: kiosk, rack
    hint: pass --class-label LABEL, where LABEL is a node label that holds the group's name
    --- exit 2
    ");
}

#[test]
fn a_setting_that_cannot_be_honoured_leaves_no_node_in_sync() {
    let sandbox = fleet(&[(2, "8Gi", json!({}))]);
    sandbox.write("all.yml", "kubelet_max_pods: '{{ pods }}'\nkube_cpu_reserved: 100m\n");
    assert_snapshot!(run(&sandbox, &format!("{DIFF} -f all.yml")), @"
    Snapshot of admin@kubernetes at 2026-12-26T11:01:53Z, references from all.yml, match named

    unknown: n0
      the desired maxPods is not known; see all.yml:1

    1 node: 1 unknown
    --- stderr
    warning: all.yml:1: the value of maxPods is not known: it is a template or an expression, which only the installer can evaluate (set it in a later layer, add an exception for it, or select other fields with --field) [unresolved-value]
    --- exit 2
    ");
    assert_eq!(run(&sandbox, &format!("{DIFF} -f all.yml --field kubeReserved")).code, 0);
    let strict = wanted(&run(&sandbox, &format!("{DIFF} -f all.yml --match all -o json")));
    assert!(strict[0][1].get("podPidsLimit").is_some() && strict[0][1].get("maxPods").is_none(), "{strict}");
    for more in
        ["layers: [compute: {maxPods: 150}]", "exceptions: [{nodes: [n0], field: maxPods, reason: r}]"]
    {
        let run = run(sandbox.write("kubeletcfg.yaml", format!("base: all.yml\n{more}")), DIFF);
        assert!(run.code == 0 && !run.stderr.contains("covers no drift"), "{run}");
    }
}

#[test]
fn no_command_prints_an_installers_secret() {
    let sandbox = fleet(&[(2, "8Gi", json!({}))]);
    let flow =
        "{token: s3cr3t, kubelet-arg: [max-pods=many, 'manifest-url-header=A:s3cr3t'], agent-token: s3cr3t}";
    assert_snapshot!(run(sandbox.write("f.yaml", flow), "lint -f f.yaml"), @r#"
    error[unreadable-file]: invalid value for maxPods: "many" is not an integer
     --> f.yaml:1:31
      |
    1 | ...                   [max-pods=many, 'manifest-**********
      |                        ^^^^^^^^^^^^^

    1 file checked for kubelet 1.37: 1 error, 0 warnings
    --- exit 1
    "#);
    assert_snapshot!(run(sandbox.write("f.yaml", "tls-san: [a]\ntoken: s3cr3t: x\n"), "lint -f f.yaml"), @"
    error[invalid-configuration]: f.yaml:2: invalid YAML: mapping values are not allowed in this context

    1 file checked for kubelet 1.37: 1 error, 0 warnings
    --- exit 1
    ");
    for name in ["k3s.yaml", "talos.yaml", "kubespray.yml", "nodeadm.txt"] {
        sandbox.write("f.yaml", fixture(name));
        let plan = "apply --dry-run=client --snapshot fleet.snapshot -o json";
        for command in ["lint", "export --format drop-in", &format!("{DIFF} -u"), plan] {
            let run = run(&sandbox, &format!("{command} -f f.yaml"));
            assert!(!run.stdout.is_empty() && !run.to_string().contains("s3cr3t"), "{run}");
        }
        assert!(!run(&sandbox, "render --config f.yaml").to_string().contains("s3cr3t"));
    }
}

#[test]
fn what_an_installer_adds_is_not_missed_by_lint() {
    let sandbox = Sandbox::new();
    assert_snapshot!(run(sandbox.write("aks.json", fixture("aks.json")), "lint -f aks.json"), @r#"
    warning[depends-on-installer]: unless AKS adds the missing settings, the static CPU policy needs some CPU to be reserved
     --> aks.json:3:23
      |
    3 |   "cpuManagerPolicy": "static",
      |                       ^^^^^^^^
      |
      = help: set cpu in `kubeReserved` or `systemReserved`, or set `reservedSystemCPUs`

    1 file checked for kubelet 1.37: 0 errors, 1 warning
    --- exit 0
    "#);
    assert_eq!(
        run(sandbox.write("f.yaml", "kubelet-arg: [cpu-manager-policy=static]"), "lint -f f.yaml").code,
        1
    );
}

#[test]
fn a_field_with_many_computed_values_is_one_row() {
    let sandbox = fleet(&[1, 2, 3, 4, 16].map(|cpus| (cpus, "8Gi", json!({}))));
    sandbox.write("kubeletcfg.yaml", "layers: [{compute: {maxPods: 'cpu * 50'}}]");
    assert_snapshot!(run(&sandbox, DIFF), @"
    Snapshot of admin@kubernetes at 2026-12-26T11:01:53Z, references from ., match named

    4 of 5 nodes drifted (n0, n1, n3, n4)
      FIELD     DESIRED   DISK   ACTIVE   CAUSE
      maxPods   50..800   150    150      /var/lib/kubelet/config.yaml:51

    5 nodes: 1 in sync, 4 drifted
    --- exit 1
    ");
}

#[test]
fn layers_size_each_node_and_like_drift_is_shown_once() {
    let sandbox = three_sizes();
    let settings = "\
base: base.yaml
mergeMaps: true
layers:
  - sizing: gke
  - selector: gpu=true
    file: gpu.yaml
  - compute:
      maxPods: 'cpu <= 2 ? 60 : 150'
      systemReserved[memory]: \"string(100 + 2 * maxPods) + 'Mi'\"
";
    sandbox
        .write("kubeletcfg.yaml", settings)
        .write("base.yaml", "eventBurst: 70\nkubeReserved: {pid: '100'}");
    sandbox.write("gpu.yaml", "kubeReserved: {cpu: '1', pid: null}");
    assert_snapshot!(run(&sandbox, DIFF), @"
    Snapshot of admin@kubernetes at 2026-12-26T11:01:53Z, references from ., match named

    2 of 3 nodes drifted (n0, n2)
      FIELD                             DESIRED   DISK      ACTIVE    CAUSE                             ONLY ON
      eventBurst                        70        100       100       not set
      kubeReserved[ephemeral-storage]   41Gi      <unset>   <unset>   /var/lib/kubelet/config.yaml:52
      kubeReserved[pid]                 100       <unset>   <unset>   /var/lib/kubelet/config.yaml:52
      kubeReserved[cpu]                 70m       100m      100m      /var/lib/kubelet/config.yaml:53   n0
      kubeReserved[cpu]                 90m       100m      100m      /var/lib/kubelet/config.yaml:53   n2
      kubeReserved[memory]              1843Mi    512Mi     512Mi     /var/lib/kubelet/config.yaml:54   n0
      kubeReserved[memory]              3645Mi    512Mi     512Mi     /var/lib/kubelet/config.yaml:54   n2
      maxPods                           60        150       150       /var/lib/kubelet/config.yaml:51   n0
      systemReserved[memory]            220Mi     <unset>   <unset>   not set                           n0
      systemReserved[memory]            400Mi     <unset>   <unset>   not set                           n2

    1 of 3 nodes drifted (n1)
      FIELD                             DESIRED   DISK      ACTIVE    CAUSE
      eventBurst                        70        100       100       not set
      kubeReserved[cpu]                 1         100m      100m      /var/lib/kubelet/config.yaml:53
      kubeReserved[ephemeral-storage]   41Gi      <unset>   <unset>   /var/lib/kubelet/config.yaml:52
      kubeReserved[memory]              1843Mi    512Mi     512Mi     /var/lib/kubelet/config.yaml:54
      maxPods                           60        150       150       /var/lib/kubelet/config.yaml:51
      systemReserved[memory]            220Mi     <unset>   <unset>   not set

    3 nodes: 3 drifted
    --- exit 1
    ");
    let markdown = run(&sandbox, &format!("{DIFF} -o markdown")).stdout;
    assert!(markdown.matches("**Drifted**").count() == 2 && markdown.contains(":54` | `n2` |"), "{markdown}");
    assert_snapshot!(run(&sandbox, "lint"), @"
    3 files checked for kubelet 1.37: no problems found
    --- exit 0
    ");
}

#[test]
fn each_computed_value_has_its_canary() {
    let size = |cpus| (cpus, "8Gi", json!({}));
    let sandbox = fleet(&[size(2), size(2), size(2), size(4), size(4)]);
    sandbox.write("kubeletcfg.yaml", "layers: [compute: {eventBurst: 100 + cpu}]");
    let plan =
        run(&sandbox, "apply --dry-run=client --snapshot fleet.snapshot --max-unavailable 5 -o json").json();
    let waves = plan["waves"].as_array().unwrap().iter().filter(|wave| wave["canary"] == true);
    assert_eq!(waves.map(|wave| wave["nodes"].clone()).collect::<Value>(), json!([["n0"], ["n3"]]), "{plan}");
}

#[test]
fn a_map_that_drops_entries_is_refused_until_the_settings_decide() {
    let sandbox = fleet(&[(2, "8Gi", json!({}))]);
    sandbox
        .write("base.yaml", "kubeReserved: {cpu: 100m, memory: 1Gi}")
        .write("a.yaml", "kubeReserved: {memory: 512Mi}");
    let with =
        |more: &str| sandbox.write("kubeletcfg.yaml", format!("defaultClass: a\nbase: base.yaml\n{more}"));
    let refused = run(with(""), DIFF);
    let cause = "a.yaml:1: kubeReserved replaces the map at base.yaml:1, which drops cpu";
    assert!(refused.code == 2 && refused.stderr.contains(cause), "{refused}");
    assert_eq!(run(&sandbox, "lint").code, 1);
    for (setting, code) in [("mergeMaps: false", 1), ("mergeMaps: true", 0)] {
        let run = run(with(setting), DIFF);
        assert_eq!((run.code, run.stderr.as_str()), (code, ""));
    }
}

#[test]
fn a_base_does_not_stand_in_for_classes_that_are_missing() {
    let sandbox = three_sizes();
    sandbox.write("base.yaml", "maxPods: 150");
    for more in ["classLabel: pool", "defaultClass: a"] {
        let run = run(sandbox.write("kubeletcfg.yaml", format!("base: base.yaml\n{more}")), DIFF);
        assert!(run.code == 2 && run.stderr.contains("holds no references"), "{run}");
    }
}

#[test]
fn a_bad_value_names_its_line_and_a_node() {
    let sandbox = three_sizes();
    let cases = [
        "maxPods: cpus * 10",
        "maxPods: 100 / (8 - cpu)",
        "maxPods: 20 - cpu * 5",
        "maxPods: memoryMiB * 0.01",
        "maxPods: \"'many'\"",
        "maxPods: int(labels['pods'])",
        "kubeReserved[memory]: \"string(cpu * 5) + 'Gi'\"",
    ];
    let transcripts = cases.map(|line| {
        sandbox.write("kubeletcfg.yaml", format!("layers:\n- compute:\n    {line}\n"));
        let (diff, lint) = (run(&sandbox, DIFF), run(&sandbox, "lint -o github"));
        assert_eq!((diff.code, diff.stdout.as_str()), (2, ""));
        format!("# {line}\n{}{}", diff.stderr, lint.stdout)
    });
    assert_snapshot!(transcripts.concat(), @r#"
    # maxPods: cpus * 10
    error: the layers cannot be used:
      kubeletcfg.yaml:3: maxPods cannot be computed: there is no variable cpus (use cpu, memoryMiB, diskGiB, maxPods, labels; text needs quotes inside the expression)
    hint: see each problem in context with: kubectl kubeletcfg lint -f .
    ::error file=kubeletcfg.yaml,line=3,col=14,title=unreadable-file::maxPods cannot be computed: there is no variable cpus%0Ause cpu, memoryMiB, diskGiB, maxPods, labels; text needs quotes inside the expression
    1 file checked for kubelet 1.37: 1 error, 0 warnings
    # maxPods: 100 / (8 - cpu)
    error: the layers give no usable reference for n2 (cpu=8, memoryMiB=32768, diskGiB=100, maxPods=150):
      kubeletcfg.yaml:3: maxPods cannot be computed: the expression divides by zero
    hint: fix that line, or use a selector to exclude the node from the layer
    ::error file=kubeletcfg.yaml,line=3,col=14,title=unreadable-file::maxPods cannot be computed: the expression divides by zero (with cpu=8, memoryMiB=16384, diskGiB=20, maxPods=30)
    ::error file=kubeletcfg.yaml,line=3,col=14,title=invalid-configuration::maxPods must be at least 0, not -12 (with cpu=16, memoryMiB=32768, diskGiB=20, maxPods=30)
    1 file checked for kubelet 1.37: 2 errors, 0 warnings
    # maxPods: 20 - cpu * 5
    error: the layers give no usable reference for n2 (cpu=8, memoryMiB=32768, diskGiB=100, maxPods=150):
      kubeletcfg.yaml:3: maxPods must be at least 0, not -20
    hint: fix that line, or use a selector to exclude the node from the layer
    ::warning file=kubeletcfg.yaml,line=3,col=14,title=zero-means-default::for maxPods, 0 means the default of 110 (with cpu=4, memoryMiB=8192, diskGiB=20, maxPods=30)
    ::error file=kubeletcfg.yaml,line=3,col=14,title=invalid-configuration::maxPods must be at least 0, not -20 (with cpu=8, memoryMiB=16384, diskGiB=20, maxPods=30)
    1 file checked for kubelet 1.37: 1 error, 1 warning
    # maxPods: memoryMiB * 0.01
    error: the layers give no usable reference for n0 (cpu=2, memoryMiB=8192, diskGiB=100, maxPods=150):
      kubeletcfg.yaml:3: maxPods cannot be computed: the expression mixes types (CEL does not convert types automatically: use int(), double() or string())
    hint: fix that line, or use a selector to exclude the node from the layer
    ::error file=kubeletcfg.yaml,line=3,col=14,title=unreadable-file::maxPods cannot be computed: the expression mixes types (with cpu=1, memoryMiB=2048, diskGiB=20, maxPods=30)%0ACEL does not convert types automatically: use int(), double() or string()
    1 file checked for kubelet 1.37: 1 error, 0 warnings
    # maxPods: "'many'"
    error: the layers give no usable reference for n0 (cpu=2, memoryMiB=8192, diskGiB=100, maxPods=150):
      kubeletcfg.yaml:3: maxPods must be an integer, not the string "many"
    hint: fix that line, or use a selector to exclude the node from the layer
    ::error file=kubeletcfg.yaml,line=3,col=14,title=invalid-configuration::maxPods must be an integer, not the string "many" (with cpu=1, memoryMiB=2048, diskGiB=20, maxPods=30)
    1 file checked for kubelet 1.37: 1 error, 0 warnings
    # maxPods: int(labels['pods'])
    error: the layers give no usable reference for n0 (cpu=2, memoryMiB=8192, diskGiB=100, maxPods=150):
      kubeletcfg.yaml:3: maxPods cannot be computed: the node has no label pods (check for it with `'pods' in labels`, or give the layer a selector)
    hint: fix that line, or use a selector to exclude the node from the layer
    ::warning file=kubeletcfg.yaml,line=3,col=14,title=fails-on-some-nodes::maxPods cannot be computed: the node has no label pods (with cpu=1, memoryMiB=2048, diskGiB=20, maxPods=30)%0Acheck for it with `'pods' in labels`, or give the layer a selector
    1 file checked for kubelet 1.37: 0 errors, 1 warning
    # kubeReserved[memory]: "string(cpu * 5) + 'Gi'"
    error: the layers give no usable reference for n0 (cpu=2, memoryMiB=8192, diskGiB=100, maxPods=150):
      kubeletcfg.yaml:3: 10340Mi of memory is reserved in total, but the node has only 8Gi
    hint: fix that line, or use a selector to exclude the node from the layer
    ::warning file=kubeletcfg.yaml,line=3,col=27,title=fails-on-some-nodes::5220Mi of memory is reserved in total, but the node has only 2Gi (with cpu=1, memoryMiB=2048, diskGiB=20, maxPods=30)
    1 file checked for kubelet 1.37: 0 errors, 1 warning
    "#);
}

#[test]
fn a_node_of_unknown_size_gets_no_guess() {
    let sandbox = fleet(&[(2, "8Gi", json!({})), (0, "0", json!({}))]);
    sandbox.write("kubeletcfg.yaml", "layers:\n- sizing: aks\n- compute: {maxPods: 60}");
    assert_snapshot!(run(&sandbox, DIFF), @"
    Snapshot of admin@kubernetes at 2026-12-26T11:01:53Z, references from ., match named

    1 of 2 nodes drifted (n0)
      FIELD                  DESIRED   DISK    ACTIVE   CAUSE
      kubeReserved[memory]   2Gi       512Mi   512Mi    /var/lib/kubelet/config.yaml:54
      maxPods                60        150     150      /var/lib/kubelet/config.yaml:51

    skipped: n1
      kubeletcfg.yaml:2: kubeReserved cannot be computed: the node's cpu capacity is not known

    2 nodes: 1 drifted, 1 skipped
    --- stderr
    warning: kubeletcfg.yaml:2: kubeReserved uses the node's current maxPods, so it changes again after maxPods is applied (set maxPods before this value is computed) [computed-too-early]
    --- exit 2
    ");
}

#[test]
fn openshift_sizes_its_own_reservations() {
    let sandbox = fleet(&[(64, "251Gi", json!({}))]);
    sandbox.write("f.yaml", "kind: KubeletConfig\nspec: {autoSizingReserved: true}");
    assert_eq!(
        wanted(&run(&sandbox, &format!("{DIFF} -f f.yaml -o json")))[0][1],
        json!({"systemReserved[cpu]": "820m", "systemReserved[memory]": "10Gi", "systemReserved[ephemeral-storage]": "1Gi"})
    );
}

#[test]
fn an_exception_that_could_go_is_named() {
    let sandbox = three_sizes();
    let exceptions = "\
base: base.yaml
exceptions:
  - {selector: gpu, field: maxPods, reason: in use}
  - {nodes: [n0, n9], field: maxPods, reason: half in use}
  - {selector: gpu=false, field: maxPods, reason: for nobody}
  - {selector: gpu, field: podPidsLimit, reason: mended since}
  - {selector: '!gpu', field: maxPods, reason: over, expires: 2020-01-01}
";
    sandbox.write("kubeletcfg.yaml", exceptions).write("base.yaml", "maxPods: 60\npodPidsLimit: 4096");
    assert_snapshot!(run(&sandbox, DIFF), @"
    Snapshot of admin@kubernetes at 2026-12-26T11:01:53Z, references from ., match named

    1 of 3 nodes drifted (n2)
      FIELD     DESIRED   DISK   ACTIVE   CAUSE
      maxPods   60        150    150      /var/lib/kubelet/config.yaml:51

    excepted: n0: maxPods is 150, not 60 (half in use)
    excepted: n1: maxPods is 150, not 60 (in use)

    3 nodes: 2 in sync, 1 drifted
    --- stderr
    warning: the exception for maxPods on !gpu has expired
    warning: the exception for maxPods on n0, n9 names n9, which is not a node
    warning: the exception for maxPods on gpu=false matches no node
    warning: the exception for podPidsLimit on gpu covers no drift
    --- exit 1
    ");
    let narrowed = run(&sandbox, &format!("{DIFF} n1"));
    assert_eq!((narrowed.code, narrowed.stderr.lines().count()), (0, 1), "{narrowed}");
}

#[test]
fn an_export_for_an_installer_reads_back_as_the_reference() {
    let sandbox = fleet(&[(2, "8Gi", json!({}))]);
    let reference = "maxPods: 0\npodPidsLimit: null\nseccompDefault: true\nlogging: {verbosity: 3}\n\
        evictionHard: {memory.available: 5%}\nkubeReserved: {cpu: '1'}\nclusterDNS: [10.0.0.9, 10.0.0.8]\n";
    sandbox.write("f.yaml", reference);
    let expected = wanted(&run(
        &sandbox,
        &format!(
            "{DIFF} -f f.yaml --field maxPods,podPidsLimit,seccompDefault,logging,clusterDNS,kubeReserved[cpu],evictionHard[memory.available] -o json"
        ),
    ));
    let exports = ["k3s", "rke2", "talos", "nodeadm"].map(|format| {
        let export = run(&sandbox, &format!("export -f f.yaml --format {format}"));
        sandbox.write("out.yaml", &export.stdout);
        let again = wanted(&run(&sandbox, &format!("{DIFF} -f out.yaml -o json")));
        for (path, value) in expected[0][1].as_object().unwrap() {
            assert_eq!(&again[0][1][path], value, "{format}: {path}");
        }
        export.to_string()
    });
    assert_eq!(exports[0], exports[1]);
    assert_snapshot!(exports[1..].join("\n"), @r#"
    kubelet-arg:
    - "max-pods=110"
    - "pod-max-pids=-1"
    - "seccomp-default=true"
    - "v=3"
    - "eviction-hard=memory.available<5%"
    - "kube-reserved=cpu=1"
    - "cluster-dns=10.0.0.9,10.0.0.8"
    --- stderr
    warning: f.yaml:1: for maxPods, 0 means the default of 110 [zero-means-default]
    warning: f.yaml:5: evictionHard turns off the default thresholds that it leaves out: nodefs.available, nodefs.inodesFree (set every signal, or add `mergeDefaultEvictionSettings: true` to the main file) [no-disk-eviction]
    warning: f.yaml:5: evictionHard turns off the default thresholds that it leaves out: imagefs.available, imagefs.inodesFree (set every signal, or add `mergeDefaultEvictionSettings: true` to the main file) [no-image-disk-eviction]
    --- exit 0
    machine:
      kubelet:
        extraConfig:
          maxPods: 110
          podPidsLimit: -1
          logging:
            verbosity: 3
          evictionHard:
            memory.available: 5%
          kubeReserved:
            cpu: "1"
        defaultRuntimeSeccompProfileEnabled: true
        clusterDNS:
        - 10.0.0.9
        - 10.0.0.8
    --- stderr
    warning: f.yaml:1: for maxPods, 0 means the default of 110 [zero-means-default]
    warning: f.yaml:5: evictionHard turns off the default thresholds that it leaves out: nodefs.available, nodefs.inodesFree (set every signal, or add `mergeDefaultEvictionSettings: true` to the main file) [no-disk-eviction]
    warning: f.yaml:5: evictionHard turns off the default thresholds that it leaves out: imagefs.available, imagefs.inodesFree (set every signal, or add `mergeDefaultEvictionSettings: true` to the main file) [no-image-disk-eviction]
    --- exit 0
    apiVersion: node.eks.aws/v1alpha1
    kind: NodeConfig
    spec:
      kubelet:
        config:
          maxPods: 110
          podPidsLimit: -1
          seccompDefault: true
          logging:
            verbosity: 3
          evictionHard:
            memory.available: 5%
          kubeReserved:
            cpu: "1"
          clusterDNS:
          - 10.0.0.9
          - 10.0.0.8
    --- stderr
    warning: f.yaml:1: for maxPods, 0 means the default of 110 [zero-means-default]
    warning: f.yaml:5: evictionHard turns off the default thresholds that it leaves out: nodefs.available, nodefs.inodesFree (set every signal, or add `mergeDefaultEvictionSettings: true` to the main file) [no-disk-eviction]
    warning: f.yaml:5: evictionHard turns off the default thresholds that it leaves out: imagefs.available, imagefs.inodesFree (set every signal, or add `mergeDefaultEvictionSettings: true` to the main file) [no-image-disk-eviction]
    warning: any other entries that the installer sets in evictionHard are kept
    warning: any other entries that the installer sets in kubeReserved are kept
    --- exit 0
    "#);
}

#[test]
fn an_export_says_what_it_leaves_out_and_asks_for_the_size() {
    let sandbox = Sandbox::new();
    sandbox.write("gpu.yaml", "imageMaximumGCAge: 24h\nprotectKernelDefaults: true");
    sandbox.write("kubeletcfg.yaml", "layers:\n- sizing: eks\n- {selector: gpu=true, file: gpu.yaml}");
    let sized = "--capacity cpu=4,pods=58";
    let runs = [
        "k3s".to_owned(),
        format!("k3s {sized}"),
        format!("k3s {sized} --labels gpu=true"),
        format!("talos {sized} --labels gpu=true"),
    ];
    assert_snapshot!(runs.map(|args| run(&sandbox, &format!("export --format {args}")).to_string()).join("\n"), @r#"
    --- stderr
    error: kubeletcfg.yaml:2: kubeReserved cannot be computed: the node's cpu capacity is not known
    hint: give the nodes' size: --capacity cpu=4,memory=16Gi,ephemeral-storage=100Gi,pods=110
    --- exit 2
    kubelet-arg:
    - "kube-reserved=cpu=80m,memory=893Mi,ephemeral-storage=1Gi"
    --- stderr
    warning: the layer for gpu=true is skipped; pass --labels to include it
    --- exit 0
    kubelet-arg:
    - "kube-reserved=cpu=80m,memory=893Mi,ephemeral-storage=1Gi"
    - "protect-kernel-defaults=true"
    --- stderr
    warning: imageMaximumGCAge has no flag and was left out; --format drop-in can set it
    --- exit 0
    machine:
      kubelet:
        extraConfig:
          kubeReserved:
            cpu: 80m
            memory: 893Mi
            ephemeral-storage: 1Gi
          imageMaximumGCAge: 24h
    --- stderr
    warning: Talos sets protectKernelDefaults itself, so it was left out
    --- exit 0
    "#);
}

#[test]
fn a_setting_that_is_not_followed_makes_the_node_unknown_in_every_format() {
    let sandbox = fleet(&[(2, "8Gi", json!({}))]);
    // The node runs 150.
    for pods in [150, 60] {
        sandbox.write("f.yaml", format!("kubelet_max_pods: {pods}\nkubelet_custom_flags: '{{{{ more }}}}'"));
        for format in ["", " -u", " -o wide", " -o json", " -o yaml", " -o markdown"] {
            let run = run(&sandbox, &format!("{DIFF} -f f.yaml{format}"));
            assert!(run.code == 2 && run.to_string().contains("maxPods is not known; see f.yaml:2"), "{run}");
        }
        let metrics = run(&sandbox, &format!("{DIFF} -f f.yaml -o prometheus")).stdout;
        assert!(metrics.lines().any(|line| line.ends_with("status=\"unknown\"} 1")), "{metrics}");
    }
    let plan = run(&sandbox, "apply --dry-run=client --snapshot fleet.snapshot -f f.yaml");
    assert!(plan.stdout.contains("none of the desired values is known; see f.yaml:2"), "{plan}");
    let strict = run(&sandbox, &format!("{DIFF} -f f.yaml --match all"));
    assert!(strict.code == 2 && strict.stderr.contains("f.yaml:2 may set any field"), "{strict}");

    sandbox.write("f.yaml", "kubelet-arg: [config=/etc/kubelet.yaml]").write("pods.yaml", "maxPods: 150");
    let status = |args: &str| wanted(&run(&sandbox, &format!("{DIFF}{args} -o json")))[0][0].clone();
    assert_eq!(status(" -f f.yaml"), "unknown");
    sandbox.write("kubeletcfg.yaml", "base: pods.yaml\nlayers: [file: f.yaml]");
    assert_eq!(status(""), "unknown");
    sandbox.write("kubeletcfg.yaml", "base: f.yaml\nlayers: [file: pods.yaml]");
    assert_eq!(status(""), "in_sync");
}

#[test]
fn every_export_keeps_the_strings_that_need_quotes() {
    let sandbox = Sandbox::new();
    let taints = ["yes", "on", "n", "1_000", "010"]
        .map(|value| json!({"key": format!("k{value}"), "value": value, "effect": "NoSchedule"}));
    let fields = json!({"registerWithTaints": taints, "reservedSystemCPUs": "0", "clusterDomain": "no"});
    sandbox.write("f.json", fields.to_string());
    let as_drop_in = |file: &str| {
        let export = run(&sandbox, &format!("export -f {file} --format drop-in"));
        serde_yaml::from_str::<Value>(&export.stdout).unwrap()
    };
    let expected = as_drop_in("f.json");
    assert!(fields.as_object().unwrap().iter().all(|(key, value)| expected[key] == *value), "{expected}");
    let exports = ["kubeadm-patch", "drop-in", "k3s", "rke2", "talos", "nodeadm"];
    let commands = exports.map(|format| format!("export -f f.json --format {format}"));
    for command in commands {
        sandbox.write("out.yaml", run(&sandbox, &command).stdout);
        assert_eq!(as_drop_in("out.yaml"), expected, "{command}");
    }
    sandbox.write("f.yaml", run(&sandbox, "export -f f.json --format drop-in").stdout);
    let rendered = run(&sandbox, "render --config f.yaml -o yaml");
    assert!(rendered.stdout.contains("clusterDomain: \"no\"\n"), "{rendered}");
}
