//! The reasons for which a change to a node is refused.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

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
    /// It stops nothing beforehand. Lifted, it turns the check of that name into a note.
    Readiness,
}

/// One thing that trips a gate on one node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, schemars::JsonSchema)]
pub struct Finding {
    pub gate: Gate,
    pub detail: String,
    /// What to do instead, a step an item. `NODE` stands for the node's name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub procedure: Vec<String>,
    /// Whether `--allow` can lift it.
    pub liftable: bool,
}

impl Gate {
    pub fn can_be_lifted(self) -> bool {
        !matches!(self, Self::Invalid | Self::Shadowed | Self::Unsupported | Self::Quarantined)
    }

    /// Reads one name of `--allow`, as a clap value parser.
    pub fn parse_allowed(name: &str) -> Result<Self, String> {
        match Self::from_str(name, false) {
            Ok(gate) if gate.can_be_lifted() => Ok(gate),
            Ok(Self::Quarantined) => Err("a quarantine is lifted with the command release".to_owned()),
            Ok(gate) => Err(format!("the gate {gate} cannot be lifted; its refusal says what to do instead")),
            Err(_) => {
                let liftable = Self::value_variants().iter().filter(|gate| gate.can_be_lifted());
                let names: Vec<_> = liftable.map(Self::to_string).collect();
                Err(format!("the gates that can be lifted are {}", names.join(", ")))
            }
        }
    }

    pub fn because(self, detail: impl Into<String>) -> Finding {
        Finding { gate: self, detail: detail.into(), procedure: Vec::new(), liftable: self.can_be_lifted() }
    }
}

impl Finding {
    /// Adds a step to the procedure.
    #[must_use]
    pub fn then(mut self, step: impl Into<String>) -> Self {
        self.procedure.push(step.into());
        self
    }

    /// Whether it stops the node, given the gates of `--allow`.
    pub fn stops(&self, allowed: &[Gate]) -> bool {
        !(self.liftable && allowed.contains(&self.gate))
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().iter().try_for_each(|value| out.write_str(value.get_name()))
    }
}
