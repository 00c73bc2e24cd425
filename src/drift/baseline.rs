//! What each class ran in a snapshot, and which of the snapshot's nodes a node is compared with.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::alike::Cache;
use super::row::Cell;
use crate::kubelet::{self, FieldPath, Flags, Quantity, Version, schema};
use crate::record::node::{HostState, NodeInfo, NodeState};

/// Stands for the node's own IP address in a value, so that the values of two nodes can be equal.
pub(super) const OWN_ADDRESS: &str = "<the node's address>";
/// Another kernel leaves a machine of the same size a little more or less memory.
const MEMORY_TOLERANCE: f64 = 1.1;
const MEMORY_STEP_MIB: i64 = 64;

/// Takes a snapshot's nodes one at a time, and keeps only how they differ from each other.
#[derive(Default)]
pub struct Baseline {
    classes: BTreeMap<Option<String>, Class>,
    chosen: Cache<Arc<Ran>>,
}

#[derive(Default)]
struct Class {
    /// The values of the first node.
    first: Map<String, Value>,
    /// Each variant with the number of its nodes.
    variants: Vec<(Arc<Variant>, usize)>,
    positions: HashMap<Arc<Variant>, usize>,
    /// The position of each node's variant, by the node's name and UID.
    members: HashMap<(String, String), usize>,
    unread: usize,
}

#[derive(PartialEq, Eq, Hash)]
struct Variant {
    size: Size,
    software: Software,
    /// The top-level keys whose values are not those of the class's first node.
    own_values: BTreeMap<String, Option<Value>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Size {
    cpus: i64,
    memory_mib: i64,
}

/// What a node image decides besides the kubelet's values.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Software {
    pub version: Version,
    pub kubelet: String,
    pub os_image: String,
    pub runtime: String,
    /// The names of the kubelet's flags. `None` if the node's files were not read.
    pub flags: Option<BTreeSet<String>>,
}

/// What one node is compared with.
pub struct Ran {
    /// Equal for nodes that are compared with the same thing.
    pub(super) id: u64,
    /// Shaped like `/configz`.
    pub(super) values: Value,
    /// Values of top-level keys that were as common as those in `values`.
    pub(super) ties: Vec<(String, Option<Value>)>,
    /// The fields whose value for the node's size is not known.
    pub(super) sized: BTreeSet<FieldPath>,
    pub(super) software: Software,
    pub(super) notes: Vec<String>,
}

type Peers<'a> = Vec<(&'a Variant, usize)>;

impl Baseline {
    pub fn add(&mut self, state: &NodeState, class: Option<&str>) {
        let class = self.classes.entry(class.map(str::to_owned)).or_default();
        let info = &state.info;
        let Some(Value::Object(values)) = state.active.seen().map(|it| shared_values(info, it)) else {
            class.unread += 1;
            return;
        };
        if class.variants.is_empty() {
            class.first.clone_from(&values);
        }
        let differs = |key: &&String| values.get(*key) != class.first.get(*key);
        let keys = values.keys().chain(class.first.keys()).filter(differs);
        let variant = Arc::new(Variant {
            size: Size::of(info),
            software: Software::of(info, state.host.seen()),
            own_values: keys.map(|key| (key.clone(), values.get(key).cloned())).collect(),
        });
        let position = *class.positions.entry(variant.clone()).or_insert(class.variants.len());
        match class.variants.get_mut(position) {
            Some((_, nodes)) => *nodes += 1,
            None => class.variants.push((variant, 1)),
        }
        class.members.insert((info.name.clone(), info.uid.clone()), position);
    }

    /// Whether no node has a running configuration.
    pub fn is_empty(&self) -> bool {
        self.classes.values().all(|class| class.variants.is_empty())
    }

    pub fn classes(&self) -> impl Iterator<Item = &str> {
        self.classes.keys().flatten().map(String::as_str)
    }

    /// A node that is in the snapshot is compared with itself. Any other node is compared with the most common
    /// values among the nodes of its class that are most like it. The error says why there are none.
    pub fn ran(&mut self, info: &NodeInfo, name: Option<&str>) -> Result<Arc<Ran>, String> {
        let whose = name.map_or("without a class".to_owned(), |name| format!("of class {name}"));
        let class = self.classes.get(&name.map(str::to_owned));
        let class = class.ok_or_else(|| format!("the snapshot has no node {whose}"))?;
        let own = class.members.get(&(info.name.clone(), info.uid.clone()));
        let size = Size::of(info);
        let nearest = class.sizes().min_by(|a, b| a.distance(size).total_cmp(&b.distance(size)));
        let nearest = nearest.ok_or_else(|| {
            format!("the snapshot does not have the running configuration of any node {whose}")
        })?;
        let id = self.chosen.digest((name, own.ok_or((size, info.version()))));
        Ok(self.chosen.get_or(id, || match own {
            Some(position) => class.usual(id, &vec![(&class.variants[*position].0, 1)]).into(),
            None => class.usual_for(id, [size, nearest], info.version()).into(),
        }))
    }
}

impl Class {
    fn sizes(&self) -> impl Iterator<Item = Size> {
        self.variants.iter().map(|(variant, _)| variant.size)
    }

    fn usual_for(&self, id: u64, [size, nearest]: [Size; 2], version: Version) -> Ran {
        let mut ran = self.usual(id, &self.peers(nearest, version));
        if !size.is_like(nearest) {
            ran.notes.push(format!(
                "the snapshot has no node of this class and size, so the nearest size is used: {nearest}"
            ));
            for other in BTreeSet::from_iter(self.sizes()) {
                let other = self.usual(id, &self.peers(other, ran.software.version));
                let differences = kubelet::differences(&ran.values, &other.values);
                ran.sized.extend(differences.into_iter().map(|it| it.path).filter(can_follow_size));
            }
        }
        if self.unread > 0 {
            let unread = self.unread;
            ran.notes.push(format!("the snapshot has no running values for {unread} of this class's nodes"));
        }
        ran
    }

    /// The nodes of this size that run this version, or else the most common one. Defaults differ by version.
    fn peers(&self, size: Size, version: Version) -> Peers<'_> {
        let all = self.variants.iter().map(|(variant, nodes)| (&**variant, *nodes));
        let mut peers: Peers = all.filter(|(variant, _)| variant.size.is_like(size)).collect();
        let versions = tally(&peers, |variant| variant.software.version);
        let chosen = versions.iter().find(|(it, ..)| *it == version).or(versions.first()).map(|it| it.0);
        peers.retain(|(variant, _)| Some(variant.software.version) == chosen);
        peers
    }

    /// `peers` is never empty.
    fn usual(&self, id: u64, peers: &Peers<'_>) -> Ran {
        let mut values = self.first.clone();
        let mut ties = Vec::new();
        let mut notes = Vec::new();
        let all: usize = peers.iter().map(|(_, nodes)| nodes).sum();
        for key in BTreeSet::from_iter(peers.iter().flat_map(|(variant, _)| variant.own_values.keys())) {
            let path = FieldPath::new(key.clone());
            let value = |variant: &Variant| match variant.own_values.get(key) {
                Some(own) => own.clone(),
                None => self.first.get(key).cloned(),
            };
            let votes = tally(peers, |variant| kubelet::canonical(&path, value(variant).as_ref()));
            let Some(((_, usual, most), others)) = votes.split_first() else { continue };
            set(&mut values, key, value(usual));
            ties.extend(others.iter().filter(|it| it.2 == *most).map(|it| (key.clone(), value(it.1))));
            if !others.is_empty() {
                let shown = Cell::of(&path, Some(&values.clone().into()));
                notes.push(format!("in the snapshot, {key} was {shown} on only {most} of {all} such nodes"));
            }
        }
        let software = tally(peers, |variant| &variant.software).swap_remove(0).0.clone();
        Ran { id, values: values.into(), ties, sized: BTreeSet::new(), software, notes }
    }
}

/// Each answer with a variant that gives it and the number of its nodes, the most common first.
fn tally<'a, T: Clone + Eq + std::hash::Hash>(
    peers: &Peers<'a>,
    answer: impl Fn(&'a Variant) -> T,
) -> Vec<(T, &'a Variant, usize)> {
    let mut votes = Vec::new();
    let mut positions = HashMap::new();
    for &(variant, nodes) in peers {
        let position = *positions.entry(answer(variant)).or_insert_with_key(|answer| {
            votes.push((answer.clone(), variant, 0));
            votes.len() - 1
        });
        votes[position].2 += nodes;
    }
    votes.sort_by_key(|(.., nodes)| Reverse(*nodes));
    votes
}

/// The fields that installers compute from the size of a machine.
fn can_follow_size(path: &FieldPath) -> bool {
    let amounts = ["maxPods", "kubeReserved", "systemReserved", "reservedSystemCPUs", "reservedMemory"];
    amounts.contains(&path.name()) || matches!(path.name(), "evictionHard" | "evictionSoft")
}

pub(super) fn set(values: &mut Map<String, Value>, key: &str, value: Option<Value>) {
    match value {
        Some(value) => values.insert(key.to_owned(), value),
        None => values.shift_remove(key),
    };
}

/// A node's `/configz` with its secrets masked, and without what is particular to that node.
pub(super) fn shared_values(info: &NodeInfo, configz: &Value) -> Value {
    let mut values = configz.clone();
    kubelet::mask_config(&mut values);
    let Some(fields) = values.as_object_mut() else { return values };
    fields.retain(|key, _| !schema::is_header(key) && !schema::field(key).is_some_and(|it| it.per_node));
    let own = Vec::from_iter(info.addresses.iter().filter_map(|it| it.address.parse::<IpAddr>().ok()));
    let scalars = fields.values_mut().flat_map(|value| match value {
        Value::Array(items) => items.iter_mut(),
        scalar => std::slice::from_mut(scalar).iter_mut(),
    });
    for scalar in scalars {
        let address = scalar.as_str().and_then(|text| text.parse::<IpAddr>().ok());
        if address.is_some_and(|it| !it.is_loopback() && own.contains(&it)) {
            *scalar = OWN_ADDRESS.into();
        }
    }
    values
}

impl Software {
    pub fn of(info: &NodeInfo, host: Option<&HostState>) -> Self {
        let names = |host: &HostState| {
            let flags = Flags::parse(&host.running.command.args);
            let names = flags.iter().map(|flag| flag.name.as_str());
            let names = names.filter(|name| *name != "seccomp-default" || flags.is_on(name));
            names.map(|name| format!("--{name}")).collect()
        };
        Self {
            version: info.version(),
            kubelet: info.kubelet_version.clone(),
            os_image: info.os_image.clone(),
            runtime: info.container_runtime.clone(),
            flags: host.map(names),
        }
    }
}

impl Size {
    fn of(info: &NodeInfo) -> Self {
        let amount = |name| info.capacity.get(name).and_then(|it| it.parse().ok()).map_or(0, Quantity::units);
        Self { cpus: amount("cpu"), memory_mib: (amount("memory") >> 20) / MEMORY_STEP_MIB * MEMORY_STEP_MIB }
    }

    fn is_like(self, other: Self) -> bool {
        self.cpus == other.cpus && self.distance(other) < MEMORY_TOLERANCE
    }

    /// 1 for equal sizes, and 2 for twice the CPUs or half the memory.
    fn distance(self, other: Self) -> f64 {
        let ratio = |a: i64, b: i64| a.max(b).max(1) as f64 / a.min(b).max(1) as f64;
        ratio(self.cpus, other.cpus) * ratio(self.memory_mib, other.memory_mib)
    }
}

impl std::fmt::Display for Size {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "cpu {}, memory {:.1}Gi", self.cpus, self.memory_mib as f64 / 1024.0)
    }
}
