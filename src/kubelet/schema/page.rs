//! Generates docs/reference/fields.md from the table.

use super::Risk::*;
use super::{Field, Risk, leaves};

const INTRODUCTION: &str = "\
# The kubelet's fields

<!-- Generated. After changing table.rs or descriptions.txt in src/kubelet/schema/, run: UPDATE_DOCS=1 cargo test --lib schema::page -->

This page lists every field of `KubeletConfiguration` on Linux. A flag overrides its field. The risk is the worst that
a change to a valid value can do:

| Risk | A change |
|---|---|
";
const LEGEND: &str = "
*Per node* marks a value that identifies a node. The plugin manages such a value only if the reference sets it.
The safety gate `identity` blocks a change to a value that is *per node* or *machine-specific*.
A default marked † also replaces an explicit `0`, `0s` or `\"\"` in a file.

| Field | Type | Default | Flag | Since | Risk | What it does |
|---|---|---|---|---|---|---|
";

fn row(field: &Field) -> String {
    let default = field
        .default_text()
        .map(|text| format!("`{}`{}", text.replace('"', ""), if field.replaces_zero() { " †" } else { "" }));
    let note = field.default_note().map(|note| format!(" ({note})"));
    let (risk, _) = field.risk.words();
    let cells = [
        format!("`{}`", field.name),
        field.type_name(),
        default.unwrap_or_default() + &note.unwrap_or_default(),
        field.flag.map(|flag| format!("`--{flag}`")).unwrap_or_default(),
        if field.since > super::Version::OLDEST { field.since.to_string() } else { String::new() },
        format!(
            "{risk}{}",
            if field.per_node {
                ", per node"
            } else if field.fits_one_machine {
                ", machine-specific"
            } else {
                ""
            }
        ),
        field.description().to_owned(),
    ];
    format!("| {} |\n", cells.join(" | "))
}

#[test]
fn the_page_is_current() {
    let mut fields: Vec<_> = leaves().collect();
    fields.sort_by_key(|field| field.name.to_lowercase());
    let risks = [Inert, Safe, Load, Access, Deletion, Host, NewPods, RunningPods, Channel, Migration];
    let risks = risks.map(Risk::words).map(|(name, effect)| format!("| {name} | {effect} |\n"));
    let page =
        INTRODUCTION.to_owned() + &risks.concat() + LEGEND + &fields.into_iter().map(row).collect::<String>();
    crate::generated::assert_current("reference/fields.md", &page);
}
