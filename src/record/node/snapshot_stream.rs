//! Reads a snapshot's JSON one node at a time, so that memory does not grow with the file.
//!
//! Each error completes "FILE ...".

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufReader, Read};
use std::marker::PhantomData;
use std::ops::ControlFlow;

use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::snapshot::{API_VERSION, KIND, Recorded, Snapshot};

const HEAD: [&str; 6] = ["apiVersion", "kind", "context", "clusterNames", "takenAt", "serviceAddresses"];
/// Earlier releases did not write it.
const SERVER_VERSION: &str = "serverVersion";
pub(super) const NODES: &str = "nodes";
/// Twenty times what Kubernetes supports.
const MAX_NODES: usize = 100_000;
/// A node in a real snapshot has tens of kilobytes.
const NODE_BYTES: usize = 8 << 20;

/// Limits the number of nodes and the bytes that are read for each, which bounds the memory that parsing takes.
#[derive(Default)]
pub(super) struct Allowance {
    bytes: Cell<usize>,
    nodes: Cell<usize>,
}

struct Metered<'a, R>(R, &'a Allowance);

impl Allowance {
    pub fn reader<R: Read>(&self, input: R) -> BufReader<impl Read> {
        BufReader::new(Metered(input, self))
    }

    pub fn next_node(&self) -> Result<(), String> {
        self.check()?;
        self.bytes.set(0);
        self.nodes.set(self.nodes.get() + 1);
        self.check()
    }

    pub fn check(&self) -> Result<(), String> {
        if self.nodes.get() > MAX_NODES {
            Err(format!("has more than {MAX_NODES} nodes"))
        } else if self.bytes.get() > NODE_BYTES {
            Err(format!("has a node or another value that is larger than {} MiB", NODE_BYTES >> 20))
        } else {
            Ok(())
        }
    }
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(input, allowance) = self;
        allowance.check().map_err(io::Error::other)?;
        input.read(buffer).inspect(|length| allowance.bytes.set(allowance.bytes.get() + length))
    }
}

impl Snapshot {
    /// Reads everything except the nodes. If they come last, as the plugin writes them, it stops before them.
    pub fn read_head(json: impl Read) -> Result<Self, String> {
        let mut head = Map::new();
        let allowance = Allowance::default();
        let read = serde_json::Deserializer::from_reader(allowance.reader(json))
            .deserialize_map(Head(&mut head, &allowance));
        allowance.check()?;
        let word = |key: &str| head.get(key).and_then(Value::as_str);
        // Another format or kind explains a failure better than the first key that is missing.
        match (word("apiVersion"), word("kind"), read) {
            (Some(API_VERSION), Some(KIND), _) if is_complete(&head) => {}
            (Some(API_VERSION), Some(KIND), read) => read.map_err(broken)?,
            (Some(other), Some(KIND), _) => {
                return Err(format!("has the format {other}, but this release reads {API_VERSION}"));
            }
            (_, None | Some(KIND), Err(cause)) if !cause.is_data() => return Err(broken(cause)),
            _ => return Err("is not a snapshot".to_owned()),
        }
        head.insert(NODES.to_owned(), Value::Array(Vec::new()));
        serde_json::from_value(head.into()).map_err(broken)
    }

    /// Passes each node to `take` until it breaks. The file is known to be complete only at the end.
    pub fn read_nodes(json: impl Read, take: impl FnMut(Recorded) -> ControlFlow<()>) -> Result<(), String> {
        let allowance = Allowance::default();
        let mut input = serde_json::Deserializer::from_reader(allowance.reader(json));
        let read =
            input.deserialize_map(&mut Nodes(take, &allowance, PhantomData)).and_then(|()| input.end());
        allowance.check()?;
        read.map_err(broken)
    }
}

fn is_complete(head: &Map<String, Value>) -> bool {
    HEAD.iter().all(|key| head.contains_key(*key))
}

pub(super) fn broken(cause: impl fmt::Display) -> String {
    format!("is not a complete snapshot: {cause}")
}

struct Head<'a>(&'a mut Map<String, Value>, &'a Allowance);

impl<'de> Visitor<'de> for Head<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a snapshot")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some(key) = entries.next_key::<String>()? {
            if is_complete(self.0) && self.0.contains_key(SERVER_VERSION) {
                break;
            } else if HEAD.contains(&key.as_str()) || key == SERVER_VERSION {
                self.0.insert(key, entries.next_value()?);
            } else if key == NODES {
                entries.next_value_seed(&mut Nodes(
                    |_: IgnoredAny| ControlFlow::Continue(()),
                    self.1,
                    PhantomData,
                ))?;
            } else {
                entries.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

/// Reads each node as a `T`, and passes it to the function.
struct Nodes<'a, F, T>(F, &'a Allowance, PhantomData<T>);

/// Visits the snapshot, and then its list of nodes.
impl<'de, T: Deserialize<'de>, F: FnMut(T) -> ControlFlow<()>> Visitor<'de> for &mut Nodes<'_, F, T> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a list of nodes")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let mut has_nodes = false;
        while let Some(key) = entries.next_key::<String>()? {
            match key.as_str() {
                NODES if std::mem::replace(&mut has_nodes, true) => {
                    return Err(Error::duplicate_field(NODES));
                }
                NODES => entries.next_value_seed(&mut *self)?,
                _ => drop(entries.next_value::<IgnoredAny>()?),
            }
        }
        if has_nodes { Ok(()) } else { Err(Error::missing_field(NODES)) }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut nodes: A) -> Result<(), A::Error> {
        while let Some(node) = nodes.next_element()? {
            let Nodes(take, allowance, _) = self;
            if allowance.next_node().is_err() || take(node).is_break() {
                return Err(Error::custom("it was not read to its end"));
            }
        }
        Ok(())
    }
}

impl<'de, T: Deserialize<'de>, F: FnMut(T) -> ControlFlow<()>> DeserializeSeed<'de> for &mut Nodes<'_, F, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_seq(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXAMPLE: &str = include_str!("../../../tests/fixtures/snapshot/three-nodes.json");

    fn read(json: &str) -> Result<(bool, usize), String> {
        let head = Snapshot::read_head(json.as_bytes())?;
        let mut count = 0;
        Snapshot::read_nodes(json.as_bytes(), |_| {
            count += 1;
            ControlFlow::Continue(())
        })?;
        Ok((head.service_addresses.seen().is_some(), count))
    }

    #[test]
    fn the_order_of_keys_does_not_matter() {
        let mut snapshot: Value = serde_json::from_str(EXAMPLE).unwrap();
        snapshot["serviceAddresses"] = serde_json::json!({"seen": ["10.96.0.10"]});
        snapshot.sort_all_objects();
        assert_eq!(read(&snapshot.to_string()), Ok((true, 3)));
    }

    #[test]
    fn a_truncated_snapshot_is_refused() {
        let whole = EXAMPLE.trim_end();
        assert!(read(whole).is_ok());
        for length in (0..whole.len()).step_by(499).chain([whole.len() - 1]) {
            assert!(
                read(&whole[..length]).unwrap_err().starts_with("is not a complete snapshot"),
                "{length}"
            );
        }
        assert!(read(&whole.repeat(2)).unwrap_err().contains("trailing"));
        assert!(
            read(&whole.replace("\"nodes\"", "\"other\"")).unwrap_err().contains("missing field `nodes`")
        );
    }

    #[test]
    fn a_node_that_never_ends_is_refused() {
        let json = br#"{"nodes":[{"info":{"name":""#.chain(io::repeat(b'a'));
        let read = Snapshot::read_nodes(json, |_| ControlFlow::Continue(()));
        assert_eq!(read.unwrap_err(), "has a node or another value that is larger than 8 MiB");
    }

    #[test]
    fn too_many_nodes_are_refused() {
        let node = r#"{"info":{},"host":{"unknown":""},"active":{"unknown":""}}"#;
        let json = format!(r#"{{"nodes":[{}]}}"#, vec![node; MAX_NODES + 1].join(","));
        let read = Snapshot::read_nodes(json.as_bytes(), |_| ControlFlow::Continue(()));
        assert_eq!(read.unwrap_err(), "has more than 100000 nodes");
    }
}
