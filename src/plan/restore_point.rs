//! What a failed change goes back to. A newer backup is not a better one.

use super::facts::Facts;
use crate::drift;
use crate::record::change::{Journal, Kind, Revision};
use crate::record::node::{Configz, Content};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RestorePoint {
    /// The file as found, which has just passed every check.
    Found { revision: u32, content: Content },
    /// It passed earlier, under the same version, flags and drop-ins.
    LastKnownGood { revision: u32, content: Content },
    /// The file as found. Nobody has seen a kubelet do well on it.
    Unverified { reason: String, content: Content },
    /// A kubelet would exit with the file as found, so no guard is told to go back to it.
    None { reason: String },
}

impl RestorePoint {
    /// `found` is the file before the change, as `journal` has it. `doubt` is why it has not just passed every check.
    pub(super) fn choose(
        kind: Kind,
        facts: &Facts,
        active: &Configz,
        journal: &Journal,
        found: &Revision,
        doubt: Option<String>,
    ) -> Self {
        let content = drift::found(&facts.host, &found.path).clone();
        let Some(doubt) = doubt else { return Self::Found { revision: found.number, content } };
        let unverified = |and: &str| match facts.fatal_disk(active) {
            Some(fatal) => Self::None { reason: format!("{fatal}{and}") },
            None => Self::Unverified { reason: format!("{doubt}{and}"), content: content.clone() },
        };
        let Some(good) = journal.last_known_good().filter(|good| good.path == found.path) else {
            return unverified(", and the file has no last-known-good");
        };
        // A drill leaves the file as it is, and a rollback returns to the very state that it leaves.
        let must_be_found = kind == Kind::Drill || kind == Kind::Rollback && facts.pending(active).is_none();
        if must_be_found && good.number != found.number {
            return unverified("");
        }
        let (revision, copy) = (good.number, facts.history.file_on(&facts.host, &good.sha256));
        match (good.surroundings.changed_in(&found.surroundings), copy) {
            (Some(change), _) => {
                unverified(&format!(", and the last-known-good, revision {revision}, is stale: {change}"))
            }
            (None, Some(content)) => Self::LastKnownGood { revision, content },
            (None, None) => unverified(&format!(
                ", and the copy of the last-known-good, revision {revision}, is missing or damaged"
            )),
        }
    }

    pub fn content(&self) -> Option<&Content> {
        match self {
            Self::Found { content, .. }
            | Self::LastKnownGood { content, .. }
            | Self::Unverified { content, .. } => Some(content),
            Self::None { .. } => None,
        }
    }

    pub fn verified_revision(&self) -> Option<u32> {
        match self {
            Self::Found { revision, .. } | Self::LastKnownGood { revision, .. } => Some(*revision),
            Self::Unverified { .. } | Self::None { .. } => None,
        }
    }
}
