//! The fixes as a reference: a KubeletConfiguration if one suits all nodes, or else a file of layers.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::AuditReport;
use crate::audit::Changes;
use crate::kubelet::{self, schema};
use crate::plan::certain_gate;
use crate::reference::document::{LAYERS_KIND, LAYERS_VERSION};
use crate::report::text::{escape, grouped, indented};

const COMMENT_WIDTH: usize = 96;
pub(super) const NOTHING_TO_FIX: &str = "There is nothing that a reference could fix";
pub(super) const OTHER_EDITS: &str = "A restart would also activate other edits. Check them with diff, and then apply with --allow pending-change.";

impl AuditReport<'_> {
    /// A layer may select a class by its label only if the audit has seen `every_node` of the cluster.
    /// If the file may be saved `beside_classes`, a KubeletConfiguration would count as one more class.
    pub fn reference(&self, every_node: bool, beside_classes: bool) -> String {
        let changed = self.audited.iter().enumerate().filter(|(_, node)| !node.changes.is_empty());
        let layers = grouped(changed.map(|(index, node)| (&node.changes, index)));
        let mut text =
            comment(&format!("From kubectl kubeletcfg audit of {}: {}.", self.scope.context, self.heading()));
        if layers.is_empty() {
            return text + &comment(&format!("{}.", self.qualified(NOTHING_TO_FIX)));
        }
        text.extend(self.missed().map(|missed| comment(&format!("It may be incomplete: {missed}."))));
        text +=
            &comment("Apply it with --write=auto, which also changes a value that a flag or a drop-in sets.");
        if self.audited.iter().any(|node| node.activates_other_edits) {
            text += &comment(OTHER_EDITS);
        }
        let gates = BTreeSet::from_iter(
            layers.iter().flat_map(|(changes, _)| changes.keys()).filter_map(certain_gate),
        );
        text.extend(gates.iter().map(|gate| comment(&format!("To apply it, add --allow {gate}."))));
        let all: Changes = layers.iter().flat_map(|(changes, _)| Changes::clone(changes)).collect();
        if !beside_classes && self.suits_every_node(&all) {
            let nodes = Vec::from_iter(layers.iter().flat_map(|(_, nodes)| nodes.iter().copied()));
            return format!(
                "{text}apiVersion: {}\nkind: {}\n{}",
                schema::API_VERSION,
                schema::KIND,
                self.fields(&all, &nodes)
            );
        }
        text += &format!("apiVersion: {LAYERS_VERSION}\nkind: {LAYERS_KIND}\nlayers:\n");
        for (changes, nodes) in layers {
            let choice = match self.class_selector(&nodes).filter(|_| every_node) {
                Some(selector) => json!({"selector": selector}),
                None => json!({"nodes": Vec::from_iter(nodes.iter().map(|index| self.nodes[*index].name))}),
            };
            let layer = format!(
                "{}fields:\n{}",
                kubelet::to_yaml(&choice),
                indented("  ", &self.fields(changes, &nodes))
            );
            text += &format!("- {}", indented("  ", &layer).trim_start());
        }
        text
    }

    /// Whether each node is either to get each value, or already runs with it.
    fn suits_every_node(&self, all: &Changes) -> bool {
        self.fleet.nodes.iter().zip(self.audited).all(|(node, audited)| {
            let Some(config) = node.linux_config() else { return false };
            all.iter().all(|(path, value)| {
                kubelet::same(path, audited.changes.get(path).or(path.get(&config.values)), Some(value))
            })
        })
    }

    /// The selector of a class, if these are exactly its nodes.
    fn class_selector(&self, nodes: &[usize]) -> Option<String> {
        let label = self.class_label?;
        let value = |index: usize| self.fleet.nodes[index].info.labels.get(label);
        let class = value(*nodes.first()?).filter(|class| !class.is_empty())?;
        let members = (0..self.nodes.len()).filter(|index| value(*index) == Some(class));
        members.eq(nodes.iter().copied()).then(|| format!("{label}={class}"))
    }

    /// Each top-level field, below the findings that it fixes on these nodes.
    fn fields(&self, changes: &Changes, nodes: &[usize]) -> String {
        let mut tree = json!({});
        for (path, value) in changes {
            *path.segments().fold(&mut tree, |parent, key| &mut parent[key]) = value.clone();
        }
        let mut previous = String::new();
        let field = |(name, value): (&String, &Value)| {
            let reasons = nodes.iter().flat_map(|index| &self.audited[*index].reasons);
            let own = reasons.filter(|(path, ..)| path.segments().next() == Some(name));
            let by_code = BTreeMap::from_iter(own.rev().map(|(_, code, reason)| (code, reason)));
            let comments: String =
                by_code.iter().map(|(code, reason)| comment(&format!("{code}: {reason}"))).collect();
            let is_repeated = std::mem::replace(&mut previous, comments.clone()) == comments;
            format!("{}{}", if is_repeated { "" } else { &comments }, kubelet::to_yaml(&json!({name: value})))
        };
        tree.as_object().into_iter().flatten().map(field).collect()
    }
}

fn comment(text: &str) -> String {
    // YAML also ends a line, and with it a comment, at these two characters.
    let text = escape(text).replace(['\u{2028}', '\u{2029}'], " ");
    let options = textwrap::Options::new(COMMENT_WIDTH)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false);
    textwrap::wrap(&text, options.initial_indent("# ").subsequent_indent("#   "))
        .iter()
        .map(|line| format!("{line}\n"))
        .collect()
}
