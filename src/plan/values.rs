//! Values as records and messages hold them: in one spelling, with secrets masked.

use serde_json::Value;

use crate::kubelet::{self, Difference, FieldPath};
use crate::record::change::FieldChange;

/// The value at `path` of something shaped like `/configz`.
pub fn recorded(path: &FieldPath, configz: &Value) -> Value {
    spelled(path, path.get(configz))
}

/// From a difference between what is expected (left) and what is active (right).
pub fn field_change(Difference { path, left, right }: &Difference) -> FieldChange {
    FieldChange {
        path: path.to_string(),
        from: spelled(path, right.as_ref()),
        to: spelled(path, left.as_ref()),
    }
}

pub fn describe_mismatch(difference: &Difference) -> String {
    let FieldChange { path, from, to } = field_change(difference);
    format!("{path} is {}, not {}", shown(&from), shown(&to))
}

pub fn shown(value: &Value) -> String {
    match value {
        Value::Null => "unset".to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn spelled(path: &FieldPath, value: Option<&Value>) -> Value {
    kubelet::mask_value(path, &kubelet::canonical(path, value))
}
