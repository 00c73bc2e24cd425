//! Whole rollouts with the real binary, on simulated fleets: what a node costs must not depend on their size.
//!
//! Usage: cargo bench --bench rollout [-- NODES...]

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../fast/server/mod.rs"]
mod server;

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use server::Cluster;

/// The same for every size, so that the waves grow with the fleet.
const WAVE: usize = 50;
/// Waves of one node look back most often, and take long. A turn samples up to 64 other nodes, so only
/// fleets above that size can be compared.
const ONE_AT_A_TIME: [usize; 2] = [70, 140];
/// How much more a node may cost in the larger fleet.
const TOLERANCE: f64 = 1.15;

fn main() {
    let sizes: Vec<usize> = std::env::args().filter_map(|word| word.parse().ok()).collect();
    let sizes = if sizes.is_empty() { vec![100, 500] } else { sizes };
    for (wave, sizes) in [(WAVE, &sizes[..]), (1, &ONE_AT_A_TIME)] {
        println!("In waves of {wave}:");
        let costs: Vec<_> = sizes.iter().map(|nodes| roll_out(*nodes, wave)).collect();
        for pair in costs.windows(2) {
            let is_linear = pair[0].iter().zip(&pair[1]).all(|(small, large)| *large <= small * TOLERANCE);
            assert!(is_linear, "a node costs more in the larger fleet: {pair:?}");
        }
    }
}

/// Gives the requests, bytes and memory for each node, of the apply and of its rollback.
fn roll_out(nodes: usize, wave: usize) -> Vec<f64> {
    let server = Cluster { nodes, is_full_size: true, ..Cluster::default() }.serve();
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join("kubeconfig"), server.kubeconfig("{}")).unwrap();
    std::fs::write(home.path().join("reference.yaml"), "maxPods: 99").unwrap();
    let measure = |title: &str, args: &[&str], outcome: &str| {
        let (report, seconds, megabytes) = run(home.path(), args, wave);
        let outcomes = report["nodes"].as_array().unwrap().iter().filter(|node| node["outcome"] == outcome);
        assert_eq!(outcomes.count(), nodes, "{:#}", report["nodes"][0]);
        let [requests, bytes] = server.hooks.take_traffic().map(|total| total as f64 / nodes as f64);
        let config_maps = server.objects.list("/api/v1/configmaps");
        println!(
            "{title:<9} {nodes:>5} nodes {seconds:>7} s {megabytes:>5.0} MB   a node: {requests:>5.1} requests, {:>4.0} kB   \
             largest ConfigMap {} kB",
            bytes / 1000.0,
            config_maps.iter().map(|map| map.to_string().len()).max().unwrap_or(0) / 1000
        );
        (report, [requests, bytes, megabytes / nodes as f64])
    };
    let apply = ["apply", "--all", "-f", "reference.yaml"];
    measure("plan", &[&apply[..], &["--dry-run=client"]].concat(), "planned");
    let (report, there) = measure("apply", &apply, "applied");
    let (_, back) =
        measure("rollback", &["rollback", "--operation", report["id"].as_str().unwrap()], "restored");
    [there, back].concat()
}

fn run(home: &Path, args: &[&str], wave: usize) -> (Value, String, f64) {
    let mut plugin = Command::new("/usr/bin/time");
    plugin.args(["--quiet", "--output=usage", "--format=%e %M", env!("CARGO_BIN_EXE_kubectl-kubeletcfg")]);
    plugin.args(args).args([
        "--kubeconfig=kubeconfig",
        "--yes",
        "--soak=0s",
        "-o=json",
        &format!("--max-unavailable={wave}"),
    ]);
    let output = plugin.env_clear().env("HOME", home).current_dir(home).output().expect("GNU time is needed");
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{:#?}", stderr.lines().rev().take(30).collect::<Vec<_>>());
    let usage = std::fs::read_to_string(home.join("usage")).unwrap();
    let (seconds, kilobytes) = usage.trim().split_once(' ').unwrap();
    (
        serde_json::from_slice(&output.stdout).unwrap(),
        seconds.to_owned(),
        kilobytes.parse::<f64>().unwrap() / 1024.0,
    )
}
