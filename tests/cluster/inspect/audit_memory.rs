//! What `audit` says of memory, held against a known load and against real evictions. Sizes are in mebibytes.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::harness::{Lab, Node, eventually};

/// The node's `memory`, without and with `--files`.
fn measure(lab: &Lab) -> [Value; 2] {
    ["audit $NODES -o json", "audit $NODES -o json --files"].map(|command| {
        let run = lab.run(command);
        assert!(run.code <= 1, "{run}");
        let memory = run.json()["nodes"][0]["memory"].take();
        println!("{command}: {memory}");
        memory
    })
}

#[track_caller]
fn needed(memory: &Value) -> u64 {
    memory["neededBytes"].as_u64().unwrap_or_else(|| panic!("no need in {memory}")) >> 20
}

#[test]
fn the_need_follows_a_planted_service_and_not_the_page_cache() {
    const SERVICE: u64 = 500;
    const CACHE: u64 = 600;
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    node.write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--housekeeping-interval=1s\n");
    node.set("systemReserved: {memory: 200Mi}").restart();
    let idle = measure(&lab);

    let _cache = node.fill_page_cache(CACHE);
    let cached = measure(&lab);
    node.plant_service(SERVICE);
    let loaded = measure(&lab);

    for ((idle, cached), loaded) in idle.iter().zip(&cached).zip(&loaded) {
        let seen = format!("idle {idle}\ncached {cached}\nloaded {loaded}");
        assert_eq!(idle["reservedBytes"], 200 << 20, "{seen}");
        assert!(idle["verdict"] != "short" && idle["verdict"] != "unknown", "{seen}");
        assert_eq!(cached["verdict"], idle["verdict"], "{seen}");
        assert!(needed(cached).abs_diff(needed(idle)) <= CACHE / 10, "{seen}");
        assert!(needed(loaded).abs_diff(needed(cached) + SERVICE) <= SERVICE / 10, "{seen}");
        assert_eq!(loaded["verdict"], "short", "{seen}");
    }
}

const PODS: u64 = 3;

/// Starts Pods that request all of the allocatable memory and then use it, but for what their own programs need.
fn fill(lab: &Lab, node: &Node) {
    let allocatable = node.object()["status"]["allocatable"]["memory"].take();
    let share = allocatable.as_str().unwrap().strip_suffix("Mi").unwrap().parse::<u64>().unwrap() / PODS;
    println!("{PODS} Pods of {share}Mi each");
    // The second half comes slowly, since the kubelet looks only every ten seconds and the kernel would act first.
    let program = format!(
        r#"BEGIN {{
            part = "x"; while (length(part) < 1000000) part = part part; part = substr(part, 100)
            for (i = 0; i < {}; i++) {{ held[i] = part i; if (i > {}) system("usleep 300000") }}
            system("echo full; sleep 3600")
        }}"#,
        share - 12,
        share / 2
    );
    for number in 0..PODS {
        lab.pod_with(&format!("filler-{number}"), node, |spec| {
            spec["restartPolicy"] = json!("Never");
            spec["containers"][0]["command"] = json!(["awk", program]);
            spec["containers"][0]["resources"] = json!({"limits": {"memory": format!("{share}Mi")}});
        });
    }
}

/// The status of each Pod that no longer runs.
fn ended(lab: &Lab) -> Vec<Value> {
    let pods = lab.get("pods --selector app");
    let statuses = pods["items"].as_array().unwrap().iter().map(|pod| pod["status"].clone());
    statuses.filter(|status| status["phase"] != "Running").collect()
}

#[test]
#[ignore = "slow; it fills a node twice, and slowly"]
fn pods_that_fill_a_small_node_are_evicted_under_the_old_values_and_not_under_the_advised() {
    let lab = Lab::borrow(1);
    let node = lab.nodes[0].shrink(1536);
    node.set(
        "{maxPods: 10, kubeReserved: {memory: 64Mi}, evictionHard: {memory.available: 200Mi}, \
          evictionPressureTransitionPeriod: 5s}",
    );
    assert_eq!(node.restart().object()["status"]["capacity"]["memory"], "1536Mi");
    node.plant_service(400);

    fill(&lab, node);
    eventually("an eviction", || !ended(&lab).is_empty());
    let victim = &ended(&lab)[0];
    println!("{}", victim["message"]);
    assert!(victim["reason"] == "Evicted" && victim["message"].to_string().contains("memory"), "{victim:#}");
    lab.kubectl("delete pods --selector app");
    eventually("the pressure to end", || node.object()["spec"]["taints"].is_null());

    let advice = lab.run("audit $NODES -o reference");
    println!("{advice}");
    let applied = lab.write("advice.yaml", &advice.stdout).run("apply -f advice.yaml $NODES --yes --soak 1s");
    assert_eq!(applied.code, 0, "{advice}\n{applied}");

    fill(&lab, node);
    eventually("the Pods to be full", || {
        assert_eq!(ended(&lab), [json!(null); 0]);
        lab.try_kubectl("logs --selector app").stdout.lines().count() as u64 == PODS
    });
    let looked_twice = Timestamp::now() + SignedDuration::from_secs(25);
    eventually("the kubelet to look at the full node", || {
        node.memory()["time"].as_str().unwrap().parse::<Timestamp>().unwrap() > looked_twice
    });
    let memory = node.memory();
    println!("full: {memory}");
    assert_eq!((ended(&lab), &node.object()["spec"]["taints"]), (vec![], &json!(null)), "{memory}");
    assert!(memory["availableBytes"].as_u64().unwrap() > 200 << 20, "{memory}");
    let findings = lab.run("audit $NODES -o json").json()["findings"].to_string();
    assert!(!findings.contains("memory-reservation-short"), "{findings}");
}
