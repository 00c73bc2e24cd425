//! `diff --like SNAPSHOT`, between two snapshots.

use serde_json::{Value, json};

use super::snapshot::{fleet, run};
use crate::plugin::{Run, Sandbox, project};

const DIFF: &str = "diff --like then.json --snapshot fleet.json --class-label class";

/// `then.json` has the nodes of [`fleet`]. `fleet.json` has the nodes that replaced them, named `new-...`.
fn replaced(then: impl FnOnce(&mut [Value]), now: impl FnOnce(&mut [Value])) -> Sandbox {
    let earlier = std::fs::read(fleet(then).path().join("fleet.json")).unwrap();
    let sandbox = fleet(|nodes| {
        for node in nodes.iter_mut() {
            node["info"]["name"] = json!(format!("new-{}", node["info"]["name"].as_str().unwrap()));
        }
        now(nodes);
    });
    sandbox.write("then.json", earlier);
    sandbox
}

fn set(node: &mut Value, field: &str, value: Value) {
    node["active"]["seen"][field] = value;
}

/// For each node, `PATH: DESIRED` for each field that differs.
fn drift(run: &Run) -> Value {
    let row = |row: &Value| format!("{}: {}", row["path"].as_str().unwrap(), row["desired"]);
    let rows = |node: &Value| Vec::from_iter(node["fields"].as_array().unwrap().iter().map(row)).join(", ");
    run.json()["nodes"].as_array().unwrap().iter().map(rows).collect()
}

fn active_only(sandbox: &Sandbox) -> Run {
    run(sandbox, &format!("{DIFF} --active-only -o json"))
}

#[track_caller]
fn says(run: &Run, words: &str) {
    assert!(run.to_string().contains(words), "{words:?} is not in:\n{run}");
}

#[test]
fn a_new_image_is_compared_by_class_without_what_is_particular_to_a_node() {
    let particular = |nodes: &mut [Value], network: u8| {
        for (number, node) in nodes.iter_mut().enumerate() {
            let address = format!("10.{network}.0.{number}");
            node["info"]["addresses"] = json!([{"type": "InternalIP", "address": address}]);
            set(node, "providerID", json!(format!("aws:///i-{network}{number}")));
            set(node, "healthzBindAddress", json!(address));
            set(node, "staticPodURLHeader", json!({"Authorization": [format!("hunter{network}")]}));
        }
        set(&mut nodes[0], "maxPods", json!(30));
    };
    let sandbox = replaced(
        |nodes| particular(nodes, 1),
        |nodes| {
            particular(nodes, 2);
            set(&mut nodes[1], "maxPods", json!(30));
            set(&mut nodes[2], "healthzBindAddress", json!("10.2.0.1"));
            nodes[3]["active"]["seen"]["kubeReserved"]["memory"] = json!("0.25Gi");
            nodes[4]["info"]["osImage"] = json!("Other OS");
        },
    );
    let run = active_only(&sandbox);
    let address = r#"healthzBindAddress: "<the node's address>""#;
    assert_eq!((run.code, drift(&run)), (1, json!(["", "maxPods: 60", address, "", "", ""])), "{run}");
    says(&run, "the OS image is Other OS, and was ");
    says(&run, "staticPodURLHeader is masked in the snapshot");
    assert!(!run.to_string().contains("hunter"), "{run}");
    let narrowed = self::run(&sandbox, &format!("{DIFF} --active-only -o name --field maxPods"));
    assert_eq!(narrowed.stdout, "node/new-web-1\n");
}

#[test]
fn a_changed_default_is_drift_and_a_field_of_only_one_version_is_drift_only_if_it_is_set() {
    let running = |version: &str, values: &str| {
        let sandbox = Sandbox::new();
        sandbox.write(
            "c.yaml",
            format!("apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n{values}"),
        );
        let active = run(&sandbox, &format!("render --config=c.yaml --kubelet-version={version}")).json();
        let version = json!(format!("v{version}.1"));
        move |node: &mut Value| {
            node["info"]["kubeletVersion"] = version.clone();
            node["active"]["seen"] = active.clone();
        }
    };
    let [oldest, older, newer] = ["1.30", "1.34", "1.35"].map(|version| running(version, ""));
    let kills_one = running("1.34", "singleProcessOOMKill: true");

    let upgraded =
        active_only(&replaced(|all| all.iter_mut().for_each(&older), |all| all.iter_mut().for_each(&newer)));
    assert!(drift(&upgraded)[0].as_str().unwrap().contains("failCgroupV1: false"), "{upgraded}");
    says(&upgraded, "the default of failCgroupV1 is false in kubelet 1.34, and true in kubelet 1.35");
    says(&upgraded, "the kubelet is v1.35.1, and was v1.34.1 in the snapshot");

    let mixed = |nodes: &mut [Value]| {
        nodes.iter_mut().for_each(&older);
        kills_one(&mut nodes[0]);
    };
    let added = active_only(&replaced(|all| all.iter_mut().for_each(&oldest), mixed));
    assert_eq!(drift(&added), json!(["singleProcessOOMKill: null", "", "", "", "", ""]), "{added}");
    says(&added, "kubelet 1.30 did not have failCgroupV1, which is at its default, false");
    let removed = active_only(&replaced(mixed, |all| all.iter_mut().for_each(&oldest)));
    assert_eq!(drift(&removed), json!(["singleProcessOOMKill: true", "", "", "", "", ""]), "{removed}");
    says(&removed, "kubelet 1.30 does not have failCgroupV1, which was at its default, false");
}

#[test]
fn a_class_that_was_not_uniform_gives_its_most_common_value_and_a_surviving_node_its_own() {
    let uneven = |nodes: &mut [Value]| {
        set(&mut nodes[1], "maxPods", json!(30));
        nodes[1..3].iter_mut().for_each(|node| set(node, "podPidsLimit", json!(999)));
        nodes[5]["active"] = json!({"unknown": "the kubelet does not answer"});
    };
    let sandbox = replaced(uneven, |nodes| {
        set(&mut nodes[1], "maxPods", json!(30));
        set(&mut nodes[2], "podPidsLimit", json!(999));
        set(&mut nodes[3], "podPidsLimit", json!(500));
    });
    let run = active_only(&sandbox);
    assert_eq!(drift(&run), json!(["", "maxPods: 60", "", "podPidsLimit: 999", "", ""]), "{run}");
    says(&run, "in the snapshot, maxPods was 60 on only 3 of 4 such nodes");
    says(&run, "no running values for 1 of this class's nodes");
    let itself =
        self::run(&sandbox, "diff --like then.json --snapshot then.json --active-only --max-unknown 1");
    assert_eq!(itself.code, 0, "{itself}");
}

#[test]
fn each_size_is_compared_with_its_own_and_a_new_size_only_in_what_does_not_follow_size() {
    let sized = |node: &mut Value, cpus: u32, memory: &str, reserved: &str| {
        node["info"]["capacity"] = json!({"cpu": cpus.to_string(), "memory": memory});
        node["active"]["seen"]["kubeReserved"]["memory"] = json!(reserved);
    };
    let sandbox = replaced(
        |nodes| sized(&mut nodes[1], 32, "128Gi", "9Gi"),
        |nodes| {
            sized(&mut nodes[2], 32, "126Gi", "9Gi");
            sized(&mut nodes[3], 32, "128Gi", "256Mi");
            sized(&mut nodes[4], 64, "256Gi", "12Gi");
            set(&mut nodes[4], "maxPods", json!(30));
        },
    );
    let run = active_only(&sandbox);
    assert_eq!(
        drift(&run),
        json!(["", "", "", r#"kubeReserved[memory]: "9Gi""#, "maxPods: 60", ""]),
        "{run}"
    );
    assert_eq!(run.json()["nodes"][4]["excepted"][0]["path"], "kubeReserved[memory]");
    says(&run, "so the nearest size is used: cpu 32, memory 128.0Gi");
}

#[test]
fn a_class_on_one_side_only_is_named() {
    let sandbox = replaced(|_| {}, |nodes| nodes[0]["info"]["labels"]["class"] = json!("gpu"));
    let run = active_only(&sandbox);
    let report = run.json();
    assert_eq!((run.code, &report["nodes"][0]["status"]), (2, &json!("skipped")), "{run}");
    assert_eq!(report["nodes"][0]["reason"], "the snapshot has no node of class gpu");
    assert_eq!(report["like"]["missingClasses"], json!(["db"]));
    says(&run, "these classes of the snapshot have no node now: db");
    let chosen = self::run(&sandbox, &format!("{DIFF} --class web"));
    assert!(chosen.code == 0 && chosen.stderr.is_empty(), "{chosen}");
}

#[test]
fn without_classes_a_selector_chooses_the_nodes_on_both_sides() {
    let small = |nodes: &mut [Value]| set(&mut nodes[0], "maxPods", json!(30));
    let sandbox = replaced(small, small);
    let code = |choice| {
        run(&sandbox, &format!("diff --like then.json --snapshot fleet.json --active-only {choice}")).code
    };
    assert_eq!((code("-l class=db"), code("new-db-1")), (0, 1));
}

#[test]
fn every_form_shows_the_difference_and_the_patch_undoes_it() {
    let sandbox = replaced(
        |_| {},
        |nodes| {
            set(&mut nodes[1], "podPidsLimit", json!(999));
            let file = &mut nodes[1]["host"]["seen"]["config"]["content"]["present"];
            file["sha256"] = json!("0".repeat(64));
            let text = &mut file["bytes"]["text"];
            *text = json!(text.as_str().unwrap().replace("podPidsLimit: 4096", "podPidsLimit: 999"));
        },
    );
    for (form, words) in [
        ("", "compared with then.json (admin@kubernetes at"),
        ("", "/var/lib/kubelet/config.yaml:"),
        ("-u", "-podPidsLimit: 999\n+podPidsLimit: 4096\n"),
        ("-o yaml", "path: podPidsLimit"),
        ("-o wide", "drift_detected"),
        ("-o name", "node/new-web-1\n"),
        ("-o markdown", "| `podPidsLimit` | `4096` | `999` | `999` |"),
        ("-o prometheus", "podPidsLimit"),
    ] {
        let run = run(&sandbox, &format!("{DIFF} {form}"));
        assert!(run.code == 1 && run.stdout.contains(words), "{form}: {words:?} is not in:\n{run}");
    }
}

#[test]
fn a_snapshot_of_any_release_or_cluster_opens() {
    let sandbox = fleet(|_| {});
    for name in ["released/710f8cd/snapshot.json", "released/fd11376/snapshot.json", "snapshot/v1.json"] {
        sandbox.write("old.json", std::fs::read(project(&format!("tests/fixtures/{name}"))).unwrap());
        let itself = run(&sandbox, "diff --like old.json --snapshot old.json --active-only -o json");
        assert!(itself.json()["summary"]["inSync"] != 0 && itself.code != 1, "{name}\n{itself}");
    }
    // The setting `cluster` and suggested commands are about the nodes, not about what they are compared with.
    let mut staging: Value =
        serde_json::from_slice(&std::fs::read(sandbox.path().join("fleet.json")).unwrap()).unwrap();
    let cluster = std::mem::replace(&mut staging["clusterNames"], json!(["staging"]));
    staging["context"] = json!("staging");
    sandbox
        .write("then.json", staging.to_string())
        .write("kubeletcfg.yaml", format!("cluster: {}", cluster[0]));
    let run = run(&sandbox, DIFF);
    assert!(run.code == 0 && !run.stdout.contains("--context staging"), "{run}");
}

#[test]
fn bad_input_names_its_cause() {
    let sandbox =
        replaced(|all| all.iter_mut().for_each(|it| it["active"] = json!({"unknown": "-"})), |_| {});
    sandbox.write("web-1", "").write("cut.json", r#"{"apiVersion": "kubeletcfg/v1", "kind": "Snapshot""#);
    for (like, cause) in [
        ("web-1", "write ./web-1 or node/web-1"),
        ("node/web-1", "there is no node web-1"),
        ("gone.json", "could not read gone.json"),
        ("cut.json", "cut.json is not a complete snapshot"),
        ("refs/db.yaml", "is not a snapshot"),
        ("then.json", "does not have the running configuration of any node"),
        ("fleet.json --field maxpods", "did you mean maxPods"),
        ("fleet.json --field providerID", "particular to one node"),
    ] {
        let run = run(&sandbox, &format!("diff --snapshot fleet.json --like {like}"));
        assert!(run.code == 2 && run.stdout.is_empty() && run.stderr.contains(cause), "{like}\n{run}");
    }
    says(&run(&sandbox, "diff --snapshot - --like -"), "cannot both read stdin");
}
