//! Changing a node from a machine with a proxy, short-lived credentials or another time.

use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::support::{MARKER, QUICK};
use crate::harness::{Lab, Run, Running, eventually};

#[test]
fn a_trial_goes_through_a_proxy_and_outlasts_its_credentials() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    lab.unrestricted_user("operator");
    // The token is good for as long as its Secret exists.
    let log_in = |secret: &str| {
        lab.kubectl(format!("create secret generic {secret}"));
        let token = lab.kubectl(format!(
            "create token operator --bound-object-kind Secret --bound-object-name {secret}"
        ));
        let status = json!({"token": token.trim()});
        let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
        lab.write("credential", credential.to_string()).write("token", token);
    };
    log_in("first");
    lab.amend_kubeconfig(|config| {
        let cluster = &mut config["clusters"][0]["cluster"];
        cluster["proxy-url"] = json!(format!("http://{}", lab.door.address));
        config["users"][0]["user"] = json!({"exec": {
            "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never",
            "command": "sh", "args": ["-c", "echo >>runs; tee fetched <credential"],
        }});
    });
    let mut trial = lab.open_trial(node, "maxPods: 71", "--start-timeout 5m");

    log_in("second");
    lab.kubectl("delete secret first");
    let read = |name: &str| std::fs::read(lab.home.path().join(name)).unwrap();
    eventually("the new token to be fetched", || read("fetched") == read("credential"));

    lab.end_trial(0);
    assert_eq!(trial.wait().ended(0, "applied")["recordError"], json!(null));
    assert_eq!((read("runs").len(), lab.door.direct_connections()), (2, 0));
    let kubectl_works = || Run::of(&mut lab.users_kubectl(format!("get node {node}"))).code == 0;
    assert!(kubectl_works() && lab.door.direct_connections() == 0);

    // The same with a token file that rotates.
    lab.amend_kubeconfig(|config| config["users"][0]["user"] = json!({"tokenFile": "token"}));
    let mut stale = lab.kubeconfig();
    stale["users"][0]["user"]["tokenFile"] = json!("old-token");
    lab.write("stale", stale.to_string()).write("old-token", read("token"));
    let mut trial = lab.open_trial(node, "maxPods: 73", "--start-timeout 5m");
    let old_token_works = || Run::of(&mut lab.users_kubectl("auth whoami --kubeconfig stale")).code == 0;
    assert!(old_token_works());
    log_in("third");
    lab.kubectl("delete secret second");
    eventually("the old token to be refused", || !old_token_works());
    assert!(kubectl_works());
    lab.end_trial(0);
    assert_eq!(trial.wait().ended(0, "applied")["recordError"], json!(null));
}

/// Every process of the lab has the machine's clock, so it is the plugin's that is set off.
fn run_with_clock_off(lab: &Lab, minutes: i64, args: &str) -> Run {
    let library = Run::of(Command::new("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]));
    let mut command = lab.command(format!("{args} {QUICK}"));
    command.env("LD_PRELOAD", library.stdout.trim()).env("FAKETIME", format!("{minutes:+}m"));
    command.env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    Running::start(command).wait()
}

#[test]
fn a_node_whose_clock_is_minutes_from_ours_is_judged_on_its_own() {
    let lab = Lab::borrow(1);
    let node = lab.nodes[0].refuse_marker();
    lab.write("good.yaml", "maxPods: 72").write("fatal.yaml", MARKER);

    run_with_clock_off(&lab, 20, &format!("apply -f good.yaml {node}")).ended(0, "applied");
    let history = lab.report(format!("history {node} -o json"));
    let recorded: Timestamp = history["revisions"][1]["at"].as_str().unwrap().parse().unwrap();
    assert!(recorded.duration_since(Timestamp::now()) > SignedDuration::from_mins(10), "{history:#}");

    // Any further back, and the lab's certificates would not be valid yet.
    run_with_clock_off(&lab, -4, &format!("rollback {node}")).ended(0, "restored");
    run_with_clock_off(&lab, -4, &format!("apply -f fatal.yaml {node}")).ended(3, "rolled_back");
    assert_eq!(lab.report("status $NODES -o json")["nodes"][0]["lastChange"]["outcome"], "rolled_back");
    assert_eq!(node.configz()["maxPods"], 110);
}
