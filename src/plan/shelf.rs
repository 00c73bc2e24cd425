//! Keeps plans that will only be shown and compared from here on, so that those of a fleet take little memory.

use std::collections::VecDeque;
use std::sync::Arc;

use super::node_plan::{Basis, NodePlan};
use crate::drift::Target;
use crate::kubelet::Effective;

/// More than a fleet has classes, and few enough to search.
const TARGETS_KEPT: usize = 64;

#[derive(Default)]
pub struct Shelf(VecDeque<Arc<Target>>);

impl Shelf {
    /// The plan without the node's history, which only staging needs, and with a target that like nodes share.
    pub fn keep(&mut self, plan: &NodePlan) -> Arc<NodePlan> {
        let known = self.0.iter().find(|known| are_alike(known, &plan.target)).cloned();
        let target = known.unwrap_or_else(|| {
            self.0.truncate(TARGETS_KEPT - 1);
            self.0.push_front(plan.target.clone());
            plan.target.clone()
        });
        let basis = Basis { found_is_fatal: plan.basis.found_is_fatal, ..Basis::default() };
        Arc::new(NodePlan { target, basis, ..plan.clone() })
    }
}

/// They may differ in flags that set no field, such as `--node-ip`.
fn are_alike(one: &Target, other: &Target) -> bool {
    let Target { path, content, others, changed, expected, shadowed, ignored } = one;
    (path, content, others) == (&other.path, &other.content, &other.others)
        && (changed, shadowed, ignored) == (&other.changed, &other.shadowed, &other.ignored)
        && expected.as_ref().map(Effective::configz) == other.expected.as_ref().map(Effective::configz)
}
