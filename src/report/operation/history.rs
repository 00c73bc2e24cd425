//! The cluster's operations, and a node's revisions.

use std::collections::BTreeMap;

use owo_colors::OwoColorize;

use super::node::checks;
use super::plan::{field_rows, fields};
use super::{ending_words, or_none, outcome_words, sentence, when};
use crate::record::change::{Author, Journal, Listed, Outcome, Revision};
use crate::report::fit::{fitted, table};
use crate::report::text::{escape, escape_lines, indented};

/// Who ran the operation, when and why, and the outcome on each node.
pub fn operation(Listed { record, entries }: &Listed, names: fn(&[String]) -> String) -> String {
    let Author { by, change_cause, commit, .. } = &record.author;
    let commit = commit.as_ref().map(|commit| format!(", from commit {commit}")).unwrap_or_default();
    let title = escape(&format!("{} {} by {by}, at {}{commit}", record.kind, record.id, when(record.at)));
    let mut text = format!("{}\n  Change-cause: {}\n", title.bold(), or_none(change_cause.as_deref()));
    for entry in entries {
        text +=
            &format!("  {} {}: {}\n", entry.nodes.len(), outcome_words(entry.outcome), names(&entry.nodes));
        text.extend(entry.reason.iter().map(|reason| format!("    {}\n", sentence(reason))));
        match &entry.fields {
            Some(fields) => text.extend(
                field_rows(fields)
                    .iter()
                    .map(|[path, from, to]| format!("    {}\n", escape(&format!("{path}: {from} -> {to}")))),
            ),
            None if matches!(entry.outcome, Some(Outcome::Refused | Outcome::NotStarted)) => {}
            None => text += "    The record does not list the fields of this change.\n",
        }
    }
    text
}

pub fn operations(operations: &[Listed]) -> String {
    let row = |Listed { record: operation, .. }: &Listed| {
        let mut counts = BTreeMap::<String, usize>::new();
        operation.nodes.values().for_each(|outcome| *counts.entry(outcome_words(*outcome)).or_default() += 1);
        let counts: Vec<_> = counts.iter().map(|(outcome, count)| format!("{count} {outcome}")).collect();
        let author = &operation.author;
        vec![
            escape(&operation.id),
            operation.kind.to_string(),
            when(operation.at),
            escape(&author.by),
            or_none(author.commit.as_deref()),
            counts.join("; "),
            or_none(author.change_cause.as_deref()),
        ]
    };
    let rows: Vec<_> = operations.iter().map(row).collect();
    table("", &["OPERATION", "KIND", "WHEN", "BY", "COMMIT", "NODES", "CHANGE-CAUSE"], &rows)
}

pub fn revisions(journal: &Journal, revisions: &[Revision]) -> String {
    let row = |revision: &Revision| {
        let author = revision.change.as_ref().map(|change| &change.author);
        vec![
            revision.number.to_string(),
            or_none(author.and_then(|author| author.change_cause.as_deref())),
            revision.change.as_ref().map_or("found".to_owned(), |change| change.kind.to_string()),
            or_none(author.map(|author| author.by.as_str())),
            when(revision.at),
            or_none(author.and_then(|author| author.commit.as_deref())),
            result(journal, revision),
        ]
    };
    let rows: Vec<_> = revisions.iter().map(row).collect();
    table("", &["REVISION", "CHANGE-CAUSE", "KIND", "BY", "WHEN", "COMMIT", "RESULT"], &rows)
}

/// `file` is the content of the revision's configuration file with secrets masked, or why it is missing.
pub fn revision(journal: &Journal, revision: &Revision, file: Result<&str, &str>) -> String {
    let mut facts = vec![
        ("Revision:", revision.number.to_string()),
        ("Result:", result(journal, revision)),
        ("When:", when(revision.at)),
        ("Kubelet:", revision.surroundings.kubelet_version.clone()),
    ];
    for file in &revision.files {
        facts.extend([("File:", file.path.clone()), ("SHA-256:", file.sha256.to_string())]);
    }
    let mut details = String::new();
    if let Some(change) = &revision.change {
        let allowed = (!change.allowed_gates.is_empty()).then(|| change.allowed_gates.join(", "));
        facts.extend([
            ("Operation:", format!("{} {}", change.kind, change.terms.operation)),
            ("By:", change.author.by.clone()),
            ("Change-cause:", or_none(change.author.change_cause.as_deref())),
            ("Commit:", or_none(change.author.commit.as_deref())),
            ("Allowed safety gates:", or_none(allowed.as_deref())),
        ]);
        facts.extend(
            change.terms.checkpoints.iter().map(|checkpoint| ("Checkpoint reset:", checkpoint.clone())),
        );
        details += &fields(&change.fields);
        if let Some(ending) = &change.ending {
            details += &format!("  {}\n", sentence(&ending.reason));
            for (title, results) in
                [("Checks of the change", &ending.apply), ("Checks of the restore", &ending.rollback)]
            {
                details.extend(
                    results
                        .iter()
                        .map(|it| format!("  {title}:\n{}", indented("    ", &checks(it).join("\n")))),
                );
            }
            details.extend(ending.lost_pods.iter().map(|pod| format!("  Lost Pod: {}\n", escape(pod))));
            details.extend(ending.kubelet_log.iter().map(|line| format!("  kubelet: {}\n", escape(line))));
        }
    }
    let rows: Vec<_> = facts.iter().map(|(name, value)| vec![(*name).to_owned(), escape(value)]).collect();
    let file = match file {
        Ok(text) => format!("Content:\n{}", indented("  ", &escape_lines(text))),
        Err(reason) => format!("Content: {reason}\n"),
    };
    fitted(&(table("", &[], &rows) + &details)) + &file
}

fn result(journal: &Journal, revision: &Revision) -> String {
    let result = match &revision.change {
        Some(change) => ending_words(change.outcome(), change.ending.as_ref().is_some_and(|it| it.is_manual)),
        None if revision.verified => "verified".to_owned(),
        None => "not verified".to_owned(),
    };
    let is_good = journal.last_known_good().is_some_and(|good| good.number == revision.number);
    if is_good { format!("{result} (last-known-good)") } else { result }
}
