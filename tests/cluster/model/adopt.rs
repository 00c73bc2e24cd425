//! `init` and `export`, with real nodes and the real kubeadm.

use serde_json::{Value, json};

use crate::harness::{CLASS_LABEL, Lab, Node, lab_state, minor};

fn drifted(lab: &Lab, references: &str) -> Vec<String> {
    let run = lab.run(format!("diff -f {references} $NODES -o json"));
    assert!(run.code <= 1, "{run}");
    let report = run.json();
    let nodes = report["nodes"].as_array().unwrap().iter().filter(|node| node["status"] != "in_sync");
    nodes.map(|node| node["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn init_then_diff_reports_exactly_the_edited_node() {
    let lab = Lab::borrow(3);
    let [edited, _, large] = &lab.nodes[..] else { unreachable!() };
    edited.set("podPidsLimit: 500").restart();
    large.label(&format!("{CLASS_LABEL}=large"));
    large.set("nodeStatusUpdateFrequency: 4s\nnodeStatusReportFrequency: 5m\nevictionHard: {}\nresolvConf: /etc/hosts");
    large.write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--max-pods=30\n").restart();

    let run = lab.run(format!("init --class-label {CLASS_LABEL} $NODES --dir references"));
    assert!(run.code == 0 && run.stdout.contains(&format!("outlier {edited}: podPidsLimit")), "{run}");
    assert_eq!(drifted(&lab, "references"), [edited.name.as_str()]);
    assert_eq!(lab.run(format!("lint -f references --kubelet-version {}", edited.version())).code, 0);
}

#[test]
fn kubeadm_writes_a_file_that_is_in_sync_with_the_patch() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    node.write("/opt/kubeadm", std::fs::read(lab_state("bin/kubeadm")).unwrap()).sh("chmod +x /opt/kubeadm");
    let version = node.sh("/opt/kubeadm version -o short");
    let api = if minor(&version) >= 31 { "kubeadm.k8s.io/v1beta4" } else { "kubeadm.k8s.io/v1beta3" };
    let leave = if node.needs_leave_for_cgroup_v1(&node.version()) { "failCgroupV1: false\n" } else { "" };
    node.write(
        "/opt/kubeadm.yaml",
        format!(
            "apiVersion: {api}\nkind: InitConfiguration\nlocalAPIEndpoint: {{advertiseAddress: 192.0.2.1}}\n\
             patches: {{directory: /opt/patches}}\n---\n\
             apiVersion: {api}\nkind: ClusterConfiguration\ncertificatesDir: /opt/pki\nkubernetesVersion: {version}---\n\
             {}kubeReserved: {{cpu: 10m}}\npodPidsLimit: 500\neventBurst: 7\n",
            super::kubelet::HEADER
        ),
    );
    let shared = "cgroupDriver: systemd\nauthentication: {x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}}\n\
        containerRuntimeEndpoint: unix:///var/run/containerd/containerd.sock\n";
    lab.write("worker.yaml", format!("{shared}{leave}maxPods: 50\nkubeReserved: {{memory: 64Mi}}\npodPidsLimit: null\nrotateCertificates: false"));
    for mode in ["named", "all"] {
        let patch =
            lab.run(format!("export --format kubeadm-patch -f worker.yaml --match {mode} --dir {mode}"));
        let name = patch.stdout.trim().rsplit('/').next().unwrap();
        node.write(
            &format!("/opt/patches/{name}"),
            std::fs::read(lab.home.path().join(patch.stdout.trim())).unwrap(),
        );
        // kubeadm also rewrites the flags, and the lab needs its own.
        let keep = "cd /var/lib/kubelet; cp kubeadm-flags.env /opt/flags";
        node.sh(&format!("{keep}; /opt/kubeadm init phase kubelet-start --config /opt/kubeadm.yaml; cp /opt/flags kubeadm-flags.env"));
        let configz = node.restart().configz();
        let values: Value = ["maxPods", "kubeReserved", "podPidsLimit", "eventBurst"]
            .iter()
            .map(|key| configz[key].clone())
            .collect();
        assert_eq!(values, json!([50, {"memory": "64Mi"}, -1, 7]), "{}", node.read(Node::CONFIG));
        assert_eq!(configz["clusterDomain"], "cluster.local", "kubeadm's own values stay");
        let run = lab.run("diff -f worker.yaml $NODES");
        assert_eq!(run.code, 0, "{run}");
    }
}

#[test]
fn a_drop_in_gives_the_reference_despite_the_main_file() {
    let lab = Lab::borrow(1);
    let node = &lab.nodes[0];
    let version = node.version();
    node.set("syncFrequency: 30s");
    // An older kubelet's drop-in cannot remove these, and the export warns of that.
    let removes = version.as_str() >= "v1.32";
    if removes {
        node.set("kubeReserved: {cpu: 10m}\npodPidsLimit: 500");
    }
    let reference = "kubeReserved: {memory: 64Mi}\nsyncFrequency: 0s\npodPidsLimit: null\nmaxParallelImagePulls: 5\nevictionHard: {memory.available: 50Mi}";
    let run = lab
        .write("worker.yaml", reference)
        .run(format!("export --format drop-in -f worker.yaml --kubelet-version {version}"));
    assert_eq!(run.stderr.contains("cannot unset podPidsLimit"), !removes, "{run}");
    node.write("/etc/kubelet.d/50-worker.conf", run.stdout);
    node.write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--config-dir=/etc/kubelet.d\n").restart();
    assert_eq!(drifted(&lab, "worker.yaml"), [""; 0]);
}
