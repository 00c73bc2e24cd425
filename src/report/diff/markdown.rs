//! The diff for a pull request.

use super::DiffReport;
use super::fields::{cause, drift, exceptions, observed};
use super::shared_rows::rows_of;
use crate::drift::Row;
use crate::report::text::{code, code_row, grouped, some_names};

impl DiffReport<'_> {
    pub fn markdown(&self) -> String {
        let mut text =
            format!("### Kubelet configuration of {}\n{}\n", self.totals(), code(self.heading().trim()));
        let drifted = self.drifted().filter(|_| self.references.is_some());
        for ((class, (_, problems)), nodes) in grouped(drifted.map(|it| ((&it.class, drift(it)), it))) {
            let (names, rows): (Vec<_>, _) = (nodes.iter().map(|node| &node.name).collect(), rows_of(&nodes));
            let class = class.as_ref().map(|class| format!(" in class {}", code(class))).unwrap_or_default();
            text += &format!("\n**Drifted**{class}: {}\n", code(&some_names(&names)));
            if let Some((_, whose)) = rows.first() {
                let mut header = self.columns(["Field", "Desired", "Disk", "Active", "Cause"]);
                header.extend(whose.as_ref().map(|_| "Only on"));
                text += &format!("\n| {} |\n|{}\n", header.join(" | "), "---|".repeat(header.len()));
                text.extend(rows.iter().map(|(row, whose)| self.markdown_row(row, whose.clone())));
            }
            text.extend(problems.iter().map(|problem| format!("\n{}\n", code(problem))));
        }
        let hazards = |fatal: bool| {
            let groups = self.hazards().into_iter().filter(move |(hazard, _)| hazard.fatal == fatal);
            groups.map(|(hazard, names)| (hazard.in_full(), names)).collect()
        };
        let lists = [
            ("Fatal hazards", hazards(true)),
            ("Not judged", self.by_remark(|node| node.reasons.clone())),
            ("Other hazards", hazards(false)),
            ("Hazards that were not judged", self.unjudged_hazards()),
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

    fn markdown_row(&self, row: &Row, whose: Option<String>) -> String {
        let cells = [
            row.path.clone(),
            row.desired.to_string(),
            observed(&row.disk),
            observed(&row.active),
            cause(row),
        ];
        code_row(self.columns(cells).into_iter().chain(whose))
    }
}
