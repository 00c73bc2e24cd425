//! The tables of the reference that are written by hand have a row for everything that the code has.

use serde_json::Value;

use crate::plugin::{Run, Sandbox, project};

/// The schemas are generated from the code.
fn schema(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(project(&format!("docs/schemas/{name}.json"))).unwrap()).unwrap()
}

fn variants(schema: &Value) -> Vec<&str> {
    match schema["oneOf"].as_array() {
        Some(choices) => choices.iter().flat_map(variants).collect(),
        None => {
            let names = schema["enum"].as_array().into_iter().flatten().chain(schema.get("const"));
            names.map(|name| name.as_str().unwrap()).collect()
        }
    }
}

#[track_caller]
fn assert_rows(page: &str, mut names: Vec<&str>) {
    let text = std::fs::read_to_string(project(&format!("docs/{page}.md"))).unwrap();
    assert!(!names.is_empty());
    names.retain(|name| !text.lines().any(|row| row.starts_with('|') && row.contains(&format!("`{name}`"))));
    assert_eq!(names, [""; 0], "docs/{page}.md lacks these");
}

#[test]
fn every_safety_gate_check_outcome_and_status_has_a_row() {
    let types = &schema("reports")["$defs"];
    assert_rows("reference/safety-gates", variants(&types["Gate"]));
    assert_rows("reference/trials", variants(&types["CheckName"]));
    assert_rows("reference/output", variants(&types["Outcome"]));
    assert_rows("concepts/four-states", variants(&types["Status"]));
}

#[test]
fn every_setting_has_a_row() {
    let settings = schema("settings");
    let keys = settings["properties"].as_object().unwrap().keys();
    assert_rows("reference/references", keys.map(String::as_str).collect());
}

#[test]
fn every_metric_has_a_row() {
    let examples = project("docs/examples");
    for command in ["diff -f references", "audit"] {
        let line = format!("{command} --snapshot snapshot.json -o prometheus");
        let mut command = Sandbox::new().command(&Vec::from_iter(line.split(' ')));
        let run = Run::of(command.current_dir(&examples));
        let names = run.stdout.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
        assert_rows("reference/output", names.collect());
    }
}
