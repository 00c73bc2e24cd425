//! The diff as metrics, for node_exporter's text file collector or a Pushgateway.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::DiffReport;
use crate::drift::{Cause, Status, When};
use crate::report::text::escape;

/// What the cluster's records say about changes.
pub struct Bookkeeping {
    /// The nodes whose last operation is open, or whose record cannot be read.
    pub unfinished: Vec<String>,
    /// `None` if the quarantine was not read.
    pub quarantined: Option<usize>,
}

type Sample<'a> = (Vec<(&'static str, &'a str)>, i64);

impl DiffReport<'_> {
    pub fn prometheus(&self, books: &Bookkeeping, now: Timestamp) -> String {
        let number = |count: usize| i64::try_from(count).unwrap_or(i64::MAX);
        let alone = |value: i64| vec![(Vec::new(), value)];
        let totals = Status::ALL.map(|status| {
            (
                vec![("status", status.name())],
                number(self.nodes.iter().filter(|it| it.status == status).count()),
            )
        });
        let nodes = self.nodes.iter().map(|node| {
            let class = node.class.as_deref().unwrap_or_default();
            (vec![("node", node.name.as_str()), ("class", class), ("status", node.status.name())], 1)
        });
        let unfinished = books.unfinished.iter().map(|node| (vec![("node", node.as_str())], 1));
        let gauges: [(&str, &str, Vec<Sample<'_>>); 8] = [
            ("nodes", "Nodes by their status in the last check.", totals.into()),
            ("node_status", "The status of each node.", nodes.collect()),
            ("field_drifted_nodes", "Nodes on which a field has drifted.", self.fields()),
            ("node_hazards", "The hazards of each node whose files were read.", self.hazard_counts()),
            (
                "unfinished_operations",
                "Nodes with an operation that is not finished.",
                alone(number(books.unfinished.len())),
            ),
            ("node_unfinished", "Each node with an operation that is not finished.", unfinished.collect()),
            (
                "quarantined_values",
                "Values that apply refuses. Absent if the quarantine was not read.",
                books.quarantined.map(|count| alone(number(count))).unwrap_or_default(),
            ),
            (
                "last_check_timestamp_seconds",
                "When the nodes were read.",
                alone(self.snapshot_taken_at.unwrap_or(now).as_second()),
            ),
        ];
        gauges.iter().map(|(name, help, samples)| self.gauge(name, help, samples)).collect()
    }

    fn fields(&self) -> Vec<Sample<'_>> {
        let mut counts = BTreeMap::new();
        for node in self.drifted() {
            for row in &node.comparison.fields {
                let (class, cause) =
                    (node.class.as_deref().unwrap_or_default(), row.cause.map_or("", Cause::name));
                *counts
                    .entry(vec![("class", class), ("field", row.path.as_str()), ("cause", cause)])
                    .or_default() += 1;
            }
        }
        counts.into_iter().collect()
    }

    /// A node that was read always has its fatal hazards of a restart, so that none is not the same as unknown.
    fn hazard_counts(&self) -> Vec<Sample<'_>> {
        let mut counts = BTreeMap::new();
        for (node, outlook) in self.nodes.iter().filter_map(|node| Some((node, node.outlook.as_ref()?))) {
            let labels = |when: When, fatal: bool| {
                let (class, fatal) =
                    (node.class.as_deref().unwrap_or_default(), if fatal { "true" } else { "false" });
                vec![("node", node.name.as_str()), ("class", class), ("when", when.name()), ("fatal", fatal)]
            };
            counts.insert(labels(When::Restart, true), 0);
            for hazard in &outlook.hazards {
                *counts.entry(labels(hazard.when, hazard.fatal)).or_default() += 1;
            }
        }
        counts.into_iter().collect()
    }

    fn gauge(&self, name: &str, help: &str, samples: &[Sample<'_>]) -> String {
        let mut text = format!("# HELP kubeletcfg_{name} {help}\n# TYPE kubeletcfg_{name} gauge\n");
        for (labels, value) in samples {
            let labels =
                std::iter::once(&("context", self.context)).chain(labels).map(label).collect::<Vec<_>>();
            text += &format!("kubeletcfg_{name}{{{}}} {value}\n", labels.join(","));
        }
        text
    }
}

fn label((name, value): &(&str, &str)) -> String {
    format!("{name}=\"{}\"", escape(value).replace('\\', "\\\\").replace('"', "\\\""))
}
