//! The summary of a change that is stored in the cluster, so that it can be read without a debug Pod.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::terms::Stored;
use super::{Author, Change, Class, FieldChange, Kind, Outcome, Revision, Terms, Unreadable, formats};
use crate::record::node::NodeInfo;

pub const LAST_CHANGE: &str = "kubeletcfg.io/last-change";
const FORMAT: u32 = 3;

/// A node's last change: its annotation, and the copy that the operator's machine keeps.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    format: u32,
    pub node: String,
    pub addresses: Vec<String>,
    pub revision: u32,
    pub at: Timestamp,
    pub kind: Kind,
    #[serde(flatten)]
    pub author: Author,
    pub class: Option<Class>,
    pub fields: Vec<FieldChange>,
    /// The values from the previous apply that stay in effect after this change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_fields: Vec<FieldChange>,
    pub restore_revision: Option<u32>,
    #[serde(flatten, serialize_with = "Stored::serialize", deserialize_with = "Stored::deserialize")]
    #[schemars(with = "Stored")]
    pub terms: Terms,
    /// Which part of the operation's record lists the node.
    #[serde(default, skip_serializing_if = "super::is_zero")]
    pub record_part: u32,
    /// `None` while the change is unfinished.
    pub outcome: Option<Outcome>,
    pub reason: Option<String>,
    /// Whether somebody reverted the change with the recover script.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_manual: bool,
    /// Whether the node's journal has the outcome, so that the node is no longer locked.
    pub closed: bool,
    /// When `resume` found the node healthy, although this change did not leave it verified.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verified_since: Option<Timestamp>,
    /// When the kubelet that passed the trial had started, by the node's clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubelet_started_at: Option<Timestamp>,
}

impl Summary {
    pub fn new(node: &NodeInfo, (revision, change): (&Revision, &Change)) -> Self {
        Self {
            format: FORMAT,
            node: node.name.clone(),
            addresses: node.addresses.iter().map(|address| address.address.clone()).collect(),
            revision: revision.number,
            at: revision.at,
            kind: change.kind,
            author: change.author.clone(),
            class: change.class.clone(),
            fields: change.fields.clone(),
            earlier_fields: change.earlier_fields.clone(),
            restore_revision: change.restore_revision,
            terms: change.terms.clone(),
            record_part: change.record_part,
            outcome: change.outcome(),
            reason: change.ending.as_ref().map(|ending| ending.reason.clone()),
            is_manual: change.ending.as_ref().is_some_and(|ending| ending.is_manual),
            closed: change.ending.is_some(),
            verified_since: None,
            kubelet_started_at: change.ending.as_ref().and_then(|ending| ending.kubelet_started_at),
        }
    }

    pub fn open(json: &[u8]) -> Result<Self, Unreadable> {
        formats::open(json, FORMAT, formats::convert_change)
    }

    /// The last change from the Node's annotation, if it has one.
    pub fn annotated(node: &NodeInfo) -> Option<Result<Self, Unreadable>> {
        let opened = Self::open(node.annotations.get(LAST_CHANGE)?.as_bytes());
        // A kubelet can edit its own annotations, so the node name in the annotation is not trusted.
        Some(opened.map(|summary| Self { node: node.name.clone(), ..summary }))
    }

    /// Like [`Self::annotated`], but ignores an unreadable annotation, for callers that rely on the journal.
    pub fn on(node: &NodeInfo) -> Option<Self> {
        Self::annotated(node)?.ok()
    }

    /// "apply ID by USER".
    pub fn title(&self) -> String {
        format!("{} {} by {}", self.kind, self.terms.operation, self.author.by)
    }

    /// Whether the change is unfinished, or left the node in an unverified state.
    pub fn is_in_doubt(&self) -> bool {
        !self.closed || self.outcome.is_none_or(Outcome::needs_attention) && self.verified_since.is_none()
    }

    /// Whether this summary is newer than `other`, and so must not be replaced by it.
    pub fn supersedes(&self, other: &Self) -> bool {
        if self.terms.operation == other.terms.operation {
            self.closed && !other.closed
        } else {
            self.revision > other.revision && self.at > other.at
        }
    }
}
