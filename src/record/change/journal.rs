//! A node's history. It is the truth; the records in the cluster only point to it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Change, Ending, FileHash, Kind, Outcome, Revision, Surroundings, Unreadable, open_versioned};

/// The version of `journal.json` and of the folder around it.
pub const JOURNAL_FORMAT: u32 = 2;

const REVISIONS_KEPT: usize = 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Journal {
    format: u32,
    last_known_good: Option<u32>,
    /// Oldest first.
    revisions: Vec<Revision>,
}

impl Default for Journal {
    fn default() -> Self {
        Self { format: JOURNAL_FORMAT, last_known_good: None, revisions: Vec::new() }
    }
}

impl Journal {
    pub fn open(json: &[u8]) -> Result<Self, Unreadable> {
        open_versioned(json, JOURNAL_FORMAT)
    }

    /// A journal keeps its format until we change its node. Format 1 is format 2 with one file a change.
    #[must_use]
    pub fn migrated(self) -> Self {
        Self { format: JOURNAL_FORMAT, ..self }
    }

    pub fn revisions(&self) -> &[Revision] {
        &self.revisions
    }

    pub fn revision(&self, number: u32) -> Option<&Revision> {
        self.revisions.iter().find(|revision| revision.number == number)
    }

    pub fn last_known_good(&self) -> Option<&Revision> {
        self.revision(self.last_known_good?)
    }

    /// Our own changes, newest first.
    pub fn changes(&self) -> impl Iterator<Item = (&Revision, &Change)> {
        self.revisions.iter().rev().filter_map(|revision| Some((revision, revision.change.as_ref()?)))
    }

    pub fn change(&self, operation: &str) -> Option<(&Revision, &Change)> {
        self.changes().find(|(_, change)| change.terms.operation == operation)
    }

    /// The newest apply that touched the node.
    pub fn last_apply(&self) -> Option<(&Revision, &Change)> {
        self.changes()
            .find(|(_, change)| change.kind == Kind::Apply && change.outcome() != Some(Outcome::NotStarted))
    }

    /// The revision that this file was left on, as far as the journal knows.
    pub fn left_on(&self, path: &str) -> Option<&Revision> {
        let newest = self.revisions.iter().rfind(|revision| revision.path == path)?;
        match newest.change.as_ref().map(|change| (change, change.outcome())) {
            Some((change, Some(Outcome::RolledBack))) if change.terms.has_way_back() => {
                self.revision(change.before())
            }
            Some((change, Some(Outcome::NotStarted))) => self.revision(change.found_revision),
            _ => Some(newest),
        }
    }

    /// As our last apply or rollback left it. A restart or a drill makes nobody's edit ours.
    pub fn as_last_written(&self) -> Self {
        let wrote = |it: &Revision| {
            it.change.as_ref().is_some_and(|it| matches!(it.kind, Kind::Apply | Kind::Rollback))
        };
        let mut journal = self.clone();
        journal
            .revisions
            .truncate(self.revisions.iter().rposition(wrote).map_or(usize::MAX, |last| last + 1));
        journal
    }

    /// What this file was left holding, also where a set had it beside another.
    pub fn left_in(&self, path: &str) -> Option<&FileHash> {
        let newer = self.revisions.iter().rev().take_while(|revision| revision.path != path);
        let in_a_set = newer.filter_map(|revision| revision.change.as_ref()).find_map(|change| {
            let file = change.terms.other_files.iter().find(|file| file.path == path)?;
            Some(match change.outcome() {
                Some(Outcome::RolledBack) => &file.restore_point,
                Some(Outcome::NotStarted) => &file.found,
                _ => &file.candidate,
            })
        });
        in_a_set.or_else(|| Some(&self.left_on(path)?.sha256))
    }

    /// Each file of a change, with what it held before.
    pub fn before(&self, change: &Change) -> Vec<(String, FileHash)> {
        let first = self.revision(change.before()).map_or(&change.terms.found, |before| &before.sha256);
        let others = change.terms.other_files.iter().map(|file| (file.path.clone(), file.found.clone()));
        [(change.terms.path.clone(), first.clone())].into_iter().chain(others).collect()
    }

    /// Notes the file as it was found, and gives its revision: a new one unless we left it so.
    pub fn note_found(&mut self, found: Revision) -> u32 {
        let known = self.left_on(&found.path).filter(|left| left.sha256 == found.sha256);
        let (verified, surroundings) = (found.verified, found.surroundings.clone());
        let number = match known {
            Some(known) => known.number,
            None => self.push(found),
        };
        if verified {
            self.mark_verified(number, surroundings);
        }
        number
    }

    /// Adds a revision under the next number, whatever number it came with.
    pub fn push(&mut self, revision: Revision) -> u32 {
        let number = self.revisions.last().map_or(1, |newest| newest.number.saturating_add(1));
        self.revisions.push(Revision { number, ..revision });
        number
    }

    /// Writes down how an operation ended. `surroundings` are those that the checked kubelet was started
    /// under. Without them no revision counts as verified.
    pub fn end(
        &mut self,
        operation: &str,
        ending: &Ending,
        surroundings: Option<Surroundings>,
        at: Timestamp,
    ) {
        let own = |revision: &&mut Revision| {
            revision.change.as_ref().is_some_and(|change| change.terms.operation == operation)
        };
        let Some(Revision { number, change: Some(change), .. }) = self.revisions.iter_mut().find(own) else {
            return;
        };
        change.ending = Some(Ending { recorded_at: Some(at), ..ending.clone() });
        let verified = match ending.outcome {
            outcome if outcome.is_verified_change() => Some(*number),
            Outcome::RolledBack if !change.terms.has_way_back() => Some(*number),
            Outcome::RolledBack => Some(change.before()),
            _ => None,
        };
        if let Some((number, surroundings)) = verified.zip(surroundings) {
            self.mark_verified(number, surroundings);
        }
        self.prune();
    }

    fn mark_verified(&mut self, number: u32, surroundings: Surroundings) {
        if let Some(revision) = self.revisions.iter_mut().find(|revision| revision.number == number) {
            revision.verified = true;
            revision.surroundings = surroundings;
            self.last_known_good = Some(number);
        }
    }

    /// Beyond the newest, keeps the last-known-good and what a `rollback` or a runbook would go back to.
    fn prune(&mut self) {
        let mut needed: BTreeSet<u32> = self.last_known_good.into_iter().collect();
        needed.extend(self.revisions.iter().rev().take(REVISIONS_KEPT).map(|revision| revision.number));
        for (revision, change) in self.last_apply().into_iter().chain(self.changes().next()) {
            needed.extend([revision.number, change.before()]);
        }
        self.revisions.retain(|revision| needed.contains(&revision.number));
    }
}

#[cfg(test)]
#[path = "journal_tests.rs"]
mod tests;
