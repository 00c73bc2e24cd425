//! Parses `kubeletcfg.yaml`, and reports each problem with its line and a suggested fix.

use std::sync::Arc;

use clap::ValueEnum;

use super::accept::{Acceptance, Accepted};
use super::{API_VERSION, Exception, KIND, LayerSetting, Settings};
use crate::finding::Code;
use crate::kubelet::schema::{self, FIELDS, Kind, did_you_mean};
use crate::kubelet::syntax::{self, Data, Entry, Node, Span, SyntaxError, Text};
use crate::kubelet::{self, Effect, Fault, FieldPath, Source};
use crate::reference::directory::values::parse_duration;
use crate::reference::layers::{Vendor, Written};
use crate::reference::selector::Selector;

#[rustfmt::skip]
pub(super) const KEYS: [&str; 23] = [
    "apiVersion", "kind", "classLabel", "defaultClass", "base", "mergeMaps", "layers", "match", "write", "exceptions",
    "accept", "cluster", "namespace", "image", "imagePullSecrets", "fallbackImage", "concurrency", "podTimeout", "soak",
    "startTimeout", "confirmTimeout", "maxUnavailable", "maxUnknown",
];
const LAYER_KEYS: [&str; 4] = ["selector", "file", "sizing", "compute"];
const EXCEPTION_KEYS: [&str; 6] = ["nodes", "selector", "field", "reason", "expires", "expiry"];
const ACCEPT_KEYS: [&str; 6] = ["nodes", "selector", "code", "reason", "expires", "expiry"];
const ADD_A_REASON: &str = "add `reason:`, which diff shows to other users";

pub(super) fn parse(name: &str, bytes: &[u8]) -> Result<Settings, Vec<Fault>> {
    let (text, error) = Text::decode(name, bytes);
    let documents = error.map_or_else(|| syntax::all_documents(&text), Err);
    let documents = documents.map_err(|error| vec![explain_syntax_error(&text, error)])?;
    let mut parser = Parser { text: text.into(), faults: Vec::new() };
    let mut roots = documents.iter().map(|document| &document.root).filter(|root| root.data != Data::Null);
    // The header is checked first, because a newer format would also have unknown keys.
    let settings =
        roots.next().filter(|root| parser.has_supported_header(root)).map(|root| parser.settings(root));
    if let Some(second) = roots.next() {
        parser.fault(&second.span, "a second document begins here", "remove the `---` above it");
    }
    parser.faults.sort_by_key(|fault| fault.source.place().map(|place| place.span.start));
    if parser.faults.is_empty() { Ok(settings.unwrap_or_default()) } else { Err(parser.faults) }
}

/// Replaces the YAML parser's message for two common mistakes: bad indentation and an unquoted expression.
fn explain_syntax_error(text: &Text, error: SyntaxError) -> Fault {
    let line = text.as_str().get(text.line_span(error.span.start)).unwrap_or_default();
    let value = line.split(" #").next().and_then(|code| code.split_once(": ")).map(|(_, value)| value.trim());
    let fault = text.fault(error, Source::File);
    let (message, fix) = match value {
        _ if fault.fix.is_some() || fault.effect == Effect::Unread => return fault,
        Some(value) if value.starts_with(['[', '{', '"']) => {
            return fault
                .fix("close each bracket and quote, and put a whole expression in quotes".to_owned());
        }
        Some(value) if value.contains(": ") || value.starts_with(['\'', '*', '@', '%']) => {
            ("YAML cannot read this value without quotes", format!("write `{value:?}`"))
        }
        _ => (
            "this line is not valid YAML after the lines above it",
            "check the indentation, colons and brackets".to_owned(),
        ),
    };
    Fault::new(Effect::Unread, fault.source, message).fix(fix)
}

/// An entry of `exceptions` or `accept`, whose subject is a field or a code.
struct Waiver<T> {
    nodes: Option<Vec<String>>,
    selector: Option<Selector>,
    subject: Option<T>,
    reason: Option<String>,
    expires: Option<jiff::civil::Date>,
}

struct Parser {
    text: Arc<Text>,
    faults: Vec<Fault>,
}

impl Parser {
    fn has_supported_header(&mut self, root: &Node) -> bool {
        let other = |key, expected| {
            let node = root.get(key)?;
            Some((
                node.written(&self.text).filter(|found| found != expected)?.into_owned(),
                node.span.clone(),
            ))
        };
        match (other("kind", KIND), other("apiVersion", API_VERSION)) {
            (Some((kind, span)), _) => {
                let fix = "this file name is reserved for the settings; name a reference after its class";
                let fix = did_you_mean(&kind, [KIND]).unwrap_or(fix.to_owned());
                self.fault(&span, format!("the kind is {kind}, not {KIND}"), fix);
            }
            (_, Some((version, span))) => {
                let message = format!("the apiVersion is {version}, but this release reads {API_VERSION}");
                if version.starts_with("kubeletcfg/") {
                    let source = Source::File(self.text.place(&span));
                    self.faults.push(Fault::new(Effect::Unclassified, source, message));
                } else {
                    self.fault(&span, message, format!("write `{API_VERSION}`"));
                }
            }
            (None, None) => return true,
        }
        false
    }

    fn settings(&mut self, root: &Node) -> Settings {
        let mut it = Settings::default();
        for entry in self.entries(root, "the settings", &KEYS) {
            match entry.key.as_str() {
                "classLabel" => it.class_label = self.text_of(entry),
                "defaultClass" => it.default_class = self.text_of(entry),
                "base" => it.base = self.text_of(entry).map(Into::into),
                "mergeMaps" => it.merge_maps = self.switch(entry),
                "layers" => it.layers = self.list(entry, Self::layer),
                "match" => it.mode = self.mode(entry).unwrap_or_default(),
                "write" => it.write = self.mode(entry).unwrap_or_default(),
                "exceptions" => it.exceptions = self.list(entry, Self::exception),
                "accept" => it.accept = Accepted(self.list(entry, Self::acceptance).into()),
                "cluster" => it.cluster = self.text_of(entry),
                "namespace" => it.namespace = self.text_of(entry),
                "image" => it.image = self.text_of(entry),
                "imagePullSecrets" => it.image_pull_secrets = self.names(entry),
                "fallbackImage" => it.fallback_image = self.text_of(entry),
                "concurrency" => {
                    let wrong = |text: &str| format!("{text:?} is not a whole number of 1 or more");
                    it.concurrency = self.parsed(entry, |text| text.parse().map_err(|_| wrong(text)));
                }
                "podTimeout" => it.pod_timeout = self.parsed(entry, parse_duration),
                "soak" => it.soak = self.parsed(entry, parse_duration),
                "startTimeout" => it.start_timeout = self.parsed(entry, parse_duration),
                "confirmTimeout" => it.confirm_timeout = self.parsed(entry, parse_duration),
                "maxUnavailable" => it.max_unavailable = self.parsed(entry, str::parse),
                "maxUnknown" => it.max_unknown = self.parsed(entry, str::parse),
                _ => {}
            }
        }
        it
    }

    fn layer(&mut self, node: &Node) -> Option<LayerSetting> {
        let mut layer = LayerSetting::default();
        let faults_before = self.faults.len();
        let entries = self.entries(node, "a layer", &LAYER_KEYS);
        for entry in &entries {
            match entry.key.as_str() {
                "selector" => layer.selector = self.selector(entry),
                "file" => layer.file = self.text_of(entry).map(Into::into),
                "sizing" => {
                    let vendor = self.one_of(entry, &Vendor::ALL.map(|vendor| (vendor.name(), vendor)));
                    layer.sizing = vendor.map(|vendor| (vendor, self.written(entry)));
                }
                _ => layer.compute = self.computations(entry),
            }
        }
        let contents: Vec<_> = entries.iter().filter(|entry| entry.key != "selector").collect();
        match contents[..] {
            [] if self.faults.len() == faults_before => {
                self.fault(&node.span, "this layer sets nothing", "give it `file`, `sizing` or `compute`");
            }
            [first, second, ..] => {
                let message = format!("a layer cannot have both {} and {}", first.key, second.key);
                self.fault(&second.key_span, message, format!("start a new layer with `- {}:`", second.key));
            }
            _ => {}
        }
        Some(layer)
    }

    fn computations(&mut self, compute: &Entry) -> Vec<(FieldPath, String, Written)> {
        let mut computations = Vec::new();
        if compute.node.entries().is_empty() {
            self.fault(
                &compute.key_span,
                "compute must be a map of fields",
                "write `FIELD: EXPRESSION` under it",
            );
        }
        for (entry, is_repeated) in compute.node.entries_and_repeats() {
            let path = entry.key.parse::<FieldPath>().unwrap_or(FieldPath::new(entry.key.clone()));
            let nested = entry.node.entries().first().map_or("KEY", |inner| &inner.key);
            let (message, fix) = match (path.field(), entry.node.written(&self.text)) {
                _ if is_repeated => {
                    (format!("{path} is set again further down"), Some("keep one of them".to_owned()))
                }
                _ if kubelet::is_secret(&path) => ("a secret cannot be computed".to_owned(), None),
                (None, _) => {
                    let meant = did_you_mean(path.name(), FIELDS.iter().map(|field| field.name));
                    (
                        format!("the kubelet has no field {}", path.name()),
                        meant.or(kubelet::suggest("", path.name())),
                    )
                }
                (Some(field), _) if path.key().is_some() && !field.is_map() => {
                    (format!("{} is not a map, so it has no entries", field.name), None)
                }
                (Some(field), _) if field.kind == Kind::Struct => (
                    format!("{path} must be computed one field at a time"),
                    Some(format!("write `{path}.{nested}: EXPRESSION`")),
                ),
                (Some(field), None) => {
                    let key =
                        if field.is_map() { format!("{}[{nested}]", field.name) } else { path.to_string() };
                    (format!("{path} needs an expression"), Some(format!("write `{key}: \"EXPRESSION\"`")))
                }
                (Some(_), Some(source)) => {
                    computations.push((path, source.into_owned(), self.written(entry)));
                    continue;
                }
            };
            self.fault(&entry.key_span, message, fix.unwrap_or_default());
        }
        computations
    }

    fn exception(&mut self, node: &Node) -> Option<Arc<Exception>> {
        let field = |parser: &mut Self, entry: &Entry| parser.parsed(entry, str::parse);
        let Waiver { nodes, selector, subject, reason, expires } =
            self.waiver(node, "an exception", &EXCEPTION_KEYS, field)?;
        // Earlier releases accepted files in which it is empty.
        let reason = reason.or(node.get("reason").map(|_| String::new()));
        let (message, fix) = match (subject, reason) {
            _ if nodes.is_none() && selector.is_none() => {
                ("this exception selects no nodes", "add `nodes: [NAME]` or `selector: KEY=VALUE`")
            }
            (None, _) => ("this exception names no field", "add one, such as `field: maxPods`"),
            (_, None) => ("this exception gives no reason", ADD_A_REASON),
            (Some(field), Some(reason)) => {
                let nodes = nodes.unwrap_or_default();
                return Some(Exception { nodes, selector, field, reason, expires }.into());
            }
        };
        self.fault(&node.span, message, fix);
        None
    }

    fn acceptance(&mut self, node: &Node) -> Option<Acceptance> {
        let Waiver { nodes, selector, subject, reason, expires } =
            self.waiver(node, "an entry of accept", &ACCEPT_KEYS, Self::code)?;
        let (message, fix) = match (subject, reason) {
            (None, _) => ("this entry names no finding", "add one, such as `code: read-only-port`"),
            (_, None) => ("this entry gives no reason", ADD_A_REASON),
            (Some(code), Some(reason)) => return Some(Acceptance { nodes, selector, code, reason, expires }),
        };
        self.fault(&node.span, message, fix);
        None
    }

    /// `None` if a fault was reported. `subject` parses the one key that exceptions and acceptances do not share.
    fn waiver<T>(
        &mut self,
        node: &Node,
        what: &str,
        keys: &[&str],
        subject: fn(&mut Self, &Entry) -> Option<T>,
    ) -> Option<Waiver<T>> {
        let faults_before = self.faults.len();
        let mut it = Waiver { nodes: None, selector: None, subject: None, reason: None, expires: None };
        for entry in self.entries(node, what, keys) {
            match entry.key.as_str() {
                "nodes" => it.nodes = Some(self.names(entry)),
                "selector" => it.selector = self.selector(entry),
                "reason" => it.reason = self.text_of(entry),
                "expires" | "expiry" => it.expires = self.date(entry),
                _ => it.subject = subject(self, entry),
            }
        }
        // A blank `nodes:` covers no node.
        it.nodes = it.nodes.or(node.get("nodes").filter(|_| it.selector.is_none()).map(|_| Vec::new()));
        if self.faults.len() == faults_before && it.nodes.is_some() && it.selector.is_some() {
            self.fault(
                &node.span,
                format!("{what} cannot have both nodes and a selector"),
                "keep one of them",
            );
        }
        (self.faults.len() == faults_before).then_some(it)
    }

    fn code(&mut self, entry: &Entry) -> Option<Code> {
        let name = self.text_of(entry)?;
        let code = Code::named(&name);
        if code.is_none() {
            let names: Vec<_> = Code::all().map(|code| code.to_string()).collect();
            let fix = did_you_mean(&name, names.iter().map(String::as_str));
            let fix = fix.unwrap_or("docs/reference/findings.md lists the codes".to_owned());
            self.fault(&entry.node.span, format!("no finding has the code {name:?}"), fix);
        }
        code
    }

    fn date(&mut self, entry: &Entry) -> Option<jiff::civil::Date> {
        self.parsed(entry, |text| {
            text.parse().map_err(|_| format!("{text:?} is not a date such as 2027-03-31"))
        })
    }

    /// Returns the entries that have a known key and a value, and reports unknown and repeated keys.
    fn entries<'n>(&mut self, node: &'n Node, what: &str, keys: &[&str]) -> Vec<&'n Entry> {
        if !matches!(node.data, Data::Map(_)) {
            self.fault(&node.span, format!("{what} must be a map"), "write one `key: value` per line");
        }
        let mut entries = Vec::new();
        for (entry, is_repeated) in node.entries_and_repeats() {
            let key = entry.key.as_str();
            if !keys.contains(&key) {
                self.fault(
                    &entry.key_span,
                    format!("{key} is not a key of {what}"),
                    fix_for_unknown_key(key, keys),
                );
            } else if is_repeated && !entry.merged {
                self.fault(&entry.key_span, format!("{key} is set again further down"), "keep one of them");
            } else if !is_repeated && entry.node.data != Data::Null {
                entries.push(entry);
            } else if !is_repeated && key == "selector" {
                // YAML reads an unquoted `!gpu` as a tag. Ignoring it would select every node.
                self.selector(entry);
            }
        }
        entries
    }

    fn list<T>(&mut self, entry: &Entry, item: fn(&mut Self, &Node) -> Option<T>) -> Vec<T> {
        if !matches!(entry.node.data, Data::List(_)) {
            let one = entry.node.written(&self.text).map(|one| format!("write `[{one}]`"));
            let fix = one.unwrap_or("begin each item with `- `".to_owned());
            self.fault(&entry.key_span, format!("{} must be a list", entry.key), fix);
        }
        entry.node.items().iter().filter_map(|node| item(self, node)).collect()
    }

    fn names(&mut self, entry: &Entry) -> Vec<String> {
        self.list(entry, |parser, node| {
            let name = node.written(&parser.text).map(Into::into);
            if name.is_none() {
                parser.fault(&node.span, "this item must be a name", "write the name alone: `- NAME`");
            }
            name
        })
    }

    fn selector(&mut self, entry: &Entry) -> Option<Selector> {
        let selector = entry.node.written(&self.text).and_then(|text| text.parse().ok());
        if selector.is_none() {
            let fix = "use the syntax of kubectl -l, in quotes: \"KEY=VALUE,!OTHER\"";
            self.fault(&entry.key_span, "this selector is not valid", fix);
        }
        selector
    }

    fn switch(&mut self, entry: &Entry) -> Option<bool> {
        match entry.node.data {
            Data::Bool(value) => Some(value),
            _ => self.one_of(entry, &[("true", true), ("false", false)]),
        }
    }

    fn mode<T: ValueEnum + Copy>(&mut self, entry: &Entry) -> Option<T> {
        let values = T::value_variants().iter().filter_map(|it| Some((it.to_possible_value()?, *it)));
        let values: Vec<_> = values.collect();
        self.one_of(entry, &values.iter().map(|(name, it)| (name.get_name(), *it)).collect::<Vec<_>>())
    }

    fn one_of<T: Copy>(&mut self, entry: &Entry, choices: &[(&str, T)]) -> Option<T> {
        let text = self.text_of(entry)?;
        let choice = choices.iter().find(|(name, _)| *name == text).map(|(_, choice)| *choice);
        if choice.is_none() {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            let fix =
                did_you_mean(&text, names.clone()).unwrap_or(format!("use one of: {}", names.join(", ")));
            self.fault(&entry.node.span, format!("{} cannot be {text:?}", entry.key), fix);
        }
        choice
    }

    fn parsed<T>(&mut self, entry: &Entry, parse: impl Fn(&str) -> Result<T, String>) -> Option<T> {
        let text = self.text_of(entry)?;
        parse(&text).map_err(|cause| self.fault(&entry.node.span, format!("{}: {cause}", entry.key), "")).ok()
    }

    fn text_of(&mut self, entry: &Entry) -> Option<String> {
        let text = entry.node.written(&self.text).map(Into::into);
        if text.is_none() {
            let fix = if entry.key == "base" { "put additional files under `layers`" } else { "" };
            self.fault(&entry.key_span, format!("{} takes one value, not a list or a map", entry.key), fix);
        }
        text
    }

    fn written(&self, entry: &Entry) -> Written {
        Written { text: self.text.clone(), key: entry.key_span.clone(), value: entry.node.span.clone() }
    }

    /// `fix` is empty if the message already says what to do.
    fn fault(&mut self, span: &Span, message: impl Into<String>, fix: impl Into<String>) {
        let fault = Fault::new(Effect::Unread, Source::File(self.text.place(span)), message);
        self.faults.push(fault.fix(Some(fix.into()).filter(|fix| !fix.is_empty())));
    }
}

fn fix_for_unknown_key(key: &str, keys: &[&str]) -> String {
    let elsewhere = [
        (&KEYS[..], "at the top of the file"),
        (&LAYER_KEYS, "in an item of `layers`"),
        (&EXCEPTION_KEYS, "in an item of `exceptions`"),
        (&ACCEPT_KEYS, "in an item of `accept`"),
    ];
    let place = elsewhere
        .iter()
        .find(|(keys, _)| keys.contains(&key))
        .map(|(_, place)| format!("it belongs {place}"));
    let field =
        schema::field(key).map(|_| "a kubelet field belongs in a reference, or under `compute`".to_owned());
    let all = || match keys.len() > EXCEPTION_KEYS.len() {
        true => "docs/reference/references.md lists the settings".to_owned(),
        false => format!("use one of: {}", keys.join(", ")),
    };
    place.or(did_you_mean(key, keys.iter().copied())).or(field).unwrap_or_else(all)
}
