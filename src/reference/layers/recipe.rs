//! The steps of one class, and the references that they have given so far.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;

use super::expression::Failure;
use super::machine::{Machine, Measure, exact_facts};
use super::step::Step;
use crate::kubelet::{Effect, Fault, FieldPath, NodeFacts, Source, Version};
use crate::record::node::NodeInfo;
use crate::reference::document::Reference;
use crate::reference::selector::{Labels, Selector};

const DEFAULT_MAX_PODS: i64 = 110;

/// For each step, what it evaluated to, or `None` if its selector leaves the node out.
pub(super) type Outcomes = Vec<Option<Value>>;

pub struct Recipe {
    steps: Vec<(Option<Selector>, Step)>,
    /// Without it maps are replaced, and with a warning.
    merge_maps: Option<bool>,
    made: Mutex<Made>,
}

#[derive(Default)]
struct Made {
    /// Never emptied: others tell references apart by their addresses.
    by_values: HashMap<Outcomes, Arc<Reference>>,
    /// Those that were found sound for such a node.
    by_likeness: HashMap<Likeness, Arc<Reference>>,
}

/// All that a node's reference, and the check of it, depend on.
#[derive(PartialEq, Eq, Hash)]
struct Likeness {
    selected: Vec<bool>,
    machine: Option<(Version, Machine)>,
    /// Only where an expression reads labels, of which each node has its own.
    outcomes: Option<Outcomes>,
}

/// Why a node has no reference.
pub enum Unfit {
    /// Its Node does not report a capacity that a step needs.
    Unreported(Box<Fault>),
    /// An expression reads a label that it lacks.
    NoLabel(Box<Fault>),
    Faulty(Vec<Fault>),
}

impl Recipe {
    pub fn new(steps: Vec<(Option<Selector>, Step)>, merge_maps: Option<bool>) -> Self {
        Self { steps, merge_maps, made: Mutex::default() }
    }

    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        self.steps.iter().filter_map(|(selector, _)| selector.as_ref())
    }

    pub fn computes(&self) -> bool {
        self.steps.iter().any(|(_, step)| !matches!(step, Step::Fields(_)))
    }

    /// Every field that some node may get from it.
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

    /// Nodes that get the same values get the same `Arc`. The flag says that this is the first of them.
    pub fn for_node(&self, node: &NodeInfo) -> Result<(Arc<Reference>, bool), Unfit> {
        let machine = Machine::of(node);
        let evaluate = || self.evaluate(machine, &node.labels);
        let likeness = Likeness {
            selected: self.selectors().map(|selector| selector.matches(&node.labels)).collect(),
            machine: self.computes().then(|| (node.version(), machine)),
            outcomes: self.steps.iter().any(|(_, step)| step.reads_labels()).then(evaluate).transpose()?,
        };
        let made = &mut *self.made.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(reference) = made.by_likeness.get(&likeness) {
            return Ok((reference.clone(), false));
        }
        let known = made.by_values.len();
        let reference =
            made.by_values.entry(evaluate()?).or_insert_with_key(|it| self.build(it).into()).clone();
        let faults_on = |facts| self.faults_of_computed(&reference, node.version(), &facts);
        if !self.computes() || faults_on(machine.facts()).is_empty() {
            made.by_likeness.insert(likeness, reference.clone());
        } else if let faults @ [_, ..] = &faults_on(exact_facts(node))[..] {
            return Err(Unfit::Faulty(faults.to_vec()));
        }
        Ok((reference, made.by_values.len() > known))
    }

    /// The node, as a message about a computed value names it.
    pub fn describe(node: &NodeInfo) -> String {
        format!("{} ({})", node.name, Machine::of(node))
    }

    pub(super) fn evaluate(&self, mut machine: Machine, labels: &Labels) -> Result<Outcomes, Unfit> {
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

    pub(super) fn build(&self, outcomes: &Outcomes) -> Reference {
        let taken =
            self.steps.iter().zip(outcomes).filter_map(|((_, step), value)| Some((step, value.as_ref()?)));
        let (mut reference, mut has_max_pods, mut early_reader) = (Reference::default(), false, None);
        for (step, value) in taken {
            let losses = reference.add(&step.reference(value), self.merge_maps.unwrap_or_default());
            losses.into_iter().filter(|_| self.merge_maps.is_none()).for_each(|loss| reference.warn(loss));
            early_reader =
                early_reader.or(step.computation().filter(|_| !has_max_pods && step.reads_max_pods()));
            has_max_pods |= step.max_pods(value).is_some();
        }
        if let Some((path, written)) = early_reader.filter(|_| has_max_pods) {
            let message =
                format!("{path} follows the node's own maxPods, so it moves again once that is applied");
            let warning =
                Fault::new(Effect::Suspect, Source::File(written.text.place(&written.value)), message);
            reference.warn(warning.about(path).mend("set maxPods before it".to_owned()));
        }
        reference
    }

    /// What a kubelet would exit on, as far as a computed value is to blame.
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

fn unfit(step: &Step, failure: Failure) -> Unfit {
    let Some((path, written)) = step.computation() else { return Unfit::Faulty(Vec::new()) };
    let unreported =
        |measure: Measure| (format!("the node's capacity of {} is not known", measure.resource()), None);
    match failure {
        Failure::Unreported(measure) => Unfit::Unreported(written.fault(&path, unreported(measure)).into()),
        Failure::NoLabel(complaint) => Unfit::NoLabel(written.fault(&path, complaint).into()),
        Failure::Other(complaint) => Unfit::Faulty(vec![written.fault(&path, complaint)]),
    }
}
