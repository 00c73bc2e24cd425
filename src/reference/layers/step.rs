//! One step in building a node's reference: a file, a vendor's sizing or an expression.

use std::sync::Arc;

use serde_json::Value;

use super::expression::{Expression, ExpressionError, LABELS};
use super::machine::{MachineSize, Measure};
use super::sizing::Vendor;
use crate::kubelet::schema::Kind;
use crate::kubelet::syntax::{Node, Span, Text};
use crate::kubelet::{Effect, Fault, FieldPath, Layer, Source};
use crate::reference::document::{Group, Maps, Reference};
use crate::reference::selector::{Labels, Selector};

#[derive(Clone, Debug)]
pub enum Step {
    Fields(Arc<Reference>),
    Sizing(Vendor, Written),
    Compute(FieldPath, Arc<Expression>, Written),
}

/// The position in a file where a computation is defined.
#[derive(Clone, Debug)]
pub struct Written {
    pub text: Arc<Text>,
    pub key: Span,
    pub value: Span,
}

impl Written {
    pub fn fault(&self, path: &FieldPath, (cause, fix): (String, Option<String>)) -> Fault {
        let source = Source::File(self.text.place(&self.value));
        Fault::new(Effect::Unread, source, format!("{path} cannot be computed: {cause}"))
            .about(path.clone())
            .fix(fix)
    }
}

impl Step {
    /// The steps for one group of a file.
    pub fn of_group(text: &Arc<Text>, group: &Group) -> Vec<(Option<Selector>, Self)> {
        let written = |key: &Span| Written { text: text.clone(), key: key.clone(), value: key.clone() };
        let sizing = group.auto_sizing.iter().map(|key| Self::Sizing(Vendor::OpenShift, written(key)));
        let common = std::iter::once(Self::Fields(group.reference.clone())).chain(sizing);
        let layers =
            group.layers.iter().map(|(selector, it)| (Some(selector.clone()), Self::Fields(it.clone())));
        common.map(|step| (None, step)).chain(layers).collect()
    }

    /// The field that this step computes, and where the computation is defined.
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

    /// Computes the part of this step that differs from node to node.
    pub(super) fn evaluate(&self, machine: MachineSize, labels: &Labels) -> Result<Value, ExpressionError> {
        match self {
            Self::Fields(_) => Ok(Value::Null),
            Self::Sizing(vendor, _) => vendor.reservations(machine).map_err(ExpressionError::Unreported),
            Self::Compute(path, expression, _) => {
                Ok(as_field_type(path, expression.evaluate(machine, labels)?))
            }
        }
    }

    /// The value that this step gives `maxPods`. `value` is the result of `evaluate`.
    pub(super) fn max_pods<'a>(&'a self, value: &'a Value) -> Option<&'a Value> {
        let is_max_pods = |path: &FieldPath| path.name() == "maxPods";
        match self {
            Self::Fields(reference) => Some(
                reference
                    .fields()
                    .iter()
                    .find(|it| is_max_pods(&it.path))?
                    .value
                    .as_ref()
                    .unwrap_or(&Value::Null),
            ),
            Self::Sizing(..) => None,
            Self::Compute(path, ..) => is_max_pods(path).then_some(value),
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

/// The kubelet expects a quantity as a string, and a whole number as an integer.
fn as_field_type(path: &FieldPath, value: Value) -> Value {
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
