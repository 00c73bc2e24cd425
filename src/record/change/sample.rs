//! A change and its revisions, for unit tests.

use jiff::Timestamp;

use super::*;
use crate::record::node::sample::CONFIG_PATH;

pub fn surroundings() -> StartConditions {
    StartConditions {
        kubelet_version: "v1.34.3".into(),
        flags_sha256: "f".into(),
        other_files_sha256: "d".into(),
    }
}

/// A file that was found and passed its checks.
pub fn found(file: &[u8]) -> Revision {
    Revision {
        number: 0,
        at: Timestamp::UNIX_EPOCH,
        files: vec![FileVersion { path: CONFIG_PATH.into(), sha256: FileHash::of(Some(file)) }],
        verified: true,
        surroundings: surroundings(),
        change: None,
    }
}

/// Records a revision on a node that has only that revision's file.
pub fn note(journal: &mut Journal, found: Revision) -> u32 {
    let number = journal.note_found(found.clone(), |path| found.hash_of(path).cloned().unwrap_or_default());
    journal.mark_verified(number, |_| found.verified.then_some(found.surroundings));
    number
}

/// An unfinished apply from revision 1.
pub fn change(operation: &str, old: &[u8], new: &[u8]) -> Change {
    Change {
        kind: Kind::Apply,
        author: Author { by: "admin".into(), change_cause: None, commit: None, namespace: "default".into() },
        class: None,
        allowed_gates: Vec::new(),
        fields: Vec::new(),
        earlier_fields: Vec::new(),
        found_revision: 1,
        restore_revision: Some(1),
        withdraws: Vec::new(),
        one_off: false,
        has_verify_command: false,
        tolerated: Tolerated::default(),
        terms: Terms {
            operation: operation.into(),
            unit: "kubelet.service".into(),
            files: vec![FileStep {
                path: CONFIG_PATH.into(),
                found: FileHash::of(Some(old)),
                candidate: FileHash::of(Some(new)),
                restore_point: FileHash::of(Some(old)),
            }],
            restarts: true,
            guard_restores: true,
            ..Terms::default()
        },
        record_part: 0,
        ending: None,
    }
}

/// Adds a finished change from `old` to `new` with this outcome.
pub fn record(journal: &mut Journal, kind: Kind, old: &[u8], new: &[u8], outcome: Outcome) {
    let before = note(journal, found(old));
    let operation = format!("op{}", journal.revisions().last().unwrap().number + 1);
    let change = Change {
        kind,
        found_revision: before,
        restore_revision: Some(before),
        ..change(&operation, old, new)
    };
    journal.push(Revision { verified: false, change: Some(change), ..found(new) });
    journal.end(&operation, &Ending::new(outcome, ""), |_| Some(surroundings()), Timestamp::UNIX_EPOCH);
}

/// A record of format 1, as a real node and cluster held it.
pub fn fixture(name: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/records/1").join(name)
}
