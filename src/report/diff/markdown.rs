//! The diff for a pull request.

use super::DiffReport;
use super::fields::{cause, drift, exceptions, observed};
use super::shared_rows::rows_of;
use crate::drift::{Hazard, Row};
use crate::report::text::{code, code_row, grouped, some_names};

impl DiffReport<'_> {
    pub fn markdown(&self) -> String {
        let mut text =
            format!("### Kubelet configuration of {}\n{}\n", self.totals(), code(self.heading().trim()));
        let drifted = self.drifted().filter(|_| self.references.is_some());
        for ((class, (_, problems)), nodes) in grouped(drifted.map(|it| ((&it.class, drift(it)), it))) {
            let names: Vec<_> = nodes.iter().map(|node| &node.name).collect();
            let rows = rows_of(&nodes);
            let class = class.as_ref().map(|class| format!(" in class {}", code(class))).unwrap_or_default();
            text += &format!("\n**Drifted**{class}: {}\n", code(&some_names(&names)));
            if let Some((_, only_on)) = rows.first() {
                let mut header = self.columns(["Field", "Desired", "Disk", "Active", "Cause"]);
                header.extend(only_on.as_ref().map(|_| "Only on"));
                text += &format!("\n| {} |\n|{}\n", header.join(" | "), "---|".repeat(header.len()));
                text.extend(rows.iter().map(|(row, only_on)| self.markdown_row(row, only_on.clone())));
            }
            text.extend(problems.iter().map(|problem| format!("\n{}\n", code(problem))));
        }
        let hazards = |fatal: bool| {
            let line = |hazard: &Hazard, names: &[&str]| {
                let command = hazard.fix.iter().filter(|fix| fix.command.is_some());
                let command =
                    command.map(|fix| format!("; {}", self.nodes.invocation.plain(&fix.for_nodes(names))));
                let accepted = hazard.accepted.iter().map(|why| format!("; accepted: {why}"));
                [hazard.in_full()].into_iter().chain(accepted).chain(command).collect::<String>()
            };
            let groups =
                self.hazards().into_iter().filter(move |(it, _)| (it.is_fatal() && it.is_serious()) == fatal);
            groups.map(|(hazard, names)| (line(hazard, &names), names)).collect()
        };
        let lists = [
            ("Fatal hazards", hazards(true)),
            ("Not checked", self.by_remark(|node| node.reasons.clone())),
            ("Other hazards", hazards(false)),
            ("Hazards that were not checked", self.unjudged_hazards()),
            ("Excepted", self.by_remark(exceptions)),
            ("Notes", self.by_remark(|node| node.notes.clone())),
        ];
        for (title, items) in lists.iter().filter(|(_, items)| !items.is_empty()) {
            text += &format!("\n**{title}**\n\n");
            text.extend(
                items.iter().map(|(item, names)| format!("- {}: {}\n", code(&some_names(names)), code(item))),
            );
        }
        text
    }

    fn markdown_row(&self, row: &Row, only_on: Option<String>) -> String {
        let cells = [
            row.path.clone(),
            row.desired.to_string(),
            observed(&row.disk),
            observed(&row.active),
            cause(row),
        ];
        code_row(self.columns(cells).into_iter().chain(only_on))
    }
}
