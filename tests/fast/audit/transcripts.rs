//! What `audit` prints.

use super::{Fleet, Node, TUNED};
use crate::plugin::{Run, Sandbox, project};

fn troubled() -> Fleet {
    let large = |number: u8| {
        Node::new(&format!("worker-{number}"), "large").runs("kubeReserved: {cpu: 100m, memory: 512Mi}")
    };
    let small =
        |number: u8| Node::new(&format!("worker-{number}"), "small").size(8).runs("maxPods: 60").runs(TUNED);
    let open = small(4).runs("{readOnlyPort: 10255, registryBurst: 20}");
    Fleet::of([large(1).uses(700, 90), large(2).uses(1300, 90), large(3), open, small(5), small(6)])
}

fn on_a_terminal(fleet: &Fleet, args: &str) -> String {
    let mut command =
        fleet.sandbox.command(&Vec::from_iter(args.split(' ').chain(["--snapshot", "fleet.json"])));
    Run::of(command.env("COLUMNS", "100")).to_string()
}

#[test]
fn each_output_form() {
    let fleet = troubled();
    for form in ["wide", "markdown", "reference"] {
        insta::assert_snapshot!(form, on_a_terminal(&fleet, &format!("audit -o {form}")));
    }
    for form in ["yaml", "prometheus"] {
        insta::assert_snapshot!(form, on_a_terminal(&fleet, &format!("audit worker-2 -o {form}")));
    }
    insta::assert_snapshot!("text", on_a_terminal(&fleet, "audit"));
}

#[test]
fn a_default_fleet_fits_on_one_screen_and_one_plain_reference_tunes_it() {
    let mut fleet = Fleet::of(
        (1..=12).map(|number| Node::new(&format!("worker-{number}"), "web").uses(300 + number, 50)),
    );
    insta::assert_snapshot!("default", on_a_terminal(&fleet, "audit"));
    insta::assert_snapshot!("plain_reference", on_a_terminal(&fleet, "audit -o reference"));
    fleet.apply_reference("");
    insta::assert_snapshot!("tuned", on_a_terminal(&fleet, "audit"));
}

#[test]
fn a_snapshot_of_an_earlier_release_has_no_verdict_on_memory() {
    let snapshot = project("tests/fixtures/released/fd11376/snapshot.json");
    let report =
        Sandbox::new().run(&["audit", "-o", "json", "--snapshot", snapshot.to_str().unwrap()]).json();
    let memory = &report["nodes"][0]["memory"];
    assert!(memory["verdict"] == "unknown" && memory["neededBytes"].is_null(), "{report:#}");
    assert!(report["notChecked"].to_string().contains("anonymous memory"), "{report:#}");
}

#[test]
fn text_from_a_node_stays_text() {
    let odd = |name: &str| Node::tuned(name, "web");
    let fleet =
        Fleet::of([odd("a"), odd("b"), odd("c").runs(r#"clusterDomain: "x\e[2J\nreadOnlyPort: 1|`""#)]);
    for form in ["wide", "markdown", "reference"] {
        let run = fleet.run(&format!("audit -o {form}"));
        let text = run.stdout + &run.stderr;
        assert!(
            text.contains("clusterDomain") && !text.contains('\x1b') && !text.contains("\nreadOnlyPort"),
            "{text}"
        );
    }
}
