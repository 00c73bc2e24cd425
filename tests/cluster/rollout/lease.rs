//! One rollout at a time.

use super::{fingerprint, has_lease, outcomes};
use crate::harness::Lab;

const APPLY: &str = "apply -f reference.yaml --yes -o json";

#[test]
fn a_second_apply_is_refused_and_a_rollback_takes_the_lease() {
    let lab = Lab::borrow(3);
    let [canary, next, other] = &lab.nodes[..] else { unreachable!() };
    lab.write("reference.yaml", "maxPods: 50").write("other.yaml", "containerLogMaxFiles: 3");
    let earlier = lab.run(format!("apply -f other.yaml {other} --yes --soak 1s"));
    assert_eq!(earlier.code, 0, "{earlier}");
    let untouched = fingerprint(next);
    let verify = "--verify-command=until test -e go-on; do sleep 0.2; done";
    let mut running = lab.spawn([
        "apply",
        "-f",
        "reference.yaml",
        "--yes",
        "-o=json",
        "--soak=1s",
        "--start-timeout=3m",
        verify,
        &canary.name,
        &next.name,
    ]);
    running.until("running --verify-command");

    let rival = lab.run(format!("apply -f other.yaml {next} --yes --soak 1s"));
    assert!(rival.code == 1 && rival.stdout.contains("by admin is still at work"), "{rival}");

    let mut urgent = lab.spawn(format!("rollback {other} --yes --soak 1s"));
    running.until("no new node is started");
    lab.write("go-on", "");
    let (stopped, urgent) = (running.wait(), urgent.wait());
    assert_eq!(outcomes(&stopped), ["applied", "not_started"], "{stopped}");
    assert_eq!(urgent.code, 0, "{urgent}");
    assert_eq!(fingerprint(next), untouched);
    assert!(!has_lease(&lab));
}

#[test]
fn taking_over_from_a_dead_run_starts_with_the_node_that_it_left() {
    let lab = Lab::borrow(2);
    let [left, next] = &lab.nodes[..] else { unreachable!() };
    lab.write("reference.yaml", "maxPods: 50");
    lab.spawn(format!("{APPLY} {left} --soak 5s")).until("soaking").signal("KILL").wait();
    assert!(has_lease(&lab));

    let run = lab.run(format!("{APPLY} {next} --soak 1s"));

    assert_eq!((run.code, outcomes(&run)), (0, vec!["applied".to_owned()]), "{run}");
    let steps =
        ["took over the rollout's Lease", &format!("{left}: finding out"), &format!("{next}: staged")];
    let places = steps.map(|step| run.stderr.find(step).unwrap_or_else(|| panic!("no {step:?} in:\n{run}")));
    assert!(places.is_sorted(), "{run}");
    lab.delete_our_pods();
}
