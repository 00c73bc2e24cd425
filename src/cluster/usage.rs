//! The kubelet's stats summary, read as its eviction manager reads it.

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::cluster::{ApiError, Cluster, Failure};
use crate::record::workload::{Level, SystemUse, Usage};

#[derive(serde::Deserialize)]
struct Summary {
    node: Value,
    pods: Option<Vec<PodStats>>,
}

#[derive(serde::Deserialize)]
struct PodStats {
    containers: Option<Vec<IgnoredAny>>,
}

impl Cluster {
    pub async fn usage(&self, node: &str) -> Result<(Usage, SystemUse), ApiError> {
        let summary: Summary =
            serde_json::from_slice(&self.kubelet(node, "stats/summary").await?).map_err(|cause| {
                ApiError::new(Failure::Other, format!("the stats summary cannot be parsed: {cause}"))
            })?;
        Ok((levels(&summary.node), system_use(&summary)))
    }
}

fn system_container<'a>(node: &'a Value, name: &str) -> &'a Value {
    let mut containers = node["systemContainers"].as_array().into_iter().flatten();
    containers.find(|container| container["name"] == name).unwrap_or(&Value::Null)
}

/// No entry covers all system daemons, and the entries can overlap. So the Pods are subtracted from the node.
fn system_use(Summary { node, pods }: &Summary) -> SystemUse {
    let outside_pods = |resource: &str, figure: &str| {
        let [all, of_pods] = [node, system_container(node, "pods")].map(|it| it[resource][figure].as_i64());
        all?.checked_sub(of_pods.filter(|it| *it >= 0)?).filter(|rest| *rest >= 0)
    };
    let time = |value: &Value| value.as_str()?.parse().ok();
    let stall = &system_container(node, "kubelet")["cpu"]["psi"]["some"]["avg300"];
    let pods = || pods.iter().flatten();
    SystemUse {
        time: time(&node["memory"]["time"]),
        booted: time(&node["startTime"]),
        // A running kubelet uses memory, so a zero means that the figure is not collected.
        rss_bytes: outside_pods("memory", "rssBytes").filter(|bytes| *bytes > 0),
        working_set_bytes: outside_pods("memory", "workingSetBytes"),
        cpu_millis: outside_pods("cpu", "usageNanoCores").map(|nanos| nanos / 1_000_000),
        cpu_nanoseconds: outside_pods("cpu", "usageCoreNanoSeconds"),
        cpu_stall_percent: stall.as_f64().map(|percent| percent as i64),
        image_bytes: node["runtime"]["imageFs"]["usedBytes"].as_i64(),
        pods: pods().count() as i64,
        containers: pods().flat_map(|pod| &pod.containers).flatten().count() as i64,
    }
}

fn levels(node: &Value) -> Usage {
    let level = |stats: &Value, available: &str, capacity: &str| {
        Some(Level { available: stats[available].as_i64()?, capacity: stats[capacity].as_i64()? })
    };
    let memory = |stats: &Value| {
        let Level { available, capacity: used } = level(stats, "availableBytes", "workingSetBytes")?;
        Some(Level { available, capacity: available.saturating_add(used) })
    };
    let processes = level(&node["rlimit"], "curproc", "maxpid").map(|Level { available: used, capacity }| {
        Level { available: capacity.saturating_sub(used), capacity }
    });
    let (disk, images) = (&node["fs"], &node["runtime"]["imageFs"]);
    [
        ("memory.available", memory(&node["memory"])),
        ("allocatableMemory.available", memory(&system_container(node, "pods")["memory"])),
        ("nodefs.available", level(disk, "availableBytes", "capacityBytes")),
        ("nodefs.inodesFree", level(disk, "inodesFree", "inodes")),
        ("imagefs.available", level(images, "availableBytes", "capacityBytes")),
        ("imagefs.inodesFree", level(images, "inodesFree", "inodes")),
        ("pid.available", processes),
    ]
    .into_iter()
    .filter_map(|(signal, level)| Some((signal.to_owned(), level?)))
    .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_without_data_is_missing_and_not_zero() {
        let usage = levels(&serde_json::json!({
            "memory": {"availableBytes": 70, "workingSetBytes": 30},
            "fs": {"availableBytes": 5},
            "rlimit": {"maxpid": 1000, "curproc": 40},
        }));
        let expected = [("memory.available", 70, 100), ("pid.available", 960, 1000)];
        let expected =
            expected.map(|(signal, available, capacity)| (signal.into(), Level { available, capacity }));
        assert_eq!(usage, Usage::from(expected));
    }
}
