//! Reading real nodes.

mod access;
mod audit;
mod audit_memory;
mod audit_planted;
mod clients;
mod cron_job;
mod hazards;
mod layouts;
mod like;
mod pasted;
mod runtime;
mod states;
mod untidy;

use serde_json::Value;

use crate::harness::{Lab, Run};

/// What the lab's kubelets run with as they are lent.
const AS_LENT: &str = "maxPods: 110\ncgroupDriver: systemd\n";

/// Borrows nodes, and writes `r.yaml`.
fn lab_with(nodes: usize, reference: &str) -> Lab {
    let lab = Lab::borrow(nodes);
    lab.write("r.yaml", reference);
    lab
}

/// The nodes of a JSON diff against `r.yaml`, which must exit with `code`.
#[track_caller]
fn diff(lab: &Lab, more: &str, code: i32) -> Value {
    let run = lab.run(format!("diff -f r.yaml $NODES -o json {more}").trim().to_owned());
    assert_eq!(run.code, code, "{run}");
    run.json()["nodes"].take()
}

#[track_caller]
fn assert_says(run: &Run, code: i32, words: &str) {
    assert!(
        run.code == code && run.to_string().contains(words),
        "expected {words:?} and exit {code}:\n{run}"
    );
}

#[track_caller]
fn assert_unknown(node: &Value, words: &str) {
    assert!(node["status"] == "unknown" && node["reason"].as_str().unwrap().contains(words), "{node:#}");
}
