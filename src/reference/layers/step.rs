//! One step on the way to a node's reference.

use std::sync::Arc;

use serde_json::Value;

use super::expression::{Expression, Failure, LABELS};
use super::machine::{Machine, Measure};
use super::sizing::Vendor;
use crate::kubelet::schema::Kind;
use crate::kubelet::syntax::{Node, Span, Text};
use crate::kubelet::{Effect, Fault, FieldPath, Layer, Source};
use crate::reference::document::{Group, Maps, Reference};
use crate::reference::selector::Labels;

#[derive(Clone, Debug)]
pub enum Step {
    Fields(Arc<Reference>),
    Sizing(Vendor, Written),
    Compute(FieldPath, Arc<Expression>, Written),
}

/// Where a computation is asked for.
#[derive(Clone, Debug)]
pub struct Written {
    pub text: Arc<Text>,
    pub key: Span,
    pub value: Span,
}

impl Written {
    pub fn fault(&self, path: &FieldPath, (cause, mend): (String, Option<String>)) -> Fault {
        let source = Source::File(self.text.place(&self.value));
        Fault::new(Effect::Unread, source, format!("{path} cannot be computed: {cause}"))
            .about(path.clone())
            .mend(mend)
    }
}

impl Step {
    /// What a file says of one group.
    pub fn of_group(text: &Arc<Text>, group: &Group) -> Vec<Self> {
        let written = |key: &Span| Written { text: text.clone(), key: key.clone(), value: key.clone() };
        let sizing = group.auto_sizing.iter().map(|key| Self::Sizing(Vendor::OpenShift, written(key)));
        std::iter::once(Self::Fields(group.reference.clone())).chain(sizing).collect()
    }

    /// What it computes, and where that is asked for.
    pub(super) fn computation(&self) -> Option<(FieldPath, &Written)> {
        match self {
            Self::Fields(_) => None,
            Self::Sizing(vendor, written) => Some((FieldPath::new(vendor.field()), written)),
            Self::Compute(path, _, written) => Some((path.clone(), written)),
        }
    }

    pub(super) fn reads_max_pods(&self) -> bool {
        match self {
            Self::Fields(_) => false,
            Self::Sizing(vendor, _) => vendor.reads_max_pods(),
            Self::Compute(_, expression, _) => expression.reads(Measure::MaxPods.name()),
        }
    }

    pub(super) fn reads_labels(&self) -> bool {
        matches!(self, Self::Compute(_, expression, _) if expression.reads(LABELS))
    }

    /// All of it that differs from node to node.
    pub(super) fn evaluate(&self, machine: Machine, labels: &Labels) -> Result<Value, Failure> {
        match self {
            Self::Fields(_) => Ok(Value::Null),
            Self::Sizing(vendor, _) => vendor.reservations(machine).map_err(Failure::Unreported),
            Self::Compute(path, expression, _) => Ok(as_wanted(path, expression.evaluate(machine, labels)?)),
        }
    }

    /// What it sets `maxPods` to, given what it evaluated to.
    pub(super) fn max_pods<'a>(&'a self, value: &'a Value) -> Option<&'a Value> {
        let is_it = |path: &FieldPath| path.name() == "maxPods";
        match self {
            Self::Fields(reference) => Some(
                reference.fields().iter().find(|it| is_it(&it.path))?.value.as_ref().unwrap_or(&Value::Null),
            ),
            Self::Sizing(..) => None,
            Self::Compute(path, ..) => is_it(path).then_some(value),
        }
    }

    pub(super) fn reference(&self, value: &Value) -> Arc<Reference> {
        let computed = |path: &FieldPath, written: &Written, what: &str| {
            let root = Node::derived(value, &written.value).under(path, &written.key).into();
            let maps = if path.key().is_some() { Maps::Open } else { Maps::Whole };
            Arc::new(Reference::of(Layer { text: written.text.clone(), root }, maps).computed_by(what))
        };
        match self {
            Self::Fields(reference) => reference.clone(),
            Self::Sizing(vendor, written) => {
                computed(&FieldPath::new(vendor.field()), written, &format!("sizing {}", vendor.name()))
            }
            Self::Compute(path, _, written) => computed(path, written, "computed"),
        }
    }
}

/// An amount is a string to the kubelet, and a whole double is an integer.
fn as_wanted(path: &FieldPath, value: Value) -> Value {
    let kind = path.field().map(|field| match field.kind {
        Kind::Map(kind) if path.key().is_some() => *kind,
        kind => kind,
    });
    let value = match value.as_f64() {
        Some(number) if value.is_f64() && number.fract() == 0.0 && number.abs() < 1e15 => {
            (number as i64).into()
        }
        _ => value,
    };
    match (kind, &value) {
        (Some(Kind::QuantityText | Kind::ThresholdText), Value::Number(number)) => number.to_string().into(),
        _ => value,
    }
}
