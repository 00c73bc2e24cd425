//! Where a value comes from, and what can be wrong with it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::{FieldPath, Version};
use crate::finding::Code;

/// A location in a file. `span` counts bytes of the decoded text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub file: Arc<str>,
    pub line: usize,
    pub span: Range<usize>,
}

/// The layer that set a value last.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Default,
    File(Place),
    DropIn(Place),
    /// With its dashes: `--max-pods`.
    Flag(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Effect {
    /// The kubelet would exit.
    Exits,
    /// The plugin could not read it, or it exceeds a size limit, so the kubelet's behaviour is unknown.
    Unread,
    /// The kubelet would start and ignore it.
    Ignored,
    /// The plugin's tables do not allow it, but this kubelet may be newer than the tables.
    Unclassified,
    /// Valid, but probably a mistake.
    Suspect(Code),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fault {
    pub effect: Effect,
    pub path: Option<FieldPath>,
    pub source: Source,
    /// Names the field, and never contains a secret.
    pub message: String,
    pub fix: Option<String>,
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
    pub fn suspect(code: Code, source: Source, message: impl Into<String>) -> Self {
        Self::new(Effect::Suspect(code), source, message)
    }

    pub fn is_suspect(&self) -> bool {
        matches!(self.effect, Effect::Suspect(_))
    }

    pub fn code(&self) -> Code {
        match self.effect {
            Effect::Exits => Code::InvalidConfiguration,
            Effect::Unread => Code::UnreadableFile,
            Effect::Ignored => Code::IgnoredSetting,
            Effect::Unclassified => Code::UnknownToPlugin,
            Effect::Suspect(code) => code,
        }
    }

    /// One line that ends with the code.
    pub fn with_code(&self) -> String {
        format!("{self} [{}]", self.code())
    }

    pub fn new(effect: Effect, source: Source, message: impl Into<String>) -> Self {
        Self { effect, path: None, source, message: message.into(), fix: None }
    }

    /// Downgrades an exit that depends on a list or a default, which a newer kubelet may have changed.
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
    pub fn fix(self, fix: impl Into<Option<String>>) -> Self {
        Self { fix: fix.into(), ..self }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A value from one of the plugin's own flags has no line.
        if self.file.starts_with("--") {
            return out.write_str(&self.file);
        }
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

/// One line: the source, the message and the fix.
impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.source != Source::Default {
            write!(out, "{}: ", self.source)?;
        }
        out.write_str(&self.message)?;
        self.fix.iter().try_for_each(|fix| write!(out, " ({fix})"))
    }
}
