//! The diff for a pull request.

use super::DiffReport;
use super::fields::{cause, exceptions, observed};
use crate::drift::{NodeDiff, Row};
use crate::report::text::grouped;
use crate::report::text::{escape, some_names};

impl DiffReport<'_> {
    pub fn markdown(&self) -> String {
        let mut text =
            format!("### Kubelet configuration of {}\n{}\n", self.totals(), code(self.heading().trim()));
        let drift =
            self.drifted().map(|node| ((&node.class, &node.comparison.fields, &node.problems), &*node.name));
        for ((class, rows, problems), names) in grouped(drift) {
            let class = class.as_ref().map(|class| format!(" in class {}", code(class))).unwrap_or_default();
            text += &format!("\n**Drifted**{class}: {}\n", code(&some_names(&names)));
            if !rows.is_empty() {
                let header = self.columns(["Field", "Desired", "Disk", "Active", "Cause"]);
                text += &format!("\n| {} |\n|{}\n", header.join(" | "), "---|".repeat(header.len()));
                text.extend(rows.iter().map(|row| self.markdown_row(row)));
            }
            text.extend(problems.iter().map(|problem| format!("\n{}\n", code(problem))));
        }
        text + &self.list("Not judged", |node| node.reasons.clone())
            + &self.list("Excepted", exceptions)
            + &self.list("Notes", |node| node.notes.clone())
    }

    fn markdown_row(&self, row: &Row) -> String {
        let cells = [
            row.path.clone(),
            row.desired.to_string(),
            observed(&row.disk),
            observed(&row.active),
            cause(row),
        ];
        format!("| {} |\n", self.columns(cells.map(|cell| code(&cell).replace('|', "\\|"))).join(" | "))
    }

    fn list(&self, title: &str, of: impl Fn(&NodeDiff) -> Vec<String>) -> String {
        let item =
            |(text, names): &(String, Vec<&str>)| format!("- {}: {}\n", code(&some_names(names)), code(text));
        match self.by_remark(of).iter().map(item).collect::<String>() {
            items if items.is_empty() => items,
            items => format!("\n**{title}**\n\n{items}"),
        }
    }
}

/// In a code span, text from a node can be no link, image, mention or HTML.
fn code(text: &str) -> String {
    format!("`{}`", escape(text).replace('`', "\\u{60}"))
}
