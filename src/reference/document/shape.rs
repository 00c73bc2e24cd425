//! Detects the format of a file and finds the kubelet's settings in it.

use std::sync::Arc;

use super::installers::{self, Format, Members};
use super::reader::{Piece, Reader, embedded};
use super::reference::Maps;
use super::{layered, mentions, template, unknown_format};
use crate::kubelet::schema::{API_VERSION, KIND, squashed};
use crate::kubelet::syntax::{self, Data, Node, Span, Text};
use crate::kubelet::{self, Effect, Fault, File, Inputs, Source, Version};
use crate::reference::selector::Selector;

const FORMATS_HINT: &str =
    "use a KubeletConfiguration, or one of the formats listed in docs/reference/installers.md";

type OrFault<T> = Result<T, Box<Fault>>;
type GroupPieces = Vec<(Option<String>, Vec<Piece>)>;

#[derive(Default)]
pub(super) struct Found {
    pub groups: GroupPieces,
    pub layers: Vec<(Selector, Piece)>,
    pub label: Option<&'static str>,
    pub completed_by: Option<&'static str>,
    /// The bytes that contain the fields, if a kubelet could use them as its configuration file.
    pub kubelet_file: Option<Arc<[u8]>>,
}

pub(super) fn find(text: &Text, bytes: &[u8]) -> OrFault<Found> {
    if installers::is_mime(text.as_str()) {
        let mut reader = Reader::new(text);
        installers::user_data(&mut reader, text.as_str(), &(0..text.as_str().len()), &(0..0));
        let groups = vec![(None, reader.finish())];
        return match has_settings(&groups) {
            true => Ok(Found { groups, completed_by: Some(installers::NODEADM.name), ..Found::default() }),
            false => Err(fault(
                text,
                &(0..0),
                "this user data has no NodeConfig with `spec.kubelet`",
                FORMATS_HINT,
            )),
        };
    }
    let documents = syntax::all_documents(text).map_err(|error| {
        other_file_type(text, None).unwrap_or_else(|| text.fault(error, Source::File).into())
    })?;
    let roots = documents.iter().map(|document| &document.root).filter(|root| root.data != Data::Null);
    let objects: Vec<_> = roots.flat_map(list_items).collect();
    match objects[..] {
        [only] if kind(only) == Some(layered::LAYERS_KIND) => {
            let layers = layered::read(text, only)?;
            return Ok(Found { groups: vec![(None, Vec::new())], layers, ..Found::default() });
        }
        [_, second, ..] if objects.iter().any(|it| kind(it) == Some(layered::LAYERS_KIND)) => {
            return Err(fault(text, &second.span, "a file of layers has a second document", "remove it"));
        }
        _ => {}
    }
    let mut plain = Vec::new();
    let mut others = Vec::new();
    let mut formats = Vec::<(&Format, Vec<&Node>)>::new();
    for object in objects.iter().copied() {
        let Some(format) = installers::recognise(object) else {
            misspelled_kind(text, object).map_or(Ok(()), Err)?;
            plain.extend(configuration_in(object));
            others.extend(configuration_in(object).is_none().then_some(object));
            continue;
        };
        match formats.iter_mut().find(|(other, _)| std::ptr::eq(*other, format)) {
            Some((_, own)) => own.push(object),
            None => formats.push((format, vec![object])),
        }
    }
    let mut plain = only_one(text, &plain)?.map(|node| kubelet_file(text, node, bytes)).transpose()?;
    if let Some(found) = &mut plain {
        // Other objects, such as a Role for the ConfigMap, often stand beside a kubelet's own file.
        others.retain(|other| kind(other).is_none());
        give_way_to_others(text, &others, &mut found.groups);
    }

    let mut read = Vec::new();
    for (format, own) in &formats {
        let groups = read_groups(text, format, own)?;
        if has_settings(&groups) || format.may_be_empty && plain.is_none() {
            read.push((*format, own[0], groups));
        }
    }
    let mut read = read.into_iter();
    match (plain, read.next(), read.next()) {
        (_, _, Some((_, second, _))) => Err(second_configuration(text, second)),
        (Some(found), None, _) => Ok(found),
        (Some(mut found), Some((format, _, mut flags)), _) if format.reads_kubelet_file => {
            found.groups[0].1.append(&mut flags[0].1);
            Ok(found)
        }
        (Some(_), Some((_, object, _)), _) => Err(second_configuration(text, object)),
        (None, Some((format, _, mut groups)), _) => {
            give_way_to_others(text, &others, &mut groups);
            let completed_by = format.completes.then_some(format.name);
            Ok(Found { groups, label: format.label, completed_by, ..Found::default() })
        }
        (None, None, _) => Err(match formats.first() {
            Some((format, own)) => {
                let Format { name, place, .. } = format;
                let fix = format!("put kubelet settings in {place}");
                match mentions::first_setting(text.as_str()) {
                    Some(line) => {
                        let message = format!(
                            "this line of the {name} file mentions kubelet settings, but none can be read"
                        );
                        fault(text, &line, &message, &fix)
                    }
                    None => {
                        fault(text, &own[0].span, &format!("this {name} file sets nothing in {place}"), &fix)
                    }
                }
            }
            None => none_found(text, objects.first().copied()),
        }),
    }
}

/// A document in an unknown format, or with a damaged `kind`, may override the documents that were read.
fn give_way_to_others(text: &Text, others: &[&Node], groups: &mut GroupPieces) {
    let Some(other) = others.iter().find(|it| mentions::any_configures_kubelet(it)) else { return };
    let at = other.span.start;
    for (_, pieces) in groups {
        let mut reader = Reader::new(text);
        reader.unfollowed("this document", &(at..at), "its kind is missing, or the plugin does not read it");
        pieces.append(&mut reader.finish());
    }
}

fn has_settings(groups: &GroupPieces) -> bool {
    let is_setting = |piece: &Piece| !matches!(piece, Piece::Unfollowed(Fault { path: Some(_), .. }));
    groups.iter().any(|(_, pieces)| pieces.iter().any(is_setting))
}

fn read_groups(text: &Text, format: &Format, objects: &[&Node]) -> OrFault<GroupPieces> {
    let mut groups = GroupPieces::new();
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
            Err(fault(text, &first.span, &message, "give each group a name, which is used as its class"))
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

/// Returns a map of fields, or a string that contains a configuration file.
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
        None => object.get("kubeletconfig").or(unknown_format::is_fragment(object).then_some(object)),
    }
}

fn only_one<'a>(text: &Text, candidates: &[&'a Node]) -> OrFault<Option<&'a Node>> {
    candidates
        .get(1)
        .map_or(Ok(candidates.first().copied()), |second| Err(second_configuration(text, second)))
}

fn second_configuration(text: &Text, second: &Node) -> Box<Fault> {
    let message = "the file holds a second kubelet configuration";
    fault(text, &second.span, message, "keep one in each file, because a kubelet reads only the first")
}

fn kubelet_file(text: &Text, node: &Node, bytes: &[u8]) -> OrFault<Found> {
    let Some(inner) = node.as_text() else { return fields(text, node, bytes) };
    let roots = embedded::documents(text, &node.span, inner, 0..inner.len())?;
    let candidates: Vec<_> = roots.iter().filter_map(configuration_in).collect();
    match only_one(text, &candidates)? {
        Some(fields_inside) => fields(text, fields_inside, inner.as_bytes()),
        None => Err(fault(text, &node.span, "this string is not a KubeletConfiguration", FORMATS_HINT)),
    }
}

fn fields(text: &Text, node: &Node, bytes: &[u8]) -> OrFault<Found> {
    if !matches!(node.data, Data::Map(_)) {
        return Err(fault(text, &node.span, "this value is not a map of fields", FORMATS_HINT));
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

/// In a file with several documents, a document with a misspelled kind would be ignored silently.
fn misspelled_kind(text: &Text, object: &Node) -> Option<Box<Fault>> {
    let (kind, node) = kind(object).zip(object.get("kind"))?;
    let kinds = || [KIND, "ConfigMap"].into_iter().chain(installers::kinds());
    let is_near = |known: &&str| strsim::osa_distance(&squashed(known), &squashed(kind)) <= 1;
    let meant = kinds().find(is_near).filter(|_| kinds().all(|known| known != kind))?;
    Some(fault(text, &node.span, &format!("there is no kind {kind}"), &format!("write `kind: {meant}`")))
}

fn other_file_type(text: &Text, root: Option<&Node>) -> Option<Box<Fault>> {
    let what = unknown_format::seems_to_be(text.as_str(), root)?;
    Some(unread_format(text, &(0..0), &format!("this seems to be {what}"), FORMATS_HINT))
}

/// Points to the kubelet settings in a file of another format, or else to `span`.
fn unread_format(text: &Text, span: &Span, what: &str, fix: &str) -> Box<Fault> {
    let message = format!("{what}, and the plugin does not read that format");
    match mentions::first_mention(text.as_str()) {
        Some(line) => {
            let number = text.line(line.start);
            fault(text, &line, &format!("{message}; line {number} seems to have kubelet settings"), fix)
        }
        None => fault(text, span, &message, fix),
    }
}

fn none_found(text: &Text, first: Option<&Node>) -> Box<Fault> {
    let Some(object) = first else { return fault(text, &(0..0), "the file is empty", FORMATS_HINT) };
    if let (Some(kind), Some(node)) = (kind(object), object.get("kind")) {
        let meant =
            kubelet::schema::nearest(kind, [KIND, "ConfigMap"].into_iter().chain(installers::kinds()));
        let fix = meant.filter(|meant| *meant != kind).map(|kind| format!("write `kind: {kind}`"));
        let version = object.get("apiVersion").and_then(Node::as_text).filter(|it| it.contains('/'));
        let of = version.map(|version| format!(" of {version}")).unwrap_or_default();
        return match fix {
            Some(fix) => {
                fault(text, &node.span, &format!("the plugin does not read the kind {kind}{of}"), &fix)
            }
            None => unread_format(text, &node.span, &format!("this is the kind {kind}{of}"), FORMATS_HINT),
        };
    }
    if let Some(fault) = other_file_type(text, Some(object)) {
        return fault;
    }
    if mentions::first_mention(text.as_str()).is_some() {
        return unread_format(text, &object.span, "this file is for another program", FORMATS_HINT);
    }
    let message = match object.data {
        Data::Map(_) if object.entries().iter().any(|entry| entry.key.contains('_')) => {
            "this seems to be a file of variables, and the plugin knows none of them"
        }
        Data::Map(_) => "this file is for another program: its keys are not kubelet fields",
        Data::List(_) => "the file is a list, not a map of fields",
        _ => "the file is not a map of fields",
    };
    fault(text, &object.span, message, FORMATS_HINT)
}

fn fault(text: &Text, span: &Span, message: &str, fix: &str) -> Box<Fault> {
    Fault::new(Effect::Unread, Source::File(text.place(span)), message).fix(fix.to_owned()).into()
}
