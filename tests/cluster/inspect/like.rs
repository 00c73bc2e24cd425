//! `diff --like SNAPSHOT` tells what a node's replacement runs differently.

use serde_json::json;

use crate::harness::{CLASS_LABEL, Lab};

#[test]
fn a_replacement_is_compared_with_what_its_class_ran() {
    let lab = Lab::borrow(2);
    let [old, new] = &lab.nodes[..] else { unreachable!() };
    let like = |more: String| lab.run(format!("diff --like then.json --class-label {CLASS_LABEL} {more}"));
    lab.write("then.json", lab.run(format!("snapshot {old} --no-workloads")).stdout);
    let unchanged = like("$NODES".to_owned());
    assert_eq!(unchanged.code, 0, "{unchanged}");

    new.write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--max-pods=40");
    new.set("providerID: lab://new").restart().set("podPidsLimit: 999");
    let run = like(format!("{new} -o json"));
    let rows = run.json()["nodes"][0]["fields"].take();
    let rows = rows.as_array().unwrap().iter().map(|it| json!([it["path"], it["desired"], it["cause"]]));
    let expected = json!([["maxPods", 110, "flag"], ["podPidsLimit", -1, "pending_restart"]]);
    assert_eq!((run.code, rows.collect()), (1, expected), "{run}");
    assert!(run.stdout.contains("the kubelet has new flags: --max-pods"), "{run}");
    assert_eq!(like("$NODES --active-only -o name".to_owned()).stdout, format!("node/{new}\n"));
}
