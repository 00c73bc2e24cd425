//! The audit as metrics. Their names differ from those of `diff`, so that one collector can hold both.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{AuditReport, NodeEntry};
use crate::finding::Code;
use crate::report::prometheus::{Sample, gauge};

impl AuditReport<'_> {
    pub fn prometheus(&self, now: Timestamp) -> String {
        let codes = BTreeMap::from_iter(Code::all().map(|code| (code, code.to_string())));
        let open = self.findings.iter().filter(|finding| finding.accepted.is_none());
        let open = BTreeSet::from_iter(open.flat_map(|it| it.nodes.iter().map(|node| (*node, it.code))));
        let findings = open.into_iter().filter_map(|(node, code)| {
            let mut labels = labels(self.node(node)?);
            labels.extend([("code", codes.get(&code)?.as_str()), ("severity", code.severity().name())]);
            Some((labels, 1))
        });
        let each = |figure: fn(&NodeEntry<'_>) -> Option<i64>| -> Vec<Sample<'_>> {
            self.nodes.iter().filter_map(|node| Some((labels(node), figure(node)?))).collect()
        };
        let verdicts = self
            .nodes
            .iter()
            .map(|node| ([labels(node), vec![("verdict", node.memory.fit.verdict.name())]].concat(), 1));
        let single = |value: i64| vec![(Vec::new(), value)];
        let gauges = [
            ("finding", "Each finding of each node, unless it is accepted.", findings.collect()),
            (
                "node_unread",
                "1 if the node could not be read, and else 0.",
                each(|node| Some(node.unread.is_some().into())),
            ),
            (
                "node_unmeasured",
                "1 if the node was read but its use of memory is not known, and else 0.",
                each(|node| Some(node.is_unmeasured.into())),
            ),
            ("memory_verdict", "How the memory reservation of each node fits.", verdicts.collect()),
            (
                "memory_reserved_bytes",
                "The sum of kubeReserved and systemReserved.",
                each(|node| node.memory.fit.reserved_bytes),
            ),
            (
                "memory_needed_bytes",
                "Anonymous memory outside Pods. Absent if it was not measured.",
                each(|node| node.memory.fit.needed_bytes),
            ),
            (
                "memory_recommended_bytes",
                "The reservation for a full node of this class and size.",
                each(|node| node.memory.recommended_bytes),
            ),
            (
                "window_seconds",
                "How long the nodes were measured. It is 0 for a single sample.",
                single(self.scope.window_seconds as i64),
            ),
            (
                "timestamp_seconds",
                "When the nodes were read.",
                single(self.scope.snapshot_taken_at.unwrap_or(now).as_second()),
            ),
        ];
        gauges
            .iter()
            .map(|(name, help, samples)| gauge(self.scope.context, &format!("audit_{name}"), help, samples))
            .collect()
    }
}

fn labels<'a>(node: &NodeEntry<'a>) -> Vec<(&'static str, &'a str)> {
    vec![("node", node.name), ("class", node.class.unwrap_or_default())]
}
