//! A row of the table in words, for `explain` and the docs.

use super::{Field, Kind, Risk};

const NOTES: [(&str, &str); 9] = [
    ("nodeStatusReportFrequency", "or `nodeStatusUpdateFrequency` if the main file sets that"),
    ("serializeImagePulls", "or `false` if `maxParallelImagePulls` is above 1"),
    ("evictionHard", "if the main file names no signal"),
    ("failCgroupV1", "`false` before 1.35"),
    ("memoryThrottlingFactor", "none from 1.37"),
    ("podPidsLimit", "also for any negative value"),
    ("cgroupDriver", "the runtime's answer wins from 1.31"),
    ("crashLoopBackOff.maxContainerRestartPeriod", "while its gate is on"),
    ("imagePullCredentialsVerificationPolicy", "while its gate is on"),
];

impl Field {
    pub fn type_name(&self) -> String {
        type_name(self.kind)
    }

    /// When the default is another.
    pub fn default_note(&self) -> Option<&'static str> {
        NOTES.iter().find(|(name, _)| *name == self.name).map(|(_, note)| *note)
    }

    /// Whether an explicit zero in a file gives a default that is not zero.
    pub fn replaces_zero(&self) -> bool {
        !self.keeps_zero && self.default_value().is_some_and(|value| !self.kind.is_zero(&value))
    }
}

impl Risk {
    /// Its name, and what a change does.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Inert => ("inert", "has no effect on a node that is registered already"),
            Self::Safe => ("safe", "needs only the restart"),
            Self::NewPods => ("new Pods", "affects new Pods and containers"),
            Self::RunningPods => ("running Pods", "can reject or evict running Pods"),
            Self::Channel => ("channel", "can cut exec, logs, `/configz` or heartbeats"),
            Self::Migration => ("migration", "leaves state behind that restoring the file does not undo"),
        }
    }
}

fn type_name(kind: Kind) -> String {
    match kind {
        Kind::Bool => "boolean".into(),
        Kind::Int32 | Kind::Uint32 | Kind::Int64 => "integer".into(),
        Kind::Float => "number".into(),
        Kind::Text => "string".into(),
        Kind::Path => "path".into(),
        Kind::Duration | Kind::Interval | Kind::DurationText => "duration".into(),
        Kind::Quantity | Kind::QuantityText => "quantity".into(),
        Kind::ThresholdText => "threshold".into(),
        Kind::CpuSetText => "CPU list".into(),
        Kind::Timestamp => "time".into(),
        Kind::List(kind) => format!("list of {}", type_name(*kind)),
        Kind::Map(kind) => format!("map of {}", type_name(*kind)),
        Kind::Record(members) => {
            format!("{{{}}}", members.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", "))
        }
        Kind::Struct => "struct".into(),
    }
}
