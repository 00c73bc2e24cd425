//! Feature gates: which exist in each version, their defaults, their locks and what they need.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Version;

/// The gates that somebody set, over a version's defaults.
#[derive(Clone, Debug)]
pub struct Gates {
    version: Version,
    explicit: BTreeMap<String, bool>,
}

impl Gates {
    pub fn new(version: Version) -> Self {
        Self { version, explicit: BTreeMap::new() }
    }

    pub fn with<'a>(&self, entries: impl Iterator<Item = (&'a str, &'a Value)>) -> Self {
        let mut gates = self.clone();
        gates.explicit.extend(entries.map(|(name, value)| (name.to_owned(), value == true)));
        gates
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.explicit.get(name).copied().unwrap_or(self.version.at_least(35))
    }
}
