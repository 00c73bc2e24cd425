//! A file of the kind `Layers`, which has different values for different nodes. `audit` writes it.

use super::reader::Piece;
use super::reference::Maps;
use crate::kubelet::syntax::{Data, Node, Span, Text};
use crate::kubelet::{Effect, Fault, Source};
use crate::reference::selector::Selector;

pub const LAYERS_KIND: &str = "Layers";
pub const LAYERS_VERSION: &str = "kubeletcfg/v1";
const SHAPE: &str = "give each item of `layers` its `fields`, and either `nodes` or a `selector`";

pub(super) fn read(text: &Text, root: &Node) -> Result<Vec<(Selector, Piece)>, Box<Fault>> {
    let fault = |span: &Span, message: &str, fix: &str| {
        Box::new(Fault::new(Effect::Unread, Source::File(text.place(span)), message).fix(fix.to_owned()))
    };
    let only = |node: &Node, keys: [&str; 3]| match node
        .entries_and_repeats()
        .find(|(it, is_repeated)| *is_repeated || !keys.contains(&&*it.key))
    {
        Some((entry, _)) => Err(fault(&entry.key_span, "this key is unknown or repeated", SHAPE)),
        None => Ok(()),
    };
    if root.get("apiVersion").and_then(Node::as_text) != Some(LAYERS_VERSION) {
        let fix = format!("write `apiVersion: {LAYERS_VERSION}`, or upgrade the plugin");
        return Err(fault(&root.span, "the plugin does not know this apiVersion of Layers", &fix));
    }
    only(root, ["apiVersion", "kind", "layers"])?;
    let layer = |item: &Node| {
        only(item, ["nodes", "selector", "fields"])?;
        let selector = match (item.get("nodes"), item.get("selector")) {
            (Some(nodes), None) => {
                let names: Option<Vec<_>> =
                    nodes.items().iter().map(|it| it.written(text).map(Into::into)).collect();
                let names = names.filter(|names| !names.is_empty());
                Selector::of_names(
                    names.ok_or_else(|| fault(&nodes.span, "this is not a list of names", SHAPE))?,
                )
            }
            (None, Some(selector)) => (selector.as_text().unwrap_or_default().parse())
                .map_err(|cause: String| fault(&selector.span, &cause, "write it as for kubectl -l"))?,
            _ => return Err(fault(&item.span, "it is not clear which nodes this layer is for", SHAPE)),
        };
        match item.get("fields").filter(|fields| matches!(fields.data, Data::Map(_))) {
            Some(fields) => Ok((selector, Piece::Fields(fields.clone(), Maps::Whole))),
            None => Err(fault(&item.span, "this layer has no map of fields", SHAPE)),
        }
    };
    match root.get("layers").map_or(&[][..], Node::items) {
        [] => Err(fault(&root.span, "the file has no layers", SHAPE)),
        items => items.iter().map(layer).collect(),
    }
}
