//! Changes some fields of a kubelet's file and leaves every other byte alone.
//!
//! The tree that is wanted is worked out first. The text is then spliced and parsed again, one step at
//! a time, until it means that tree, so no edit can leave here unchecked.

mod splice;
mod write;

use serde_json::{Map, Value};

use super::schema::{API_VERSION, KIND, Kind};
use super::syntax::{self, Data, Document, Node};
use super::{Effect, Fault, FieldPath, File, Source, limits, same};

/// A new value for a field or a map's entry. `None` removes it from the file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub path: FieldPath,
    pub value: Option<Value>,
}

/// The file's new bytes, in its own format, encoding and line ends. No bytes at all start a new YAML file.
pub fn edit(file: File, changes: &[Change]) -> Result<Vec<u8>, Box<Fault>> {
    let header = format!("apiVersion: {API_VERSION}\nkind: {KIND}\n");
    let file = if file.bytes.is_empty() { File { bytes: header.as_bytes(), ..file } } else { file };
    let (mut text, mut document) = file.open(Source::File)?;
    let start = text.place(&(0..0));
    let refusal = || {
        let message = "the file's layout cannot be edited without changing other fields";
        Fault::new(Effect::Unread, Source::File(start.clone()), message).mend(
            "write it with plain keys and no `<<` at the top, or replace it with `--match bytes`".to_owned(),
        )
    };
    let mut wanted = meaning(&document.root, document.is_json);
    for change in changes {
        apply(&mut wanted, change);
    }
    for _ in 0..limits::VALUES {
        let Document { root, is_json, .. } = &document;
        if meaning(root, *is_json) == wanted {
            return Some(text.encode())
                .filter(|bytes| bytes.len() <= limits::FILE_BYTES)
                .ok_or_else(|| refusal().into());
        }
        let edited = splice::next_step(&text, &document, &wanted).ok_or_else(refusal)?;
        if edited == text.as_str() || edited.len() > limits::FILE_BYTES {
            break;
        }
        text = text.with_content(edited);
        document = syntax::first_document(&text).map_err(|_| refusal())?;
    }
    Err(refusal().into())
}

/// Whether [`edit`] would give the same bytes for both, which is far cheaper to tell than to try.
pub fn edits_alike(file: File, these: &[Change], those: &[Change]) -> bool {
    let wanted = |document: &Document, changes: &[Change]| {
        let mut tree = meaning(&document.root, document.is_json);
        changes.iter().for_each(|change| apply(&mut tree, change));
        // As text, since the order of new keys counts.
        tree.to_string()
    };
    these == those || file.open(Source::File).is_ok_and(|(_, it)| wanted(&it, these) == wanted(&it, those))
}

/// The tree as the kubelet takes it, in which repeated JSON objects add up.
fn meaning(node: &Node, is_json: bool) -> Value {
    match &node.data {
        Data::Map(entries) if is_json => {
            let mut map = Value::Object(Map::new());
            for entry in entries {
                add_up(&mut map[&entry.key], meaning(&entry.node, is_json));
            }
            map
        }
        _ => node.to_value(),
    }
}

fn add_up(earlier: &mut Value, later: Value) {
    match later {
        Value::Object(entries) if earlier.is_object() => {
            entries.into_iter().for_each(|(key, value)| add_up(&mut earlier[key], value));
        }
        _ => *earlier = later,
    }
}

fn apply(root: &mut Value, change: &Change) {
    let segments: Vec<_> = change.path.segments().collect();
    let Some(value) = &change.value else {
        remove(root, &segments, change.path.key().is_none());
        return;
    };
    let slot = segments.iter().fold(root, |parent, key| {
        if !parent.is_object() {
            *parent = Kind::Struct.zero();
        }
        &mut parent[key]
    });
    *slot = keeping_spelling(&change.path, slot, value);
}

/// Structs that become empty go too: an empty `tracing` still turns tracing on. An empty map has its own meaning.
fn remove(parent: &mut Value, segments: &[&str], prunes: bool) -> bool {
    let (Value::Object(entries), [key, rest @ ..]) = (parent, segments) else { return false };
    let Some(child) = entries.get_mut(*key) else { return false };
    let goes = rest.is_empty() || remove(child, rest, prunes) && prunes && Kind::Struct.is_zero(child);
    goes && entries.shift_remove(*key).is_some()
}

/// `new`, but as the file spells it already wherever that means the same.
fn keeping_spelling(path: &FieldPath, old: &Value, new: &Value) -> Value {
    match (old, new) {
        (Value::String(_), Value::String(_)) if same(path, Some(old), Some(new)) => old.clone(),
        (Value::Object(_), Value::Object(entries)) if path.key().is_none() => entries
            .iter()
            .map(|(key, new)| (key.clone(), keeping_spelling(&path.entry(key), &old[key], new)))
            .collect(),
        _ => new.clone(),
    }
}

#[cfg(test)]
mod tests;
