//! The one reader of installers' files. A format tells it where the settings sit and how they are spelled, and it
//! gives them back as a kubelet's fields that keep their positions.

pub mod embedded;
mod flags;
mod values;

use super::reference::Maps;
use super::template::is_unfilled;
use crate::kubelet::schema::{self, Field, Kind};
use crate::kubelet::syntax::{Data, Entry, Form, Node, Span, Text};
use crate::kubelet::{Effect, Fault, FieldPath, Source};

/// A shorter key is too easily near another by chance.
const SHORTEST_TO_MISSPELL: usize = 7;

/// A map in an installer's file.
pub struct Block {
    /// By dotted path. A later one wins.
    pub parts: &'static [(&'static str, Reading)],
    pub rest: Rest,
}

/// What the keys of a block are that no part names.
pub enum Rest {
    /// None of the kubelet's business.
    Foreign,
    /// The kubelet's fields, in any case, and with values in any spelling that the installer takes.
    Fields(Maps),
    /// Variables, which values may refer to. Those that this picks are meant for the kubelet.
    Variables(fn(&str) -> bool),
}

pub enum Reading {
    /// A KubeletConfiguration, as the kubelet spells it.
    Fields(Maps),
    Block(&'static Block),
    /// The kubelet's flags: a map, a list or a string.
    Flags,
    /// The `nodeRegistration` of kubeadm's init or join. A node is made by only one of them.
    Registration,
    /// This field or entry, with a value in any spelling.
    Value(&'static str),
    /// The same, where the installer adds this unit.
    Amount(&'static str, &'static str),
    /// The same, where the installer has its own words for the values.
    Choice(&'static str, &'static [(&'static str, &'static str)]),
    /// Only if the key beside it is this.
    When(&'static str, bool, &'static Reading),
    /// Sets this field, to a value that we cannot know for this reason.
    Unresolved(&'static str, &'static str),
    /// Reaches the kubelet, and is not compared for this reason.
    Uncompared(&'static str),
    /// Read by another part.
    Elsewhere,
    By(fn(&mut Reader<'_>, &Entry)),
}

pub enum Piece {
    Fields(Node, Maps),
    Unresolved(Fault),
    Warning(Fault),
    Fault(Fault),
    AutoSizing(Span),
}

/// Reads what one group of nodes gets.
pub struct Reader<'a> {
    pub text: &'a Text,
    pieces: Vec<Piece>,
    /// They win over all else, so they are read last.
    flags: Vec<Flag>,
    /// The flags of each way to make a node.
    registrations: Vec<Vec<Flag>>,
    variables: Option<Node>,
}

#[derive(Clone)]
struct Flag {
    name: String,
    value: Option<String>,
    name_span: Span,
    span: Span,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a Text) -> Self {
        Self { text, pieces: Vec::new(), flags: Vec::new(), registrations: Vec::new(), variables: None }
    }

    pub fn finish(mut self) -> Vec<Piece> {
        self.settle_flags();
        self.pieces
    }

    pub fn block(&mut self, node: &Node, block: &Block) {
        let keys = || block.parts.iter().filter_map(|(path, _)| path.split('.').next());
        let rest = node.entries_and_repeats().filter(|(entry, _)| keys().all(|key| key != entry.key));
        for (entry, is_repeated) in rest {
            match block.rest {
                Rest::Fields(_) if is_repeated => self.repeated(entry),
                Rest::Fields(_) if self.runs_on(entry) => {}
                Rest::Fields(maps) => self.field_in_any_case(entry, maps, keys()),
                Rest::Variables(is_ours) if is_ours(&entry.key) => self.unknown(entry, keys()),
                _ => self.misspelt(entry, keys()),
            }
        }
        if matches!(block.rest, Rest::Variables(_)) {
            self.variables = Some(node.clone());
        }
        for (path, reading) in block.parts {
            if let Some(entry) = self.descend(node, path) {
                self.read(node, entry, reading);
            }
        }
    }

    fn read(&mut self, parent: &Node, entry: &Entry, reading: &Reading) {
        let path = |name: &'static str| name.parse().unwrap_or(FieldPath::new(name));
        let is_setting = !matches!(reading, Reading::Block(_) | Reading::By(_) | Reading::Registration);
        match *reading {
            _ if is_setting && self.runs_on(entry) => {}
            Reading::Fields(maps) if self.holds_map(entry) => self.fields(&entry.node, maps),
            Reading::Block(block) if self.holds_map(entry) => self.block(&entry.node, block),
            Reading::Registration if self.holds_map(entry) => self.registration(&entry.node),
            Reading::Flags => self.add_flags(entry),
            Reading::Value(name) => self.value(&path(name), entry, Maps::Whole),
            Reading::Amount(name, unit) => self.amount(&path(name), entry, unit),
            Reading::Choice(name, words) => self.choice(&path(name), entry, words),
            Reading::When(key, wanted, reading) => {
                if parent.get(key).is_some_and(|switch| switch.data == Data::Bool(wanted)) {
                    self.read(parent, entry, reading);
                }
            }
            Reading::Unresolved(name, why) => self.unresolved(path(name), &entry.key_span, why),
            Reading::Uncompared(why) => self.uncompared(&entry.key, &entry.key_span, why),
            Reading::By(read) => read(self, entry),
            Reading::Fields(_) | Reading::Block(_) | Reading::Registration | Reading::Elsewhere => {}
        }
    }

    /// The entry at a dotted path, unless it is `null`.
    pub fn descend<'n>(&mut self, node: &'n Node, path: &str) -> Option<&'n Entry> {
        let (key, rest) = path.split_once('.').map_or((path, None), |(key, rest)| (key, Some(rest)));
        let mut entries = node.entries().iter().filter(|entry| entry.key == key);
        let entry = entries.next_back()?;
        entries.for_each(|earlier| self.repeated(earlier));
        match rest {
            _ if entry.node.data == Data::Null => None,
            None => Some(entry),
            Some(rest) => {
                let next = rest.split('.').take(1);
                if next.clone().all(|next| entry.node.get(next).is_none()) {
                    entry.node.entries().iter().for_each(|other| self.misspelt(other, next.clone()));
                }
                self.descend(&entry.node, rest)
            }
        }
    }

    /// A list that is indented too far becomes part of the value above it, with any secret that it holds.
    fn runs_on(&mut self, entry: &Entry) -> bool {
        let mut start = None;
        entry.node.visit(&mut |node| {
            let has_items =
                node.form == Form::Plain && node.as_text().is_some_and(|text| text.contains(" - "));
            start = start.or(has_items.then_some(node.span.start));
        });
        if let Some(at) = start {
            let mend = "check the indentation of the lines below".to_owned();
            self.fault(&(at..at), format!("a value of {} runs on into a list", entry.key), Some(mend));
        }
        start.is_some()
    }

    fn holds_map(&mut self, entry: &Entry) -> bool {
        match &entry.node.data {
            Data::Map(_) => return true,
            Data::Text(text) if is_unfilled(text) => self.uncompared(&entry.key, &entry.key_span, TEMPLATE),
            _ => self.fault(&entry.key_span, format!("{} must be a map", entry.key), None),
        }
        false
    }

    /// Takes a KubeletConfiguration, but for the values that the installer has yet to work out.
    pub fn fields(&mut self, node: &Node, maps: Maps) {
        let (mut root, mut gaps) = (node.clone(), Vec::new());
        without_unfilled(&mut root, None, &mut gaps);
        if root.entries().iter().any(|entry| !schema::is_header(&entry.key)) {
            self.pieces.push(Piece::Fields(root, maps));
        }
        gaps.into_iter().for_each(|(path, span)| self.unresolved(path, &span, TEMPLATE));
    }

    pub fn add(&mut self, piece: Piece) {
        self.pieces.push(piece);
    }

    pub fn unresolved(&mut self, path: FieldPath, span: &Span, why: &str) {
        let message = format!("the value of {path} is not known: {why}");
        let mend = "give it in a later layer, make an exception of it, or leave it out with --field";
        let gap = self.remark(Effect::Suspect, span, message).about(path);
        // Such a field is never compared, so there is nothing to mend.
        let is_per_node = gap.path.as_ref().and_then(FieldPath::field).is_some_and(|field| field.per_node);
        self.add(if is_per_node {
            Piece::Warning(gap)
        } else {
            Piece::Unresolved(gap.mend(mend.to_owned()))
        });
    }

    pub fn uncompared(&mut self, what: &str, span: &Span, why: &str) {
        self.add(Piece::Warning(self.remark(
            Effect::Suspect,
            span,
            format!("{what} is not compared: {why}"),
        )));
    }

    pub fn fault(&mut self, span: &Span, message: String, mend: Option<String>) {
        self.add(Piece::Fault(self.remark(Effect::Unread, span, message).mend(mend)));
    }

    fn repeated(&mut self, entry: &Entry) {
        if !entry.merged {
            let message = format!("{} is set again further down, which overrides this", entry.key);
            self.fault(&entry.key_span, message, Some("keep one of them".to_owned()));
        }
    }

    fn unknown<'k>(&mut self, entry: &Entry, keys: impl Iterator<Item = &'k str>) {
        let message = format!("{} is not compared: we know of no field that it sets", entry.key);
        let warning = self.remark(Effect::Suspect, &entry.key_span, message);
        self.add(Piece::Warning(warning.mend(schema::did_you_mean(&entry.key, keys))));
    }

    fn misspelt<'k>(&mut self, entry: &Entry, keys: impl Iterator<Item = &'k str>) {
        if let Some(meant) = schema::nearest(&entry.key, keys.filter(|it| it.len() >= SHORTEST_TO_MISSPELL)) {
            self.unknown(entry, [meant].into_iter());
        }
    }

    fn remark(&self, effect: Effect, span: &Span, message: String) -> Fault {
        Fault::new(effect, Source::File(self.text.place(span)), message)
    }
}

const TEMPLATE: &str = "it is a template or an expression, which only the installer can work out";

fn without_unfilled(node: &mut Node, parent: Option<&FieldPath>, gaps: &mut Vec<(FieldPath, Span)>) {
    let Data::Map(entries) = &mut node.data else { return };
    entries.retain_mut(|entry| {
        let path = match parent {
            Some(map) if map.field().is_some_and(Field::is_map) => map.entry(&entry.key),
            Some(parent) => FieldPath::new(format!("{parent}.{}", entry.key)),
            None => FieldPath::new(entry.key.clone()),
        };
        let Some(field) = path.field() else { return true };
        if path.key().is_none() && (field.is_map() || field.kind == Kind::Struct) {
            without_unfilled(&mut entry.node, Some(&path), gaps);
        }
        let mut is_filled = true;
        entry.node.visit(&mut |node| is_filled &= !node.as_text().is_some_and(is_unfilled));
        gaps.extend((!is_filled).then(|| (path, entry.key_span.clone())));
        is_filled
    });
}
