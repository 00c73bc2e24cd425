//! What a simulated kubelet says about usage. At full size, its pages are as long as a real kubelet's.

use std::sync::LazyLock;

use jiff::Timestamp;
use serde_json::{Value, json};

pub const PODS: usize = 30;

/// The system uses 300Mi, and 100Mi of cache.
pub fn summary(is_full_size: bool) -> Value {
    let memory = |working_set: u64, rss: u64| json!({"time": Timestamp::now(), "availableBytes": 20_u64 << 30, "workingSetBytes": working_set << 20, "rssBytes": rss << 20});
    let cpu = |millis: u64| json!({"usageNanoCores": millis * 1_000_000});
    let gibibytes = if is_full_size { 100_u64 } else { 1 };
    let disk = json!({
        "availableBytes": (900 * gibibytes) << 20, "capacityBytes": gibibytes << 30, "usedBytes": 50 << 20,
        "inodesFree": 900, "inodes": 1000,
    });
    let node = json!({
        "memory": memory(1424, 1200), "cpu": cpu(250),
        "systemContainers": [{"name": "pods", "memory": memory(1024, 900), "cpu": cpu(200)}],
        "fs": disk, "runtime": {"imageFs": disk}, "rlimit": {"maxpid": 32768, "curproc": 300},
    });
    let pod = format!(r#"{{"containers":[{{"name":"main"}}],"padding":"{}"}}"#, "x".repeat(3000));
    let pods = vec![pod; if is_full_size { PODS } else { 0 }].join(",");
    format!(r#"{{"node":{node},"pods":[{pods}]}}"#).into()
}

pub fn metrics(is_full_size: bool) -> String {
    static OTHERS: LazyLock<String> = LazyLock::new(|| {
        (0..2000).map(|it| format!("kubelet_runtime_operations_duration_seconds_bucket{{operation_type=\"status\",le=\"{it}\"}} 1234\n")).collect()
    });
    format!("kubelet_cgroup_version 2\n{}", if is_full_size { &OTHERS } else { "" })
}
