//! An apply from an installer's file with layers over it.

use serde_json::json;

use crate::stand_in::Lab;

#[test]
fn only_named_entries_are_written_and_no_secret_is_stored() {
    let lab = Lab::with_nodes(1);
    let node = &lab.nodes[0];
    node.set("kubeReserved: {cpu: 50m}\npodPidsLimit: 500").restart();
    let variables =
        "kube_memory_reserved: 256Mi\nkubelet_pod_pids_limit: '{{ pids }}'\nvault_password: s3cr3t\n";
    let settings =
        "base: all.yml\nlayers:\n- compute:\n    evictionHard[memory.available]: string(cpu * 50) + 'Mi'\n";
    lab.write("all.yml", variables).write("kubeletcfg.yaml", settings);

    let apply = lab.run(format!("apply {node} --yes --soak 0s -o json -v"));
    apply.ended(0, "applied");
    let active = node.configz();
    assert_eq!(active["kubeReserved"], json!({"cpu": "50m", "memory": "256Mi"}));
    assert_eq!(active["podPidsLimit"], 500);
    let thresholds = &active["evictionHard"];
    assert_eq!([&thresholds["memory.available"], &thresholds["nodefs.available"]], ["200Mi", "10%"]);

    let show = lab.run(format!("show {node} --field evictionHard[memory.available],kubeReserved[memory]"));
    let layers: Vec<_> =
        show.stdout.lines().filter_map(|line| line.rsplit_once("   ")).map(|it| it.1).collect();
    assert!(layers.ends_with(&["DESIRED BY", "kubeletcfg.yaml:4 (computed)", "all.yml:1"]), "{show}");
    let history = lab.run(format!("history {node} -o json"));
    assert!(!format!("{apply}{show}{history}{}", node.config()).contains("s3cr3t"));
}
