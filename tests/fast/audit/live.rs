//! What `audit` asks of a cluster, and what it says when it gets no answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use serde_json::json;

use super::{MI, codes, fix};
use crate::plugin::{Run, Sandbox};
use crate::server::{Cluster, Response, Server};

fn run(server: &Server, args: &str) -> Run {
    let sandbox = Sandbox::new();
    sandbox.write(".kube/config", server.kubeconfig("{token: first}"));
    sandbox.run(&Vec::from_iter(args.split(' ')))
}

fn forbidding(nodes: usize, path: &'static str) -> Arc<Server> {
    let cluster = Cluster { nodes, ..Cluster::default() };
    cluster
        .with_fault(move |request| request.path.contains(path).then(|| Response::status(403, "forbidden")))
        .serve()
}

#[test]
fn it_only_reads_and_a_snapshot_gives_the_same_findings() {
    let server = Cluster { nodes: 21, is_full_size: true, ..Cluster::default() }.serve();
    let live = run(&server, "audit -o json").json();
    assert_eq!(live["nodes"][0]["memory"]["neededBytes"], 300 * MI);
    assert_eq!(
        ["POST", "cadvisor", "stats/summary", "GET /api/v1/pods"].map(|text| server.count(text)),
        [0, 0, 21, 2]
    );

    let server = Cluster::default().serve();
    let sandbox = Sandbox::new();
    sandbox.write("fleet.json", run(&server, "snapshot --active-only").stdout);
    let recorded = sandbox.run(&["audit", "--snapshot", "fleet.json", "-o", "json"]).json();
    let live = run(&server, "audit -o json").json();
    for key in ["findings", "nodes", "notChecked"] {
        assert_eq!(recorded[key], live[key]);
    }
}

#[test]
fn without_nodes_proxy_it_reports_what_the_node_objects_show() {
    let server = forbidding(3, "/proxy/");
    let status = |status| json!({"status": status});
    server.objects.patch("/api/v1/nodes/node-1", &status(json!({"nodeInfo": {"kubeletVersion": "v1.35.0"}})));
    server.objects.patch("/api/v1/nodes/node-2", &status(json!({"allocatable": {"memory": "24578788Ki"}})));
    insta::assert_snapshot!("no_proxy", run(&server, "audit"));
    assert_eq!(run(&server, "audit -o json").json()["nodes"][2]["memory"]["verdict"], "unknown");
}

#[test]
fn what_could_not_be_read_is_unknown_and_is_said() {
    let report = run(&forbidding(1, "stats/summary"), "audit -o json").json();
    assert_eq!(report["nodes"][0]["memory"]["verdict"], "unknown");
    assert!(report["notChecked"][0]["what"].as_str().unwrap().starts_with("memory, CPU"), "{report:#}");

    let report = run(&forbidding(1, "/pods"), "audit -o json").json();
    assert!(
        fix(&report, "node-1", "memory-reservation-tight").contains("not known whether the Pods still fit")
    );
}

#[test]
fn a_sample_keeps_the_peak_and_gives_its_window() {
    for figures in [[900, 200], [200, 900]] {
        let round = AtomicI64::new(0);
        let cluster = Cluster::default().with_fault(move |request| {
            request.path.ends_with("stats/summary").then(|| {
                let round = round.fetch_add(1, Ordering::Relaxed);
                let memory = json!({"time": format!("2026-01-01T00:00:{round}0Z"), "rssBytes": figures[round as usize] * MI});
                let pods = json!({"name": "pods", "memory": {"rssBytes": 0}, "cpu": {"usageCoreNanoSeconds": 0}});
                let cpu = json!({"usageCoreNanoSeconds": round * 2_500_000_000});
                Response::json(&json!({"node": {"memory": memory, "cpu": cpu, "systemContainers": [pods]}}))
            })
        });
        let run = run(&cluster.serve(), "audit --sample 100ms -o json");
        let node = &run.json()["nodes"][0];
        assert_eq!(
            [&node["samples"], &node["memory"]["neededBytes"], &node["cpu"]["usedMillis"]],
            [2, 900 * MI, 250],
            "{run}"
        );
        assert_eq!(run.code, 1);
    }
}

#[test]
fn the_threads_of_pods_are_read_where_one_could_be_near_its_limit() {
    let values = super::Node::tuned("a", "web").runs("podPidsLimit: 200").values().clone();
    let cluster = Cluster::default().with_fault(move |request| match request.path.rsplit('/').next()? {
        "configz" => Some(Response::json(&json!({"kubeletconfig": values}))),
        "cadvisor" => Some(Response::text(200, "container_threads{namespace=\"shop\",pod=\"web\"} 190 1\n")),
        _ => None,
    });
    let report = run(&cluster.serve(), "audit -o json").json();
    assert_eq!(Vec::from_iter(codes(&report, "node-1")), ["pod-near-pid-limit"]);
    assert!(
        report["findings"][0]["message"].as_str().unwrap().ends_with("shop/web on node-1 has 190 threads.")
    );
    assert_eq!(fix(&report, "node-1", "pod-near-pid-limit"), "set podPidsLimit to 4096.");
}

#[test]
fn files_are_read_with_a_debug_pod_that_is_deleted() {
    let server = Cluster::default().serve();
    let run = run(&server, "audit --files");
    assert!(run.code == 0 && !run.stdout.contains("add --files") && !run.stdout.contains("mode"), "{run}");
    assert_eq!((server.count("/exec"), server.pods().len()), (2, 0));
}

#[test]
fn a_sample_that_failed_is_counted() {
    let round = AtomicI64::new(0);
    let cluster = Cluster::default().with_fault(move |request| {
        let is_later = request.path.ends_with("stats/summary") && round.fetch_add(1, Ordering::Relaxed) > 0;
        is_later.then(|| Response::status(403, "forbidden"))
    });
    let report = run(&cluster.serve(), "audit --sample 100ms -o json").json();
    assert_eq!(report["nodes"][0]["samples"], 1);
    assert!(report["notChecked"].to_string().contains("1 of the samples failed"), "{report:#}");
}
