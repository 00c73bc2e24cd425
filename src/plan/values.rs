//! Formats values for records and messages: in canonical form, with secrets masked.

use serde_json::Value;

use crate::kubelet::{self, Difference, FieldPath};
use crate::record::change::FieldChange;

/// The value at `path` in a document that has the shape of `/configz`.
pub fn recorded(path: &FieldPath, configz: &Value) -> Value {
    canonical_and_masked(path, path.get(configz))
}

/// Converts a difference between the expected value (left) and the active value (right).
pub fn field_change(Difference { path, left, right }: &Difference) -> FieldChange {
    FieldChange {
        path: path.to_string(),
        from: canonical_and_masked(path, right.as_ref()),
        to: canonical_and_masked(path, left.as_ref()),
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

fn canonical_and_masked(path: &FieldPath, value: Option<&Value>) -> Value {
    kubelet::mask_value(path, &kubelet::spelled_out(path, value))
}

/// Whether two recorded values mean the same. A threshold that is turned off can be `0%`, `100%` or unset.
pub fn is_same(path: &str, left: &Value, right: &Value) -> bool {
    left == right || path.parse().is_ok_and(|path| kubelet::same(&path, Some(left), Some(right)))
}
