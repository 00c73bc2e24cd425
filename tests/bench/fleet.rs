//! Times `diff` and `audit`, or the one that is named, on fleets that are simulated: copies of one
//! recorded node behind a stand-in server.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../fast/server/mod.rs"]
mod server;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use serde::Serializer;
use serde_json::{Value, json};

use server::{Cluster, Server};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/examples");
const FLEET: usize = 5000;

fn main() {
    let home = tempfile::tempdir().unwrap();
    let named = Vec::from_iter(std::env::args().skip(1).filter(|argument| argument != "--bench"));
    for (command, time) in [("diff", diff as fn(&Path)), ("audit", audit)] {
        if named.is_empty() || named.iter().any(|name| name == command) {
            time(home.path());
        }
    }
}

fn diff(home: &Path) {
    let references = format!("{EXAMPLES}/references");
    for nodes in [FLEET, 10 * FLEET] {
        write_snapshot(&home.join("snapshot.json"), nodes);
        for format in [&[][..], &["-o", "json"]] {
            let title = format!("diff --snapshot, {nodes} nodes {}", format.join(" "));
            measure(
                &title,
                home,
                &[&["diff", "-f", &references, "--snapshot", "snapshot.json"], format].concat(),
                1,
            );
        }
    }

    for nodes in [FLEET / 10, FLEET] {
        let server = serve(home, Cluster { nodes, pod_start: Duration::from_secs(1), ..Cluster::default() });
        measure(&format!("diff, {nodes} simulated nodes"), home, &["diff", "-f", &references], 0);
        assert!(server.pods().is_empty());
    }
}

/// Each node has 30 Pods, and replies as long as a real kubelet's.
fn audit(home: &Path) {
    for nodes in [FLEET / 10, FLEET] {
        serve(home, Cluster { nodes, is_full_size: true, ..Cluster::default() });
        measure(&format!("audit, {nodes} simulated nodes"), home, &["audit"], 0);
    }
}

/// Makes it the cluster of the plugin, 50 ms away.
fn serve(home: &Path, cluster: Cluster) -> Arc<Server> {
    let server = Cluster { round_trip: Duration::from_millis(50), ..cluster }.serve();
    std::fs::write(home.join("kubeconfig"), server.kubeconfig("{}")).unwrap();
    server
}

/// The example's three nodes over and over, each with a name and an address of its own.
fn write_snapshot(path: &Path, count: usize) {
    let mut snapshot: Value =
        serde_json::from_str(include_str!("../fixtures/snapshot/three-nodes.json")).unwrap();
    let recorded: Vec<String> = snapshot["nodes"].as_array().unwrap().iter().map(Value::to_string).collect();
    let copies = recorded.iter().cycle().take(count).enumerate().map(|(number, node)| {
        let address = format!("--node-ip=10.{}.{}.", number / 250, number % 250);
        let mut node: Value = serde_json::from_str(&node.replace("--node-ip=10.213.0.", &address)).unwrap();
        node["info"]["name"] = json!(format!("node-{number}"));
        serde_json::value::RawValue::from_string(format!("{node:#}")).unwrap()
    });
    snapshot.as_object_mut().unwrap().shift_remove("nodes");
    let mut file = BufWriter::new(File::create(path).unwrap());
    write!(file, "{},\"nodes\":", snapshot.to_string().strip_suffix('}').unwrap()).unwrap();
    serde_json::Serializer::new(&mut file).collect_seq(copies).unwrap();
    file.write_all(b"}").and_then(|()| file.flush()).unwrap();
}

fn measure(title: &str, home: &Path, args: &[&str], expected_code: i32) {
    let mut plugin = Command::new("/usr/bin/time");
    plugin.args(["--quiet", "--format", "%e %M", env!("CARGO_BIN_EXE_kubectl-kubeletcfg")]);
    plugin.args(args).env_clear().env("KUBECONFIG", home.join("kubeconfig"));
    let output = plugin.current_dir(home).stdout(Stdio::null()).output().expect("GNU time is needed");
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(expected_code), "{stderr}");
    let (seconds, kilobytes) = stderr.trim().split_once(' ').unwrap();
    println!("{title:<44} {seconds:>7} s {:>5} MB", kilobytes.parse::<u64>().unwrap() / 1024);
}
