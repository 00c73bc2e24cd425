//! What a kubelet tells the cluster: its Node, its Lease, its Pods and its pages.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::server::pod_path;
use crate::stand_in::{CLASS_LABEL, Objects};

pub const VERSION: &str = "v1.34.3";
const GIB: u64 = 1 << 30;

pub struct Status {
    objects: Objects,
    node: String,
    /// The version of the objects at the last admission.
    admitted_at: u64,
}

impl Status {
    pub fn register(objects: &Objects, node: &str, address: &str) -> Self {
        let labels = json!({
            "kubernetes.io/arch": "amd64", "kubernetes.io/hostname": node, "kubernetes.io/os": "linux",
            CLASS_LABEL: "worker",
        });
        let status = json!({
            "addresses": [{"type": "InternalIP", "address": address}],
            "capacity": {"cpu": "4", "memory": "16Gi", "ephemeral-storage": "100Gi"},
            "allocatable": {"cpu": "4", "memory": "16284Mi", "ephemeral-storage": "96636764000"},
            "nodeInfo": {
                "kubeletVersion": VERSION, "operatingSystem": "linux", "osImage": "Debian GNU/Linux 12",
                "containerRuntimeVersion": "containerd://2.0.0", "bootID": "first",
            },
        });
        let object = json!({"metadata": {"labels": labels}, "spec": {}, "status": status});
        objects.put(&format!("/api/v1/nodes/{node}"), &object);
        Self { objects: objects.clone(), node: node.to_owned(), admitted_at: 0 }
    }

    pub fn report_ready(&self, max_pods: u64) {
        let now = format!("{:.0}", Timestamp::now());
        let conditions = [
            ("MemoryPressure", "False"),
            ("DiskPressure", "False"),
            ("PIDPressure", "False"),
            ("Ready", "True"),
        ]
        .map(|(kind, status)| json!({"type": kind, "status": status, "lastHeartbeatTime": now}));
        let pods = json!({"pods": max_pods.to_string()});
        let status = json!({"conditions": conditions, "capacity": pods, "allocatable": pods});
        self.objects.patch(&format!("/api/v1/nodes/{}", self.node), &json!({"status": status}));
    }

    pub fn renew_lease(&self) {
        let url = format!("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{}", self.node);
        let now = format!("{:.6}", Timestamp::now());
        let spec = json!({"holderIdentity": self.node, "leaseDurationSeconds": 40, "renewTime": now});
        self.objects.put(&url, &json!({"spec": spec}));
    }

    /// Runs the oldest Pods, as many as there is room for, and rejects the rest.
    pub fn admit_pods(&mut self, max_pods: u64) {
        let version = self.objects.version();
        if std::mem::replace(&mut self.admitted_at, version) == version {
            return;
        }
        let fields = format!("spec.nodeName={},status.phase!=Failed,status.phase!=Succeeded", self.node);
        let mut pods = self.objects.list(&format!("/api/v1/pods?fieldSelector={fields}"));
        pods.sort_by_key(|pod| pod["metadata"]["uid"].to_string());
        for (place, pod) in (0..).zip(pods) {
            let status = if place >= max_pods {
                let message = format!(
                    "Pod was rejected: Node didn't have enough resource: pods, requested: 1, used: {max_pods}, capacity: {max_pods}"
                );
                json!({"phase": "Failed", "reason": "OutOfpods", "message": message})
            } else if pod["status"]["phase"] == "Pending" {
                json!({"phase": "Running", "startTime": format!("{:.0}", Timestamp::now())})
            } else {
                continue;
            };
            // A test may have changed it meanwhile.
            let unchanged = json!({"resourceVersion": pod["metadata"]["resourceVersion"]});
            self.objects.patch(&pod_path(&pod), &json!({"metadata": unchanged, "status": status}));
        }
    }
}

pub fn page(path: &str, configz: Value) -> Value {
    let memory = json!({"availableBytes": 14 * GIB, "workingSetBytes": 2 * GIB});
    let disk = json!({"availableBytes": 80 * GIB, "capacityBytes": 100 * GIB, "inodesFree": 900_000, "inodes": 1_000_000});
    match path {
        "configz" => json!({"kubeletconfig": configz}),
        "stats/summary" => json!({"node": {
            "memory": memory, "systemContainers": [{"name": "pods", "memory": memory}],
            "fs": disk, "runtime": {"imageFs": disk}, "rlimit": {"maxpid": 32768, "curproc": 300},
        }}),
        "metrics" => json!("kubelet_cgroup_version 2\n"),
        _ => panic!("the stand-in kubelet does not serve /{path}"),
    }
}
