//! `audit` on a real kubelet: each planted finding is named, and is gone after the reference is applied.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::{CLASS_LABEL, Lab, Node, eventually};

const PLANTED: &str = "
authentication: {anonymous: {enabled: true}, x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}}
authorization: {mode: AlwaysAllow}
readOnlyPort: 10255
evictionHard: {nodefs.available: 7%}
evictionSoft: {nodefs.available: 6%, imagefs.available: 18%}
evictionSoftGracePeriod: {nodefs.available: 1m, imagefs.available: 1m}
evictionMinimumReclaim: {nodefs.available: 10%}
enforceNodeAllocatable: [none]
kubeReserved: {cpu: 100m, ephemeral-storage: 10m}
imageMaximumGCAge: 2000h
makeIPTablesUtilChains: false
featureGates: {RotateKubeletServerCertificate: false, LoadBalancerIPMode: true}
tlsCipherSuites: [TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA]
clusterDNS: [10.96.0.10, dns]
podPidsLimit: 100
";
const FIXED: [&str; 21] = [
    "next-version-blocked",
    "no-client-rotation",
    "anonymous-access",
    "always-allow",
    "read-only-port",
    "no-memory-eviction",
    "no-disk-eviction",
    "no-image-disk-eviction",
    "soft-threshold-unused",
    "soft-eviction-without-grace",
    "large-minimum-reclaim",
    "pods-not-enforced",
    "wrong-unit",
    "image-age-too-long",
    "no-iptables-chains",
    "no-serving-rotation",
    "weak-tls-ciphers",
    "dns-server-dropped",
    "pod-near-pid-limit",
    "image-gc-late",
    "no-memory-reservation",
];

pub fn audit(lab: &Lab, flags: &str) -> Value {
    lab.run(format!("audit $NODES -o json {flags}").trim()).json()
}

pub fn codes(report: &Value) -> BTreeSet<&str> {
    report["findings"].as_array().unwrap().iter().map(|finding| finding["code"].as_str().unwrap()).collect()
}

#[test]
fn each_planted_finding_is_named_and_the_reference_clears_it() {
    let lab = Lab::borrow(1);
    let node = lab.nodes[0].set(PLANTED).restart().await_lease();
    lab.pod_with("busy", node, |spec| {
        spec["containers"][0]["command"] =
            json!(["sh", "-c", "for i in $(seq 85); do sleep 999 & done; wait"]);
    });
    eventually("the Pod's threads to be counted", || codes(&audit(&lab, "")).contains("pod-near-pid-limit"));
    let run = lab.run("audit $NODES -o json");
    let report = run.json();
    let unnamed = Vec::from_iter(FIXED.into_iter().filter(|code| !codes(&report).contains(code)));
    assert!(run.code == 1 && unnamed.is_empty(), "{unnamed:?}\n{run}");
    assert!(lab.our_pods(node).is_empty());

    lab.write("fixes.yaml", lab.run("audit $NODES --files -o reference").stdout);
    let applied = lab.run("apply -f fixes.yaml $NODES --yes --soak 2s --allow channel-risk");
    assert_eq!(applied.code, 0, "{applied}");
    let run = lab.run("audit $NODES -o json");
    assert!(run.code == 0 && codes(&run.json()).is_empty(), "{run}");
    let recorded = lab.run("snapshot $NODES --active-only").json();
    assert!(
        recorded["nodes"][0]["metrics"]["clientCertificate"]["secondsLeft"].as_i64() > Some(0),
        "{recorded:#}"
    );
    let running = node.configz();
    assert_eq!(
        [&running["kubeReserved"]["cpu"], &running["evictionHard"]["nodefs.available"]],
        ["100m", "7%"]
    );

    node.set("readOnlyPort: 10255")
        .sh(&format!("chmod 666 {}; chmod 644 /etc/kubernetes/kubelet.conf", Node::CONFIG));
    let report = audit(&lab, "--files");
    assert!(
        codes(&report).is_superset(&["file-exposed", "file-readable", "read-only-port"].into()),
        "{report:#}"
    );
    let findings = report["findings"].to_string();
    assert!(findings.contains("config.yaml has mode 666") && findings.contains("kubelet.conf has mode 644"));
    assert!(!report["notChecked"].to_string().contains("mode"), "{report:#}");
    node.set("readOnlyPort: 0").sh(&format!("chmod 600 {} /etc/kubernetes/kubelet.conf", Node::CONFIG));
    let run = lab.run("audit $NODES --files -o wide");
    assert_eq!(run.code, 0, "{run}");
}

#[test]
#[ignore = "it borrows three nodes"]
fn a_file_of_layers_changes_only_the_nodes_that_differ() {
    let lab = Lab::borrow(3);
    lab.write("kubeletcfg.yaml", format!("classLabel: {CLASS_LABEL}"));
    let tuned = "{kubeReserved: {memory: 1280Mi}, podPidsLimit: 4096, imageGCHighThresholdPercent: 80, \
                 imageGCLowThresholdPercent: 75, rotateCertificates: true}";
    let [sound, odd, noisy] = [0, 1, 2].map(|at| lab.nodes[at].set(tuned));
    odd.set("{registryBurst: 20, kubeReserved: {memory: 20Mi}, evictionHard: {memory.available: 10Mi}}");
    noisy.set("containerLogMaxSize: 500Mi");
    lab.nodes.iter().for_each(|node| _ = node.restart());
    lab.pod("logs", noisy);
    let expected = ["outlier", "memory-reservation-short", "logs-can-fill-disk"].into();
    eventually("all three findings", || codes(&audit(&lab, "")).is_superset(&expected));

    let reference = lab.run("audit $NODES -o reference").stdout;
    assert!(reference.contains("kind: Layers"), "{reference}");
    lab.write("fixes.yaml", reference);
    let before = sound.invocation();
    lab.nodes.iter().for_each(|node| _ = node.await_lease());
    let applied = lab.run("apply -f fixes.yaml $NODES --yes --soak 2s");
    assert_eq!((applied.code, sound.invocation()), (0, before), "{applied}");
    let report = audit(&lab, "");
    assert!(codes(&report).is_empty(), "{report:#}");
}
