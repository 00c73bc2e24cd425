//! Every suggested fix works: the cases that need a real kubelet.
//!
//! CI runs a few. This runs all of them, or those whose name holds `FIXES`:
//!
//! ```sh
//! cargo test --test cluster fixes -- --ignored --nocapture
//! ```

#[expect(dead_code, reason = "the fast suite reads the sources, and takes the other steps")]
mod case;
mod cases;

use std::sync::Mutex;

use crate::harness::{Lab, Run, eventually};
use case::{Bench, Case, Step};
use cases::CASES;

const SAVED: &str = "etc/default/kubelet var/lib/kubelet/config.yaml";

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
        Run::of(&mut Lab::shell(self, line))
    }

    fn on_node(&self, script: &str) {
        let node = &self.nodes[0];
        node.sh(script);
        eventually(&format!("the kubelet of {node} to be Ready"), || {
            let conditions = node.object()["status"]["conditions"].take();
            let is_ready = |it: &serde_json::Value| it["type"] == "Ready" && it["status"] == "True";
            node.answers() && conditions.as_array().unwrap().iter().any(is_ready)
        });
    }

    fn take(&self, step: Step) {
        let node = &self.nodes[0];
        match step {
            Step::Set(fields) => node.set(fields),
            Step::Restart => node.restart(),
            Step::Reboot => node.power_cycle().await_kubelet().restart(),
            _ => panic!("only the stand-in lab takes this step"),
        };
    }
}

fn run(nodes: usize, is_chosen: impl Fn(&Case) -> bool) {
    let chosen = Vec::from_iter(CASES.iter().filter(|case| case.needs_a_kubelet && is_chosen(case)));
    assert!(!chosen.is_empty());
    let waiting = Mutex::new(chosen.iter());
    let next = || waiting.lock().unwrap().next();
    let faults = Mutex::new(Vec::new());
    let work = || {
        let lab = Lab::borrow(1);
        let node = lab.nodes[0].await_lease();
        node.sh(&format!("mkdir -p /etc/systemd/system/kubelet.service.d; tar -C / -cf /saved.tar {SAVED}"));
        let mut repair = None;
        while let Some(case) = next() {
            if let Some(repair) = repair.replace(case.repair) {
                node.sh(&format!(
                    "systemctl stop kubelet\n{repair}\ntar -C / -xf /saved.tar; rm -f /var/lib/kubelet/*_manager_state"
                ));
                node.restart();
            }
            let result = case.run(&lab);
            println!("{}: {}", case.name, result.as_ref().map_or_else(String::as_str, |()| "ok"));
            faults.lock().unwrap().extend(result.err().map(|_| case.name));
        }
    };
    std::thread::scope(|scope| (0..nodes.min(chosen.len())).for_each(|_| drop(scope.spawn(work))));
    assert_eq!(faults.into_inner().unwrap(), [""; 0]);
}

#[test]
fn a_few_suggested_fixes() {
    run(1, |case| case.is_sampled);
}

#[test]
#[ignore = "takes several minutes"]
fn every_suggested_fix() {
    let filter = std::env::var("FIXES").unwrap_or_default();
    run(2, |case| filter.split(',').any(|words| case.name.contains(words)));
}
