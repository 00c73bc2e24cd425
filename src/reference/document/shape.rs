//! Finds the kubelet's settings inside whatever they were saved in.

use std::sync::Arc;

use super::installers::{self, Format, Members};
use super::reader::{Piece, Reader, embedded};
use super::reference::Maps;
use super::{stranger, template};
use crate::kubelet::schema::{API_VERSION, KIND, squashed};
use crate::kubelet::syntax::{self, Data, Node, Span, Text};
use crate::kubelet::{self, Effect, Fault, File, Inputs, Source, Version};

const SHAPES: &str = "give a KubeletConfiguration, or one of the files that docs/installers.md lists";

type Finding<T> = Result<T, Box<Fault>>;
type Groups = Vec<(Option<String>, Vec<Piece>)>;

#[derive(Default)]
pub(super) struct Found {
    pub groups: Groups,
    pub label: Option<&'static str>,
    pub completed_by: Option<&'static str>,
    /// The bytes around the fields, if a kubelet could take those as its file.
    pub kubelet_file: Option<Arc<[u8]>>,
}

pub(super) fn find(text: &Text, bytes: &[u8]) -> Finding<Found> {
    if installers::is_mime(text.as_str()) {
        let mut reader = Reader::new(text);
        installers::user_data(&mut reader, text.as_str(), &(0..text.as_str().len()), &(0..0));
        let groups = vec![(None, reader.finish())];
        return match has_settings(&groups) {
            true => Ok(Found { groups, completed_by: Some(installers::NODEADM.name), ..Found::default() }),
            false => Err(fault(text, &(0..0), "this user data holds no kubelet configuration", SHAPES)),
        };
    }
    let documents = syntax::all_documents(text).map_err(|error| {
        seems_foreign(text, None).unwrap_or_else(|| text.fault(error, Source::File).into())
    })?;
    let roots = documents.iter().map(|document| &document.root).filter(|root| root.data != Data::Null);
    let objects: Vec<_> = roots.flat_map(list_items).collect();
    let (mut plain, mut formats) = (Vec::new(), Vec::<(&Format, Vec<&Node>)>::new());
    for object in objects.iter().copied() {
        let Some(format) = installers::recognise(object) else {
            misspelt_kind(text, object).map_or(Ok(()), Err)?;
            plain.extend(configuration_in(object));
            continue;
        };
        match formats.iter_mut().find(|(other, _)| std::ptr::eq(*other, format)) {
            Some((_, own)) => own.push(object),
            None => formats.push((format, vec![object])),
        }
    }
    let plain = only_one(text, &plain)?.map(|node| kubelet_file(text, node, bytes)).transpose()?;

    let mut read = Vec::new();
    for (format, own) in &formats {
        let groups = read_groups(text, format, own)?;
        if has_settings(&groups) || format.may_be_empty && plain.is_none() {
            read.push((*format, own[0], groups));
        }
    }
    let mut read = read.into_iter();
    match (plain, read.next(), read.next()) {
        (_, _, Some((_, second, _))) => Err(another(text, second)),
        (Some(found), None, _) => Ok(found),
        (Some(mut found), Some((format, _, mut flags)), _) if format.reads_kubelet_file => {
            found.groups[0].1.append(&mut flags[0].1);
            Ok(found)
        }
        (Some(_), Some((_, object, _)), _) => Err(another(text, object)),
        (None, Some((format, _, groups)), _) => {
            let completed_by = format.completes.then_some(format.name);
            Ok(Found { groups, label: format.label, completed_by, kubelet_file: None })
        }
        (None, None, _) => Err(match formats.first() {
            Some((format, own)) => {
                let message = format!("this is a file of {}, and sets nothing for the kubelet", format.name);
                fault(text, &own[0].span, &message, &format!("its settings would be in {}", format.place))
            }
            None => none_found(text, objects.first().copied()),
        }),
    }
}

fn has_settings(groups: &Groups) -> bool {
    groups.iter().any(|(_, pieces)| !pieces.is_empty())
}

fn read_groups(text: &Text, format: &Format, objects: &[&Node]) -> Finding<Groups> {
    let mut groups = Groups::new();
    for Members { name, blocks } in format.groups(text, objects) {
        if let (Some(name), Some((node, _))) = (&name, blocks.last())
            && groups.iter().any(|(other, _)| other.as_ref() == Some(name))
        {
            let message = format!("the file holds a second group named {name}");
            return Err(fault(text, &node.span, &message, "keep one cluster in each file"));
        }
        let mut reader = Reader::new(text);
        blocks.iter().for_each(|(node, block)| reader.block(node, block));
        groups.push((name, reader.finish()));
    }
    match (groups.iter().position(|(name, _)| name.is_none()), objects) {
        (Some(at), [first, ..]) if groups.len() > 1 => {
            let message = format!("group {} of {} has no name", at + 1, groups.len());
            Err(fault(text, &first.span, &message, "name each: a group's name is its class"))
        }
        _ => Ok(groups),
    }
}

/// `kubectl get -o yaml` wraps several objects in a `List`.
fn list_items(object: &Node) -> Vec<&Node> {
    match (kind(object), object.get("items").map(|items| &items.data)) {
        (Some(kind), Some(Data::List(items))) if kind.ends_with("List") => items.iter().collect(),
        _ => vec![object],
    }
}

fn kind(object: &Node) -> Option<&str> {
    object.get("kind")?.as_text()
}

/// A map of fields, or a string that holds a file.
fn configuration_in(object: &Node) -> Option<&Node> {
    match kind(object) {
        Some(KIND) => Some(object),
        Some("ConfigMap") => {
            let data = object.get("data")?;
            let mut files = data.entries().iter().map(|entry| &entry.node);
            data.get("kubelet")
                .or_else(|| files.find(|file| file.as_text().is_some_and(|text| text.contains(KIND))))
        }
        Some(_) => None,
        None => object.get("kubeletconfig").or(stranger::is_fragment(object).then_some(object)),
    }
}

fn only_one<'a>(text: &Text, candidates: &[&'a Node]) -> Finding<Option<&'a Node>> {
    candidates.get(1).map_or(Ok(candidates.first().copied()), |second| Err(another(text, second)))
}

fn another(text: &Text, second: &Node) -> Box<Fault> {
    let message = "the file holds a second kubelet configuration";
    fault(text, &second.span, message, "a kubelet reads only the first: keep one in each file")
}

fn kubelet_file(text: &Text, node: &Node, bytes: &[u8]) -> Finding<Found> {
    let Some(inner) = node.as_text() else { return fields(text, node, bytes) };
    let roots = embedded::documents(text, &node.span, inner, 0..inner.len())?;
    let candidates: Vec<_> = roots.iter().filter_map(configuration_in).collect();
    match only_one(text, &candidates)? {
        Some(fields_inside) => fields(text, fields_inside, inner.as_bytes()),
        None => Err(fault(text, &node.span, "this holds no kubelet configuration", SHAPES)),
    }
}

fn fields(text: &Text, node: &Node, bytes: &[u8]) -> Finding<Found> {
    if !matches!(node.data, Data::Map(_)) {
        return Err(fault(text, &node.span, "this is not a map of fields", SHAPES));
    }
    if let Some(version) = node.get("apiVersion").filter(|version| version.as_text() != Some(API_VERSION)) {
        let message = format!("apiVersion is {}", version.to_value());
        return Err(fault(text, &version.span, &message, &format!("write `apiVersion: {API_VERSION}`")));
    }
    let config = Some(File { path: text.name(), bytes });
    let loads =
        kubelet::load(&Inputs { version: Version::NEWEST, config, drop_ins: None, args: &[], cwd: "/" })
            .is_ok();
    let piece = match template::in_fields(text, node) {
        Some(fault) => Piece::Fault(fault),
        None => Piece::Fields(node.clone(), Maps::Whole),
    };
    let kubelet_file = loads.then(|| bytes.into());
    Ok(Found { groups: vec![(None, vec![piece])], kubelet_file, ..Found::default() })
}

/// Among other documents, this one would be passed over in silence.
fn misspelt_kind(text: &Text, object: &Node) -> Option<Box<Fault>> {
    let (kind, node) = kind(object).zip(object.get("kind"))?;
    let kinds = || [KIND, "ConfigMap"].into_iter().chain(installers::kinds());
    let is_near = |known: &&str| strsim::osa_distance(&squashed(known), &squashed(kind)) <= 1;
    let meant = kinds().find(is_near).filter(|_| kinds().all(|known| known != kind))?;
    Some(fault(text, &node.span, &format!("there is no kind {kind}"), &format!("write `kind: {meant}`")))
}

fn seems_foreign(text: &Text, root: Option<&Node>) -> Option<Box<Fault>> {
    let what = stranger::seems_to_be(text.as_str(), root)?;
    Some(fault(text, &(0..0), &format!("this seems to be {what}, not a kubelet's configuration"), SHAPES))
}

fn none_found(text: &Text, first: Option<&Node>) -> Box<Fault> {
    let Some(object) = first else { return fault(text, &(0..0), "the file is empty", SHAPES) };
    if let (Some(kind), Some(node)) = (kind(object), object.get("kind")) {
        let meant =
            kubelet::schema::nearest(kind, [KIND, "ConfigMap"].into_iter().chain(installers::kinds()));
        let mend = meant.filter(|meant| *meant != kind).map(|kind| format!("write `kind: {kind}`"));
        let version = object.get("apiVersion").and_then(Node::as_text).filter(|it| it.contains('/'));
        let of = version.map(|version| format!(" of {version}")).unwrap_or_default();
        let message = format!("this {kind}{of} holds no kubelet configuration");
        return fault(text, &node.span, &message, mend.as_deref().unwrap_or(SHAPES));
    }
    let message = match object.data {
        Data::Map(_) if object.entries().iter().any(|entry| entry.key.contains('_')) => {
            "this seems to be a file of variables, and none of them is for the kubelet"
        }
        Data::Map(_) => "this is some other program's file: its keys are not a kubelet's",
        Data::List(_) => "the file is a list, not a map of fields",
        _ => "the file is not a map of fields",
    };
    seems_foreign(text, Some(object)).unwrap_or_else(|| fault(text, &object.span, message, SHAPES))
}

fn fault(text: &Text, span: &Span, message: &str, mend: &str) -> Box<Fault> {
    Fault::new(Effect::Unread, Source::File(text.place(span)), message).mend(mend.to_owned()).into()
}
