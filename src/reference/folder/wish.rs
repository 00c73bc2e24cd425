//! What the references want of a node, in a form that needs none of their files and holds no secret.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::references::Desired;
use super::settings::{Exception, Match};
use crate::kubelet::syntax::{self, Text};
use crate::kubelet::{FieldPath, Layer, is_secret, mask_file};
use crate::reference::document::{Document, Maps, Named, Reference};

const NAME: &str = "the plan";

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Wish {
    #[serde(rename = "match")]
    mode: Match,
    values: Vec<Wanted>,
    /// Those of `--field`.
    only: Vec<FieldPath>,
    /// Exceptions, secrets, and what only an installer knows.
    left_alone: Vec<FieldPath>,
    /// For `match: bytes`.
    file: Option<String>,
    /// Whether the references say more than this, since some of it is secret.
    pub omits_secret: bool,
    /// Whether their file is to be written whole, and could not be kept.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub omits_file: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
struct Wanted {
    path: FieldPath,
    value: Value,
    /// A map of which only the entries that it names are managed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    open: bool,
}

impl Wish {
    pub fn of(desired: &Desired) -> Self {
        let Desired { reference, mode, fields, exceptions } = desired;
        let (secret, plain): (Vec<_>, Vec<_>) =
            reference.fields().iter().partition(|named| is_secret(&named.path) && named.value.is_some());
        let wanted = |named: &Named| Wanted {
            path: named.path.clone(),
            value: named.as_written(),
            open: named.is_open(),
        };
        let left_alone =
            exceptions.iter().map(|exception| &exception.field).chain(secret.iter().map(|it| &it.path));
        let bytes = reference.kubelet_file().filter(|_| *mode == Match::Bytes);
        let file = bytes.and_then(|bytes| Some(mask_file(bytes)).filter(|masked| masked.as_bytes() == bytes));
        Self {
            mode: *mode,
            values: plain.into_iter().map(wanted).collect(),
            only: fields.to_vec(),
            left_alone: left_alone.chain(reference.unresolved().map(|(path, _)| path)).cloned().collect(),
            omits_secret: !secret.is_empty(),
            omits_file: desired.wants_bytes() && bytes.is_some() && file.is_none(),
            file,
        }
    }

    /// `None` if it is not as [`Self::of`] makes one.
    pub fn desired(&self) -> Option<Desired> {
        let reference = match &self.file {
            Some(file) => Document::parse(NAME, file.as_bytes()).groups.ok()?.pop()?.reference,
            None => Arc::new(self.reference()?),
        };
        let left_alone = self.left_alone.iter().map(|path| Exception::everywhere(path.clone(), NAME).into());
        Some(Desired {
            reference,
            mode: self.mode,
            fields: self.only.as_slice().into(),
            exceptions: left_alone.collect(),
        })
    }

    /// A layer a field keeps their order, on which the bytes of an edit depend.
    fn reference(&self) -> Option<Reference> {
        let mut reference = Reference::default();
        for Wanted { path, value, open } in &self.values {
            let nested = path.name().rsplit('.').fold(value.clone(), |inner, key| json!({key: inner}));
            let (text, _) = Text::decode(NAME, nested.to_string().as_bytes());
            let root = syntax::all_documents(&text).ok()?.pop()?.root;
            let maps = if *open { Maps::Open } else { Maps::Whole };
            reference.add(&Reference::of(Layer { text: text.into(), root: root.into() }, maps), false);
        }
        Some(reference)
    }
}
