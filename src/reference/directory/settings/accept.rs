//! The setting `accept`: findings that a team has decided to live with.

use std::fmt;
use std::sync::Arc;

use jiff::civil::Date;

use crate::finding::Code;
use crate::record::node::NodeInfo;
use crate::reference::directory::{has_passed, today};
use crate::reference::selector::Selector;

#[derive(Clone, Debug, Default, schemars::JsonSchema)]
#[schemars(inline)]
pub struct Accepted(#[schemars(with = "Vec<Acceptance>")] pub(super) Arc<[Acceptance]>);

/// A finding that is shown, but does not affect a node's status or trip the safety gate `harmful`.
#[derive(Clone, Debug, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Acceptance {
    /// Without nodes or a selector, the entry covers every node.
    #[schemars(with = "Option<Vec<String>>")]
    pub nodes: Option<Vec<String>>,
    /// A label selector, instead of node names.
    #[schemars(with = "Option<String>")]
    pub selector: Option<Selector>,
    pub code: Code,
    pub reason: String,
    /// The last day on which the entry applies, in UTC.
    pub expires: Option<Date>,
}

impl Accepted {
    /// Why this finding is accepted on this node, if it is.
    pub fn reason(&self, code: Code, node: &NodeInfo) -> Option<&str> {
        let covers = |entry: &&Acceptance| {
            entry.code == code
                && !has_passed(entry.expires, today())
                && entry.nodes.as_ref().is_none_or(|names| names.contains(&node.name))
                && entry.selector.as_ref().is_none_or(|selector| selector.matches(&node.labels))
        };
        self.0.iter().find(covers).map(|entry| entry.reason.as_str())
    }

    pub(super) fn expired(&self) -> impl Iterator<Item = &Acceptance> {
        self.0.iter().filter(|entry| has_passed(entry.expires, today()))
    }
}

impl fmt::Display for Acceptance {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the entry that accepts {}", self.code)
    }
}
