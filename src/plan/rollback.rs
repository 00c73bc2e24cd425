//! The files that a rollback goes back to.

use std::collections::BTreeMap;

use super::facts::Facts;
use super::gates::{Finding, Gate};
use super::goal::{Candidate, NoCandidate, Route, Toward};
use super::values::recorded;
use crate::drift::{self, Target, found};
use crate::kubelet::{self, FieldPath, File};
use crate::record::change::{Change, FieldChange, FileHash, Journal, Kind, Outcome, Revision, Surroundings};
use crate::record::node::{Content, Files, HostState, NodeInfo};
use crate::suggest::Next;

type Entry<'a> = (&'a Revision, &'a Change);

impl Toward {
    /// The revision to go to, and the apply that this undoes.
    fn find<'a>(
        &self,
        node: &str,
        journal: &'a Journal,
    ) -> Result<(&'a Revision, Option<Entry<'a>>), NoCandidate> {
        let (revision, apply) = match self {
            Self::Revision(number) => {
                let missing =
                    format!("the node has no revision {number}; see: {}", Next::History(Some(node)));
                return Ok((journal.revision(*number).ok_or(NoCandidate::Refused(missing))?, None));
            }
            Self::BeforeLastApply => {
                journal.last_apply().ok_or("no apply is on record, so there is nothing to take back")
            }
            Self::BeforeOperation(id) => {
                journal.change(id).ok_or("the node's history does not hold that operation")
            }
        }
        .map_err(|reason| NoCandidate::Refused(reason.to_owned()))?;
        // The newest rollback that either took this apply away or brought it back decides.
        let rolled_back_since = || {
            let later = journal.changes().take_while(|(later, _)| later.number > revision.number);
            let files = journal.before(apply).into_iter().zip(apply.terms.files());
            let changed: Vec<_> = files.filter(|((_, before), file)| *before != file.candidate).collect();
            let leaves = |rollback: &Change, path: &str, hash: &FileHash| {
                rollback.terms.files().iter().any(|file| file.path == path && file.candidate == *hash)
            };
            let takes_away = |rollback: &Change| {
                changed.iter().all(|((path, before), _)| leaves(rollback, path, before))
                    || rollback.withdraws.iter().any(|field| apply.fields.contains(field))
            };
            let brings_back = |rollback: &Change| {
                changed.iter().all(|(_, file)| leaves(rollback, &file.path, &file.candidate))
            };
            later
                .filter(|(_, change)| {
                    change.kind == Kind::Rollback && change.outcome() == Some(Outcome::Restored)
                })
                .find(|(_, rollback)| takes_away(rollback) || brings_back(rollback))
                .filter(|(_, rollback)| takes_away(rollback))
        };
        let undone = match (apply.outcome(), self) {
            (Some(Outcome::NotStarted), _) => Some("never started".to_owned()),
            (Some(Outcome::RolledBack), _) => Some("was rolled back when its trial ended".to_owned()),
            (_, Self::BeforeLastApply) => {
                rolled_back_since().map(|(by, _)| format!("was taken back by revision {}", by.number))
            }
            _ => None,
        };
        if let Some(how) = undone {
            let number = revision.number;
            return Err(NoCandidate::Reached(format!(
                "the apply of revision {number} {how}; --to-revision goes further back"
            )));
        }
        let gone = format!("revision {} is no longer in the node's history", apply.before());
        Ok((journal.revision(apply.before()).ok_or(NoCandidate::Refused(gone))?, Some((revision, apply))))
    }

    pub(super) fn candidate(&self, facts: &Facts, allowed: &[Gate]) -> Result<Candidate, NoCandidate> {
        let (Facts { info, host, history, .. }, journal) = (facts, &facts.history.journal);
        let (goal, undoes) = self.find(&info.name, journal)?;
        let is_reached = |path: &str, hash: &FileHash| FileHash::from(found(host, path)) == *hash;
        let copy = |hash: &FileHash| {
            history.file_on(host, hash).ok_or_else(|| {
                let (number, copy) = (goal.number, hash.stored_at());
                NoCandidate::Refused(format!(
                    "the restore point, revision {number}, is missing or damaged: {copy}"
                ))
            })
        };
        let mut others =
            undoes.map_or_else(|| changed_since(journal, goal), |(_, apply)| journal.before(apply));
        others.retain(|(path, hash)| *path != goal.path && !is_reached(path, hash));
        let others: Files = others
            .iter()
            .map(|(path, hash)| Ok((path.clone(), copy(hash)?)))
            .collect::<Result<_, NoCandidate>>()?;

        let class = undoes.or(journal.last_apply()).and_then(|(_, apply)| apply.class.clone());
        let route = Route {
            destination: format!("revision {}", goal.number),
            undoes: undoes.map(|(_, apply)| apply.terms.operation.clone()),
        };
        let mut candidate =
            Candidate::new(Target::of_file(info, host, &goal.path, copy(&goal.sha256)?)?, class);
        (candidate.route, candidate.keeps_edits) = (Some(route), false);
        if !is_reached(&goal.path, &goal.sha256) || !others.is_empty() {
            candidate.mind_surroundings(
                goal,
                &Surroundings::of(info, &drift::with_files(host, &others)?, &goal.path),
            );
        }
        if !is_reached(&goal.path, &goal.sha256) {
            candidate.mind_edits(facts, goal, undoes, allowed)?;
        }
        if !others.is_empty() {
            candidate
                .findings
                .extend(others.iter().filter_map(|(path, _)| foreign_edit(facts, path, undoes)));
            candidate.target = Target::of_files(info, host, [candidate.target.files(), others].concat())?;
        }
        candidate.leave_our_drop_in(host);
        Ok(candidate)
    }
}

/// Each file that we have changed since `goal` was current, with what it held then. A revision stands for them all.
fn changed_since(journal: &Journal, goal: &Revision) -> Vec<(String, FileHash)> {
    let later =
        journal.changes().take_while(|(later, _)| later.number > goal.number).map(|(_, change)| change);
    let took_effect = |change: &&Change| {
        !matches!(change.kind, Kind::Restart | Kind::Drill)
            && !matches!(change.outcome(), Some(Outcome::NotStarted | Outcome::RolledBack))
    };
    // The oldest comes last, and wins.
    let mut files = BTreeMap::new();
    files.extend(later.filter(took_effect).flat_map(|change| journal.before(change)));
    files.into_iter().collect()
}

/// For a further file of a set, which can only go back whole.
fn foreign_edit(facts: &Facts, path: &str, undoes: Option<Entry<'_>>) -> Option<Finding> {
    let applied = undoes.and_then(|(_, apply)| apply.terms.other_files.iter().find(|file| file.path == path));
    let left = applied.map(|file| &file.candidate).or(facts.history.journal.left_in(path));
    let detail = format!("{path} has been changed since, and would be overwritten; the history keeps a copy");
    (left != Some(&found(&facts.host, path).into())).then(|| Gate::ForeignChange.because(detail))
}

impl Candidate {
    /// What our drop-in sets came with an apply of its own, which stays until that is taken back.
    fn leave_our_drop_in(&mut self, host: &HostState) {
        let Ok(expected) = &self.target.expected else { return };
        let kept =
            self.target.shadowed.extract_if(.., |it| drift::is_own_drop_in(host, expected.source(&it.path)));
        let kept: Vec<_> = kept.map(|difference| difference.path.to_string()).collect();
        if !kept.is_empty() {
            self.notes
                .push(format!("our drop-in still decides {}, as another apply left it", kept.join(", ")));
        }
    }

    fn mind_surroundings(&mut self, revision: &Revision, then: &Surroundings) {
        let number = revision.number;
        match revision.surroundings.changed_in(then) {
            _ if !revision.verified => self.findings.push(
                Gate::UnverifiedRestorePoint
                    .because(format!("revision {number} has never passed the checks")),
            ),
            Some(change) => self.notes.push(format!("since revision {number} passed its checks, {change}")),
            None => {}
        }
    }

    /// Adds what has happened to the file since we left it.
    fn mind_edits(
        &mut self,
        facts: &Facts,
        revision: &Revision,
        undoes: Option<Entry<'_>>,
        allowed: &[Gate],
    ) -> Result<(), NoCandidate> {
        let (Facts { info, host, .. }, journal) = (facts, &facts.history.journal);
        let (on_disk, now) =
            (FileHash::from(found(host, &revision.path)), Surroundings::of(info, host, &revision.path));
        let left = undoes.map(|(applied, _)| applied).or(journal.left_on(&revision.path));
        let foreign = journal.as_last_written().left_in(&revision.path) != Some(&on_disk);
        let edited = undoes.map_or(foreign, |(applied, _)| applied.sha256 != on_disk);
        let upgraded = left.is_some_and(|left| left.surroundings.kubelet_version != now.kubelet_version);
        match undoes {
            Some((_, apply)) if upgraded || edited && !(foreign && allowed.contains(&Gate::ForeignChange)) => {
                self.revert_fields(info, host, apply, if upgraded { "the kubelet's version" } else { "the file" })?;
            }
            _ if edited => self.findings.push(Gate::ForeignChange.because(
                "the file has been edited since our last change, and would be overwritten; the history keeps a copy",
            )),
            _ => {}
        }
        Ok(())
    }

    /// Narrows a whole file to the fields that `apply` changed, in the file as it is now.
    fn revert_fields(
        &mut self,
        info: &NodeInfo,
        host: &HostState,
        apply: &Change,
        changed: &str,
    ) -> Result<(), NoCandidate> {
        let whole_file = "or go back to the whole file: --to-revision N --allow foreign-change";
        let cannot = |cause: &str| {
            NoCandidate::Refused(format!(
                "the apply's fields cannot be reverted: {cause}. Mend that, {whole_file}"
            ))
        };
        // What our drop-in sets must not hide what the main file says.
        let mut alone = host.clone();
        if let Some(folder) = alone.drop_ins.as_mut().filter(|_| host.is_main(&self.target.path)) {
            folder.files.retain(|file| Some(&file.path) != drift::own_drop_in(host).as_ref());
        }
        let before = Target::of_file(info, &alone, &self.target.path, self.target.content.clone())?.expected;
        let before = before.map_err(|_| cannot("the kubelet could not load the old file"))?;
        let disk =
            drift::disk(info, &alone).map_err(|_| cannot("the kubelet could not load the present file"))?;
        let (file, mut changes) = (self.target.path.clone(), Vec::new());
        for FieldChange { path, to, .. } in &apply.fields {
            let path: FieldPath =
                path.parse().map_err(|_| cannot("the journal names a field that we cannot read"))?;
            let (old, present) = (path.get(before.configz()), path.get(disk.configz()));
            if kubelet::same(&path, old, present) {
                continue;
            }
            if recorded(&path, disk.configz()) != *to {
                let detail = format!(
                    "{path} has been changed since, and would be overwritten; the history keeps a copy"
                );
                self.findings.push(Gate::ForeignChange.because(detail));
            }
            // An entry of a map that the main file leaves to its defaults has to be spelled out.
            let was_ours = before.source(&path).place().is_some_and(|place| *place.file == *file)
                || host.is_main(&file) && path.key().is_some();
            changes.push(kubelet::Change { value: old.filter(|_| was_ours).cloned(), path });
        }
        let bytes = found(host, &file).bytes().map_or(&[][..], |bytes| bytes);
        let edited = kubelet::edit(File { path: &file, bytes }, &changes);
        let content = Content::of(edited.map_err(|fault| cannot(&fault.to_string()))?);
        self.target = Target::of_file(info, host, &file, content)?;
        self.keeps_edits = true;
        if let Some(route) = &mut self.route {
            route.destination = format!("the values before operation {}", apply.terms.operation);
        }
        self.notes.push(format!("{changed} has changed since that apply, so only its fields are reverted"));
        Ok(())
    }
}
