//! The CronJob of plugin-manifest, under its own roles, with a real Pushgateway.

use std::process::Command;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::harness::plugin::project;
use crate::harness::{CLASS_LABEL, Lab, Node, Run, eventually, lab_state};

const IMAGE: &str = "example.com/kubeletcfg:test";
const GATEWAY: &str = "127.0.0.1:9091";

/// The manifests as they are shipped, with the test's namespace in place of ours and in every name.
fn objects(lab: &Lab, names: &[&str]) -> Vec<Value> {
    let files = names.iter().map(|name| project(&format!("plugin-manifest/{name}.yaml")));
    let text = Vec::from_iter(files.map(|file| std::fs::read_to_string(file).unwrap())).join("---\n");
    let text = text.replace("namespace: kubeletcfg", &format!("namespace: {}", lab.namespace));
    let text = text.replace("ame: kubeletcfg-", &format!("ame: {}-", lab.namespace));
    // The other tests' nodes keep their records where this account cannot read them.
    let text = text.replace("-f /references", &format!("-f /references -l {}", lab.selector()));
    let text = text.replace("-audit audit", &format!("-audit audit -l {}", lab.selector()));
    serde_yaml::Deserializer::from_str(&text).map(|it| Value::deserialize(it).unwrap()).collect()
}

fn prepare(lab: &Lab, node: &Node) {
    let archive = lab.home.path().join("image.tar");
    let mut make = Command::new(project("tests/lab/lab"));
    let made = Run::of(
        make.args(["image", IMAGE]).arg(&archive).args([env!("CARGO_BIN_EXE_kubectl-kubeletcfg"), "curl"]),
    );
    assert_eq!(made.code, 0, "{made}");
    let imported =
        node.exec(&["ctr", "-n", "k8s.io", "images", "import", "-"], &std::fs::read(archive).unwrap());
    assert_eq!(imported.code, 0, "{imported}");
    let gateway =
        std::fs::read(lab_state("../tools/bin/prometheus-pushgateway")).expect("run .ci/tools first");
    node.write("/gateway", gateway);
    node.sh(&format!(
        "chmod +x /gateway; systemd-run /gateway --web.listen-address={GATEWAY} --persistence.file="
    ));
}

#[test]
fn the_cron_job_reports_drift_and_repairs_nothing() {
    let lab = Lab::borrow(1);
    let node = lab.nodes[0].label(&format!("{CLASS_LABEL}={}", lab.namespace));
    prepare(&lab, node);
    let before = (node.read(Node::CONFIG), node.invocation());
    let (name, references) = (format!("{}-check", lab.namespace), format!("{}-references", lab.namespace));
    lab.kubectl([
        "create",
        "configmap",
        &references,
        &format!("--from-literal={}.yaml=maxPods: 50", lab.namespace),
        &format!("--from-literal=kubeletcfg.yaml=classLabel: {CLASS_LABEL}"),
    ]);
    let server = node.sh("sed -n 's|.*server: https://||p' /etc/kubernetes/kubelet.conf");
    let (host, port) = server.trim().split_once(':').unwrap();
    let install = |names: &[&str]| {
        for mut object in objects(&lab, names) {
            if object["metadata"]["namespace"].is_null() {
                object["metadata"] = lab.owned(object["metadata"]["name"].as_str().unwrap());
            }
            if let Some(pod) = object.pointer_mut("/spec/jobTemplate/spec/template/spec") {
                // The lab has no Service network.
                (pod["nodeName"], pod["hostNetwork"]) = (json!(node.name), json!(true));
                pod["containers"][0]["image"] = json!(IMAGE);
                pod["containers"][0]["env"] = json!([
                    {"name": "PUSHGATEWAY", "value": format!("http://{GATEWAY}")},
                    {"name": "KUBERNETES_SERVICE_HOST", "value": host},
                    {"name": "KUBERNETES_SERVICE_PORT", "value": port},
                ]);
                object["spec"]["suspend"] = json!(true);
            }
            // The groups of people are for the real roles alone.
            if object["subjects"][0]["kind"] != "Group" {
                lab.apply(&object);
            }
        }
    };
    let check = |job: &str| {
        lab.kubectl(format!("create job {job} --from cronjob/{name}"));
        let status = || lab.get(&format!("job {job}"))["status"].take();
        eventually("the Job to end", || status()["succeeded"] == 1 || status()["failed"] == 1);
        assert_eq!(status()["succeeded"], 1, "{}", lab.kubectl(format!("logs job/{job}")));
        node.sh(&format!("busybox wget -qO- http://{GATEWAY}/metrics"))
    };
    let has = |metrics: &str, words: &[&str]| {
        metrics.lines().any(|line| words.iter().all(|word| line.contains(word)) && line.ends_with(" 1"))
    };

    install(&["viewer", "reader", "cronjob"]);
    let account = format!("system:serviceaccount:{}:{name}", lab.namespace);
    assert_eq!(lab.try_kubectl(format!("auth can-i create pods --as {account}")).stdout, "no\n");
    let metrics = check("running-values");
    assert!(has(&metrics, &["kubeletcfg_node_status", &node.name, "drift_detected"]), "{metrics}");
    assert!(metrics.contains("kubeletcfg_quarantined_values{"), "{metrics}");

    assert!(has(&metrics, &["kubeletcfg_audit_finding", &node.name, "no-pid-limit"]), "{metrics}");
    install(&["cronjob-read-files"]);
    let metrics = check("files");
    assert!(has(&metrics, &["kubeletcfg_field_drifted_nodes", "maxPods", "\"file\""]), "{metrics}");
    assert_eq!((node.read(Node::CONFIG), node.invocation()), before);
}
