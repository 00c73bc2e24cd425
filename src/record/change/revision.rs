//! One state of a node's files, and the change that led to it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::terms::Stored;
use super::{Ending, FileHash, FileStep, Outcome, Role, Terms, formats};
use crate::record::digest::sha256;
use crate::record::node::{HostState, NodeInfo};
use crate::record::workload::{Owner, Phase, Pod};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub number: u32,
    pub at: Timestamp,
    pub files: Vec<FileVersion>,
    /// Whether every check has passed on these files.
    pub verified: bool,
    /// The version, flags and other files when it was last verified, or else when it was written.
    pub surroundings: StartConditions,
    /// `None` for files that were found on the node.
    pub change: Option<Change>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct FileVersion {
    pub path: String,
    pub sha256: FileHash,
}

/// Everything other than a revision's files that affects how a kubelet starts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StartConditions {
    pub kubelet_version: String,
    pub flags_sha256: String,
    pub other_files_sha256: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Apply,
    Rollback,
    Restart,
    Drill,
}

/// Who started an operation, and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Author {
    pub by: String,
    pub change_cause: Option<String>,
    /// The references' Git commit, with `-dirty` if they had uncommitted changes.
    pub commit: Option<String>,
    /// Where the operation's records in the cluster are.
    #[serde(deserialize_with = "super::terms::word")]
    pub namespace: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Class {
    pub name: String,
    pub label: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub kind: Kind,
    #[serde(flatten)]
    pub author: Author,
    pub class: Option<Class>,
    pub allowed_gates: Vec<String>,
    /// The active values that it changes.
    pub fields: Vec<FieldChange>,
    /// The values from the previous apply that stay in effect after this change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_fields: Vec<FieldChange>,
    pub found_revision: u32,
    /// `None` if there was no verified revision to restore.
    pub restore_revision: Option<u32>,
    /// The values that a rollback reverts and quarantines.
    pub withdraws: Vec<FieldChange>,
    /// Whether the values came from `--set`. A rollback does not quarantine such values.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub one_off: bool,
    pub has_verify_command: bool,
    pub tolerated: Tolerated,
    #[serde(flatten, serialize_with = "Stored::serialize", deserialize_with = "Stored::deserialize")]
    #[schemars(with = "Stored")]
    pub terms: Terms,
    /// Which part of the operation's record in the cluster lists the node.
    #[serde(default, skip_serializing_if = "super::is_zero")]
    pub record_part: u32,
    /// `None` while the change is unfinished.
    pub ending: Option<Ending>,
}

/// Values are in their canonical form, with secrets masked; `null` is unset.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, schemars::JsonSchema)]
pub struct FieldChange {
    pub path: String,
    pub from: Value,
    pub to: Value,
}

impl<'de> Deserialize<'de> for FieldChange {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct AsStored {
            path: String,
            from: Value,
            to: Value,
        }
        let AsStored { path, from, to } = AsStored::deserialize(input)?;
        Ok(Self { from: formats::stored_value(&path, from), to: formats::stored_value(&path, to), path })
    }
}

/// The Pod problems that do not fail a change, and the Pods that the checks wait for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tolerated {
    /// UIDs of the Pods that had failed already.
    pub failed_pods: Vec<String>,
    /// `NAMESPACE/NAME` of the Pods whose loss was forecast and allowed.
    pub doomed_pods: Vec<String>,
    /// Conditions that were true already.
    pub pressures: Vec<String>,
    /// New pressure was forecast and allowed, and with it evictions.
    pub new_pressure: bool,
    /// UIDs of the Pods that were Ready.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ready_pods: Vec<String>,
    /// Whether those Pods may stay not Ready.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unready: bool,
}

impl Tolerated {
    /// The Pods and the pressure that a node has before the change.
    pub fn already_on(node: &NodeInfo, pods: &[Pod], unready: bool) -> Self {
        let uids = |is: fn(&&Pod) -> bool| pods.iter().filter(is).map(|pod| pod.uid.clone()).collect();
        Self {
            failed_pods: uids(|pod| pod.phase == Phase::Failed),
            ready_pods: uids(|pod| pod.is_ready && pod.owner != Owner::Plugin),
            unready,
            pressures: node.pressures().map(str::to_owned).collect(),
            ..Self::default()
        }
    }
}

impl Revision {
    pub fn paths(&self) -> Vec<&str> {
        self.files.iter().map(|file| file.path.as_str()).collect()
    }

    pub fn hash_of(&self, path: &str) -> Option<&FileHash> {
        self.files.iter().find(|file| file.path == path).map(|file| &file.sha256)
    }
}

impl StartConditions {
    /// The version, flags and other files of the node's next start, for a revision of the files at `paths`.
    pub fn of(info: &NodeInfo, host: &HostState, paths: &[&str]) -> Self {
        let next_version = host.next.seen().and_then(|next| next.version.seen());
        // Journals and saved plans hold this hash, so its input must not change: all files but one of `paths`.
        let left_out = host.files().map(|file| file.path.as_str()).find(|path| paths.contains(path));
        let others = host.files().filter(|file| Some(file.path.as_str()) != left_out);
        let others = others.flat_map(|file| [file.path.as_str(), file.content.sha256().unwrap_or_default()]);
        Self {
            kubelet_version: next_version.unwrap_or(&info.kubelet_version).clone(),
            flags_sha256: sha256(host.command().args.join("\0").as_bytes()),
            other_files_sha256: sha256(others.collect::<Vec<_>>().join("\0").as_bytes()),
        }
    }

    /// What differs in `now`, if anything does.
    pub fn changed_in(&self, now: &Self) -> Option<String> {
        if self.kubelet_version != now.kubelet_version {
            Some(format!("the kubelet has changed from {} to {}", self.kubelet_version, now.kubelet_version))
        } else if self.flags_sha256 != now.flags_sha256 {
            Some("the kubelet's flags have changed".to_owned())
        } else if self.other_files_sha256 != now.other_files_sha256 {
            Some("another of the kubelet's files has changed".to_owned())
        } else {
            None
        }
    }
}

impl Change {
    pub fn outcome(&self) -> Option<Outcome> {
        self.ending.as_ref().map(|ending| ending.outcome)
    }

    /// The revision that represents the state before this change.
    pub fn before(&self) -> u32 {
        self.restore_revision.unwrap_or(self.found_revision)
    }

    /// What one of its files held in that state.
    pub fn held_before<'a>(&self, file: &'a FileStep) -> &'a FileHash {
        file.hash(if self.restore_revision.is_some() { Role::RestorePoint } else { Role::Found })
    }

    /// Which content the change left in its files, according to its outcome.
    pub fn left(&self) -> Role {
        match self.outcome() {
            Some(Outcome::RolledBack) => Role::RestorePoint,
            Some(Outcome::NotStarted) => Role::Found,
            _ => Role::Candidate,
        }
    }
}
