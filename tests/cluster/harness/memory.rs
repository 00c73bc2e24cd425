//! A node's memory: using a known amount of it, and making the node small. Sizes are in mebibytes.

use serde_json::Value;

use super::process::stdout_of;
use super::{Node, Run, eventually, lab_script};

const USE_MEMORY: &str = include_str!("../../lab/use-memory");

impl Node {
    /// `node.memory` of the kubelet's summary, which is up to 15 seconds old.
    #[track_caller]
    pub fn memory(&self) -> Value {
        self.raw("/proxy/stats/summary?only_cpu_and_memory=true").json()["node"]["memory"].take()
    }

    /// Starts a system service that holds this much, and waits until the kubelet has seen it.
    #[track_caller]
    pub fn plant_service(&self, size: u64) {
        self.grow("rssBytes", size, || {
            self.exec(&["sh", "-c", USE_MEMORY, "sh", "hold", &size.to_string()], b"")
        });
    }

    /// Has a system service fill the active page cache, and waits until the kubelet counts that as used.
    /// The cache goes with the file that is returned.
    #[track_caller]
    pub fn fill_page_cache(&self, size: u64) -> std::fs::File {
        // The node's own disk is a tmpfs, which is no cache. So may /tmp be.
        let file = tempfile::tempfile_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        file.set_len(size << 20).unwrap();
        self.grow("workingSetBytes", size, || {
            let argv = ["sh", &self.name, "sh", "-c", USE_MEMORY, "sh", "cache", &size.to_string()];
            Run::of(lab_script().args(argv).stdin(file.try_clone().unwrap()))
        });
        file
    }

    #[track_caller]
    fn grow(&self, figure: &str, size: u64, act: impl FnOnce() -> Run) {
        let now = || self.memory()[figure].as_u64().unwrap() >> 20;
        let before = now();
        stdout_of(act());
        eventually(&format!("{figure} to grow by {size}Mi"), || now() >= before + size * 95 / 100);
    }

    /// Gives the node this much memory until it is replaced. The kubelet learns of it at its next start.
    #[track_caller]
    pub fn shrink(&self, size: u64) -> &Self {
        let limit = if self.has_cgroup_v2() { "memory.max" } else { "memory/memory.limit_in_bytes" };
        // The kubelet takes its capacity from this file, and its usage from the cgroup.
        self.sh(&format!(
            "echo {size}M >/sys/fs/cgroup/{limit}
             sed 's/^MemTotal:.*/MemTotal: {} kB/' /proc/meminfo >/run/meminfo
             mount --bind /run/meminfo /proc/meminfo",
            size << 10
        ));
        self
    }
}
