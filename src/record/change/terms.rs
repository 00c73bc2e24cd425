//! The instructions for the guard: which files, which contents, and how long to wait.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::STATE_DIR;
use crate::record::digest::sha256;
use crate::record::node::{Content, Files};

/// A file's SHA-256, or the word `absent`. Either is safe in a path and in a shell.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct FileHash(String);

impl FileHash {
    const ABSENT: &str = "absent";

    pub fn of(bytes: Option<&[u8]>) -> Self {
        Self(bytes.map_or_else(|| Self::ABSENT.to_owned(), sha256))
    }

    /// One hash for several files. For a single file, it is that file's hash.
    pub fn of_set(hashes: Vec<Self>) -> Self {
        match <[Self; 1]>::try_from(hashes) {
            Ok([only]) => only,
            Err(all) => {
                Self(sha256(all.iter().flat_map(|hash| hash.0.bytes()).collect::<Vec<_>>().as_slice()))
            }
        }
    }

    pub fn of_files(files: &Files) -> Self {
        Self::of_set(files.iter().map(|(_, content)| content.into()).collect())
    }

    pub fn is_absent(&self) -> bool {
        self.0 == Self::ABSENT
    }

    pub fn short(&self) -> &str {
        self.0.get(..12).unwrap_or(&self.0)
    }

    /// Where a node keeps its copy.
    pub fn stored_at(&self) -> String {
        format!("{STATE_DIR}/files/{self}")
    }
}

impl Default for FileHash {
    fn default() -> Self {
        Self::of(None)
    }
}

impl From<&Content> for FileHash {
    fn from(content: &Content) -> Self {
        Self(content.sha256().unwrap_or(Self::ABSENT).to_owned())
    }
}

impl TryFrom<String> for FileHash {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_hash = text.len() == 64 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        if is_hash || text == Self::ABSENT {
            Ok(Self(text))
        } else {
            Err(format!("{text:?} is not a SHA-256"))
        }
    }
}

impl fmt::Display for FileHash {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Timings {
    #[serde(with = "seconds")]
    #[schemars(with = "u32")]
    pub soak: Duration,
    #[serde(with = "seconds")]
    #[schemars(with = "u32")]
    pub start_timeout: Duration,
    #[serde(with = "seconds")]
    #[schemars(with = "u32")]
    pub confirm_timeout: Duration,
    /// How long exec may be unavailable when no guard will restore the node.
    #[serde(with = "seconds")]
    #[schemars(with = "u32")]
    pub unguarded_timeout: Duration,
}

impl Default for Timings {
    fn default() -> Self {
        Self {
            soak: Duration::from_secs(30),
            start_timeout: Duration::from_secs(60),
            confirm_timeout: Duration::from_secs(90),
            unguarded_timeout: Duration::from_secs(20),
        }
    }
}

impl Timings {
    /// Every check has to pass within this time.
    pub fn trial(&self) -> Duration {
        self.start_timeout + self.soak
    }

    /// When the guard restores even though the plugin still checks in.
    pub fn guard_lifetime(&self) -> Duration {
        self.trial() + self.confirm_timeout
    }
}

/// One file of a change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FileStep {
    pub path: String,
    pub found: FileHash,
    pub candidate: FileHash,
    /// The same as `found` if there is no better restore point.
    pub restore_point: FileHash,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Found,
    Candidate,
    RestorePoint,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    #[serde(deserialize_with = "word")]
    pub operation: String,
    #[serde(deserialize_with = "word")]
    pub unit: String,
    pub restarts: bool,
    pub guard_restores: bool,
    pub timings: Timings,
    #[serde(skip)]
    pub files: Vec<FileStep>,
    /// They are deleted while no kubelet runs, before the trial and before a restore.
    #[serde(skip)]
    pub checkpoints: Vec<String>,
}

/// How a record holds its terms.
#[derive(Serialize, Deserialize, schemars::JsonSchema)]
pub(super) struct Stored {
    terms: Terms,
    files: Vec<FileStep>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    checkpoints: Vec<String>,
}

impl Stored {
    pub fn serialize<S: serde::Serializer>(terms: &Terms, out: S) -> Result<S::Ok, S::Error> {
        let Terms { files, checkpoints, .. } = terms.clone();
        Serialize::serialize(&Self { terms: terms.clone(), files, checkpoints }, out)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Terms, D::Error> {
        let Self { terms, files, checkpoints } = Deserialize::deserialize(input)?;
        Ok(Terms { files, checkpoints, ..terms })
    }
}

impl FileStep {
    pub fn hash(&self, role: Role) -> &FileHash {
        match role {
            Role::Found => &self.found,
            Role::Candidate => &self.candidate,
            Role::RestorePoint => &self.restore_point,
        }
    }
}

impl Terms {
    pub fn file(&self, path: &str) -> Option<&FileStep> {
        self.files.iter().find(|file| file.path == path)
    }

    /// The combined hash of all the files.
    pub fn hash(&self, role: Role) -> FileHash {
        FileHash::of_set(self.files.iter().map(|file| file.hash(role).clone()).collect())
    }

    /// Whether the restore point differs from the candidate.
    pub fn return_differs(&self) -> bool {
        self.hash(Role::RestorePoint) != self.hash(Role::Candidate)
    }

    /// Whether a name is safe in a path, a URL, a unit file and a space-separated line.
    pub fn is_word(text: &str) -> bool {
        text.starts_with(|first: char| first.is_ascii_alphanumeric())
            && text.chars().all(|next| next.is_ascii_alphanumeric() || "-_.@:\\".contains(next))
    }

    /// Whether there is a restore point. If a kubelet would exit with the file as found, the candidate is
    /// stored in its place.
    pub fn can_be_reverted(&self) -> bool {
        self.return_differs() || self.hash(Role::Found) == self.hash(Role::Candidate) || self.guard_restores
    }

    #[cfg(test)]
    #[cfg(target_os = "linux")]
    pub fn guard_unit(&self) -> String {
        format!("kubeletcfg-guard-{}.service", self.operation)
    }
}

pub(super) fn word<'de, D: serde::Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    let text = String::deserialize(input)?;
    if Terms::is_word(&text) {
        Ok(text)
    } else {
        Err(serde::de::Error::custom(format!("{text:?} is not a valid name")))
    }
}

mod seconds {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(duration: &Duration, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_u64(duration.as_secs())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
        u32::deserialize(input).map(|seconds| Duration::from_secs(seconds.into()))
    }
}
