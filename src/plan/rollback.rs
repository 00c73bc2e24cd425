//! The file that a rollback goes back to.

use super::facts::Facts;
use super::gates::Gate;
use super::goal::{Candidate, NoCandidate, Route, Toward};
use super::values::recorded;
use crate::drift::{self, Target, found};
use crate::kubelet::{self, FieldPath, File};
use crate::record::change::{Change, FieldChange, FileHash, Journal, Kind, Outcome, Revision, Surroundings};
use crate::record::node::{Content, HostState, NodeInfo};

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
                    format!("the node has no revision {number}; see: kubectl kubeletcfg history {node}");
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
            let takes_away = |rollback: &Change| {
                journal
                    .revision(apply.before())
                    .is_some_and(|before| before.sha256 == rollback.terms.candidate)
                    || rollback.withdraws.iter().any(|field| apply.fields.contains(field))
            };
            let brings_back = |rollback: &Change| rollback.terms.candidate == revision.sha256;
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
        let is_reached = |revision: &Revision| FileHash::from(found(host, &revision.path)) == revision.sha256;
        let first_step = other_file_at(journal, goal).filter(|other| undoes.is_none() && !is_reached(other));
        let revision = first_step.unwrap_or(goal);
        let number = revision.number;
        let content = history.file_on(host, &revision.sha256).ok_or_else(|| {
            let copy = revision.sha256.stored_at();
            NoCandidate::Refused(format!(
                "the restore point, revision {number}, is missing or damaged: {copy}"
            ))
        })?;
        let class = undoes.or(journal.last_apply()).and_then(|(_, apply)| apply.class.clone());
        let route = Route {
            destination: format!("revision {}", goal.number),
            undoes: undoes.map(|(_, apply)| apply.terms.operation.clone()),
            has_second_step: first_step.is_some() && !is_reached(goal),
        };
        let mut candidate = Candidate::new(Target::of_file(info, host, &revision.path, content)?, class);
        if route.has_second_step {
            let note =
                format!("that takes two changes: this one, then one of {} with a plan of its own", goal.path);
            candidate.notes.push(note);
        }
        (candidate.route, candidate.keeps_edits) = (Some(route), false);
        if !is_reached(revision) {
            candidate.mind_edits(facts, revision, undoes, allowed)?;
        }
        candidate.leave_our_drop_in(host);
        Ok(candidate)
    }
}

/// What our other file held when `goal` was current, if we have changed it since. A revision stands for both.
fn other_file_at<'a>(journal: &'a Journal, goal: &Revision) -> Option<&'a Revision> {
    let later = journal.changes().take_while(|(later, _)| later.number > goal.number);
    let took_effect =
        |change: &Change| !matches!(change.outcome(), Some(Outcome::NotStarted | Outcome::RolledBack));
    let changes = later.filter(|(later, change)| {
        later.path != goal.path && change.kind != Kind::Drill && took_effect(change)
    });
    journal.revision(changes.last()?.1.before())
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

    /// Adds what has happened to the file and around it since we left it.
    fn mind_edits(
        &mut self,
        facts: &Facts,
        revision: &Revision,
        undoes: Option<Entry<'_>>,
        allowed: &[Gate],
    ) -> Result<(), NoCandidate> {
        let (Facts { info, host, .. }, journal, number) = (facts, &facts.history.journal, revision.number);
        let (on_disk, now) =
            (FileHash::from(found(host, &revision.path)), Surroundings::of(info, host, &revision.path));
        match revision.surroundings.changed_in(&now) {
            _ if !revision.verified => self.findings.push(
                Gate::UnverifiedRestorePoint
                    .because(format!("revision {number} has never passed the checks")),
            ),
            Some(change) => self.notes.push(format!("since revision {number} passed its checks, {change}")),
            None => {}
        }

        let left = undoes.map(|(applied, _)| applied).or(journal.left_on(&revision.path));
        let edited = left.is_none_or(|left| left.sha256 != on_disk);
        let foreign = journal.left_on(&revision.path).is_none_or(|left| left.sha256 != on_disk);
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
