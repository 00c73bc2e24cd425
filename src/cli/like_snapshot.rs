//! Reads the snapshot of `diff --like`, and compares nodes with it.

use std::collections::BTreeSet;
use std::path::Path;

use super::arguments::NodeArgs;
use super::snapshot_file::SnapshotFile;
use crate::drift::{Baseline, FleetDiff, NodeDiff};
use crate::error::{Error, Result};
use crate::kubelet::FieldPath;
use crate::record::node::{NodeInfo, NodeState, Snapshot};
use crate::reference::directory::{Origin, Settings, name_of, no_such_field};
use crate::reference::selector::Selector;
use crate::report::diff::LikeReport;

pub struct LikeSnapshot<'a> {
    pub origin: Origin,
    head: Snapshot,
    baseline: Baseline,
    settings: &'a Settings,
    fields: &'a [FieldPath],
}

impl<'a> LikeSnapshot<'a> {
    pub fn read(
        path: &Path,
        settings: &'a Settings,
        choice: &NodeArgs,
        fields: &'a [FieldPath],
    ) -> Result<Self> {
        for path in fields {
            if path.field().ok_or_else(|| no_such_field(path))?.per_node {
                return Err(Error::new(format!(
                    "{path} is particular to one node, so --like does not compare it"
                ))
                .hint("name another field, or omit --field"));
            }
        }
        // Without classes, the selector is the only sign of which nodes belong together.
        let selector = choice.selector.as_deref().filter(|_| settings.class_label.is_none());
        let selector = selector.and_then(|text| text.parse::<Selector>().ok());
        let mut others = Baseline::default();
        let mut selected = Baseline::default();
        let mut file = SnapshotFile::of_any_cluster(path, settings)?;
        file.each_node(&NodeArgs::default(), |node| {
            let state = node.into_state();
            let is_selected = selector.as_ref().is_some_and(|it| it.matches(&state.info.labels));
            if is_selected { &mut selected } else { &mut others }.add(&state, settings.class_of(&state.info));
            Ok(())
        })?;
        let baseline = if selected.is_empty() { others } else { selected };
        let origin = Origin { path: name_of(path), git: None, is_node: false };
        if baseline.is_empty() {
            return Err(Error::new(format!(
                "{} does not have the running configuration of any node",
                origin.path
            ))
            .hint("use a snapshot that was taken without --files-only, while the kubelets answered"));
        }
        Ok(Self { origin, head: file.head, baseline, settings, fields })
    }

    /// Why there is nothing to compare this node with, if that is so.
    pub fn lacks(&mut self, node: &NodeInfo) -> Option<String> {
        self.baseline.ran(node, self.settings.class_of(node)).err()
    }

    pub fn compare(&mut self, state: &NodeState, fleet: &mut FleetDiff) {
        let class = self.settings.class_of(&state.info);
        match self.baseline.ran(&state.info, class) {
            Ok(ran) => fleet.add_like(state, class, &ran, self.fields),
            Err(reason) => fleet.skip(&state.info, class, reason),
        }
    }

    /// A class counts as missing only if `choice` is the whole cluster.
    pub fn report(&self, nodes: &[NodeDiff], choice: &NodeArgs) -> LikeReport<'_> {
        let present = BTreeSet::from_iter(nodes.iter().filter_map(|node| node.class.as_deref()));
        let missing = self.baseline.classes().filter(|class| !choice.is_chosen() && !present.contains(class));
        LikeReport {
            context: &self.head.context,
            taken_at: self.head.taken_at,
            missing_classes: missing.collect(),
        }
    }
}
