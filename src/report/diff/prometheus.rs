//! The diff as metrics, for node_exporter's text file collector or a Pushgateway.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::DiffReport;
use crate::drift::{Cause, Status, When};
use crate::finding::Code;
use crate::report::prometheus::{Sample, gauge};

/// The unfinished operations and the quarantine, from the cluster's records.
pub struct ClusterRecords {
    /// The nodes whose last operation is unfinished, or whose record cannot be read.
    pub unfinished: Vec<String>,
    /// `None` if the quarantine was not read.
    pub quarantined: Option<usize>,
}

impl DiffReport<'_> {
    pub fn prometheus(&self, records: &ClusterRecords, now: Timestamp) -> String {
        let number = |count: usize| i64::try_from(count).unwrap_or(i64::MAX);
        let single = |value: i64| vec![(Vec::new(), value)];
        let totals = Status::ALL.map(|status| {
            (
                vec![("status", status.name())],
                number(self.nodes.all.iter().filter(|it| it.status == status).count()),
            )
        });
        let nodes = self.nodes.all.iter().map(|node| {
            let class = node.class.as_deref().unwrap_or_default();
            (vec![("node", node.name.as_str()), ("class", class), ("status", node.status.name())], 1)
        });
        let unfinished = records.unfinished.iter().map(|node| (vec![("node", node.as_str())], 1));
        let codes = BTreeMap::from_iter(Code::all().map(|code| (code, code.to_string())));
        let gauges: [(&str, &str, Vec<Sample<'_>>); 9] = [
            ("nodes", "Nodes by their status in the last check.", totals.into()),
            ("node_status", "The status of each node.", nodes.collect()),
            ("field_drifted_nodes", "Nodes on which a field has drifted.", self.fields()),
            ("node_hazards", "The hazards of each node whose files were read.", self.hazard_counts()),
            ("node_finding", "Each finding of each node, unless it is accepted.", self.findings(&codes)),
            (
                "unfinished_operations",
                "Nodes with an operation that is not finished.",
                single(number(records.unfinished.len())),
            ),
            ("node_unfinished", "Each node with an operation that is not finished.", unfinished.collect()),
            (
                "quarantined_values",
                "Values that apply refuses. Absent if the quarantine was not read.",
                records.quarantined.map(|count| single(number(count))).unwrap_or_default(),
            ),
            (
                "last_check_timestamp_seconds",
                "When the nodes were read.",
                single(self.snapshot_taken_at.unwrap_or(now).as_second()),
            ),
        ];
        gauges.iter().map(|(name, help, samples)| gauge(self.context, name, help, samples)).collect()
    }

    fn fields(&self) -> Vec<Sample<'_>> {
        let mut counts = BTreeMap::new();
        for node in self.drifted() {
            for row in &node.comparison.fields {
                let class = node.class.as_deref().unwrap_or_default();
                let cause = row.cause.map_or("", Cause::name);
                *counts
                    .entry(vec![("class", class), ("field", row.path.as_str()), ("cause", cause)])
                    .or_default() += 1;
            }
        }
        counts.into_iter().collect()
    }

    /// Every node that was read gets a sample for fatal restart hazards, so that zero differs from unknown.
    fn hazard_counts(&self) -> Vec<Sample<'_>> {
        let mut counts = BTreeMap::new();
        for node in self.nodes.all.iter().filter(|node| node.has_files) {
            let labels = |when: When, fatal: bool| {
                let class = node.class.as_deref().unwrap_or_default();
                let fatal = if fatal { "true" } else { "false" };
                vec![("node", node.name.as_str()), ("class", class), ("when", when.name()), ("fatal", fatal)]
            };
            counts.insert(labels(When::Restart, true), 0);
            for hazard in
                node.findings.hazards.iter().filter(|it| it.accepted.is_none() && it.when != When::Now)
            {
                *counts.entry(labels(hazard.when, hazard.is_fatal())).or_default() += 1;
            }
        }
        counts.into_iter().collect()
    }

    fn findings<'a>(&'a self, codes: &'a BTreeMap<Code, String>) -> Vec<Sample<'a>> {
        let mut samples = BTreeMap::new();
        for node in self.nodes.all {
            for hazard in node.findings.hazards.iter().filter(|hazard| hazard.accepted.is_none()) {
                let class = node.class.as_deref().unwrap_or_default();
                let code = codes.get(&hazard.code).map_or("", String::as_str);
                let severity = hazard.code.severity().name();
                samples.insert(
                    vec![("node", &*node.name), ("class", class), ("code", code), ("severity", severity)],
                    1,
                );
            }
        }
        samples.into_iter().collect()
    }
}
