//! The diff for people: each drift once, for all the nodes that share it.

use std::collections::BTreeMap;

use owo_colors::OwoColorize;

use super::{DiffReport, grouped, unified};
use crate::drift::{Cause, Cell, NodeDiff, Row, Status};
use crate::record::node::{HostFile, KUBELET_SILENT};
use crate::report::text::{count, escape, some_names, table};

impl DiffReport<'_> {
    pub fn text(&self) -> String {
        let mut classes: BTreeMap<Option<&str>, Vec<&NodeDiff>> = BTreeMap::new();
        for node in self.nodes {
            classes.entry(node.class.as_deref()).or_default().push(node);
        }
        let drift = classes.iter().flat_map(|(class, nodes)| self.class_drift(*class, nodes));
        let parts = std::iter::once(self.heading()).chain(drift).chain(self.remarks()).chain([self.totals()]);
        parts.collect::<Vec<_>>().join("\n")
    }

    /// Each change to a file once, for all the nodes that need it.
    pub fn patches(&self) -> String {
        let drifted = self.nodes.iter().filter(|node| node.status == Status::DriftDetected);
        let changes = drifted.map(|node| {
            let change = node.comparison.file.as_ref().zip(node.comparison.wanted_file.as_ref());
            let is_right = change.is_some_and(|(file, wanted)| file.content.sha256() == wanted.sha256());
            let beyond_the_file = |row: &&Row| change.is_none() || is_right || row.cause != Some(Cause::File);
            let rows: Vec<&Row> = node.comparison.fields.iter().filter(beyond_the_file).collect();
            ((change.filter(|_| !is_right), rows, &node.problems), node.name.as_str())
        });
        let patch = |((change, rows, problems), names): (
            (Option<(&HostFile, _)>, Vec<&Row>, &Vec<String>),
            Vec<&str>,
        )| {
            let mut comments = vec![some_names(&names)];
            comments.extend(rows.iter().map(|row| escape(&format!("{}: {}", row.path, cause(row)))));
            comments.extend(problems.iter().map(|problem| escape(problem)));
            let comments: String = comments.iter().map(|comment| format!("# {comment}\n")).collect();
            let name = |path: &str| format!("{}{path}", names.first().unwrap_or(&""));
            comments
                + &change
                    .map(|(file, wanted)| unified(&name(&file.path), &file.content, wanted))
                    .unwrap_or_default()
        };
        grouped(changes).into_iter().map(patch).collect()
    }

    /// All that is not drift: exceptions, notes, and what could not be judged.
    pub fn remarks(&self) -> Vec<String> {
        let each = |of: &dyn Fn(&NodeDiff) -> Vec<String>| {
            grouped(
                self.nodes.iter().flat_map(|node| of(node).into_iter().map(|it| (it, node.name.as_str()))),
            )
        };
        let lines = |word: &str, groups: Vec<(String, Vec<&str>)>| {
            let line = |(text, names): &(String, Vec<&str>)| {
                format!("{word} {}: {}\n", some_names(names), escape(text))
            };
            groups.iter().map(line).collect::<String>()
        };
        let excepted = lines(&"excepted:".cyan().to_string(), each(&exceptions));
        let notes = lines(&"note:".cyan().to_string(), each(&|node| node.notes.clone()));
        let unread = self.nodes.iter().filter(|node| !node.reasons.is_empty()).map(|node| {
            let word = match node.status {
                Status::Skipped => "skipped",
                Status::DriftDetected => "partly unknown",
                _ => "unknown",
            };
            ((word, node.reasons.as_slice()), node.name.as_str())
        });
        let unread =
            grouped(unread).into_iter().map(|((word, reasons), names)| unknown(word, reasons, &names));
        std::iter::once(excepted + &notes).filter(|text| !text.is_empty()).chain(unread).collect()
    }

    fn class_drift(&self, class: Option<&str>, nodes: &[&NodeDiff]) -> Vec<String> {
        let prefix = class.map(|class| format!("{}: ", escape(class).bold())).unwrap_or_default();
        let drifted = nodes.iter().filter(|node| node.status == Status::DriftDetected);
        let groups =
            grouped(drifted.map(|node| ((&node.comparison.fields, &node.problems), node.name.as_str())));
        let all = count(nodes.len(), "node");
        if groups.is_empty() {
            let in_sync = nodes.iter().filter(|node| node.status == Status::InSync).count();
            let line = format!("{prefix}{in_sync} of {all} {}\n", "in sync".green());
            return (class.is_some() && in_sync > 0).then_some(line).into_iter().collect();
        }
        let group = |((rows, problems), names): ((&Vec<Row>, &Vec<String>), Vec<&str>)| {
            let title =
                format!("{prefix}{} of {all} {} ({})\n", names.len(), "drifted".red(), some_names(&names));
            let problems: String =
                problems.iter().map(|problem| format!("  {}\n", escape(problem))).collect();
            title + &self.table(rows) + &problems
        };
        groups.into_iter().map(group).collect()
    }

    fn table(&self, rows: &[Row]) -> String {
        if rows.is_empty() {
            return String::new();
        }
        let (disk, active) = (self.compared.contains(&"disk"), self.compared.contains(&"active"));
        let shown = [true, true, disk, active, disk];
        let cells = |row: &Row| {
            let state = |cell: &Cell| {
                if cell.is_unseen() { "<unknown>".to_owned() } else { escape(&cell.to_string()) }
            };
            let desired = escape(&row.desired.to_string()).green().to_string();
            only(
                shown,
                [escape(&row.path), desired, state(&row.disk), state(&row.active), escape(&cause(row))],
            )
        };
        let header = only(shown, ["FIELD", "DESIRED", "DISK", "ACTIVE", "CAUSE"]);
        table("  ", &header, &rows.iter().map(cells).collect::<Vec<_>>())
    }
}

fn only<T, const N: usize>(shown: [bool; N], columns: [T; N]) -> Vec<T> {
    columns.into_iter().zip(shown).filter_map(|(column, shown)| shown.then_some(column)).collect()
}

/// The layer that decides the disk state, not yet escaped.
pub(super) fn source(row: &Row) -> String {
    match (&row.source, &row.source_file) {
        (Some(flag), Some(file)) => format!("{flag} in {file}"),
        (Some(source), None) => source.clone(),
        (None, _) => "<unknown>".to_owned(),
    }
}

fn cause(row: &Row) -> String {
    match (row.cause, source(row)) {
        (Some(Cause::PendingRestart), source) => format!("pending restart ({source})"),
        (_, source) if source == "default" => "not set".to_owned(),
        (_, source) => source,
    }
}

fn exceptions(node: &NodeDiff) -> Vec<String> {
    let line = |excepted: &crate::drift::Excepted| {
        let Row { path, desired, disk, active, .. } = &excepted.row;
        let found =
            if active.is_unseen() || (active == desired && !disk.is_unseen()) { disk } else { active };
        let until = excepted.expires.map(|day| format!(", until {day}")).unwrap_or_default();
        format!("{path} is {found}, not {desired} ({}{until})", excepted.reason)
    };
    node.comparison.excepted.iter().map(line).collect()
}

fn unknown(word: &str, reasons: &[String], names: &[&str]) -> String {
    let mut text = format!("{} {}\n", format!("{word}:").yellow().bold(), some_names(names));
    text.extend(reasons.iter().map(|reason| format!("  {}\n", escape(reason))));
    if reasons.iter().any(|reason| reason.starts_with(KUBELET_SILENT)) {
        let node = if let [only] = names { escape(only) } else { "NODE".to_owned() };
        text += &format!("  To get at it without the kubelet: kubectl kubeletcfg runbook {node}\n");
    } else if reasons.iter().any(|reason| reason.starts_with("you may not") || reason.contains("was refused"))
    {
        text += "  To see what is missing, and how to grant it: kubectl kubeletcfg doctor\n";
    }
    text
}
