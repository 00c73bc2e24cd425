//! The state that a command wants on a node, and the files that this needs.

use super::facts::Facts;
use super::gates::{Gate, Objection, no_target};
use super::notes::Note;
use crate::drift::{self, NoTarget, Preparation, Target};
use crate::finding::Code;
use crate::hint::Hint;
use crate::kubelet::{FieldPath, Version};
use crate::record::change::{Class, Kind};
use crate::record::node::{HostState, NodeInfo};
use crate::reference::directory::{Desired, Settings, Write};

#[derive(Clone)]
pub enum Goal {
    Reference {
        desired: Desired,
        class: Option<Class>,
        write: Write,
    },
    /// Keeps the same values, but moves them from flags to the file.
    WithoutFlags(Option<Class>),
    /// Keeps the same behavior, but removes the flags and feature gates that this kubelet version refuses.
    ForVersion(Version, Option<Class>),
    Back(RollbackTarget),
    /// Restarts the kubelet with the current files.
    Restart(Option<Class>),
    Drill,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RollbackTarget {
    BeforeLastApply,
    Revision(u32),
    BeforeOperation(String),
}

#[derive(Debug)]
pub struct Candidate {
    pub target: Target,
    pub class: Option<Class>,
    pub route: Option<RollbackRoute>,
    /// Whether the target is an edit of the file as found, rather than another file.
    pub keeps_edits: bool,
    pub objections: Vec<Objection>,
    pub notes: Vec<Note>,
}

/// What a rollback restores.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RollbackRoute {
    /// For example, "revision 3".
    pub destination: String,
    /// The operation that the rollback undoes, if any.
    pub undoes: Option<String>,
}

/// Why there are no files to write on a node.
#[derive(Debug, PartialEq, Eq)]
pub enum NoCandidate {
    /// There is nothing left to do.
    Reached(String),
    Refused(String),
    /// This version would exit, and every fix needs a decision.
    Undecided(Version, Vec<Hint>),
    NoSuchRevision(u32),
    Gate(Objection),
}

pub fn class_of(settings: &Settings, node: &NodeInfo) -> Option<Class> {
    settings.class_of(node).map(|name| Class { name: name.to_owned(), label: settings.class_label.clone() })
}

impl Goal {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Reference { .. } | Self::WithoutFlags(_) | Self::ForVersion(..) => Kind::Apply,
            Self::Back(_) => Kind::Rollback,
            Self::Restart(_) => Kind::Restart,
            Self::Drill => Kind::Drill,
        }
    }

    /// Whether the reference sets this field, or something in it.
    pub(super) fn names(&self, path: &FieldPath) -> bool {
        matches!(self, Self::Reference { desired, .. } if desired.reference.sets(path))
    }
}

impl Candidate {
    pub fn new(target: Target, class: Option<Class>) -> Self {
        Self { target, class, route: None, keeps_edits: true, objections: Vec::new(), notes: Vec::new() }
    }

    pub fn of_reference(
        facts: &Facts,
        desired: &Desired,
        class: Option<Class>,
        write: Write,
    ) -> Result<Self, NoCandidate> {
        let Facts { info, host, .. } = facts;
        if write == Write::Auto {
            return Ok(Self::new(Target::where_it_wins(info, host, desired)?, class));
        }
        let updates_drop_in = write == Write::File && drift::holds_managed_values(info, host, desired);
        if write == Write::File {
            // The main file is replaced first. After that, only the plugin's drop-in can override it.
            let needs_main = |main: &Target| !main.written(host).is_empty() || main.shadowed.is_empty();
            let main = Target::of_reference(info, host, desired);
            if !updates_drop_in || desired.wants_bytes() && main.as_ref().map_or(true, needs_main) {
                return Ok(Self::new(main?, class));
            }
        }
        let path = drift::own_drop_in(host).ok_or_else(|| {
            let objection = Gate::Unsupported
                .because("the kubelet is started without --config-dir, so it does not read drop-ins");
            NoCandidate::Gate(
                objection
                    .then("start the kubelet with --config-dir and an empty directory, or use --write=file"),
            )
        })?;
        let note = format!(
            "the plugin's drop-in {path} already sets some of these fields, so all of them are written there"
        );
        let candidate = Self::new(Target::of_drop_in(info, host, &path, desired)?, class);
        Ok(Self {
            notes: updates_drop_in.then(|| Note::new(Code::WrittenToDropIn, note)).into_iter().collect(),
            ..candidate
        })
    }

    pub fn without_flags(
        Facts { info, host, .. }: &Facts,
        class: Option<Class>,
    ) -> Result<Self, NoCandidate> {
        require_known_flags(host)?;
        let (target, kept) = Target::without_flags(info, host)?;
        if !target.changes_flags(host) {
            let reasons = ["no flag can be moved to the file".to_owned()].into_iter().chain(kept);
            return Err(NoCandidate::Reached(reasons.collect::<Vec<_>>().join("; ")));
        }
        Ok(Self {
            notes: kept.into_iter().map(|why| Note::new(Code::FlagNotMoved, why)).collect(),
            ..Self::new(target, class)
        })
    }

    pub fn for_version(
        Facts { info, host, .. }: &Facts,
        version: Version,
        class: Option<Class>,
        allowed: &[Gate],
    ) -> Result<Self, NoCandidate> {
        require_known_flags(host)?;
        let Preparation { target, risks, blockers } =
            Preparation::new(info, host, version, allowed.contains(&Gate::Harmful))?;
        match (target.written(host).is_empty(), blockers.is_empty()) {
            (true, true) => Err(NoCandidate::Reached(format!(
                "no flag, feature gate or value of the node is known to stop kubelet {version}"
            ))),
            (true, false) => Err(NoCandidate::Undecided(version, blockers)),
            (false, _) => Ok(Self {
                objections: risks.into_iter().map(|risk| Gate::Harmful.because(risk)).collect(),
                notes: blockers.into_iter().map(|blocker| Note::new(Code::UpgradeBlocked, blocker)).collect(),
                ..Self::new(target, class)
            }),
        }
    }

    pub fn as_found(Facts { info, host, .. }: &Facts, class: Option<Class>) -> Result<Self, NoCandidate> {
        let target = match &host.config {
            Some(main) => Target::of_content(info, host, main.content.clone())?,
            None => Target::leading_to(info, host, host)?,
        };
        Ok(Self::new(target, class))
    }
}

fn require_known_flags(host: &HostState) -> Result<(), NoCandidate> {
    host.next.as_result().map(drop).map_err(|why| {
        NoCandidate::Gate(Gate::Unsupported.because(format!("the kubelet's flags cannot be changed: {why}")))
    })
}

impl From<NoTarget> for NoCandidate {
    fn from(reason: NoTarget) -> Self {
        Self::Gate(no_target(&reason))
    }
}
