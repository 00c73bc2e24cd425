//! Copies a snapshot from a pipe, or from YAML, to JSON. It holds one node at a time in memory.
//!
//! Each error completes "FILE ...".

use std::fmt;
use std::io::{Read, Write};
use std::marker::PhantomData;

use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::snapshot::Snapshot;
use super::snapshot_stream::{Allowance, NODES, broken};

impl Snapshot {
    pub fn copy_json(json: impl Read, out: impl Write) -> Result<(), String> {
        let allowance = Allowance::default();
        let mut input = serde_json::Deserializer::from_reader(allowance.reader(json));
        let copied = input
            .deserialize_map(&mut Copier::<_, Box<RawValue>>::new(out, &allowance))
            .and_then(|()| input.end());
        allowance.check()?;
        copied.map_err(broken)
    }

    pub fn copy_yaml(yaml: impl Read, out: impl Write) -> Result<(), String> {
        // The allowance bounds the memory instead. The limits on aliases and on depth stay.
        let budget = serde_saphyr::budget! {
            max_reader_input_bytes: None,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_total_scalar_bytes: 256 << 20,
        };
        // Scalars are read as the plugin writes them. An excerpt in an error could show a secret.
        let options = serde_saphyr::options! {
            budget: budget,
            strict_booleans: true,
            leading_zero_numbers_as_strings: true,
            underscored_numbers_as_strings: true,
            with_snippet: false,
        };
        let allowance = Allowance::default();
        let copied = serde_saphyr::with_deserializer_from_reader_with_options(
            allowance.reader(yaml),
            options,
            |input| input.deserialize_map(&mut Copier::<_, Value>::new(out, &allowance)),
        );
        allowance.check()?;
        copied.map_err(broken)
    }
}

/// Holds each node, and each other value, as a `T`.
struct Copier<'a, W, T> {
    out: W,
    allowance: &'a Allowance,
    held: PhantomData<T>,
}

impl<'a, W: Write, T> Copier<'a, W, T> {
    fn new(out: W, allowance: &'a Allowance) -> Self {
        Self { out, allowance, held: PhantomData }
    }

    fn write<E: Error>(&mut self, text: impl fmt::Display) -> Result<(), E> {
        write!(self.out, "{text}")
            .map_err(|cause| E::custom(format!("a temporary file could not be written: {cause}")))
    }
}

/// Visits the snapshot, and then its list of nodes.
impl<'de, W: Write, T: Deserialize<'de> + fmt::Display> Visitor<'de> for &mut Copier<'_, W, T> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a snapshot with a list of nodes")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        self.write("{")?;
        let mut comma = "";
        while let Some(key) = entries.next_key::<String>()? {
            self.write(format_args!("{comma}{}:", Value::from(key.as_str())))?;
            match key.as_str() {
                NODES => entries.next_value_seed(&mut *self)?,
                _ => self.write(entries.next_value::<T>()?)?,
            }
            comma = ",";
        }
        self.write("}")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut nodes: A) -> Result<(), A::Error> {
        self.write("[")?;
        let mut comma = "";
        while let Some(node) = nodes.next_element::<T>()? {
            self.write(format_args!("{comma}{node}"))?;
            self.allowance.next_node().map_err(Error::custom)?;
            comma = ",";
        }
        self.write("]")
    }
}

impl<'de, W: Write, T: Deserialize<'de> + fmt::Display> DeserializeSeed<'de> for &mut Copier<'_, W, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_seq(self)
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use serde_json::json;

    use super::*;

    #[test]
    fn yaml_becomes_the_json_that_it_was_written_from() {
        let mut snapshot: Value =
            serde_json::from_str(include_str!("../../../tests/fixtures/snapshot/three-nodes.json")).unwrap();
        snapshot["nodes"][0]["odd"] = json!([
            "yes", "on", "n", "true", "null", "~", "", "010", "0x1f", "1_000", "1e3", "1.10", "12:30", "inf", "nan",
            "2026-01-01", "a\n\n", " a", "<<", "=", 0.9, -1, u64::MAX, null, {}, [], {"1": 1, "true": false},
        ]);
        let mut json = Vec::new();
        Snapshot::copy_yaml(serde_yaml::to_string(&snapshot).unwrap().as_bytes(), &mut json).unwrap();
        let json: Value = serde_json::from_slice(&json).unwrap();
        assert_eq!(json["nodes"][0]["odd"], snapshot["nodes"][0]["odd"]);
        assert_eq!(json, snapshot);
    }

    #[test]
    fn endless_input_is_refused() {
        let endless = |start: &'static str, byte| start.as_bytes().chain(io::repeat(byte));
        assert!(Snapshot::copy_yaml(endless("", 0), io::sink()).is_err());
        assert!(Snapshot::copy_json(endless("{", b'y'), io::sink()).is_err());
        assert!(Snapshot::copy_json(endless("{}", b'y'), io::sink()).is_err());
    }
}
