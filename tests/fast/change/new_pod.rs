//! A new Pod that does not start for a reason of ours says nothing against the values.

use serde_json::json;

use crate::stand_in::{Answer, Lab, Response, says};

#[test]
fn a_refusal_of_the_second_pod_is_unknown_and_quarantines_nothing() {
    let lab = Lab::with_nodes(1);
    let node = lab.nodes[0].clone();
    lab.door.intercept(move |request| {
        match request.method == "POST" && request.path.ends_with("/pods") && node.starts() == 2 {
            true => Answer::Instead(Response::status(403, "exceeded quota: pods")),
            false => Answer::Pass,
        }
    });
    let report = lab.apply_to(&lab.nodes[0], "maxPods: 50", "--start-timeout 8s").ended(3, "rolled_back");
    says(&report["reason"], "the new-pod check did not pass in time");
    says(&report["reason"], "exceeded quota");
    assert_eq!(lab.quarantine(), [json!(null); 0]);
}

#[test]
fn autoscalers_are_held_off_for_the_trial_unless_somebody_has_said_otherwise() {
    let lab = Lab::with_nodes(1);
    let node = &lab.nodes[0];
    let holds = ["karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/scale-down-disabled"];
    lab.objects.patch(&node.url(), &json!({"metadata": {"annotations": {holds[1]: "false"}}}));
    let values = || holds.map(|key| lab.objects.get(&node.url())["metadata"]["annotations"][key].take());
    let mut running = lab.open_trial(node, "maxPods: 50", "");
    assert_eq!(values(), ["true", "false"]);
    lab.end_trial(0);
    running.wait().ended(0, "applied");
    assert_eq!(values(), [json!(null), json!("false")]);
}
