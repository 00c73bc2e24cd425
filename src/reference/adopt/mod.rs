//! Creates references from running nodes, and exports references for other tools. No I/O.

pub mod formats;
pub mod installers;
pub mod proposal;

use serde_json::Value;

use crate::error::{Error, Result};
use crate::kubelet::{self, Change, Effective, FieldPath, File, Inputs, Version};

/// A kubelet file with these fields.
fn file_of(fields: impl IntoIterator<Item = (FieldPath, Value)>) -> Result<String> {
    let changes: Vec<_> =
        fields.into_iter().map(|(path, value)| Change { path, value: Some(value) }).collect();
    let bytes = kubelet::edit(File { path: "the new file", bytes: b"" }, &changes);
    Ok(String::from_utf8_lossy(&bytes.map_err(|fault| Error::new(fault.to_string()))?).into_owned())
}

fn load(version: Version, main: &str, drop_in: Option<&str>) -> Result<Effective> {
    let config = Some(File { path: "/config.yaml", bytes: main.as_bytes() });
    let drop_ins = drop_in.map(|text| vec![File { path: "drop-in.conf", bytes: text.as_bytes() }]);
    kubelet::load(&Inputs { version, config, drop_ins, args: &[], cwd: "/" }).map_err(|faults| {
        Error::new(faults.iter().map(|fault| fault.message.as_str()).collect::<Vec<_>>().join("; "))
    })
}

/// A field's value in `configz`, as a file would set it. An omitted map or list becomes an empty one.
pub fn written_value(path: &FieldPath, configz: &Value) -> Value {
    match (path.get(configz), path.field()) {
        (Some(value), _) => value.clone(),
        (None, Some(field)) if field.is_map() => Value::Object(serde_json::Map::new()),
        (None, Some(field)) if matches!(field.kind, kubelet::schema::Kind::List(_)) => {
            Value::Array(Vec::new())
        }
        _ => Value::Null,
    }
}
