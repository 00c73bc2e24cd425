//! The one table of everything that `lint`, `diff`, `audit` and plans can find. Rules report a row by its [`Code`].

#[cfg(test)]
mod page;
mod table;

use std::fmt;

use clap::ValueEnum;
use serde::Serialize;

pub use table::Code;

#[derive(Clone, Copy, Debug, Serialize, schemars::JsonSchema)]
#[schemars(rename = "FindingDescription")]
pub struct Description {
    pub code: Code,
    pub severity: Severity,
    pub needs: Needs,
    pub meaning: &'static str,
    /// The number of the related check in the CIS Kubernetes Benchmark.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cis: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Fatal,
    Harmful,
    Advice,
}

/// The facts that a command must have to check for a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Needs {
    Files,
    Values,
    Node,
    Host,
    Running,
    Usage,
    Modes,
    Change,
}

impl Code {
    pub fn severity(self) -> Severity {
        self.row().severity
    }

    pub fn all() -> impl Iterator<Item = Self> {
        Self::value_variants().iter().copied()
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::from_str(name, false).ok()
    }
}

impl fmt::Display for Code {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().iter().try_for_each(|value| out.write_str(value.get_name()))
    }
}

impl Severity {
    /// As in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fatal => "fatal",
            Self::Harmful => "harmful",
            Self::Advice => "advice",
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Fatal => "The kubelet would exit, or could start no Pod.",
            Self::Harmful => {
                "The kubelet runs, but the node is hurt or open. The safety gate `harmful` blocks a change that causes this."
            }
            Self::Advice => "This is worth knowing, and may be a mistake.",
        }
    }
}

impl Needs {
    /// The facts, and the commands that have them.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Files => ("the text of a file", "lint, diff, show and plans"),
            Self::Values => ("the values of a configuration", "lint, diff, show, audit and plans"),
            Self::Node => ("the Node and the API server", "diff, show and audit"),
            Self::Host => {
                ("the node's files and processes", "diff, show, audit --files and plans, through a debug Pod")
            }
            Self::Running => ("the running kubelets of a class", "audit"),
            Self::Usage => ("what a node uses", "audit"),
            Self::Modes => ("the owners and modes of files", "audit --files"),
            Self::Change => ("a planned change", "plans"),
        }
    }
}
