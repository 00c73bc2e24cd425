//! What a failed change goes back to. A newer backup is not a better one. No I/O.

use super::aim::Memory;
use crate::record::change::{Checks, Kind, Surroundings};
use crate::record::node::Content;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RestorePoint {
    /// The file as found, which has just passed every check.
    Found { revision: u32, content: Content },
    /// It passed earlier, under the same version, flags and drop-ins.
    LastKnownGood { revision: u32, content: Content },
    /// The file as found. Nobody has seen a kubelet do well on it.
    Unverified { reason: String, content: Content },
}

/// The node before the change.
#[derive(Clone, Copy)]
pub struct Found<'a> {
    pub path: &'a str,
    pub content: &'a Content,
    pub revision: u32,
    /// Why a restart would not give the running configuration, if it would not.
    pub pending: Option<&'a str>,
    /// `None` where there was no time for checks.
    pub baseline: Option<&'a Checks>,
    pub surroundings: &'a Surroundings,
}

impl Found<'_> {
    fn doubt(&self) -> Option<String> {
        match (self.pending, self.baseline) {
            (Some(pending), _) => Some(pending.to_owned()),
            (None, Some(checks)) => checks.shortfall(),
            (None, None) => Some("the node was not checked first".to_owned()),
        }
    }
}

impl RestorePoint {
    pub fn choose(kind: Kind, found: Found<'_>, memory: Memory<'_>) -> Self {
        let Some(doubt) = found.doubt() else {
            return Self::Found { revision: found.revision, content: found.content.clone() };
        };
        let unverified =
            |and: &str| Self::Unverified { reason: format!("{doubt}{and}"), content: found.content.clone() };
        let Some(good) = memory.journal.last_known_good().filter(|good| good.path == found.path) else {
            return unverified(", and the file has no last-known-good");
        };
        // A drill leaves the file as it is, and a rollback returns to the very state that it leaves.
        let must_be_found = kind == Kind::Drill || kind == Kind::Rollback && found.pending.is_none();
        if must_be_found && good.number != found.revision {
            return unverified("");
        }
        let revision = good.number;
        match (good.surroundings.changed_in(found.surroundings), (memory.copy)(&good.sha256)) {
            (Some(change), _) => {
                unverified(&format!(", and the last-known-good, revision {revision}, is stale: {change}"))
            }
            (None, _) if revision == found.revision => {
                Self::LastKnownGood { revision, content: found.content.clone() }
            }
            (None, Some(content)) => Self::LastKnownGood { revision, content },
            (None, None) => unverified(&format!(
                ", and the copy of the last-known-good, revision {revision}, is missing or damaged"
            )),
        }
    }

    pub fn content(&self) -> &Content {
        let (Self::Found { content, .. }
        | Self::LastKnownGood { content, .. }
        | Self::Unverified { content, .. }) = self;
        content
    }

    pub fn verified_revision(&self) -> Option<u32> {
        match self {
            Self::Found { revision, .. } | Self::LastKnownGood { revision, .. } => Some(*revision),
            Self::Unverified { .. } => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::change::{CheckName, FileHash, Journal, Outcome, sample};

    /// Revision 2, `good`, was applied and verified; the file is now `edited`, as revision 3.
    fn choose(
        kind: Kind,
        pending: Option<&str>,
        passes: bool,
        flags: &str,
        copy_is_whole: bool,
    ) -> RestorePoint {
        let mut journal = Journal::default();
        sample::record(&mut journal, Kind::Apply, b"first", b"good", Outcome::Applied);
        let mut checks = Checks::unknown("no answer");
        CheckName::BUILT_IN.into_iter().filter(|_| passes).for_each(|name| checks.set(name.passed("")));
        let surroundings = &Surroundings { flags_sha256: flags.into(), ..sample::surroundings() };
        let found = Found {
            path: crate::record::node::sample::CONFIG_PATH,
            content: &Content::of("edited"),
            revision: 3,
            pending,
            baseline: Some(&checks),
            surroundings,
        };
        let copy =
            |hash: &FileHash| Some(Content::of("good")).filter(|good| copy_is_whole && *hash == good.into());
        RestorePoint::choose(kind, found, Memory { journal: &journal, copy: &copy })
    }

    fn reason(point: RestorePoint) -> String {
        assert_eq!(point.content(), &Content::of("edited"));
        let RestorePoint::Unverified { reason, .. } = point else { panic!("{point:?}") };
        reason
    }

    #[test]
    fn the_file_as_found_counts_only_if_it_is_active_and_passes() {
        assert_eq!(choose(Kind::Apply, None, true, "f", true).verified_revision(), Some(3));
        for (pending, passes) in [(Some("pending"), true), (None, false)] {
            let point = choose(Kind::Apply, pending, passes, "f", true);
            assert_eq!(point, RestorePoint::LastKnownGood { revision: 2, content: Content::of("good") });
        }
    }

    #[test]
    fn a_stale_or_damaged_last_known_good_is_none() {
        assert!(
            reason(choose(Kind::Apply, Some("pending"), true, "other", true)).contains("flags have changed")
        );
        assert!(
            reason(choose(Kind::Apply, Some("pending"), true, "f", false)).contains("missing or damaged")
        );
    }

    #[test]
    fn a_rollback_returns_to_the_state_that_it_leaves() {
        reason(choose(Kind::Rollback, None, false, "f", true));
        assert_eq!(choose(Kind::Rollback, Some("pending"), false, "f", true).verified_revision(), Some(2));
    }
}
