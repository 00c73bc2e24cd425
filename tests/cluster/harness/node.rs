//! A borrowed node, as an operator with SSH sees it. Break what you like: it is replaced afterwards.

use std::fmt;
use std::path::Path;
use std::process::Command;

use jiff::Timestamp;
use serde_json::Value;

use super::process::{feed, stdout_of};
use super::{Run, admin, eventually, lab_script, lab_state};

/// It displays as its name.
pub struct Node {
    pub name: String,
}

impl Node {
    pub const CONFIG: &str = "/var/lib/kubelet/config.yaml";

    pub(super) fn named(name: &str) -> Self {
        Self { name: name.to_owned() }
    }

    /// Where this machine sees the node's files.
    pub fn root(&self) -> String {
        let started = std::fs::read_to_string(super::lab_state(&format!("{self}.pid"))).unwrap();
        let parent = started.split(' ').next().unwrap();
        let init = stdout_of(Run::of(std::process::Command::new("pgrep").args(["-P", parent])));
        format!("/proc/{}/root", init.trim())
    }

    /// Runs a script under `sh -e`, which must succeed. Returns its output.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        stdout_of(self.exec(&["sh", "-ec", script], b""))
    }

    /// Runs a program with this standard input, and accepts any result.
    pub fn exec(&self, argv: &[&str], input: &[u8]) -> Run {
        let mut command = lab_script();
        command.args(["sh", &self.name]).args(argv);
        feed(command, input)
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        stdout_of(self.exec(&["cat", path], b""))
    }

    #[track_caller]
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let script = r#"mkdir -p "$(dirname "$0")"; cat >"$0""#;
        stdout_of(self.exec(&["sh", "-ec", script, path], content.as_ref()));
        self
    }

    /// Replaces or adds these top-level fields in the kubelet's file, given as YAML. Restarts nothing.
    #[track_caller]
    pub fn set(&self, fields: &str) -> &Self {
        let mut config: serde_yaml::Mapping = serde_yaml::from_str(&self.read(Self::CONFIG)).unwrap();
        config.extend(serde_yaml::from_str::<serde_yaml::Mapping>(fields).unwrap());
        self.write(Self::CONFIG, serde_yaml::to_string(&config).unwrap())
    }

    /// Restarts the kubelet and waits until it answers and is Ready.
    #[track_caller]
    pub fn restart(&self) -> &Self {
        self.restart_as("kubelet")
    }

    /// As [`Node::restart`], with this unit in place of `kubelet`.
    #[track_caller]
    pub fn restart_as(&self, unit: &str) -> &Self {
        // A new kubelet may report NotReady at first, so the old one's Ready must not count.
        let ready = || {
            let object = self.object();
            let mut conditions = object["status"]["conditions"].as_array().unwrap().iter();
            let ready = conditions.find(|condition| condition["type"] == "Ready").unwrap();
            let heartbeat: Timestamp = ready["lastHeartbeatTime"].as_str().unwrap().parse().unwrap();
            (ready["status"] == "True", heartbeat.as_second())
        };
        self.sh("systemctl daemon-reload; systemctl stop kubelet");
        let (_, last) = ready();
        eventually("the second to turn", || Timestamp::now().as_second() > last);
        self.sh(&format!("systemctl start {unit}"));
        eventually(&format!("{self} to be Ready again"), || matches!(ready(), (true, beat) if beat > last));
        self.await_kubelet()
    }

    /// Stops the kubelet, and puts this binary in its place.
    #[track_caller]
    pub fn install(&self, kubelet: &Path) -> &Self {
        self.sh("systemctl stop kubelet; rm /usr/bin/kubelet");
        std::fs::copy(kubelet, format!("{}/usr/bin/kubelet", self.root())).unwrap();
        self
    }

    /// Such as `v1.34.3`.
    #[track_caller]
    pub fn version(&self) -> String {
        self.object()["status"]["nodeInfo"]["kubeletVersion"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn has_cgroup_v2(&self) -> bool {
        self.sh("stat -fc %T /sys/fs/cgroup").trim() == "cgroup2fs"
    }

    /// Whether a kubelet of this version exits here unless `failCgroupV1` is false. The lab's own file has
    /// that line, so only a test that replaces the file must ask.
    #[track_caller]
    pub fn needs_leave_for_cgroup_v1(&self, version: &str) -> bool {
        minor(version) >= 35 && !self.has_cgroup_v2()
    }

    /// Takes `--config` out of the kubelet's unit, and gives it the flags that it then needs. Restarts nothing.
    #[track_caller]
    pub fn drop_config_file(&self) -> &Self {
        let leave =
            if self.needs_leave_for_cgroup_v1(&self.version()) { " --fail-cgroupv1=false" } else { "" };
        let unit = "/usr/lib/systemd/system/kubelet.service";
        self.sh(&format!(
            "sed -i 's|--config=[^ ]*|--cgroup-driver=systemd{leave}|' {unit}; systemctl daemon-reload"
        ));
        self
    }

    /// Kills every process at once and boots from the disk. Returns when systemd has started.
    #[track_caller]
    pub fn power_cycle(&self) -> &Self {
        stdout_of(Run::of(lab_script().args(["power-cycle", &self.name])));
        eventually(&format!("{self} to boot"), || self.exec(&["systemctl", "show"], b"").code == 0);
        self
    }

    #[track_caller]
    pub fn await_kubelet(&self) -> &Self {
        eventually(&format!("the kubelet of {self} to answer"), || self.answers());
        self
    }

    /// A new node gets its Lease some ten seconds after it is Ready, which a short trial cannot wait for.
    #[track_caller]
    pub fn await_lease(&self) -> &Self {
        let lease = || Run::of(admin().args(["get", "--namespace=kube-node-lease", "lease", &self.name]));
        eventually(&format!("the Lease of {self}"), || lease().code == 0);
        self
    }

    /// Whether the API server reaches the kubelet's debugging handlers, which include exec.
    pub fn answers(&self) -> bool {
        self.raw("/proxy/configz").code == 0
    }

    /// The object inside `kubeletconfig`.
    #[track_caller]
    pub fn configz(&self) -> Value {
        self.raw("/proxy/configz").json()["kubeletconfig"].take()
    }

    /// The Node object.
    #[track_caller]
    pub fn object(&self) -> Value {
        self.raw("").json()
    }

    /// Changes each time that systemd starts the kubelet.
    #[track_caller]
    pub fn invocation(&self) -> String {
        self.sh("systemctl show kubelet --property InvocationID --value").trim().to_owned()
    }

    /// `KEY=VALUE` sets a label and `KEY-` removes it.
    #[track_caller]
    pub fn label(&self, change: &str) -> &Self {
        stdout_of(Run::of(admin().args(["label", "--overwrite", "node", &self.name, change])));
        self
    }

    pub(super) fn raw(&self, path: &str) -> Run {
        let mut curl = Command::new("curl");
        curl.env_clear()
            .args(["--silent", "--fail", "--max-time", "10", "--unix-socket"])
            .arg(lab_state("admin.sock"));
        Run::of(curl.arg(format!("http://localhost/api/v1/nodes/{self}{path}")))
    }
}

/// 34 for `v1.34.3` or `Kubernetes v1.34.3`.
#[track_caller]
pub fn minor(version: &str) -> u32 {
    version.split('.').nth(1).unwrap().parse().unwrap()
}

impl fmt::Display for Node {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.name)
    }
}
