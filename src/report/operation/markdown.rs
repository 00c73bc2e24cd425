//! A dry run as Markdown. Text from a node or a file is formatted as code, so that it cannot act as markup.

use anstream::adapter::strip_str;

use super::{View, fleet, plan};
use crate::plan::Reviewed;
use crate::record::change::Outcome;
use crate::report::fit::fitted;
use crate::report::text::{code, code_row, count, some_names};
use crate::rollout::RunResult;

/// GitHub rejects a comment of more than 65,536 characters.
const MAX_LENGTH: usize = 60_000;

pub fn markdown(heading: &str, account: &RunResult, view: View<'_>) -> String {
    let planned = account.reports.iter().filter(|report| report.outcome() == Outcome::Planned);
    let plans: Vec<_> = planned.filter_map(|report| report.plan.as_deref()).collect();
    let outcomes = table(&fleet::CLOSING_HEADER, fleet::closing_rows(&account.reports, view));
    let pace = fleet::pace(&plans, &account.waves, view).map(|pace| pace + "\n").unwrap_or_default();
    let mut parts = vec![outcomes, block("text", &fitted(&(pace + &plan::remarks("", &plans, view))))];
    for group in plan::groups(plans.into_iter()) {
        let diff_note = plan::whose_diff(&group).map(|line| format!("# {line}\n")).unwrap_or_default();
        parts.push(format!(
            "#### {}\n\n{}{}{}",
            code(&plan::title(&group)),
            table(&["FIELD", "FROM", "TO"], plan::field_rows(&group[0].fields)),
            block("diff", &(diff_note + &plan::files(group[0], view))),
            block("text", &fitted(&plan::effects(&group, view)))
        ));
    }
    for refusal in fleet::refusals(&account.reports, view) {
        parts.push(format!("#### Refused\n\n{}", block("text", &fitted(&refusal))));
    }
    let mut text = format!("### Kubelet configuration plan\n\n{}\n\n", code(heading));
    let is_in_plan_file =
        |name| view.policy.review.as_ref().and_then(|it| it.get(name)).is_some_and(Reviewed::is_a_change);
    let held_back =
        account.reports.iter().filter(|it| !matches!(it.outcome(), Outcome::Planned | Outcome::Unchanged));
    let held_back: Vec<_> = held_back.map(|it| &it.node.name).filter(|name| is_in_plan_file(*name)).collect();
    if !held_back.is_empty() {
        text += &format!(
            "**These nodes are blocked now, but stay in the plan:** {}. They are changed if the cause is gone when the plan is applied.\n\n",
            code(&some_names(&held_back))
        );
    }
    let mut left_out = 0;
    for part in parts {
        match text.len() + part.len() > MAX_LENGTH {
            true => left_out += 1,
            false => text += &part,
        }
    }
    if left_out > 0 {
        text += &format!(
            "**{} did not fit here.** Use `-o wide` to see the whole plan.\n",
            count(left_out, "more section")
        );
    }
    text
}

fn table(header: &[&str], rows: Vec<impl IntoIterator<Item = String>>) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let rows: String = rows.into_iter().map(code_row).collect();
    format!("| {} |\n|{}\n{rows}\n", header.join(" | "), "---|".repeat(header.len()))
}

/// A code block whose fence is longer than any run of backticks in `text`.
fn block(language: &str, text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    if text.is_empty() { String::new() } else { format!("{fence}{language}\n{}{fence}\n\n", strip_str(text)) }
}

#[test]
fn text_cannot_end_its_block() {
    assert_eq!(block("diff", " ```\n+@team\n"), "````diff\n ```\n+@team\n````\n\n");
    assert_eq!(block("text", "\u{1b}[31mred\u{1b}[0m\n"), "```text\nred\n```\n\n");
}
