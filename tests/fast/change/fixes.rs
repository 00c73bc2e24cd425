//! Every suggested fix works: the cases for the stand-in lab, and a check that no suggestion lacks a test.

#[expect(dead_code, reason = "only a real node is repaired")]
#[path = "../../cluster/fixes/case.rs"]
mod case;
#[path = "../../cluster/fixes/cases.rs"]
mod cases;

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::json;

use crate::plugin::project;
use crate::stand_in::{Answer, Lab, Latch, Run};
use case::{Bench, Case, Step};
use cases::CASES;

/// The code that finds something in a node or in a change. `audit` tests its own fixes.
const FINDERS: &str = "drift kubelet/rules plan/gates plan/assessment.rs plan/goal.rs plan/installers.rs \
    plan/notes.rs plan/rollback.rs report/forecast.rs";
/// A command as data, or a flag or a program in the words of a message.
const SUGGESTS: &str = r#"Next::|Hint::on_node|"--(set|allow|write)"|"[^"]*(: --|with --|use --|: [a-z]+ (-|set|status)|run [a-z]+ctl |ctl patch )"#;

/// Suggestions that another test runs: the file, a part of the line, and the test. Those that only show
/// something, or whose finding stays on purpose, cannot be cases.
#[rustfmt::skip]
const TESTED_ELSEWHERE: &[(&str, &str, &str)] = &[
    ("drift/hazards/advice.rs", "\"services\"", "after_a_refusal"),
    ("drift/hazards/upgrade.rs", "Next::SetOnChosen", "each_suggested_command_removes_its_finding"),
    ("drift/for_version.rs", "Next::SetOnChosen", "each_suggested_command_removes_its_finding"),
    ("drift/for_version.rs", "Next::PrepareFor", "each_suggested_command_removes_its_finding"),
    ("plan/gates/mod.rs", "\"csr\"", "a_pending_certificate_request_is_named_with_its_approve_command"),
    ("plan/gates/mod.rs", "Next::Show", "after_a_question"),
    ("plan/gates/owner.rs", "Next::Export", "after_a_question"),
    ("plan/gates/history.rs", "Next::AgainWithOnly", "a_failed_value_is_quarantined_and_the_refusal_shows_how_to_apply_the_others"),
    ("plan/installers.rs", "Next::Export", "kubeadm_writes_a_file_that_is_in_sync_with_the_patch"),
];

/// Advice that is mostly an edit by hand, a flag without its value, or a program that no lab has.
const NOT_RUN: &[(&str, &str)] = &[
    ("drift/for_version.rs", "then run systemctl daemon-reload"),
    ("drift/drop_in.rs", "use --write=file"),
    ("plan/rollback.rs", "use --to-revision"),
    ("plan/gates/owner.rs", "pass it with --config"),
    ("plan/gates/owner.rs", "talosctl"),
    ("plan/gates/owner.rs", "apiclient"),
    ("plan/gates/owner.rs", "ausearch"),
    ("plan/gates/owner.rs", "systemctl status"),
];

impl Bench for Lab {
    fn node(&self) -> &str {
        &self.nodes[0].name
    }

    fn write(&self, name: &str, text: &str) {
        Lab::write(self, name, text);
    }

    fn write_on_node(&self, path: &str, text: &str) {
        self.nodes[0].write(path, text);
    }

    fn shell(&self, line: &str) -> Run {
        let home = self.home.path();
        let plugin = self.command("");
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", line]).current_dir(home).env_clear();
        shell.envs(plugin.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.env("PLUGIN", plugin.get_program());
        Run::of(shell.env("PATH", format!("{}/bin:/usr/bin:/bin", home.display())))
    }

    fn on_node(&self, script: &str) {
        self.nodes[0].sh(script);
        self.nodes[0].await_kubelet();
    }

    fn take(&self, step: Step) {
        let node = &self.nodes[0];
        match step {
            Step::Set(fields) => _ = node.set(fields),
            Step::Restart => _ = node.restart(),
            Step::Pods => {
                let containers = json!([{"name": "main", "resources": {"requests": {"cpu": "500m"}}}]);
                for url in ["a", "b"].map(|name| self.add_pod(node, name)) {
                    assert!(self.objects.patch(&url, &json!({"spec": {"containers": containers}})));
                }
            }
            Step::KillTrialElsewhere(fields) => {
                let confirm = Latch::default();
                let held = confirm.clone();
                self.door.intercept_exec(move |exec| {
                    if !exec.requests("confirm") {
                        return Answer::Pass;
                    }
                    held.hold();
                    Answer::Cut
                });
                let mut running = self.start_apply(&self.nodes[1], fields, "");
                confirm.await_arrival();
                running.signal("KILL").wait();
                self.door.remove_all();
                confirm.release();
                self.delete_our_pods();
            }
            _ => panic!("only a real node takes this step"),
        }
    }
}

fn run(is_chosen: impl Fn(&Case) -> bool) {
    let fault = |case: &Case| {
        let needs_another = case.plant.iter().any(|step| matches!(step, Step::KillTrialElsewhere(_)));
        let lab = Lab::with_nodes(1 + usize::from(needs_another));
        lab.write("bin/kubectl", "#!/bin/sh\n[ \"$1\" = kubeletcfg ] && shift && exec \"$PLUGIN\" \"$@\"\n");
        let kubectl = lab.home.path().join("bin/kubectl");
        std::fs::set_permissions(kubectl, PermissionsExt::from_mode(0o755)).unwrap();
        let result = case.run(&lab);
        println!("{}: {}", case.name, result.as_ref().map_or_else(String::as_str, |()| "ok"));
        result.err().map(|_| case.name)
    };
    let chosen = Vec::from_iter(CASES.iter().filter(|case| !case.needs_a_kubelet && is_chosen(case)));
    // A case mostly waits, so a few run at once.
    let faults: Vec<_> = std::thread::scope(|scope| {
        let batches = chosen.chunks(7).map(|cases| cases.iter().copied().filter_map(fault));
        let threads = Vec::from_iter(batches.map(|batch| scope.spawn(|| Vec::from_iter(batch))));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert!(!chosen.is_empty() && faults.is_empty(), "{}", faults.join(", "));
}

#[test]
fn a_few_suggested_fixes() {
    run(|case| case.is_sampled);
}

#[test]
#[ignore = "slow; .ci/run runs it"]
fn the_other_suggested_fixes() {
    let filter = std::env::var("FIXES").unwrap_or_default();
    run(|case| !case.is_sampled && filter.split(',').any(|words| case.name.contains(words)));
}

fn grep(directory: &str, args: &[&str]) -> String {
    Run::of(Command::new("grep").args(["-rHE", "--include=*.rs"]).args(args).current_dir(project(directory)))
        .stdout
}

#[test]
fn every_suggestion_has_a_test() {
    let finders = FINDERS.split_whitespace();
    let found = grep("src", &Vec::from_iter(["--exclude=*tests.rs", SUGGESTS].into_iter().chain(finders)));
    let lines = found.lines().filter_map(|line| line.split_once(':'));
    let lines = Vec::from_iter(lines.filter(|(_, code)| !code.trim_start().starts_with("//")));
    let of_cases = CASES.iter().flat_map(|case| case.sources).copied();
    let elsewhere = TESTED_ELSEWHERE.iter().map(|&(file, part, _)| (file, part));
    let mut untested = lines.clone();
    // One line each, so that a second use of a command needs a case of its own.
    for (file, part) in of_cases.chain(elsewhere).chain(NOT_RUN.iter().copied()) {
        let is_meant = |line: &(&str, &str)| line.0 == file && line.1.contains(part);
        let count = lines.iter().filter(|line| is_meant(line)).count();
        assert_eq!(count, 1, "{part:?} must be in exactly one suggestion of {file}");
        untested.retain(|line| !is_meant(line));
    }
    assert!(untested.is_empty(), "add a case to tests/cluster/fixes/cases.rs for each of {untested:#?}");
    let tests = grep("tests", &["^fn [a-z_]+\\(\\)", "fast", "cluster"]);
    for (.., test) in TESTED_ELSEWHERE {
        assert!(tests.contains(&format!("fn {test}()")), "there is no test {test}");
    }
}
