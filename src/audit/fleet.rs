//! The nodes of an audit, and which of them should be alike.

use std::collections::BTreeMap;

use super::node::Node;
use crate::record::node::NodeInfo;
use crate::reference::adopt::proposal::{self, DEFAULT_CLASS};
use crate::reference::directory::Settings;

const CONTROL_PLANE: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];

pub struct Fleet {
    /// Sorted by name.
    pub nodes: Vec<Node>,
    /// From the settings, or else the label that `init` would suggest.
    pub class_label: Option<String>,
}

impl Fleet {
    pub fn new(mut nodes: Vec<Node>, settings: &Settings) -> Self {
        nodes.sort_by(|a, b| a.info.name.cmp(&b.info.name));
        let sample = |node: &Node| {
            let labelled = NodeInfo { labels: node.info.labels.clone(), ..NodeInfo::default() };
            Some(node.linux_config()?.sample.as_ref()?.for_node(labelled))
        };
        let samples = Vec::from_iter(nodes.iter().filter_map(sample));
        let class_label =
            settings.class_label.clone().or_else(|| proposal::best_label(&samples).map(str::to_owned));
        let is_marker = class_label.as_ref().is_some_and(|label| proposal::is_marker(&samples, label));
        for node in &mut nodes {
            let labelled = class_label.as_ref().and_then(|label| match node.info.labels.get(label)? {
                _ if is_marker => Some(proposal::marked_class(label)),
                class => Some(class.as_str()).filter(|class| !class.is_empty()),
            });
            let others = settings.default_class.as_deref().or(class_label.as_ref().map(|_| DEFAULT_CLASS));
            node.class = labelled.or(others).map(str::to_owned);
        }
        Self { nodes, class_label }
    }

    /// The class label, if no node has it.
    pub fn unused_label(&self) -> Option<&str> {
        let label = self.class_label.as_deref()?;
        self.nodes.iter().all(|node| !node.info.labels.contains_key(label)).then_some(label)
    }

    /// The positions of the readable nodes, by class and perhaps by machine size. Control planes are apart.
    pub fn peers(&self, by_size: bool) -> Vec<Vec<usize>> {
        let mut groups = BTreeMap::<_, Vec<usize>>::new();
        for (index, node) in self.nodes.iter().enumerate().filter(|(_, node)| node.linux_config().is_some()) {
            let is_control_plane = CONTROL_PLANE.iter().any(|label| node.info.labels.contains_key(*label));
            let size = by_size.then(|| (node.capacity("cpu"), node.capacity("memory").map(nominal)));
            groups.entry((&node.class, is_control_plane, size)).or_default().push(index);
        }
        groups.into_values().collect()
    }
}

/// Machines of one type report slightly different amounts, all a little below the type's own.
fn nominal(memory: i64) -> i64 {
    let step = if memory < 2 << 30 { 256 << 20 } else { 1 << 30 };
    memory.saturating_add(step - 1) / step * step
}
