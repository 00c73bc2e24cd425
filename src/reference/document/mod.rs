//! One reference: the fields that it names, from a file in any of the shapes in which people keep one.

mod shape;
mod template;

use std::sync::Arc;

use serde_json::Value;

use crate::kubelet::schema::{self, Kind};
use crate::kubelet::syntax::{Data, Node, Text};
use crate::kubelet::{self, Change, Effective, Fault, FieldPath, Layer, Place, Version};

#[derive(Clone, Debug)]
pub struct Reference {
    /// The base first.
    layers: Vec<Layer>,
    fields: Vec<Named>,
    /// A file that can go to a kubelet as it is.
    kubelet_file: Option<Arc<[u8]>>,
}

/// A field that a reference manages: a scalar, or a whole list or map. Structs are managed leaf by leaf.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Named {
    /// May be a field that we do not know, for a newer kubelet to judge.
    pub path: FieldPath,
    /// As written. `None` is `null`: the field is to be left unset.
    pub value: Option<Value>,
    pub place: Place,
}

impl Reference {
    /// Fails on what no kubelet could read, and on keys that contradict each other. `name` is for messages.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, Vec<Fault>> {
        let reference = Self::parse_leniently(name, bytes).map_err(|fault| vec![*fault])?;
        let faults = reference.ignored_by(Version::FUTURE);
        if faults.is_empty() { Ok(reference) } else { Err(faults) }
    }

    /// Fails only where no fields can be made out. For `lint`, which goes on to find every fault.
    pub fn parse_leniently(name: &str, bytes: &[u8]) -> Result<Self, Box<Fault>> {
        let (layer, kubelet_file) = shape::find(name, bytes).map_err(|fault| {
            template::behind(&fault, &Text::decode(name, bytes).0).map_or(fault, Box::new)
        })?;
        if let Some(fault) = template::in_fields(&layer) {
            return Err(fault.into());
        }
        let mut fields = Vec::new();
        collect(&layer, "", &layer.root, &mut fields);
        Ok(Self { layers: vec![layer], fields, kubelet_file })
    }

    /// This reference with the fields of `base` that it does not name itself.
    #[must_use]
    pub fn over(&self, base: &Self) -> Self {
        let overlaps = |a: &Named, b: &Named| a.path.contains(&b.path) || b.path.contains(&a.path);
        let inherited =
            base.fields.iter().filter(|field| !self.fields.iter().any(|own| overlaps(own, field)));
        let fields: Vec<_> = inherited.chain(&self.fields).cloned().collect();
        Self {
            layers: base.layers.iter().chain(&self.layers).cloned().collect(),
            kubelet_file: self.kubelet_file.clone().filter(|_| fields.len() == self.fields.len()),
            fields,
        }
    }

    pub fn fields(&self) -> &[Named] {
        &self.fields
    }

    /// Whether it gives a value to this field, or to something in it.
    pub fn sets(&self, path: &FieldPath) -> bool {
        let mut set = self.fields.iter().filter(|named| named.value.is_some());
        set.any(|named| named.path.contains(path) || path.contains(&named.path))
    }

    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// The bytes for `--match bytes`. `None` if they lack the header, hold other documents first, or leave out a base's fields.
    pub fn kubelet_file(&self) -> Option<&[u8]> {
        self.kubelet_file.as_deref()
    }

    /// What a kubelet would run with if this were its whole file.
    pub fn effective(&self, version: Version) -> Effective {
        kubelet::load_layers(version, &self.layers, None).0
    }

    /// The fields that a kubelet of this version would ignore. Beyond the versions that we know, the kubelet is the judge.
    pub fn ignored_by(&self, version: Version) -> Vec<Fault> {
        let (effective, mut faults) = kubelet::load_layers(version, &self.layers, None);
        faults.extend(effective.ignored().cloned());
        faults
    }
}

impl Named {
    pub fn change(&self) -> Change {
        Change { path: self.path.clone(), value: self.value.clone() }
    }
}

fn collect(layer: &Layer, parent: &str, node: &Node, fields: &mut Vec<Named>) {
    for (entry, _) in node.entries_and_repeats().filter(|(_, repeated)| !repeated) {
        if parent.is_empty() && schema::is_header(&entry.key) {
            continue;
        }
        let path = FieldPath::new(format!("{parent}{}", entry.key));
        let named = |path, value| Named { path, value, place: layer.text.place(&entry.key_span) };
        let is_struct = path.field().is_some_and(|field| field.kind == Kind::Struct);
        // An empty `tracing` turns tracing on. Other empty structs say nothing.
        let is_switch = path.field().is_some_and(|field| field.keeps_zero) && entry.node.entries().is_empty();
        match &entry.node.data {
            Data::Null if is_struct && !is_switch => {
                let leaves = schema::leaves().map(schema::Field::path).filter(|leaf| path.contains(leaf));
                fields.extend(leaves.map(|leaf| named(leaf, None)));
            }
            Data::Null => fields.push(named(path, None)),
            Data::Map(_) if is_struct && !is_switch => {
                collect(layer, &format!("{path}."), &entry.node, fields)
            }
            _ => fields.push(named(path, Some(portable(entry.node.to_value())))),
        }
    }
}

/// Fit for a YAML or a JSON file: `110.0` is an integer in the one only, and a `null` in a map is no entry.
fn portable(value: Value) -> Value {
    match value {
        Value::Number(ref number) => match number.as_f64() {
            Some(float) if number.is_f64() && float.fract() == 0.0 && float.abs() < 1e18 => {
                (float as i64).into()
            }
            _ => value,
        },
        Value::Array(items) => items.into_iter().map(portable).collect(),
        Value::Object(entries) => entries
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key, portable(value)))
            .collect(),
        _ => value,
    }
}

#[cfg(test)]
mod tests;
