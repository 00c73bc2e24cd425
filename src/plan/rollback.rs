//! Chooses the files that a rollback restores.

use std::collections::BTreeMap;

use super::facts::Facts;
use super::gates::{Gate, Objection};
use super::goal::{Candidate, NoCandidate, RollbackRoute, RollbackTarget};
use super::notes::Note;
use super::values::{field_change, is_same, shown};
use crate::drift::{self, Target, found};
use crate::finding::Code;
use crate::kubelet::{self, FieldPath, File};
use crate::record::change::{
    Change, FieldChange, FileHash, Journal, Kind, Outcome, Revision, StartConditions,
};
use crate::record::node::{Content, Files, HostState, NodeInfo};

type JournalEntry<'a> = (&'a Revision, &'a Change);

impl RollbackTarget {
    /// The revision to restore, and the apply that this undoes.
    fn find<'a>(
        &self,
        journal: &'a Journal,
    ) -> Result<(&'a Revision, Option<JournalEntry<'a>>), NoCandidate> {
        let (revision, apply) = match self {
            Self::Revision(number) => {
                return Ok((journal.revision(*number).ok_or(NoCandidate::NoSuchRevision(*number))?, None));
            }
            Self::BeforeLastApply => journal
                .last_apply()
                .ok_or("the node's history has no apply, so there is nothing to roll back"),
            Self::BeforeOperation(id) => {
                journal.change(id).ok_or("the node's history does not contain that operation")
            }
        }
        .map_err(|reason| NoCandidate::Refused(reason.to_owned()))?;
        // The newest rollback that either undid this apply or restored it decides.
        let rolled_back_since = || {
            let later = journal.changes().take_while(|(later, _)| later.number > revision.number);
            let changed =
                || apply.terms.files.iter().filter(|file| *apply.held_before(file) != file.candidate);
            let leaves = |rollback: &Change, path: &str, hash: &FileHash| {
                rollback.terms.file(path).is_some_and(|file| file.candidate == *hash)
            };
            let reverses_apply = |FieldChange { path, from, to }: &FieldChange| {
                apply.fields.iter().any(|own| (&own.path, &own.from, &own.to) == (path, to, from))
            };
            let undoes_apply = |rollback: &Change| {
                changed().all(|file| leaves(rollback, &file.path, apply.held_before(file)))
                    || rollback.withdraws.iter().any(|field| apply.fields.contains(field))
                    || apply.one_off && rollback.fields.iter().any(reverses_apply)
            };
            let restores_apply =
                |rollback: &Change| changed().all(|file| leaves(rollback, &file.path, &file.candidate));
            later
                .filter(|(_, change)| {
                    change.kind == Kind::Rollback && change.outcome() == Some(Outcome::Restored)
                })
                .find(|(_, rollback)| undoes_apply(rollback) || restores_apply(rollback))
                .filter(|(_, rollback)| undoes_apply(rollback))
        };
        let undone = match (apply.outcome(), self) {
            (Some(Outcome::NotStarted), _) => Some("never started".to_owned()),
            (Some(Outcome::RolledBack), _) => Some("was reverted already".to_owned()),
            (_, Self::BeforeLastApply) => rolled_back_since()
                .map(|(by, _)| format!("was already rolled back by revision {}", by.number)),
            _ => None,
        };
        if let Some(how) = undone {
            let number = revision.number;
            return Err(NoCandidate::Reached(format!(
                "the apply of revision {number} {how}; use --to-revision to restore an earlier revision"
            )));
        }
        let gone = format!("revision {} is no longer in the node's history", apply.before());
        Ok((journal.revision(apply.before()).ok_or(NoCandidate::Refused(gone))?, Some((revision, apply))))
    }

    pub(super) fn candidate(&self, facts: &Facts, allowed: &[Gate]) -> Result<Candidate, NoCandidate> {
        let (Facts { info, host, history, .. }, journal) = (facts, &facts.history.journal);
        let (goal, undoes) = self.find(journal)?;
        let mut wanted = match undoes {
            Some((_, apply)) => files_before(apply, host),
            None => files_at(journal, goal, host),
        };
        wanted.sort_by_key(|(path, _)| !host.is_main(path));
        let mut route = RollbackRoute {
            destination: format!("revision {}", goal.number),
            undoes: undoes.map(|(_, apply)| apply.terms.operation.clone()),
        };
        let stored = |(path, hash): (String, FileHash)| {
            let on_disk = Some(found(host, &path)).filter(|it| hash == (*it).into());
            let missing = format!(
                "the restore point, revision {}, is missing or damaged: {}",
                goal.number,
                hash.stored_at()
            );
            let content = on_disk.cloned().or_else(|| history.file_on(host, &hash));
            Ok((path, content.ok_or(NoCandidate::Refused(missing))?))
        };
        let mut files: Files = wanted.into_iter().map(stored).collect::<Result<_, NoCandidate>>()?;
        let (mut objections, mut notes, mut keeps_edits) = (Vec::new(), Vec::new(), false);
        if files.iter().any(|(path, content)| found(host, path) != content) {
            let then = StartConditions::of(info, &drift::with_files(host, &files)?, &goal.paths());
            let number = goal.number;
            match goal.surroundings.changed_in(&then) {
                _ if !goal.verified => objections.push(
                    Gate::UnverifiedRestorePoint
                        .because(format!("revision {number} has never passed the checks")),
                ),
                Some(change) => notes.push(format!("since revision {number} passed its checks, {change}")),
                None => {}
            }
        }
        for (path, content) in &mut files {
            let is_restored = found(host, path) == content;
            keeps_edits |= is_restored
                && host.is_main(path)
                && undoes.is_some_and(|(_, apply)| is_edited(host, apply, path));
            match restore_method(facts, path, undoes, allowed) {
                _ if is_restored => {}
                RestoreMethod::Whole => {}
                RestoreMethod::OverwritesEdit => objections.push(Gate::ForeignChange.because(format!(
                    "{path} has a later edit that would be overwritten; the node's history keeps a copy"
                ))),
                RestoreMethod::Fields { apply, changed } => {
                    *content = with_fields_reverted(info, host, apply, path, content)?;
                    keeps_edits = true;
                    route.destination = format!("the values before operation {}", apply.terms.operation);
                    notes.push(format!(
                        "{changed} has changed since that apply, so only the fields that the apply changed are reverted"
                    ));
                }
            }
        }
        let target = Target::of_files(info, host, files)?;
        if let Some((_, apply)) =
            undoes.filter(|_| objections.iter().all(|it| it.gate != Gate::ForeignChange))
        {
            objections.extend(overridden_values(facts, apply, &target));
        }
        notes.dedup();
        let notes = notes.into_iter().map(|words| Note::new(Code::RollbackDiffers, words)).collect();
        let class = undoes.or(journal.last_apply()).and_then(|(_, apply)| apply.class.clone());
        let mut candidate = Candidate { target, class, route: Some(route), keeps_edits, objections, notes };
        candidate.keep_own_drop_in(host);
        Ok(candidate)
    }
}

type WantedFiles = Vec<(String, FileHash)>;

/// A file that the apply did not change stays as it is now.
fn files_before(apply: &Change, host: &HostState) -> WantedFiles {
    let files = apply.terms.files.iter().map(|file| match apply.held_before(file) {
        before if *before == file.candidate => (file.path.clone(), found(host, &file.path).into()),
        before => (file.path.clone(), before.clone()),
    });
    files.collect()
}

/// The revision's own files, plus the earlier content of each file that a later change wrote.
fn files_at(journal: &Journal, goal: &Revision, host: &HostState) -> WantedFiles {
    let later =
        journal.changes().take_while(|(later, _)| later.number > goal.number).map(|(_, change)| change);
    let took_effect = |change: &&Change| {
        !matches!(change.kind, Kind::Restart | Kind::Drill)
            && !matches!(change.outcome(), Some(Outcome::NotStarted | Outcome::RolledBack))
    };
    // The oldest comes last, and wins.
    let mut files = BTreeMap::new();
    for change in later.filter(took_effect) {
        files.extend(
            change.terms.files.iter().map(|file| (file.path.clone(), change.held_before(file).clone())),
        );
    }
    files.retain(|path, hash| *hash != found(host, path).into());
    files.extend(goal.files.iter().map(|file| (file.path.clone(), file.sha256.clone())));
    files.into_iter().collect()
}

/// How one file is restored.
enum RestoreMethod<'a> {
    Whole,
    OverwritesEdit,
    /// Reverts only the fields of this apply, because `changed` has changed since the apply.
    Fields {
        apply: &'a Change,
        changed: &'static str,
    },
}

fn restore_method<'a>(
    facts: &Facts,
    path: &str,
    undoes: Option<JournalEntry<'a>>,
    allowed: &[Gate],
) -> RestoreMethod<'a> {
    let Facts { info, host, history, .. } = facts;
    let is_foreign = history.journal.as_last_written().left_in(path) != Some(&found(host, path).into());
    let Some((applied, apply)) = undoes else {
        return if is_foreign { RestoreMethod::OverwritesEdit } else { RestoreMethod::Whole };
    };
    let has_fields = host.environment_file(path).is_none();
    let is_upgraded =
        applied.surroundings.kubelet_version != StartConditions::of(info, host, &[]).kubelet_version;
    let may_overwrite = is_foreign && allowed.contains(&Gate::ForeignChange);
    match is_edited(host, apply, path) {
        _ if has_fields && is_upgraded => RestoreMethod::Fields { apply, changed: "the kubelet's version" },
        true if has_fields && !may_overwrite => RestoreMethod::Fields { apply, changed: "the file" },
        true => RestoreMethod::OverwritesEdit,
        false => RestoreMethod::Whole,
    }
}

fn is_edited(host: &HostState, apply: &Change, path: &str) -> bool {
    apply.terms.file(path).is_some_and(|file| file.candidate != found(host, path).into())
}

/// The values that undoing `apply` would change, although it did not set them. For example, a restored flag
/// overrides a value that was written to the file later.
fn overridden_values(facts: &Facts, apply: &Change, target: &Target) -> Vec<Objection> {
    let (Ok(now), Ok(then)) = (drift::disk(&facts.info, &facts.host), &target.expected) else {
        return Vec::new();
    };
    let objection = |FieldChange { path, from, to }: FieldChange| {
        let cause = match apply.fields.iter().find(|own| own.path == path) {
            Some(own) if !is_same(&path, &own.to, &from) => "it was changed after that operation",
            // Only a restart records every value that it changed.
            None if apply.terms.restarts => "that operation did not change it",
            _ => return None,
        };
        let (from, to) = (shown(&from), shown(&to));
        Some(
            Gate::ForeignChange.because(format!("{path} would change from {from} to {to}, although {cause}")),
        )
    };
    then.mismatches(now.in_effect().configz()).iter().map(field_change).filter_map(objection).collect()
}

/// The current `file`, with the fields that `apply` changed set to their values in `old`.
fn with_fields_reverted(
    info: &NodeInfo,
    host: &HostState,
    apply: &Change,
    file: &str,
    old: &Content,
) -> Result<Content, NoCandidate> {
    let whole_file =
        format!("or restore the whole file with: --to-revision {} --allow foreign-change", apply.before());
    let cannot = |cause: &str| {
        NoCandidate::Refused(format!(
            "the apply's fields cannot be reverted: {cause}. Fix that, {whole_file}"
        ))
    };
    // The plugin's drop-in must not hide the values of the main file.
    let mut without_drop_in = host.clone();
    if let Some(directory) = without_drop_in.drop_ins.as_mut().filter(|_| host.is_main(file)) {
        directory.files.retain(|file| Some(&file.path) != drift::own_drop_in(host).as_ref());
    }
    let before = Target::of_file(info, &without_drop_in, file, old.clone())?.expected;
    let before = before.map_err(|_| cannot("the kubelet could not load the old file"))?;
    let disk = drift::disk(info, &without_drop_in)
        .map_err(|_| cannot("the kubelet could not load the current file"))?;
    let mut changes = Vec::new();
    for FieldChange { path, .. } in &apply.fields {
        let path: FieldPath = path
            .parse()
            .map_err(|_| cannot("the node's history contains a field path that cannot be read"))?;
        let old = path.get(before.configz());
        if kubelet::same(&path, old, path.get(disk.configz())) {
            continue;
        }
        // A map entry must be written explicitly, even if the main file used its default.
        let was_in_file = before.source(&path).place().is_some_and(|place| *place.file == *file)
            || host.is_main(file) && path.key().is_some();
        changes.push(kubelet::Change { value: old.filter(|_| was_in_file).cloned(), path });
    }
    let bytes = found(host, file).bytes().map_or(&[][..], |bytes| bytes);
    let edited = kubelet::edit(File { path: file, bytes }, &changes);
    Ok(Content::of(edited.map_err(|fault| cannot(&fault.to_string()))?))
}

impl Candidate {
    /// The values in the plugin's drop-in come from another apply, and stay until that one is rolled back.
    fn keep_own_drop_in(&mut self, host: &HostState) {
        let Ok(expected) = &self.target.expected else { return };
        let kept =
            self.target.shadowed.extract_if(.., |it| drift::is_own_drop_in(host, expected.source(&it.path)));
        let kept: Vec<_> = kept.map(|difference| difference.path.to_string()).collect();
        if !kept.is_empty() {
            self.notes.push(Note::new(
                Code::RollbackDiffers,
                format!("the plugin's drop-in still sets {} from another apply", kept.join(", ")),
            ));
        }
    }
}
