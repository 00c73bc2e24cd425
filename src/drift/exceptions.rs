//! Exceptions that could go.

use super::compare::Asked;
use super::fleet::NodeDiff;
use crate::reference::folder::{Exception, References};

/// A sentence for each, as far as these nodes show it. `is_everyone` says that they are all that the cluster has.
pub fn idle_exceptions(
    references: &References,
    nodes: &[NodeDiff],
    asked: Asked,
    is_everyone: bool,
) -> Vec<String> {
    let node = |name: &String| nodes.binary_search_by(|node| node.name.cmp(name)).ok().map(|at| &nodes[at]);
    let verdict = |(exception, covered): (&Exception, Vec<String>)| {
        let absent: Vec<_> = exception.nodes.iter().filter(|name| node(name).is_none()).cloned().collect();
        let saw_all = is_everyone || exception.selector.is_none() && absent.is_empty();
        let is_idle =
            |node: &NodeDiff| node.reasons.is_empty() && !node.comparison.excusing.contains(exception);
        let state = match (asked.disk, asked.active) {
            (true, true) => "",
            (true, false) => " in the disk state",
            (false, _) => " in the active state",
        };
        if !saw_all {
            None
        } else if covered.is_empty() {
            Some(format!("{exception} matches no node"))
        } else if !references.is_narrowed() && covered.iter().all(|name| node(name).is_some_and(is_idle)) {
            Some(format!("{exception} excuses nothing{state}"))
        } else {
            (!absent.is_empty()).then(|| format!("{exception} names {}, which is no node", absent.join(", ")))
        }
    };
    references.coverage().into_iter().filter_map(verdict).collect()
}
