//! One value on one node, while a rollout is running.

use serde_json::json;

use super::support::{QUICK, says};
use crate::harness::Lab;

#[test]
fn a_value_is_set_beside_a_rollout_and_its_rollback_quarantines_nothing() {
    let lab = Lab::borrow(2);
    let [canary, urgent] = &lab.nodes[..] else { unreachable!() };
    let before = urgent.configz();
    let mut rollout = lab.open_trial(canary, "maxPods: 81", &format!("{urgent} --start-timeout 5m"));

    let set = "--set logging.verbosity=4 --set evictionHard[memory.available]=90Mi";
    lab.run(format!("apply {urgent} {set} {QUICK} --allow concurrent")).ended(0, "applied");
    let mut expected = before.clone();
    expected["logging"]["verbosity"] = json!(4);
    expected["evictionHard"]["memory.available"] = json!("90Mi");
    assert_eq!(urgent.configz(), expected);

    lab.end_trial(0);
    let ended = rollout.wait();
    ended.ended(1, "applied");
    says(&ended.json()["nodes"][1]["reason"], "that change was kept");
    assert_eq!(urgent.configz(), expected);

    lab.roll_back(urgent, "").ended(0, "restored");
    assert_eq!((urgent.configz(), lab.quarantine()), (before, vec![]));
}
