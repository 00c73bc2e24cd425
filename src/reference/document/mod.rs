//! One file of references, in any of the shapes in which people keep one.

mod installers;
mod reader;
mod reference;
mod shape;
mod shown;
mod stranger;
mod template;

use std::sync::Arc;

use crate::kubelet::syntax::{Span, Text};
use crate::kubelet::{Fault, Layer, Source};
use reader::Piece;
pub use reference::{Maps, Named, Reference};

#[derive(Clone, Debug)]
pub struct Document {
    /// Only the kubelet's settings, each where it stands in the file. Nothing else of the file is kept.
    pub text: Arc<Text>,
    /// The node label that the installer gives the name of a node's group.
    pub label: Option<&'static str>,
    /// At least one, unless no fields can be made out.
    pub groups: Result<Vec<Group>, Box<Fault>>,
}

/// What a file says of some nodes, or of all.
#[derive(Clone, Debug)]
pub struct Group {
    pub name: Option<String>,
    pub reference: Arc<Reference>,
    /// The key by which OpenShift is to size the reservations.
    pub auto_sizing: Option<Span>,
}

impl Document {
    /// `name` is for messages.
    pub fn parse(name: &str, bytes: &[u8]) -> Self {
        let (text, error) = Text::decode(name, bytes);
        let found = match error {
            Some(error) => Err(text.fault(error, Source::File).into()),
            None => shape::find(&text, bytes),
        };
        let found = match found {
            Ok(found) => found,
            Err(fault) => {
                let is_plain = stranger::names_only_fields(text.as_str());
                let fault = template::behind(&fault, &text, is_plain).map_or(fault, Box::new);
                let text = if is_plain { text } else { shown::only(&text, []) };
                return Self { text: text.into(), label: None, groups: Err(fault) };
            }
        };
        let text = Arc::new(shown::only(&text, found.groups.iter().flat_map(|(_, pieces)| pieces)));
        let group = |(name, pieces): (Option<String>, Vec<Piece>)| {
            let (mut reference, mut auto_sizing) = (Reference::default(), None);
            for piece in pieces {
                let mut part = Reference::default();
                match piece {
                    Piece::Fields(root, maps) => {
                        part = Reference::of(Layer { text: text.clone(), root: root.into() }, maps);
                    }
                    Piece::Unresolved(gap) => part.unresolved.push(gap),
                    Piece::Warning(warning) => part.warn(warning),
                    Piece::Fault(fault) => part.faults.push(fault),
                    Piece::AutoSizing(span) => auto_sizing = Some(span),
                }
                reference.add(&part, false);
            }
            let is_whole = reference.layers().len() == 1 && reference.unresolved.is_empty();
            reference.kubelet_file = found.kubelet_file.clone().filter(|_| is_whole);
            reference.completed_by = found.completed_by;
            Group { name, reference: reference.into(), auto_sizing }
        };
        let groups = Ok(found.groups.into_iter().map(group).collect());
        Self { text, label: found.label, groups }
    }
}

/// What may be printed of a file that is given as a kubelet's own, and may be something else.
pub fn printable(name: &str, bytes: &[u8]) -> Arc<Text> {
    let (text, _) = Text::decode(name, bytes);
    if stranger::names_only_fields(text.as_str()) { text.into() } else { Document::parse(name, bytes).text }
}

#[cfg(test)]
impl Reference {
    /// The one reference of a file, if a kubelet could read it.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, Vec<Fault>> {
        let groups = Document::parse(name, bytes).groups.map_err(|fault| vec![*fault])?;
        assert_eq!(groups.len(), 1);
        let faults = groups[0].reference.unreadable();
        if faults.is_empty() { Ok(Self::clone(&groups[0].reference)) } else { Err(faults) }
    }
}

#[cfg(test)]
mod tests;
