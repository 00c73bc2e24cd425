//! Changes each input of a start under a running kubelet, asks the plugin, and then restarts for real.
//!
//! CI runs a few cases. This runs all of them, or those whose name holds `SWEEP`:
//!
//! ```sh
//! cargo test --test cluster sweep -- --ignored --nocapture
//! ```

pub mod cases;
mod installers;
mod node;
mod rescue;

use std::sync::Mutex;

use serde_json::Value;

use crate::harness::Lab;
use cases::{CASES, Case};

/// Stands for any secret in the environment.
const SECRET: &str = "s3cr3t";

/// What the plugin said of a case, and what the restart then did.
#[derive(Debug)]
struct Finding {
    is_refused: bool,
    /// Whether `diff` names a fatal or a pending hazard, or could not read the node.
    is_named: bool,
    is_called_fatal: bool,
    is_lost: bool,
    output: String,
}

impl Finding {
    fn fault(&self, case: &Case) -> Option<&'static str> {
        let faults = [
            (self.is_lost && !self.is_refused, "the node was lost, and the dry run passed"),
            (self.is_lost && !self.is_named, "the node was lost, and diff named no hazard"),
            (!self.is_lost && self.is_called_fatal, "the node survived a fatal hazard"),
            (case.is_everyday && (self.is_refused || self.is_named), "an everyday change did not pass"),
            (case.is_everyday && self.is_lost, "an everyday change lost the node"),
            (self.output.contains(SECRET), "a value of the environment was printed"),
            (!self.output.contains(case.words), "the plugin did not name the cause"),
        ];
        faults.into_iter().find_map(|(is_so, fault)| is_so.then_some(fault))
    }
}

fn is_lost_by_a_restart(lab: &Lab, case: &Case) -> bool {
    // A kubelet that runs and starts no Pod is lost too: no `rollback` could get in.
    let starts_pods = || lab.run("snapshot $NODES --no-workloads --pod-timeout 30s").code == 0;
    !lab.nodes[0].survives_a_restart() || !case.is_everyday && !starts_pods()
}

fn try_case(lab: &Lab, case: &Case) -> Finding {
    let node = &lab.nodes[0];
    node.set_up(case).damage(case);
    let asked = ["restart $NODES --dry-run=server", "diff -f reference.yaml $NODES"];
    let [dry_run, diff] =
        asked.map(|it| lab.spawn(format!("{it} --pod-timeout 30s -o json"))).map(|mut it| it.wait());
    let found = diff.json()["nodes"][0].take();
    let hazards = found["hazards"].as_array().cloned().unwrap_or_default();
    let has = |key: &str| hazards.iter().any(|hazard: &Value| hazard[key] == true);
    let is_refused = dry_run.json()["nodes"][0]["outcome"] != "planned";
    let is_lost = is_lost_by_a_restart(lab, case);
    node.repair(case);
    let is_named = has("fatal") || has("pending") || found["hazards"].is_null();
    Finding {
        is_refused,
        is_named,
        is_called_fatal: has("fatal"),
        is_lost,
        output: format!("{dry_run}{diff}"),
    }
}

/// Spreads the chosen cases over this many nodes.
fn for_each_case<T: Send>(
    nodes: usize,
    is_chosen: impl Fn(&Case) -> bool,
    try_case: impl Fn(&Lab, &Case) -> T + Sync,
) -> Vec<(&'static Case, T)> {
    let chosen: Vec<_> = CASES.iter().filter(|case| is_chosen(case)).collect();
    assert!(!chosen.is_empty());
    let (waiting, findings) = (Mutex::new(chosen.iter()), Mutex::new(Vec::new()));
    let next = || waiting.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..nodes.min(chosen.len()) {
            scope.spawn(|| {
                let lab = Lab::borrow(1);
                lab.write("reference.yaml", "maxPods: 110").nodes[0].prepare_for_damage();
                while let Some(&case) = next() {
                    let finding = try_case(&lab, case);
                    findings.lock().unwrap().push((case, finding));
                }
                lab.nodes[0].restart();
            });
        }
    });
    findings.into_inner().unwrap()
}

fn is_requested(case: &Case) -> bool {
    std::env::var("SWEEP").unwrap_or_default().split(',').any(|words| case.name.contains(words))
}

fn sweep(nodes: usize, is_chosen: impl Fn(&Case) -> bool) {
    let findings = for_each_case(nodes, is_chosen, |lab, case| {
        let finding = try_case(lab, case);
        let said = if finding.is_refused { "refused" } else { "passed" };
        let did = if finding.is_lost { "lost" } else { "survived" };
        println!("{said:8}{did:9}{}: {}", case.name, finding.fault(case).unwrap_or("ok"));
        finding
    });
    let lost = findings.iter().filter(|(_, finding)| finding.is_lost).count();
    println!("{} cases, of which {lost} lose the node", findings.len());
    let faults = findings
        .iter()
        .filter_map(|(case, it)| Some(format!("{}: {}\n{}", case.name, it.fault(case)?, it.output)));
    let faults: Vec<_> = faults.collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_few_inputs_of_a_start() {
    sweep(1, |case| case.is_in_ci);
}

#[test]
#[ignore = "takes about ten minutes"]
fn every_input_of_a_start() {
    sweep(3, is_requested);
}

#[test]
fn no_key_and_no_value_of_the_environment_is_stored_and_reading_writes_nothing() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    node.sh(&format!(
        "echo A={SECRET} >>/etc/default/kubelet; systemctl set-environment B={SECRET}; touch /etc/kubernetes/kubelet.conf /now"
    ));
    let snapshot = lab.run("snapshot $NODES --no-workloads");
    let show = lab.run(format!("show {node}"));
    assert!(
        show.stdout.contains("the value of A would") && show.stdout.contains("the value of B would"),
        "{show}"
    );
    let key = node.sh("sed -n 's/.*client-key-data: //p' /etc/kubernetes/kubelet.conf");
    for output in [snapshot.to_string(), show.to_string()] {
        assert!([SECRET, "PRIVATE KEY", &key[100..140]].iter().all(|it| !output.contains(it)), "{output}");
    }
    assert_eq!(node.sh("find /etc /usr /var/lib/kubelet/pki -xdev -cnewer /now"), "");
}
