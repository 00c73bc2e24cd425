//! What a debug Pod read on the host.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Bytes, Machine, Preparation};
use crate::kubelet::refuses_node_labels;
use crate::record::digest::sha256;
use crate::record::reading::Reading;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HostState {
    pub running: Process,
    /// `None` when the kubelet is not a systemd service.
    pub unit: Option<Unit>,
    /// Unknown when there is no unit, or it starts the kubelet through another program.
    pub next: Reading<NextStart>,
    /// The `--config` of [`Self::command`]; `None` when it has no such flag.
    pub config: Option<HostFile>,
    /// The `--config-dir` of [`Self::command`]; `None` when it has no such flag.
    pub drop_ins: Option<DropIns>,
    pub facts: HostFacts,
    /// The node's clock when it was read, in whole seconds.
    pub clock: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
pub struct CommandLine {
    pub binary: String,
    /// Without the program's name.
    pub args: Vec<String>,
    pub cwd: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Process {
    pub pid: u32,
    pub command: CommandLine,
    /// On the node's clock, to within a second.
    pub started: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Unit {
    /// With its suffix: `kubelet.service`.
    pub name: String,
    pub invocation_id: Option<String>,
}

/// How the unit's files, as they are on disk, would start the kubelet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NextStart {
    pub command: CommandLine,
    /// The file that sets each flag last, by the flag's name: `--max-pods`.
    pub flag_files: BTreeMap<String, String>,
    /// Whether the binary on disk is a different file from the one that runs.
    pub binary_replaced: bool,
    /// In the format that a Node uses: `v1.34.3`.
    pub version: Reading<String>,
    /// They may hold secrets, so no snapshot has them.
    #[serde(skip)]
    pub unit_files: Option<Arc<UnitFiles>>,
}

/// All inputs of the next command line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UnitFiles {
    pub name: String,
    pub hostname: String,
    /// These and the drop-ins are in the order of their directories' precedence.
    pub fragments: Vec<HostFile>,
    pub drop_ins: Vec<HostFile>,
    pub environment: Vec<HostFile>,
    /// The environment files that each wildcard matches, in order.
    pub wildcards: BTreeMap<String, Vec<String>>,
    /// What systemd gives every service: each variable's value, and where that is set.
    pub systemd_variables: BTreeMap<String, (String, String)>,
}

/// Paths, each with what it holds or would hold.
pub type Files = Vec<(String, Content)>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HostFile {
    /// Absolute, as the kubelet names it.
    pub path: String,
    /// The resolved path, if the path contains a symlink.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link_target: Option<String>,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Content {
    /// `sha256` is of the file on the node, even where a snapshot has masked a secret in `bytes`.
    Present {
        sha256: String,
        bytes: Bytes,
    },
    Absent,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
pub struct DropIns {
    pub dir: String,
    /// A kubelet exits if the directory is missing.
    pub exists: bool,
    /// In the order in which the kubelet merges them. A dangling link is absent.
    pub files: Vec<HostFile>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HostFacts {
    /// 1 (also for the hybrid layout) or 2.
    pub cgroup_version: u8,
    pub swap_on: bool,
    /// `ID` of os-release.
    pub os_id: Option<String>,
    pub has_systemd: bool,
    pub has_shell: bool,
    /// Of the sysctls that `protectKernelDefaults` demands, the values that sysctl.d, the kernel's
    /// arguments and its build would set at boot, by name: `vm.overcommit_memory`.
    pub saved_sysctls: BTreeMap<String, String>,
    /// In bytes, as the next kubelet will count them, by resource: `hugepages-2Mi`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub huge_pages: Option<BTreeMap<String, i64>>,
    /// The extended resources that device plugins have registered. `None` if that could not be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device_resources: Option<Vec<String>>,
    /// What the unit's `ExecStartPre` lines prepare.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub preparations: BTreeSet<Preparation>,
    /// Why systemd would refuse to start the unit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit_fault: Option<String>,
    /// `None` in a snapshot of a release that did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<Machine>,
}

impl CommandLine {
    /// Without the flags that differ on every node and set no field, so that similar nodes compare equal.
    pub fn shared_args(&self) -> Vec<&String> {
        let is_shared = |word: &&String| match word.split_once('=') {
            Some(("--node-ip" | "--hostname-override", _)) => false,
            Some(("--node-labels", labels)) => refuses_node_labels(labels),
            _ => true,
        };
        self.args.iter().filter(is_shared).collect()
    }
}

impl HostState {
    /// The command line for the disk state: that of the next start if it is known, or else the running one.
    pub fn command(&self) -> &CommandLine {
        self.next.seen().map_or(&self.running.command, |next| &next.command)
    }

    /// The main file, then the drop-ins.
    pub fn files(&self) -> impl Iterator<Item = &HostFile> {
        self.config.iter().chain(self.drop_ins.iter().flat_map(|drop_ins| &drop_ins.files))
    }

    /// The path below the drop-in directory, if the kubelet would load a file at `path` as a drop-in.
    pub fn drop_in_name<'a>(&self, path: &'a str) -> Option<&'a str> {
        let directory = self.drop_ins.as_ref()?.dir.trim_end_matches('/');
        path.strip_prefix(directory)?.strip_prefix('/').filter(|name| crate::kubelet::is_drop_in(name))
    }

    pub fn unit_files(&self) -> Option<&UnitFiles> {
        self.next.seen()?.unit_files.as_deref()
    }

    pub fn environment_file(&self, path: &str) -> Option<&HostFile> {
        self.unit_files()?.environment.iter().find(|file| file.path == path)
    }

    pub fn is_main(&self, path: &str) -> bool {
        self.config.as_ref().is_some_and(|main| main.path == path)
    }

    /// Whether a restart would give the kubelet different arguments.
    pub fn has_new_flags(&self) -> bool {
        self.command().args != self.running.command.args
    }

    /// Whether the flag is set where the plugin can edit it, and not in the unit itself.
    pub fn is_in_environment_file(&self, flag: &str) -> bool {
        let is_unit = |file: &str| file.ends_with(".service") || file.contains("service.d/");
        self.flag_file(flag).is_some_and(|file| file.starts_with('/') && !is_unit(file))
    }

    /// The file that sets this flag (`--max-pods`), if that is known.
    pub fn flag_file(&self, flag: &str) -> Option<&str> {
        self.next.seen()?.flag_files.get(flag).map(String::as_str)
    }
}

impl Content {
    pub fn of(bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        Self::Present { sha256: sha256(&bytes), bytes }
    }

    pub fn bytes(&self) -> Option<&Bytes> {
        match self {
            Self::Present { bytes, .. } => Some(bytes),
            Self::Absent => None,
        }
    }

    /// Whether a snapshot has replaced a secret in the bytes.
    pub fn is_masked(&self) -> bool {
        matches!(self, Self::Present { sha256: original, bytes } if *original != sha256(bytes))
    }

    pub fn sha256(&self) -> Option<&str> {
        match self {
            Self::Present { sha256, .. } => Some(sha256),
            Self::Absent => None,
        }
    }
}
