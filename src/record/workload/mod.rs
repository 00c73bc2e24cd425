//! What runs on a node and what it uses, as far as a forecast needs to know.

mod pod;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::reading::Reading;
pub use pod::{DrainFate, DrainRules, Owner, Phase, Placement, Pod, Requests, Requirement, Term, Toleration};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Workloads {
    pub pods: Reading<Vec<Pod>>,
    pub usage: Reading<Usage>,
    /// Of the images that the Node lists, which are only the largest, those that no Pod uses.
    pub unused_images: Reading<Vec<String>>,
}

/// What is left of each resource, by its eviction signal. A signal without figures is missing.
pub type Usage = BTreeMap<String, Level>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Level {
    pub available: i64,
    pub capacity: i64,
}

/// A Service whose ready endpoints are spread over several nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    /// `NAMESPACE/NAME`.
    pub name: String,
    pub nodes: BTreeSet<String>,
}

impl Workloads {
    pub fn unknown(reason: &str) -> Self {
        Self {
            pods: Reading::Unknown(reason.to_owned()),
            usage: Reading::Unknown(reason.to_owned()),
            unused_images: Reading::Unknown(reason.to_owned()),
        }
    }
}
