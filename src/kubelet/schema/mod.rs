//! The kubelet's fields: one table, which parsing, lint, diff, gates and the docs all read.

mod nearest;
#[cfg(test)]
mod page;
mod table;
mod words;

use std::collections::HashMap;
use std::sync::LazyLock;

use serde_json::Value;

use super::Version;
pub use nearest::{did_you_mean, nearest, squashed};
pub use table::{FIELDS, RESERVABLE, SIGNALS};

pub const API_VERSION: &str = "kubelet.config.k8s.io/v1beta1";
pub const KIND: &str = "KubeletConfiguration";

#[derive(Debug)]
pub struct Field {
    /// Dotted, from the top of the file.
    pub name: &'static str,
    pub kind: Kind,
    pub risk: Risk,
    /// As `/configz` shows it. A few depend on other fields or on the version.
    pub default: Option<&'static str>,
    /// A pointer in Go: an explicit zero is kept, where otherwise it would mean the default.
    pub keeps_zero: bool,
    /// Without its dashes.
    pub flag: Option<&'static str>,
    pub since: Version,
    /// Identifies a node, so it is never copied from one to another.
    pub per_node: bool,
    /// Per node, or fitted to a machine's resolver or runtime: a reference may have it, and seldom changes it.
    pub fits_one_machine: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bool,
    Int32,
    Uint32,
    Int64,
    Float,
    Text,
    /// Text that the main file may give relative to itself.
    Path,
    Duration,
    /// A duration, or an integer of nanoseconds.
    Interval,
    /// Typed as a quantity: it may be a number, and is respelled.
    Quantity,
    /// Text that is read as a quantity later, and shown as written. So are the next three.
    QuantityText,
    DurationText,
    ThresholdText,
    CpuSetText,
    Timestamp,
    List(&'static Kind),
    Map(&'static Kind),
    /// An item of a list.
    Record(&'static [(&'static str, Kind)]),
    /// Holds other rows of the table.
    Struct,
}

/// The worst that changing a field can do, short of making the kubelet exit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Risk {
    /// No effect on a node that is registered already.
    Inert,
    /// Needs only the restart.
    Safe,
    /// Affects new Pods and containers only.
    NewPods,
    /// Can reject or evict running Pods.
    RunningPods,
    /// Can cut exec, logs, `/configz` or heartbeats.
    Channel,
    /// Leaves state that restoring the file does not undo.
    Migration,
}

static POSITIONS: LazyLock<HashMap<&str, usize>> =
    LazyLock::new(|| FIELDS.iter().enumerate().map(|(position, field)| (field.name, position)).collect());

pub fn field(name: &str) -> Option<&'static Field> {
    position(name).map(|position| &FIELDS[position])
}

/// As Go's JSON decoder finds a field when it is not strict.
pub(super) fn field_in_any_case(name: &str) -> Option<&'static Field> {
    field(name).or_else(|| FIELDS.iter().find(|field| field.name.eq_ignore_ascii_case(name)))
}

/// Whether this key at the top of a file is `apiVersion` or `kind`, which the kubelet finds in any case.
pub fn is_header(key: &str) -> bool {
    ["apiVersion", "kind"].iter().any(|header| header.eq_ignore_ascii_case(key))
}

pub(super) fn position(name: &str) -> Option<usize> {
    POSITIONS.get(name).copied()
}

/// The fields that hold a value, which leaves out the structs around them.
pub fn leaves() -> impl Iterator<Item = &'static Field> {
    FIELDS.iter().filter(|field| field.kind != Kind::Struct)
}

impl Field {
    pub fn is_map(&self) -> bool {
        matches!(self.kind, Kind::Map(_))
    }

    pub fn exists_in(&self, version: Version) -> bool {
        version.at_least(self.since.minor)
    }

    pub(super) fn default_value(&self) -> Option<Value> {
        self.default.map(|text| match self.kind {
            Kind::Bool
            | Kind::Int32
            | Kind::Uint32
            | Kind::Int64
            | Kind::Float
            | Kind::List(_)
            | Kind::Map(_) => serde_json::from_str(text).unwrap_or_default(),
            _ => text.into(),
        })
    }
}

impl Kind {
    /// Go's zero value, as JSON.
    pub fn zero(self) -> Value {
        match self {
            Self::Bool => false.into(),
            Self::Int32 | Self::Uint32 | Self::Int64 | Self::Float => 0.into(),
            Self::Duration | Self::Interval => "0s".into(),
            Self::Quantity => "0".into(),
            Self::List(_) | Self::Map(_) | Self::Timestamp => Value::Null,
            Self::Record(_) | Self::Struct => Value::Object(serde_json::Map::new()),
            _ => "".into(),
        }
    }

    /// As [`Kind::zero`], but a list or a map is there and has nothing in it.
    pub fn empty(self) -> Value {
        match self {
            Self::List(_) => Value::Array(Vec::new()),
            Self::Map(_) => Self::Struct.zero(),
            _ => self.zero(),
        }
    }

    /// Whether a decoded value is zero or empty.
    pub fn is_zero(self, value: &Value) -> bool {
        match value {
            Value::Null => true,
            Value::Bool(value) => !value,
            Value::Number(number) => number.as_f64() == Some(0.0),
            Value::String(text) => match self {
                Self::Duration | Self::Interval => text == "0s",
                Self::Quantity => text == "0",
                _ => text.is_empty(),
            },
            Value::Array(items) => items.is_empty(),
            Value::Object(entries) => entries.is_empty(),
        }
    }

    /// What a value of this kind is, for a message.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Bool => "true or false",
            Self::Int32 | Self::Int64 => "an integer",
            Self::Uint32 => "an integer from 0",
            Self::Float => "a number",
            Self::Duration | Self::Interval => "a duration",
            Self::Quantity => "a quantity",
            Self::Timestamp => "a time",
            Self::List(_) => "a list",
            Self::Map(_) | Self::Record(_) | Self::Struct => "a map",
            _ => "a string",
        }
    }
}
