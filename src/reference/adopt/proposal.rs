//! Proposes references based on the configuration that the nodes run with. No I/O.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;
use serde_json::Value;

use super::{file_of, load, written_value};
use crate::error::Result;
use crate::kubelet::{self, FieldPath, NodeFacts, Version, schema};
use crate::record::node::NodeInfo;

/// The class of nodes without the label.
pub const DEFAULT_CLASS: &str = "default";

/// Words in the name of a label that is meant to group nodes.
const CLASS_WORDS: [&str; 6] = ["class", "pool", "group", "instance-type", "role", "size"];

/// Whole fields, each with its value as written and in canonical form.
type FieldValues = BTreeMap<FieldPath, (Value, Value)>;

/// A node, and the fields that a file must set to reproduce its running configuration.
pub struct Sample {
    pub info: NodeInfo,
    /// The fields that are left out, because they hold a secret on this node.
    pub secrets: Vec<FieldPath>,
    fields: FieldValues,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Class {
    pub name: String,
    pub nodes: Vec<String>,
    pub outliers: Vec<Outlier>,
    /// Fields for which several values are equally common.
    pub ties: Vec<FieldPath>,
    #[serde(skip)]
    fields: FieldValues,
}

/// The fields that have the same value in all classes.
pub struct Base(FieldValues);

#[derive(Serialize, schemars::JsonSchema)]
pub struct Outlier {
    pub node: String,
    pub fields: Vec<FieldPath>,
}

impl Sample {
    pub fn new(info: NodeInfo, configz: &Value) -> Result<Self> {
        let mut fields = FieldValues::new();
        let is_set = |path: &FieldPath| kubelet::holds_secret(path, path.get(configz));
        let secrets: Vec<_> = schema::leaves().map(schema::Field::path).filter(is_set).collect();
        // Setting one field can change the default of another, which must then be set explicitly too.
        loop {
            let reached = load(info.version(), &text_of(&fields)?, None)?;
            let gaps =
                kubelet::differences(reached.configz(), configz).into_iter().map(|gap| gap.path.whole());
            let is_shared = |path: &FieldPath| {
                path.field().is_some_and(|field| !field.per_node) && !secrets.contains(path)
            };
            let values = gaps.filter(|path| is_shared(path) && !fields.contains_key(path)).map(|path| {
                let value = written_value(&path, configz);
                let meaning = kubelet::canonical(&path, Some(&value));
                (path, (value, meaning))
            });
            let missing: Vec<_> = values.filter(|(_, (value, _))| !value.is_null()).collect();
            if missing.is_empty() {
                return Ok(Self { info, secrets, fields });
            }
            fields.extend(missing);
        }
    }

    pub fn reference(&self) -> Result<String> {
        text_of(&self.fields)
    }

    /// The sample of another node that runs with the same values.
    pub fn for_node(&self, info: NodeInfo) -> Self {
        Self { info, secrets: self.secrets.clone(), fields: self.fields.clone() }
    }

    /// The fields that are not at their default.
    pub fn paths(&self) -> impl Iterator<Item = &FieldPath> {
        self.fields.keys()
    }

    /// The field's value in canonical form, or `None` for the default.
    pub fn meaning(&self, path: &FieldPath) -> Option<&Value> {
        meaning(&self.fields, path)
    }

    pub fn class(&self, label: Option<&str>) -> Option<&str> {
        self.info.labels.get(label?).map(String::as_str).filter(|class| !class.is_empty())
    }

    fn differences(&self, other: &FieldValues) -> Vec<FieldPath> {
        let paths: BTreeSet<_> = self.fields.keys().chain(other.keys()).collect();
        paths
            .into_iter()
            .filter(|path| meaning(&self.fields, path) != meaning(other, path))
            .cloned()
            .collect()
    }
}

fn meaning<'a>(fields: &'a FieldValues, path: &FieldPath) -> Option<&'a Value> {
    fields.get(path).map(|(_, meaning)| meaning)
}

fn text_of(fields: &FieldValues) -> Result<String> {
    file_of(fields.iter().map(|(path, (value, _))| (path.clone(), value.clone())))
}

fn grouped<'a>(samples: &'a [Sample], label: Option<&str>) -> BTreeMap<&'a str, Vec<&'a Sample>> {
    let marker = label.filter(|label| is_marker(samples, label));
    let mut classes: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for sample in samples {
        let marked = marker.and_then(|label| sample.info.labels.get_key_value(label));
        let class = marked.map(|(label, _)| marked_class(label)).or(sample.class(label));
        classes.entry(class.unwrap_or(DEFAULT_CLASS)).or_default().push(sample);
    }
    classes
}

/// Whether only some nodes have this label, and none has a value for it, as is usual for a node role.
pub fn is_marker(samples: &[Sample], label: &str) -> bool {
    let values: BTreeSet<_> =
        samples.iter().map(|sample| sample.info.labels.get(label).map(String::is_empty)).collect();
    values == [None, Some(true)].into()
}

pub fn marked_class(label: &str) -> &str {
    label.rsplit('/').next().filter(|name| *name != DEFAULT_CLASS).unwrap_or("labelled")
}

/// The most common value of each field, and the tied fields. A tie goes to the default, then the first node.
fn majority(members: &[&Sample]) -> (FieldValues, Vec<FieldPath>) {
    let mut fields = FieldValues::new();
    let mut ties = Vec::new();
    for path in members.iter().flat_map(|member| member.fields.keys()).collect::<BTreeSet<_>>() {
        let mut votes: HashMap<_, usize> = HashMap::new();
        members.iter().for_each(|member| *votes.entry(meaning(&member.fields, path)).or_default() += 1);
        let most = votes.values().max();
        if votes.values().filter(|count| Some(*count) == most).count() > 1 {
            ties.push(path.clone());
        }
        let winners = members.iter().filter(|member| votes.get(&meaning(&member.fields, path)) == most);
        let winner = winners.map(|member| member.fields.get(path)).min_by_key(Option::is_some).flatten();
        fields.extend(winner.map(|value| (path.clone(), value.clone())));
    }
    (fields, ties)
}

pub fn classes(samples: &[Sample], label: Option<&str>) -> Result<Vec<Class>> {
    let class = |(name, members): (&str, Vec<&Sample>)| {
        let (mut fields, ties) = majority(&members);
        // The most common values may be invalid together. The values of one running node are always valid.
        let version = members.iter().map(|member| member.info.version()).max().unwrap_or(Version::NEWEST);
        if !load(version, &text_of(&fields)?, None)?.exits(&NodeFacts::default()).is_empty()
            && let Some(nearest) = members.iter().min_by_key(|member| member.differences(&fields).len())
        {
            fields = nearest.fields.clone();
        }
        let outlier = |member: &&Sample| Outlier {
            node: member.info.name.clone(),
            fields: member.differences(&fields),
        };
        Ok(Class {
            name: name.to_owned(),
            nodes: members.iter().map(|member| member.info.name.clone()).collect(),
            outliers: members.iter().map(outlier).filter(|outlier| !outlier.fields.is_empty()).collect(),
            ties,
            fields,
        })
    };
    grouped(samples, label).into_iter().map(class).collect()
}

impl Class {
    pub fn reference(&self, base: &Base) -> Result<String> {
        let mut own = self.fields.clone();
        own.retain(|path, _| !base.0.contains_key(path));
        text_of(&own)
    }
}

impl Base {
    /// Uses only whole fields, so that no class has to add to a map. A single class needs no base.
    pub fn of(classes: &[Class]) -> Self {
        let [first, _, ..] = classes else { return Self(FieldValues::new()) };
        let mut shared = first.fields.clone();
        shared.retain(|path, (_, it)| classes.iter().all(|class| meaning(&class.fields, path) == Some(it)));
        Self(shared)
    }

    pub fn paths(&self) -> Vec<FieldPath> {
        self.0.keys().cloned().collect()
    }

    pub fn reference(&self) -> Result<Option<String>> {
        (!self.0.is_empty()).then(|| text_of(&self.0)).transpose()
    }
}

/// The label along which the most fields split exactly. Among equals, the one with the fewest wrong values and
/// classes. `None` if no label is better than one class for all nodes.
pub fn best_label(samples: &[Sample]) -> Option<&str> {
    let (usual, _) = majority(&Vec::from_iter(samples));
    let wrong: Vec<_> = samples.iter().flat_map(|sample| sample.differences(&usual)).collect();
    let cost_of_none = 1 + 2 * wrong.len();
    let varying = BTreeSet::from_iter(wrong);
    let rank = |label: &str| {
        let suggests_class = CLASS_WORDS.iter().any(|word| label.contains(word));
        let classes = grouped(samples, Some(label));
        // A label that names each node explains everything, and says nothing.
        if classes.len() == samples.len() && samples.len() > 2 && !suggests_class {
            return None;
        }
        let mut wrong = Vec::new();
        let mut explained = BTreeSet::new();
        for members in classes.values() {
            let (fields, _) = majority(members);
            wrong.extend(members.iter().flat_map(|member| member.differences(&fields)));
            // One node that differs may have drifted, and have a label of its own by chance.
            if members.len() > 1 || suggests_class {
                explained
                    .extend(varying.iter().filter(|path| meaning(&fields, path) != meaning(&usual, path)));
            }
        }
        let cost = classes.len() + 2 * wrong.len();
        wrong.iter().for_each(|path| _ = explained.remove(path));
        (!explained.is_empty() || cost < cost_of_none).then_some((
            Reverse(explained.len()),
            cost,
            !suggests_class,
        ))
    };
    let labels: BTreeSet<_> =
        samples.iter().flat_map(|sample| sample.info.labels.keys()).map(String::as_str).collect();
    let candidates = labels.into_iter().filter(|label| *label != "kubernetes.io/hostname");
    candidates.filter_map(|label| Some((rank(label)?, label))).min().map(|(_, label)| label)
}
