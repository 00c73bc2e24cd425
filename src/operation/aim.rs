//! From what a command wants of a node to the file that it takes. No I/O.

use super::values::recorded;
use crate::drift::{self, NoTarget, Target};
use crate::kubelet::{self, FieldPath, File};
use crate::plan::{self, Finding, Gate};
use crate::record::change::{
    Change, Class, FieldChange, FileHash, Journal, Kind, Outcome, Revision, Surroundings,
};
use crate::record::node::{Content, HostState, NodeInfo};
use crate::reference::folder::Desired;

#[derive(Clone)]
pub enum Goal {
    Reference { desired: Desired, class: Option<Class>, write: Write },
    Back(Toward),
    Drill,
}

/// Where an apply puts the managed fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Write {
    /// In the file of --config
    #[default]
    File,
    /// In a file of our own under --config-dir, which outlasts whoever rewrites the main file
    DropIn,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Toward {
    BeforeLastApply,
    Revision(u32),
    BeforeOperation(String),
}

#[derive(Debug)]
pub struct Aim {
    pub target: Target,
    pub class: Option<Class>,
    /// For a rollback, where it goes: "revision 3".
    pub destination: Option<String>,
    /// Whether the target is an edit of the file as found, rather than another file.
    pub keeps_edits: bool,
    pub findings: Vec<Finding>,
    pub notes: Vec<String>,
}

type Entry<'a> = (&'a Revision, &'a Change);

/// Why a node has no file to go to.
#[derive(Debug, PartialEq, Eq)]
pub enum NoAim {
    /// There is nothing left to do.
    Reached(String),
    Refused(String),
    Gate(Finding),
}

/// What a node remembers. `copy` gives a stored file, if it is whole.
#[derive(Clone, Copy)]
pub struct Memory<'a> {
    pub journal: &'a Journal,
    pub copy: &'a dyn Fn(&FileHash) -> Option<Content>,
}

impl Goal {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Reference { .. } => Kind::Apply,
            Self::Back(_) => Kind::Rollback,
            Self::Drill => Kind::Drill,
        }
    }

    /// Whether the reference sets this field, or something in it.
    pub fn names(&self, path: &FieldPath) -> bool {
        let Self::Reference { desired, .. } = self else { return false };
        let mut set = desired.reference.fields().iter().filter(|named| named.value.is_some());
        set.any(|named| named.path.contains(path) || path.contains(&named.path))
    }

    /// The stored file that [`Self::aim`] will ask for.
    pub fn needs<'a>(&self, journal: &'a Journal) -> Option<&'a FileHash> {
        let Self::Back(toward) = self else { return None };
        toward.find(journal).ok().map(|(revision, _)| &revision.sha256)
    }

    pub fn aim(
        &self,
        info: &NodeInfo,
        host: &HostState,
        memory: Memory<'_>,
        allowed: &[Gate],
    ) -> Result<Aim, NoAim> {
        let plain = |target, class| Aim {
            target,
            class,
            destination: None,
            keeps_edits: true,
            findings: Vec::new(),
            notes: Vec::new(),
        };
        match self {
            Self::Reference { desired, class, write: Write::File } => {
                Ok(plain(Target::of_reference(info, host, desired)?, class.clone()))
            }
            Self::Reference { desired, class, write: Write::DropIn } => {
                let finding = || {
                    Gate::Unsupported
                        .because("the kubelet is started without --config-dir, so it reads no drop-in")
                        .then("give it that flag and an empty folder, or use --write=file")
                };
                let path = drift::own_drop_in(host).ok_or_else(|| NoAim::Gate(finding()))?;
                Ok(plain(Target::of_drop_in(info, host, &path, desired)?, class.clone()))
            }
            Self::Drill => {
                let main = host.config.as_ref().ok_or(NoTarget::NoConfigFlag)?;
                Ok(plain(Target::of_content(info, host, main.content.clone())?, None))
            }
            Self::Back(toward) => toward.aim(info, host, memory, allowed),
        }
    }
}

impl Toward {
    /// The revision to go to, and the apply that this undoes.
    fn find<'a>(&self, journal: &'a Journal) -> Result<(&'a Revision, Option<Entry<'a>>), NoAim> {
        let (revision, apply) = match self {
            Self::Revision(number) => {
                let missing =
                    format!("the node has no revision {number}; see: kubectl kubeletcfg history NODE");
                return Ok((journal.revision(*number).ok_or(NoAim::Refused(missing))?, None));
            }
            Self::BeforeLastApply => {
                journal.last_apply().ok_or("no apply is on record, so there is nothing to take back")
            }
            Self::BeforeOperation(id) => {
                journal.change(id).ok_or("the node's history does not hold that operation")
            }
        }
        .map_err(|reason| NoAim::Refused(reason.to_owned()))?;
        // The newest rollback that either took this apply away or brought it back decides.
        let rolled_back_since = || {
            let later = journal.changes().take_while(|(later, _)| later.number > revision.number);
            let takes_away = |rollback: &Change| {
                rollback.terms.candidate == apply.terms.restore_point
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
            return Err(NoAim::Reached(format!(
                "the apply of revision {number} {how}; --to-revision goes further back"
            )));
        }
        let gone = format!("revision {} is no longer in the node's history", apply.before());
        Ok((journal.revision(apply.before()).ok_or(NoAim::Refused(gone))?, Some((revision, apply))))
    }

    fn aim(
        &self,
        info: &NodeInfo,
        host: &HostState,
        memory: Memory<'_>,
        allowed: &[Gate],
    ) -> Result<Aim, NoAim> {
        let (revision, undoes) = self.find(memory.journal)?;
        let number = revision.number;
        let content = (memory.copy)(&revision.sha256).ok_or_else(|| {
            let copy = revision.sha256.stored_at();
            NoAim::Refused(format!("the restore point, revision {number}, is missing or damaged: {copy}"))
        })?;
        let mut aim = Aim {
            target: Target::of_file(info, host, &revision.path, content)?,
            class: undoes.or(memory.journal.last_apply()).and_then(|(_, apply)| apply.class.clone()),
            destination: Some(format!("revision {number}")),
            keeps_edits: false,
            findings: Vec::new(),
            notes: Vec::new(),
        };
        let (on_disk, now) =
            (FileHash::from(found(host, &revision.path)), Surroundings::of(info, host, &revision.path));
        if on_disk == revision.sha256 {
            return Ok(aim);
        }
        match revision.surroundings.changed_in(&now) {
            _ if !revision.verified => aim.findings.push(
                Gate::UnverifiedRestorePoint
                    .because(format!("revision {number} has never passed the checks")),
            ),
            Some(change) => aim.notes.push(format!("since revision {number} passed its checks, {change}")),
            None => {}
        }

        let left = undoes.map(|(applied, _)| applied).or(memory.journal.left_on(&revision.path));
        let edited = left.is_none_or(|left| left.sha256 != on_disk);
        let foreign = memory.journal.left_on(&revision.path).is_none_or(|left| left.sha256 != on_disk);
        let upgraded = left.is_some_and(|left| left.surroundings.kubelet_version != now.kubelet_version);
        match undoes {
            Some((_, apply)) if upgraded || edited && !(foreign && allowed.contains(&Gate::ForeignChange)) => {
                aim.revert_fields(info, host, apply, if upgraded { "the kubelet's version" } else { "the file" })?;
            }
            _ if edited => aim.findings.push(Gate::ForeignChange.because(
                "the file has been edited since our last change, and would be overwritten; the history keeps a copy",
            )),
            _ => {}
        }
        Ok(aim)
    }
}

impl Aim {
    /// Narrows a whole file to the fields that `apply` changed, in the file as it is now.
    fn revert_fields(
        &mut self,
        info: &NodeInfo,
        host: &HostState,
        apply: &Change,
        changed: &str,
    ) -> Result<(), NoAim> {
        let whole_file = "or go back to the whole file: --to-revision N --allow foreign-change";
        let cannot = |cause: &str| {
            NoAim::Refused(format!("the apply's fields cannot be reverted: {cause}. Mend that, {whole_file}"))
        };
        let before =
            self.target.expected.as_ref().map_err(|_| cannot("the kubelet could not load the old file"))?;
        let disk =
            drift::disk(info, host).map_err(|_| cannot("the kubelet could not load the present file"))?;
        let (file, mut changes) = (self.target.path.clone(), Vec::new());
        let is_main = host.config.as_ref().is_some_and(|main| main.path == file);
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
                || is_main && path.key().is_some();
            changes.push(kubelet::Change { value: old.filter(|_| was_ours).cloned(), path });
        }
        let bytes = found(host, &file).bytes().map_or(&[][..], |bytes| bytes);
        let edited = kubelet::edit(File { path: &file, bytes }, &changes);
        self.target = Target::of_file(
            info,
            host,
            &file,
            Content::of(edited.map_err(|fault| cannot(&fault.to_string()))?),
        )?;
        self.keeps_edits = true;
        let operation = &apply.terms.operation;
        self.destination = Some(format!("the values before operation {operation}"));
        self.notes.push(format!("{changed} has changed since that apply, so only its fields are reverted"));
        Ok(())
    }
}

pub fn found<'a>(host: &'a HostState, path: &str) -> &'a Content {
    drift::file_at(host, path).unwrap_or(&Content::Absent)
}

impl From<NoTarget> for NoAim {
    fn from(reason: NoTarget) -> Self {
        Self::Gate(plan::no_target(&reason))
    }
}

#[cfg(test)]
#[path = "aim_tests.rs"]
mod tests;
