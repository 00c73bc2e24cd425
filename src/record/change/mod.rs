//! What a change leaves behind: the journal, checks and outcomes.

mod check;
#[cfg(test)]
mod format_tests;
mod history;
mod journal;
mod operation;
mod outcome;
mod progress;
mod quarantine;
mod revision;
mod roster;
#[cfg(test)]
pub mod sample;
mod summary;
mod terms;

pub use check::{Check, CheckName, CheckResult, Checks};
pub use history::History;
pub use journal::{JOURNAL_FORMAT, Journal};
pub use operation::OperationRecord;
pub use outcome::{Ending, Outcome};
pub use progress::{HostView, Invocation, Obstacle, Progress, Request, RestoreReason, Verdict};
pub use quarantine::{Quarantined, Scope};
pub use revision::{Author, Change, Class, FieldChange, Kind, Revision, Surroundings, Tolerated};
pub use roster::{Entry, Listed, Roster};
pub use summary::{LAST_CHANGE, Summary};
pub use terms::{FileHash, FileStep, Role, Terms, Timings};

use serde::de::DeserializeOwned;

/// Where the journal, the stored files and `recover` live on a node.
pub const STATE_DIR: &str = "/var/lib/kubeletcfg";

/// Why a stored record cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("it is in format {0}, which a newer kubeletcfg wrote")]
    Newer(u32),
    #[error("it is damaged: {0}")]
    Damaged(String),
}

/// Opens a JSON record whose `format` is at most `newest`.
fn open_versioned<T: DeserializeOwned>(json: &[u8], newest: u32) -> Result<T, Unreadable> {
    #[derive(serde::Deserialize)]
    struct Header {
        format: u32,
    }
    let damaged = |cause: serde_json::Error| Unreadable::Damaged(cause.to_string());
    match serde_json::from_slice::<Header>(json).map_err(damaged)?.format {
        format if format > newest => Err(Unreadable::Newer(format)),
        _ => serde_json::from_slice(json).map_err(damaged),
    }
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

/// Displays an enum as serde spells it, so that text and JSON cannot disagree.
macro_rules! display_as_serialized {
    ($($name:ty),+) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, out)
            }
        }
    )+};
}
display_as_serialized!(CheckName, CheckResult, Kind, Outcome);
