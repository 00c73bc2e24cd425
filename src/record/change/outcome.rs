//! How an operation ended on one node.

use jiff::Timestamp;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::Checks;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Applied,
    Restored,
    Restarted,
    Unchanged,
    Planned,
    Refused,
    NotStarted,
    RolledBack,
    Failed,
    Unknown,
}

impl Outcome {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Applied | Self::Restored | Self::Restarted | Self::Unchanged | Self::Planned => 0,
            Self::Refused | Self::NotStarted => 1,
            Self::RolledBack => 3,
            Self::Failed => 4,
            Self::Unknown => 5,
        }
    }

    /// Whether the change passed every check and was kept.
    pub fn is_verified_change(self) -> bool {
        matches!(self, Self::Applied | Self::Restored | Self::Restarted)
    }

    /// Whether the node is not known to be in a good state.
    pub fn needs_attention(self) -> bool {
        matches!(self, Self::Failed | Self::Unknown)
    }
}

/// An outcome with its evidence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ending {
    pub outcome: Outcome,
    pub reason: String,
    /// The checks of the change that was tried.
    pub apply: Option<Checks>,
    /// The checks after the node was reverted to the restore point.
    pub rollback: Option<Checks>,
    /// Whether the changed values are the likely cause of the failure.
    pub blames_values: bool,
    pub lost_pods: Vec<String>,
    pub notes: Vec<String>,
    #[serde(deserialize_with = "masked")]
    pub kubelet_log: Vec<String>,
    /// When the kubelet that was confirmed had started, by the node's clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubelet_started_at: Option<Timestamp>,
    /// Whether somebody reverted the change with the recover script.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_manual: bool,
    /// Set when the ending is written to the journal.
    pub recorded_at: Option<Timestamp>,
}

/// Earlier releases stored reasons and log lines with the credentials of a URL in them.
pub(super) fn masked<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<T, D::Error> {
    let mask = |text: Value| text.as_str().map(crate::kubelet::mask_urls).map_or(text, Value::from);
    let value = match Value::deserialize(deserializer)? {
        Value::Array(lines) => lines.into_iter().map(mask).collect(),
        text => mask(text),
    };
    serde_json::from_value(value).map_err(de::Error::custom)
}

impl Ending {
    pub fn new(outcome: Outcome, reason: impl Into<String>) -> Self {
        Self {
            outcome,
            reason: reason.into(),
            apply: None,
            rollback: None,
            blames_values: false,
            is_manual: false,
            lost_pods: Vec::new(),
            notes: Vec::new(),
            kubelet_log: Vec::new(),
            kubelet_started_at: None,
            recorded_at: None,
        }
    }
}

#[test]
fn a_stored_log_loses_the_credentials_of_its_urls() {
    let lines: Vec<String> = masked(serde_json::json!(["Get http://a:s3cr3t@b failed"])).unwrap();
    assert_eq!(lines, ["Get http://***@b failed"]);
}
