//! The steps that build the references of one class, and a cache of the results.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;

use super::expression::ExpressionError;
use super::machine::{MachineSize, Measure, exact_facts};
use super::step::Step;
use crate::finding::Code;
use crate::kubelet::{Fault, FieldPath, NodeFacts, Source, Version};
use crate::record::node::NodeInfo;
use crate::reference::document::Reference;
use crate::reference::selector::{Labels, Selector};

const DEFAULT_MAX_PODS: i64 = 110;

/// The result of each step, or `None` if the step's selector does not match the node.
pub(super) type Outcomes = Vec<Option<Value>>;

pub struct Recipe {
    steps: Vec<(Option<Selector>, Step)>,
    /// If this is not set, a later map may replace an earlier one only if it drops no entry.
    merge_maps: Option<bool>,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    /// Never emptied, because other code identifies a reference by its address.
    by_values: HashMap<Outcomes, Arc<Reference>>,
    /// The references that already passed the checks for a similar node.
    by_node: HashMap<NodeKey, Arc<Reference>>,
}

/// Everything that a node's reference and its checks depend on.
#[derive(PartialEq, Eq, Hash)]
struct NodeKey {
    selected: Vec<bool>,
    machine: Option<(Version, MachineSize)>,
    /// Set only if an expression reads labels, because labels differ on every node.
    outcomes: Option<Outcomes>,
}

/// Why a node has no reference.
pub enum NoReference {
    /// The Node does not report a capacity that a step needs.
    Unreported(Box<Fault>),
    /// An expression reads a label that the node does not have.
    NoLabel(Box<Fault>),
    Faulty(Vec<Fault>),
}

impl Recipe {
    pub fn new(steps: Vec<(Option<Selector>, Step)>, merge_maps: Option<bool>) -> Self {
        Self { steps, merge_maps, cache: Mutex::default() }
    }

    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        self.steps.iter().filter_map(|(selector, _)| selector.as_ref())
    }

    pub fn computes(&self) -> bool {
        self.steps.iter().any(|(_, step)| !matches!(step, Step::Fields(_)))
    }

    /// Every field that these steps can set on any node.
    pub fn paths(&self) -> Vec<FieldPath> {
        let paths = |(_, step): &(_, Step)| match step {
            Step::Fields(it) => {
                let unresolved = it.unresolved().map(|(path, _)| path);
                it.fields().iter().map(|named| &named.path).chain(unresolved).cloned().collect()
            }
            _ => Vec::from_iter(step.computation().map(|(path, _)| path)),
        };
        self.steps.iter().flat_map(paths).collect()
    }

    /// Nodes that get the same values share one `Arc`. The boolean is true for the first of those nodes.
    pub fn for_node(&self, node: &NodeInfo) -> Result<(Arc<Reference>, bool), NoReference> {
        let machine = MachineSize::of(node);
        let named =
            self.selectors().any(Selector::needs_name).then(|| Selector::with_name(&node.labels, &node.name));
        let labels = named.as_ref().unwrap_or(&node.labels);
        let evaluate = || self.evaluate(machine, labels);
        let key = NodeKey {
            selected: self.selectors().map(|selector| selector.matches(labels)).collect(),
            machine: self.computes().then(|| (node.version(), machine)),
            outcomes: self.steps.iter().any(|(_, step)| step.reads_labels()).then(evaluate).transpose()?,
        };
        let cache = &mut *self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(reference) = cache.by_node.get(&key) {
            return Ok((reference.clone(), false));
        }
        let known = cache.by_values.len();
        let reference = match cache.by_values.entry(evaluate()?) {
            Entry::Occupied(built) => built.get().clone(),
            Entry::Vacant(new) => {
                let built = self.build(new.key()).map_err(NoReference::Faulty)?;
                new.insert(built.settled().into()).clone()
            }
        };
        let faults_on = |facts| self.faults_of_computed(&reference, node.version(), &facts);
        if !self.computes() || faults_on(machine.facts()).is_empty() {
            cache.by_node.insert(key, reference.clone());
        } else if let faults @ [_, ..] = &faults_on(exact_facts(node))[..] {
            return Err(NoReference::Faulty(faults.to_vec()));
        }
        Ok((reference, cache.by_values.len() > known))
    }

    /// The node's name and size, for messages about a computed value.
    pub fn describe(node: &NodeInfo) -> String {
        format!("{} ({})", node.name, MachineSize::of(node))
    }

    pub(super) fn evaluate(
        &self,
        mut machine: MachineSize,
        labels: &Labels,
    ) -> Result<Outcomes, NoReference> {
        let mut outcome = |(selector, step): &(Option<Selector>, Step)| {
            if selector.as_ref().is_some_and(|selector| !selector.matches(labels)) {
                return Ok(None);
            }
            let value = step.evaluate(machine, labels).map_err(|failure| unfit(step, failure))?;
            if let Some(pods) = step.max_pods(&value) {
                machine.set_max_pods(pods.as_i64().filter(|pods| *pods > 0).unwrap_or(DEFAULT_MAX_PODS));
            }
            Ok(Some(value))
        };
        self.steps.iter().map(&mut outcome).collect()
    }

    /// Fails with the maps that lose entries, unless the settings say what to do with maps.
    pub(super) fn build(&self, outcomes: &Outcomes) -> Result<Reference, Vec<Fault>> {
        let taken =
            self.steps.iter().zip(outcomes).filter_map(|((_, step), value)| Some((step, value.as_ref()?)));
        let mut reference = Reference::default();
        let mut has_max_pods = false;
        let mut early_reader = None;
        let mut losses = Vec::new();
        for (step, value) in taken {
            losses.extend(reference.add(&step.reference(value), self.merge_maps.unwrap_or_default()));
            early_reader =
                early_reader.or(step.computation().filter(|_| !has_max_pods && step.reads_max_pods()));
            has_max_pods |= step.max_pods(value).is_some();
        }
        if let Some((path, written)) = early_reader.filter(|_| has_max_pods) {
            let message = format!(
                "{path} uses the node's current maxPods, so it changes again after maxPods is applied"
            );
            let warning = Fault::suspect(
                Code::ComputedTooEarly,
                Source::File(written.text.place(&written.value)),
                message,
            );
            reference.warn(warning.about(path).fix("set maxPods before this value is computed".to_owned()));
        }
        if losses.is_empty() || self.merge_maps.is_some() { Ok(reference) } else { Err(losses) }
    }

    /// The faults in computed values that would make a kubelet exit.
    pub(super) fn faults_of_computed(
        &self,
        reference: &Reference,
        version: Version,
        facts: &NodeFacts,
    ) -> Vec<Fault> {
        let (effective, mut faults) = crate::kubelet::load_layers(version, reference.layers(), None);
        faults.extend(effective.exits(facts));
        faults.retain(|fault| self.is_computed(fault));
        faults
    }

    pub(super) fn is_computed(&self, fault: &Fault) -> bool {
        let mut written = self.steps.iter().filter_map(|(_, step)| step.computation());
        fault.source.place().is_some_and(|place| {
            written
                .any(|(_, it)| it.text.name() == &*place.file && [&it.key, &it.value].contains(&&place.span))
        })
    }
}

fn unfit(step: &Step, failure: ExpressionError) -> NoReference {
    let Some((path, written)) = step.computation() else { return NoReference::Faulty(Vec::new()) };
    let unreported =
        |measure: Measure| (format!("the node's {} capacity is not known", measure.resource()), None);
    match failure {
        ExpressionError::Unreported(measure) => {
            NoReference::Unreported(written.fault(&path, unreported(measure)).into())
        }
        ExpressionError::NoLabel(error) => NoReference::NoLabel(written.fault(&path, error).into()),
        ExpressionError::Other(error) => NoReference::Faulty(vec![written.fault(&path, error)]),
    }
}
