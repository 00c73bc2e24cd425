//! Where a value comes from, and what can be wrong with it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::{FieldPath, Version};

/// A stretch of a file. `span` counts bytes of the decoded text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub file: Arc<str>,
    pub line: usize,
    pub span: Range<usize>,
}

/// The layer that had the last word on a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Default,
    File(Place),
    DropIn(Place),
    /// With its dashes: `--max-pods`.
    Flag(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// The kubelet would exit.
    Exits,
    /// We could not read it, or it is beyond our limits: what the kubelet would do is not known.
    Unread,
    /// The kubelet would start and pay it no heed.
    Ignored,
    /// Our tables do not allow it, and this kubelet may know more than they do.
    Unclassified,
    /// Legal, and rarely meant.
    Suspect,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub effect: Effect,
    pub path: Option<FieldPath>,
    pub source: Source,
    /// Names the field, and never holds a secret.
    pub message: String,
    pub mend: Option<String>,
}

impl Source {
    pub fn place(&self) -> Option<&Place> {
        match self {
            Self::File(place) | Self::DropIn(place) => Some(place),
            Self::Default | Self::Flag(_) => None,
        }
    }
}

impl Fault {
    pub fn new(effect: Effect, source: Source, message: impl Into<String>) -> Self {
        Self { effect, path: None, source, message: message.into(), mend: None }
    }

    /// For an exit that rests on a list or a default, which a newer kubelet may have changed.
    #[must_use]
    pub(super) fn unless_newer(self, version: Version) -> Self {
        if version <= Version::NEWEST {
            return self;
        }
        let message = format!("{} (as of kubelet {}; {version} may differ)", self.message, Version::NEWEST);
        Self { effect: Effect::Unclassified, message, ..self }
    }

    #[must_use]
    pub fn about(self, path: FieldPath) -> Self {
        Self { path: Some(path), ..self }
    }

    #[must_use]
    pub fn mend(self, mend: impl Into<Option<String>>) -> Self {
        Self { mend: mend.into(), ..self }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.file, self.line)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => out.write_str("default"),
            Self::File(place) | Self::DropIn(place) => place.fmt(out),
            Self::Flag(flag) => out.write_str(flag),
        }
    }
}

/// One line: where, what, and the mend.
impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.source != Source::Default {
            write!(out, "{}: ", self.source)?;
        }
        out.write_str(&self.message)?;
        self.mend.iter().try_for_each(|mend| out.write_str(&crate::suggest::aside(mend)))
    }
}
