//! The reasons for which a change to a node is refused.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::finding::Code;
use crate::hint::Hint;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ValueEnum,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Gate {
    Invalid,
    Shadowed,
    Unsupported,
    Quarantined,
    PodLoss,
    Pressure,
    ChannelRisk,
    Identity,
    PendingChange,
    UnverifiedRestorePoint,
    ForeignChange,
    Unclassified,
    FatalAtBoot,
    Harmful,
    /// Blocks nothing in advance. If allowed, a failed readiness check becomes a note.
    Readiness,
    /// Another run holds the Lease. If allowed, one named node is changed beside that run.
    Concurrent,
}

/// One reason why a safety gate blocks a change on one node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Objection {
    pub gate: Gate,
    /// The finding behind it, if there is one.
    pub code: Option<Code>,
    pub detail: String,
    /// What to do instead, one step per item.
    pub procedure: Vec<Hint>,
    /// Whether `--allow` can override this finding.
    pub liftable: bool,
}

impl Gate {
    pub fn can_be_lifted(self) -> bool {
        !matches!(self, Self::Invalid | Self::Shadowed | Self::Unsupported | Self::Quarantined)
    }

    /// Parses one value of `--allow`, as a clap value parser.
    pub fn parse_allowed(name: &str) -> Result<Self, String> {
        match Self::from_str(name, false) {
            Ok(gate) if gate.can_be_lifted() => Ok(gate),
            Ok(Self::Quarantined) => {
                Err("--allow cannot override a quarantine; use the release command".to_owned())
            }
            Ok(gate) => Err(format!(
                "the safety gate {gate} cannot be overridden; its message explains what to do instead"
            )),
            Err(_) => {
                let liftable = Self::value_variants().iter().filter(|gate| gate.can_be_lifted());
                let names: Vec<_> = liftable.map(Self::to_string).collect();
                Err(format!("the safety gates that can be overridden are {}", names.join(", ")))
            }
        }
    }

    pub fn because(self, detail: impl Into<String>) -> Objection {
        Objection {
            gate: self,
            code: None,
            detail: detail.into(),
            procedure: Vec::new(),
            liftable: self.can_be_lifted(),
        }
    }
}

impl Objection {
    #[must_use]
    pub fn found_by(self, code: Code) -> Self {
        Self { code: Some(code), ..self }
    }

    /// Adds a step to the procedure.
    #[must_use]
    pub fn then(mut self, step: impl Into<Hint>) -> Self {
        self.procedure.push(step.into());
        self
    }

    /// Whether this finding blocks the change, given the safety gates in `--allow`.
    pub fn stops(&self, allowed: &[Gate]) -> bool {
        !(self.liftable && allowed.contains(&self.gate))
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().iter().try_for_each(|value| out.write_str(value.get_name()))
    }
}
