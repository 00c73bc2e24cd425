//! Parses one reference file, in any of the supported formats.

mod installers;
mod layered;
mod mentions;
mod reader;
mod reference;
mod shape;
mod shown;
mod template;
mod unknown_format;

use std::sync::Arc;

use crate::kubelet::syntax::{Span, Text};
use crate::kubelet::{Fault, Layer, Source};
use crate::reference::selector::Selector;
pub use installers::REFUSED_BY_TALOS;
pub use layered::{LAYERS_KIND, LAYERS_VERSION};
use reader::Piece;
pub use reference::{Maps, Named, Reference};

#[derive(Clone, Debug)]
pub struct Document {
    /// Only the kubelet's settings, at their original positions. The rest of the file is blanked.
    pub text: Arc<Text>,
    /// The node label in which the installer stores the name of a node's group.
    pub label: Option<&'static str>,
    /// At least one group, or the reason why no fields could be read.
    pub groups: Result<Vec<Group>, Box<Fault>>,
}

/// The settings that a file has for one group of nodes, or for all nodes.
#[derive(Clone, Debug)]
pub struct Group {
    pub name: Option<String>,
    pub reference: Arc<Reference>,
    /// In a file of layers, the fields for the nodes that each selector matches.
    pub layers: Vec<(Selector, Arc<Reference>)>,
    /// The position of the key that tells OpenShift to size the reservations automatically.
    pub auto_sizing: Option<Span>,
}

impl Document {
    /// `name` is the file name that messages show.
    pub fn parse(name: &str, bytes: &[u8]) -> Self {
        let (text, error) = Text::decode(name, bytes);
        let found = match error {
            Some(error) => Err(text.fault(error, Source::File).into()),
            None => shape::find(&text, bytes),
        };
        let found = match found {
            Ok(found) => found,
            Err(fault) => {
                let is_printable = unknown_format::names_only_fields(text.as_str());
                let fault = template::behind(&fault, &text, is_printable).map_or(fault, Box::new);
                let text = if is_printable { text } else { shown::only(&text, []) };
                return Self { text: text.into(), label: None, groups: Err(fault) };
            }
        };
        let pieces = found.groups.iter().flat_map(|(_, pieces)| pieces);
        let text = Arc::new(shown::only(&text, pieces.chain(found.layers.iter().map(|(_, piece)| piece))));
        let layer = |(selector, piece): &(Selector, Piece)| {
            let Piece::Fields(root, maps) = piece else { return None };
            let layer = Layer { text: text.clone(), root: root.clone().into() };
            Some((selector.clone(), Arc::new(Reference::of(layer, *maps))))
        };
        let group = |(name, pieces): (Option<String>, Vec<Piece>)| {
            let mut reference = Reference::default();
            let mut auto_sizing = None;
            for piece in pieces {
                let mut part = Reference::default();
                match piece {
                    Piece::Fields(root, maps) => {
                        part = Reference::of(Layer { text: text.clone(), root: root.into() }, maps);
                    }
                    Piece::Unresolved(gap) => part.unresolved.push(gap),
                    Piece::Unfollowed(setting) => part.unfollowed.push(setting),
                    Piece::Warning(warning) => part.warn(warning),
                    Piece::Fault(fault) => part.faults.push(fault),
                    Piece::AutoSizing(span) => auto_sizing = Some(span),
                }
                reference.add(&part, false);
            }
            let is_whole = reference.layers().len() == 1 && reference.unresolved.is_empty();
            reference.kubelet_file = found.kubelet_file.clone().filter(|_| is_whole);
            reference.completed_by = found.completed_by;
            let layers = Vec::from_iter(found.layers.iter().filter_map(layer));
            reference.faults.extend(layers.iter().flat_map(|(_, layer)| layer.unreadable()));
            Group { name, reference: reference.into(), layers, auto_sizing }
        };
        let groups = Ok(found.groups.into_iter().map(group).collect());
        Self { text, label: found.label, groups }
    }
}

/// Returns the text that is safe to print from a file that may not really be a kubelet configuration file.
pub fn printable(name: &str, bytes: &[u8]) -> Arc<Text> {
    let (text, _) = Text::decode(name, bytes);
    if unknown_format::names_only_fields(text.as_str()) {
        text.into()
    } else {
        Document::parse(name, bytes).text
    }
}

#[cfg(test)]
impl Reference {
    /// Returns the file's only reference, if a kubelet could read it.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, Vec<Fault>> {
        let groups = Document::parse(name, bytes).groups.map_err(|fault| vec![*fault])?;
        assert_eq!(groups.len(), 1);
        let faults = groups[0].reference.unreadable();
        if faults.is_empty() { Ok(Self::clone(&groups[0].reference)) } else { Err(faults) }
    }
}

#[cfg(test)]
mod tests;
