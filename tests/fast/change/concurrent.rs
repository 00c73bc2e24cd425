//! `--allow concurrent`: one node is changed while a rollout holds the Lease.

use serde_json::{Value, json};

use crate::stand_in::{Lab, QUICK, says};

fn outcomes(report: &Value) -> Vec<&str> {
    report["nodes"].as_array().unwrap().iter().map(|node| node["outcome"].as_str().unwrap()).collect()
}

#[test]
#[ignore = "slow; .ci/run runs it"]
fn a_rollout_keeps_the_change_and_goes_on() {
    let lab = Lab::with_nodes(4);
    let [done, in_wave, waiting, last] = &lab.nodes[..] else { unreachable!() };
    let holds = format!("[ $KUBELETCFG_NODE != {in_wave} ] || while [ -e hold ]; do sleep 0.1; done");
    lab.write("hold", "").write("verify", holds).write("reference.yaml", "maxPods: 81");
    let mut rollout = lab.spawn(format!(
        "apply -f reference.yaml --all {QUICK} --start-timeout 5m --verify-command=sh<verify"
    ));
    rollout.until("Wave 2 of 4").until(&format!("{in_wave}: running --verify-command"));
    let set = |node, flags| lab.run(format!("apply {node} {QUICK} {flags}"));

    says(&set(waiting, "--set maxPods=95").ended(1, "refused")["reason"], "--allow concurrent");
    let refused = set(in_wave, "--set maxPods=95 --allow concurrent").ended(1, "refused");
    says(&refused["reason"], "in the current wave of apply");
    set(waiting, "--set maxPods=95 --allow concurrent").ended(0, "applied");

    // The suggested rollback must not take the Lease, and the restarts are not the rollout's failure.
    let changed =
        lab.run(format!("apply {done} --yes --soak 0s --set logging.verbosity=4 --allow concurrent"));
    let text = changed.to_string();
    let rollback = text.lines().find_map(|line| line.strip_prefix("To roll back, run: kubectl kubeletcfg "));
    lab.run(format!("{} {QUICK}", rollback.expect(&text))).ended(0, "restored");
    // The rollout's open trial does not block its value.
    set(last, "--set maxPods=81 --allow concurrent").ended(0, "applied");

    std::fs::remove_file(lab.home.path().join("hold")).unwrap();
    let report = rollout.wait().json();
    assert_eq!(outcomes(&report), ["applied", "applied", "refused", "unchanged"], "{report:#}");
    says(&report["nodes"][2]["reason"], "by admin changed the node, and that change was kept");
    assert_eq!((&waiting.configz()["maxPods"], lab.quarantine()), (&json!(95), vec![]));
    assert_eq!(lab.report("history --field maxPods -o json")["operations"].as_array().unwrap().len(), 3);
    says(&lab.report(format!("history {waiting} -o json")), r#""allowedGates":["concurrent"]"#);
}
