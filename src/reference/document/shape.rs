//! Finds the kubelet's fields inside whatever they were saved in.

use std::sync::Arc;

use crate::kubelet::schema::{API_VERSION, KIND};
use crate::kubelet::syntax::{self, Data, Node, Span, Text};
use crate::kubelet::{self, Effect, Fault, File, Inputs, Layer, Source, Version};

type Found = (Layer, Option<Arc<[u8]>>);

/// The fields, and the bytes around them if a kubelet could take those as its file.
pub(super) fn find(name: &str, bytes: &[u8]) -> Result<Found, Box<Fault>> {
    let (text, error) = Text::decode(name, bytes);
    match error {
        Some(error) => Err(text.fault(error, Source::File).into()),
        None => find_in(text, bytes, true),
    }
}

fn find_in(text: Text, bytes: &[u8], is_outermost: bool) -> Result<Found, Box<Fault>> {
    let documents = syntax::all_documents(&text).map_err(|error| text.fault(error, Source::File))?;
    let roots: Vec<_> =
        documents.iter().map(|document| &document.root).filter(|root| root.data != Data::Null).collect();
    let objects: Vec<_> = roots.iter().copied().flat_map(list_items).collect();
    let candidates: Vec<_> = objects.iter().copied().filter_map(configuration_in).collect();
    let node = match candidates[..] {
        [node] => node,
        [_, second, ..] => {
            let message = "the file holds a second kubelet configuration".to_owned();
            return Err(fault(
                &text,
                &second.span,
                message,
                "a kubelet reads only the first: keep one in each file",
            ));
        }
        [] => return Err(none_found(&text, objects.first().copied())),
    };
    match &node.data {
        Data::Text(inner) if is_outermost => return embedded(&text, node, inner),
        Data::Map(_) => {}
        _ => return Err(none_found(&text, Some(node))),
    }
    if let Some(version) = node.get("apiVersion").filter(|version| version.as_text() != Some(API_VERSION)) {
        let message = format!("apiVersion is {}", version.to_value());
        return Err(fault(&text, &version.span, message, &format!("write `apiVersion: {API_VERSION}`")));
    }
    let config = Some(File { path: text.name(), bytes });
    let loads =
        kubelet::load(&Inputs { version: Version::NEWEST, config, drop_ins: None, args: &[], cwd: "/" })
            .is_ok();
    Ok((Layer { root: Arc::new(node.clone()), text: Arc::new(text) }, loads.then(|| bytes.into())))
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
        Some("KubeletConfig") => object.get("spec")?.get("kubeletConfig"),
        Some("ConfigMap") => {
            let data = object.get("data")?;
            let mut files = data.entries().iter().map(|entry| &entry.node);
            data.get("kubelet")
                .or_else(|| files.find(|file| file.as_text().is_some_and(|text| text.contains(KIND))))
        }
        Some(_) => None,
        None => object.get("kubeletconfig").or(matches!(object.data, Data::Map(_)).then_some(object)),
    }
}

/// Where the inner file stands line by line in the outer one, it keeps the outer one's positions.
fn embedded(outer: &Text, node: &Node, inner: &str) -> Result<Found, Box<Fault>> {
    let blank = |c: char| if matches!(c, '\r' | '\n') { c.to_string() } else { " ".repeat(c.len_utf8()) };
    let first_line = inner.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
    let body = &outer.as_str()[node.span.clone()];
    let in_place = body
        .find(first_line)
        .filter(|at| body[*at..].split_whitespace().eq(inner.split_whitespace()))
        .map(|at| {
            let before: String = outer.as_str()[..node.span.start + at].chars().map(blank).collect();
            outer.with_content(before + &body[at..])
        });
    let apart = Text::decode(&format!("{} (the file inside)", outer.name()), inner.as_bytes()).0;
    let found = find_in(apart, inner.as_bytes(), false);
    let Some(in_place) = in_place.map(|text| find_in(text, inner.as_bytes(), false)) else { return found };
    match (in_place, found) {
        (Ok(in_place), Ok(apart)) if in_place.0.root.to_value() == apart.0.root.to_value() => Ok(in_place),
        (Err(in_place), Err(_)) => Err(in_place),
        (_, apart) => apart,
    }
}

fn none_found(text: &Text, first: Option<&Node>) -> Box<Fault> {
    let shapes = "give a KubeletConfiguration, a kubeadm file, the kubelet-config ConfigMap, an OpenShift KubeletConfig or a /configz dump";
    let Some(object) = first else { return fault(text, &(0..0), "the file is empty".to_owned(), shapes) };
    match (kind(object), object.get("kind")) {
        (Some(kind), Some(node)) => {
            let meant = kubelet::schema::nearest(kind, [KIND, "KubeletConfig", "ConfigMap"])
                .filter(|meant| *meant != kind);
            let mend = meant.map_or(shapes.to_owned(), |kind| format!("write `kind: {kind}`"));
            fault(text, &node.span, format!("this {kind} holds no kubelet configuration"), &mend)
        }
        _ => fault(text, &object.span, "the file is not a map of fields".to_owned(), shapes),
    }
}

fn fault(text: &Text, span: &Span, message: String, mend: &str) -> Box<Fault> {
    Fault::new(Effect::Unread, Source::File(text.place(span)), message).mend(mend.to_owned()).into()
}
