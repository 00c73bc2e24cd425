//! What the cluster knows of a change, so that anybody can find it without a Pod.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::terms::Stored;
use super::{Author, Change, Class, FieldChange, Kind, Outcome, Revision, Terms, Unreadable, open_versioned};
use crate::record::node::NodeInfo;

pub const LAST_CHANGE: &str = "kubeletcfg.io/last-change";
const FORMAT: u32 = 1;
/// A release that knows only one file a change must not print a procedure for part of a set.
const FORMAT_OF_SETS: u32 = 2;
/// The key of what an operation's nodes share. No node can have this name.
const HEADER_KEY: &str = "_operation";
const UNFINISHED: &str = "unfinished";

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
    pub restore_revision: Option<u32>,
    #[serde(flatten, serialize_with = "Stored::serialize", deserialize_with = "Stored::deserialize")]
    #[schemars(with = "Stored")]
    pub terms: Terms,
    /// `None` while the change is unfinished.
    pub outcome: Option<Outcome>,
    pub reason: Option<String>,
    /// Whether the node's journal has the outcome, so that the node is no longer locked.
    pub closed: bool,
    /// When `resume` found the node healthy, although this change did not leave it verified.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verified_since: Option<Timestamp>,
}

impl Summary {
    pub fn new(node: &NodeInfo, (revision, change): (&Revision, &Change)) -> Self {
        Self {
            format: if change.terms.has_several_steps() { FORMAT_OF_SETS } else { FORMAT },
            node: node.name.clone(),
            addresses: node.addresses.iter().map(|address| address.address.clone()).collect(),
            revision: revision.number,
            at: revision.at,
            kind: change.kind,
            author: change.author.clone(),
            class: change.class.clone(),
            fields: change.fields.clone(),
            restore_revision: change.restore_revision,
            terms: change.terms.clone(),
            outcome: change.outcome(),
            reason: change.ending.as_ref().map(|ending| ending.reason.clone()),
            closed: change.ending.is_some(),
            verified_since: None,
        }
    }

    pub fn open(json: &[u8]) -> Result<Self, Unreadable> {
        open_versioned(json, FORMAT_OF_SETS)
    }

    /// What the Node says of its last change, if it has had one.
    pub fn annotated(node: &NodeInfo) -> Option<Result<Self, Unreadable>> {
        let opened = Self::open(node.annotations.get(LAST_CHANGE)?.as_bytes());
        // A kubelet can edit its own annotations, so they must not speak for another node.
        Some(opened.map(|summary| Self { node: node.name.clone(), ..summary }))
    }

    /// As [`Self::annotated`], where the annotation is only a pointer and the node's journal has the last word.
    pub fn on(node: &NodeInfo) -> Option<Self> {
        Self::annotated(node)?.ok()
    }

    /// "apply ID by USER".
    pub fn title(&self) -> String {
        format!("{} {} by {}", self.kind, self.terms.operation, self.author.by)
    }

    /// Whether the change is unfinished, or left the node in a state that nobody has verified.
    pub fn is_in_doubt(&self) -> bool {
        !self.closed || self.outcome.is_none_or(Outcome::needs_attention) && self.verified_since.is_none()
    }

    /// Whether `other` would put older knowledge in the place of this.
    pub fn supersedes(&self, other: &Self) -> bool {
        if self.terms.operation == other.terms.operation {
            self.closed && !other.closed
        } else {
            self.revision > other.revision && self.at > other.at
        }
    }
}

/// One run of `apply`, `rollback` or `drill`. It outlives the nodes that it changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OperationRecord {
    format: u32,
    pub id: String,
    pub at: Timestamp,
    pub kind: Kind,
    #[serde(flatten)]
    pub author: Author,
    /// `None` for a node whose change is unfinished.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub nodes: BTreeMap<String, Option<Outcome>>,
}

impl OperationRecord {
    /// The keys that one node's change sets in its operation's record.
    pub fn data_for(summary: &Summary) -> [(String, String); 2] {
        let (id, author) = (summary.terms.operation.clone(), summary.author.clone());
        let header =
            Self { format: FORMAT, id, at: summary.at, kind: summary.kind, author, nodes: BTreeMap::new() };
        let outcome = summary.outcome.map_or(UNFINISHED.to_owned(), |outcome| outcome.to_string());
        [(HEADER_KEY.to_owned(), json!(header).to_string()), (summary.node.clone(), outcome)]
    }

    pub fn from_data(mut data: BTreeMap<String, String>) -> Result<Self, Unreadable> {
        let mut record = Self::open(data.remove(HEADER_KEY).unwrap_or_default().as_bytes())?;
        for (node, outcome) in data {
            let outcome = Some(outcome).filter(|outcome| outcome != UNFINISHED);
            let outcome = serde_json::from_value(json!(outcome))
                .map_err(|cause| Unreadable::Damaged(cause.to_string()))?;
            record.nodes.insert(node, outcome);
        }
        Ok(record)
    }

    pub(super) fn open(json: &[u8]) -> Result<Self, Unreadable> {
        open_versioned(json, FORMAT)
    }
}
