//! The audit for an issue or a pull request.

use super::AuditReport;
use super::text::{COLUMNS, FILES_NOT_CHECKED};
use crate::report::text::{code, code_row};

impl AuditReport<'_> {
    pub fn markdown(&self) -> String {
        let mut text = format!(
            "### Kubelet audit: {}\n\n{}: {}\n",
            self.totals(),
            code(self.scope.context),
            self.heading()
        );
        if !self.findings.is_empty() {
            text += "\n| Severity | Code | Nodes | Finding | Fix |\n|---|---|---|---|---|\n";
        }
        text.extend(self.findings.iter().map(|finding| {
            let severity = if finding.accepted.is_some() { "accepted" } else { finding.severity.name() };
            let fix = finding.fix.as_deref().or(finding.accepted).unwrap_or_default();
            code_row([
                severity.to_owned(),
                finding.code.to_string(),
                self.place(&finding.nodes),
                finding.message.clone(),
                fix.to_owned(),
            ])
        }));
        if self.nodes.iter().any(|node| node.samples > 0) {
            text += "\n**What the system uses outside Pods, on the worst node**\n";
            text += &format!("\n| {} |\n|{}\n", COLUMNS.join(" | "), "---|".repeat(COLUMNS.len()));
            text.extend(self.measurements().into_iter().map(code_row));
        }
        let gaps = self.not_checked.iter().map(|gap| (gap.what, gap.nodes.clone())).collect();
        for (title, items) in [("Could not be read", self.unread()), ("Not checked", gaps)] {
            if !items.is_empty() {
                text += &format!("\n**{title}**\n\n");
            }
            text.extend(
                items.iter().map(|(what, nodes)| format!("- {}: {}\n", code(&self.place(nodes)), code(what))),
            );
        }
        if !self.scope.files_checked {
            text += &format!("\n{FILES_NOT_CHECKED}\n");
        }
        text
    }
}
