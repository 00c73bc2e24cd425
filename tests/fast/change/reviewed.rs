//! `apply --plan`: only what was reviewed, only where it still holds, and through every gate.

use serde_json::{Value, json};

use crate::stand_in::{CLASS_LABEL, Lab, MARKER, Node, QUICK, Run, says};

const HEADER: &str = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";

/// Leaves the plan in `plan.json`, and no references.
fn plan(lab: &Lab, reference: &str, flags: &str) -> Value {
    lab.write("refs/kubeletcfg.yaml", format!("classLabel: {CLASS_LABEL}"))
        .write("refs/worker.yaml", reference);
    keep_plan(lab, &format!("-f refs {flags}"))
}

fn keep_plan(lab: &Lab, flags: &str) -> Value {
    let run = lab.run(format!("apply --all --dry-run=server --soak 0s -o json {flags}"));
    let _ = std::fs::remove_dir_all(lab.home.path().join("refs"));
    lab.write("plan.json", &run.stdout);
    run.json()
}

fn carry_out(lab: &Lab, flags: &str) -> Run {
    lab.run(format!("apply --plan plan.json {QUICK} {flags}"))
}

fn outcomes(run: &Run) -> Vec<Value> {
    run.json()["nodes"].as_array().unwrap().iter().map(|node| node["outcome"].clone()).collect()
}

#[test]
#[ignore = "slow; .ci/run runs it"]
fn a_node_that_is_no_longer_as_planned_is_refused_and_one_that_is_done_is_unchanged() {
    let lab = Lab::with_nodes(5);
    let [same, edited, flagged, drifted, _] = &lab.nodes[..] else { unreachable!() };
    drifted.set("maxPods: 50").restart();
    let mut planned = plan(&lab, "maxPods: 50", "--change-cause=smaller");
    planned["nodes"][4]["name"] = json!("node-gone");
    lab.write("plan.json", planned.to_string());
    edited.write(Node::CONFIG, edited.config() + "# a remark\n");
    flagged.write(Node::FLAGS, "KUBELET_EXTRA_ARGS=--v=4\n").restart();
    drifted.set("maxPods: 70").restart();

    let comment = lab.run("apply --plan plan.json --dry-run --soak 0s -o markdown");
    assert!(
        comment.stdout.contains("are blocked now, but stay in the plan:** `node-2, node-3`"),
        "{comment}"
    );
    let run = carry_out(&lab, "");
    assert_eq!(outcomes(&run), ["applied", "refused", "refused", "refused", "refused"], "{run}");
    let reasons = ["has been edited", "flags have changed", "needed no change", "no longer in the cluster"];
    (1..).zip(reasons).for_each(|(index, reason)| says(&run.json()["nodes"][index]["reason"], reason));
    assert_eq!(
        Vec::from_iter(lab.nodes.iter().map(|it| it.configz()["maxPods"].clone())),
        [50, 110, 110, 70, 110]
    );
    assert_eq!(lab.report("history -o json")["operations"][0]["changeCause"], "smaller");
    carry_out(&lab, &same.name).ended(0, "unchanged");
    assert!(carry_out(&lab, "node-5").stderr.contains("the plan does not include node node-5"));
}

#[test]
#[ignore = "slow; .ci/run runs it"]
fn every_way_of_writing_gives_the_bytes_that_were_planned() {
    let lab = Lab::with_nodes(1);
    let node = &lab.nodes[0];
    node.write("/etc/kubelet.d/10-site.conf", HEADER);
    node.write(
        Node::FLAGS,
        "KUBELET_EXTRA_ARGS=--config-dir=/etc/kubelet.d --pod-max-pids=900 --registry-qps=7\n",
    )
    .restart();
    let nested = "logging: {verbosity: 2}\nkubeReserved: {memory: 64Mi}\nmaxPods: null\ncpuCFSQuota: false";
    let karpenter =
        "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nspec: {kubelet: {kubeReserved: {cpu: 20m}}}";
    let whole = |node: &Node| format!("# Reviewed.\n{}", node.config().replace("64Mi", "32Mi"));
    let cases: [(&dyn Fn() -> Value, &str); 6] = [
        (&|| plan(&lab, nested, ""), "/cpuCFSQuota"),
        (&|| plan(&lab, karpenter, ""), "/kubeReserved/cpu"),
        (
            &|| plan(&lab, "podPidsLimit: 800\nmaxPods: 9", "--write=auto --field podPidsLimit"),
            "/podPidsLimit",
        ),
        (&|| keep_plan(&lab, "--migrate-flags"), ""),
        (&|| plan(&lab, &whole(node), "--match bytes"), "/kubeReserved/memory"),
        (&|| plan(&lab, "maxPods: 40", "--write=drop-in"), "/maxPods"),
    ];
    for (make_plan, changed) in cases {
        let (planned, before) = (make_plan(), node.configz());
        let files = &planned["nodes"][0]["plan"]["files"];
        assert_eq!(carry_out(&lab, "").ended(0, "applied")["plan"]["files"], *files);
        assert_eq!(
            node.configz().pointer(changed) == before.pointer(changed),
            changed.is_empty(),
            "{changed}"
        );
    }
    assert_eq!(node.configz()["kubeReserved"], json!({"cpu": "20m", "memory": "32Mi"}));
}

#[test]
#[ignore = "slow; .ci/run runs it"]
fn a_plan_is_for_one_cluster_and_lifts_no_gate() {
    let lab = Lab::with_nodes(2);
    let mut planned = plan(&lab, "healthzPort: 10999", "--allow channel-risk");
    carry_out(&lab, "node-1").refused_by(&["channel-risk"]);

    planned["intent"]["goals"][0]["reference"]["values"][0]["value"] = json!(10998);
    lab.write("plan.json", planned.to_string());
    says(&carry_out(&lab, "node-1 --allow channel-risk").ended(1, "refused")["reason"], "different content");

    for (key, value, complaint) in [
        ("format", json!(3), "a newer kubeletcfg"),
        ("server", json!("https://other"), "is a different cluster"),
    ] {
        let mut other = planned.clone();
        (other["intent"][key], other["intent"]["clusterUid"]) = (value, json!("another"));
        let run = carry_out(lab.write("plan.json", other.to_string()), "");
        assert!(run.code == 2 && run.stderr.contains(complaint), "{run}");
    }

    plan(&lab, MARKER, "");
    lab.apply_to(lab.nodes[0].refuse_marker(), MARKER, "").ended(3, "rolled_back");
    carry_out(&lab, "node-2").refused_by(&["quarantined"]);
}

#[test]
fn a_plan_holds_no_secret() {
    let lab = Lab::with_nodes(1);
    let secret = "staticPodURLHeader: {Authorization: [hunter2]}";
    let reference = format!("maxPods: 50\n{secret}");
    assert!(!plan(&lab, &reference, "").to_string().contains("hunter2"));
    says(&carry_out(&lab, "").ended(1, "refused")["reason"], "a secret that is never saved in a plan");
    assert!(!plan(&lab, &reference, "--field maxPods").to_string().contains("hunter2"));
    carry_out(&lab, "").ended(0, "applied");

    let whole = plan(&lab, &(lab.nodes[0].config() + secret), "--match bytes");
    assert!(!whole.to_string().contains("hunter2"));
    says(&carry_out(&lab, "").ended(1, "refused")["reason"], "contains a secret");
}

#[test]
fn a_stored_plan_of_format_1_is_carried_out() {
    let lab = Lab::with_nodes(1);
    let stored = std::fs::read(crate::plugin::project("tests/fixtures/plan/v1.json")).unwrap();
    let (mut stored, fresh): (Value, _) =
        (serde_json::from_slice(&stored).unwrap(), plan(&lab, "maxPods: 1", ""));
    for key in ["server", "clusterUid"] {
        stored["intent"][key] = fresh["intent"][key].clone();
    }
    carry_out(lab.write("plan.json", stored.to_string()), "").ended(0, "applied");
    assert_eq!(lab.nodes[0].configz()["maxPods"], 50);
}
