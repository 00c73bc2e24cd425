//! `audit`, mostly on snapshots that the tests make up.

mod findings;
mod live;
mod memory;
mod reference;
mod transcripts;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::plugin::{Run, Sandbox};
use crate::server::sha256;

const MI: i64 = 1 << 20;
const GI: i64 = 1 << 30;
const CLASS: &str = "example.com/class";
/// Values that have no finding on a node of [`Node::new`].
const TUNED: &str = "{kubeReserved: {cpu: 100m, memory: 1536Mi}, podPidsLimit: 4096, imageGCHighThresholdPercent: 80, imageGCLowThresholdPercent: 75}";

/// A node of a snapshot.
#[derive(Clone)]
struct Node(Value);

struct Fleet {
    sandbox: Sandbox,
    nodes: Vec<Node>,
}

fn example() -> Value {
    serde_json::from_str(include_str!("../../../tests/fixtures/snapshot/three-nodes.json")).unwrap()
}

/// As a JSON merge patch.
fn merge(into: &mut Value, patch: &Value) {
    let Some(entries) = patch.as_object() else { return into.clone_from(patch) };
    if !into.is_object() {
        *into = json!({});
    }
    for (key, value) in entries {
        match value {
            Value::Null => drop(into.as_object_mut().unwrap().shift_remove(key)),
            value => merge(&mut into[key], value),
        }
    }
}

impl Node {
    /// With kubeadm's defaults, 16Gi and a disk of 100Gi. Its system uses 300Mi and 50Mi of cache, for 20 Pods.
    fn new(name: &str, class: &str) -> Self {
        let level = |available: i64, capacity: i64| json!({"available": available, "capacity": capacity});
        let usage = json!({
            "memory.available": level(12 * GI, 16 * GI), "allocatableMemory.available": level(11 * GI, 15 * GI),
            "nodefs.available": level(60 * GI, 100 * GI), "imagefs.available": level(60 * GI, 100 * GI),
            "nodefs.inodesFree": level(900, 1000), "imagefs.inodesFree": level(900, 1000),
            "pid.available": level(99_000, 100_000),
        });
        Self(example()["nodes"][0].take())
            .with(json!({
                "info": {"name": name, "labels": {CLASS: class}, "capacity": {"pods": "110", "ephemeral-storage": "100Gi"}},
                "workloads": {"usage": {"seen": usage}, "system": {"pods": 20, "containers": 30, "cpuMillis": 60, "imageBytes": 10 * GI}},
                "metrics": {"cgroupVersion": 2},
            }))
            .size(16)
            .uses(300, 50)
            .runs("{kubeReserved: null, maxPods: 110, podPidsLimit: -1, rotateCertificates: true}")
    }

    fn tuned(name: &str, class: &str) -> Self {
        Self::new(name, class).runs(TUNED)
    }

    fn with(mut self, patch: Value) -> Self {
        merge(&mut self.0, &patch);
        self
    }

    fn runs(self, values: &str) -> Self {
        self.with(json!({"active": {"seen": serde_yaml::from_str::<Value>(values).unwrap()}}))
    }

    fn size(self, gibibytes: i64) -> Self {
        self.with(json!({"info": {"capacity": {"memory": (gibibytes * GI).to_string()}}}))
    }

    fn uses(self, anonymous: i64, cache: i64) -> Self {
        self.with(json!({"workloads": {"system": {"rssBytes": anonymous * MI, "workingSetBytes": (anonymous + cache) * MI}}}))
    }

    fn has_left(self, signal: &str, available: i64) -> Self {
        self.with(json!({"workloads": {"usage": {"seen": {signal: {"available": available}}}}}))
    }

    fn requests(self, mebibytes: i64) -> Self {
        let pod = json!({"namespace": "shop", "name": "web", "phase": "Running", "owner": "controller", "requests": {"memory": mebibytes * MI}});
        self.with(json!({"workloads": {"pods": {"seen": [pod]}}}))
    }

    fn name(&self) -> &str {
        self.0["info"]["name"].as_str().unwrap()
    }

    fn values(&self) -> &Value {
        &self.0["active"]["seen"]
    }

    /// Gives the node the file and the allocatable memory that go with its running values.
    fn recorded(&self) -> Value {
        let mut file = json!({"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"});
        merge(&mut file, &json!(self.values().as_object().cloned().unwrap_or_default()));
        merge(&mut file, &json!({"tlsCertFile": null, "tlsPrivateKeyFile": null}));
        merge(&mut file, &self.0.get("onDisk").cloned().unwrap_or(json!({})));
        let text = serde_json::to_string_pretty(&file).unwrap();
        let content = json!({"present": {"sha256": sha256(text.as_bytes()), "bytes": {"text": text}}});
        let mebibytes = |value: &Value| value.as_str()?.strip_suffix("Mi")?.parse::<i64>().ok();
        let kept =
            [("kubeReserved", "memory"), ("systemReserved", "memory"), ("evictionHard", "memory.available")];
        let kept: i64 = kept.iter().filter_map(|(map, key)| mebibytes(&self.values()[map][key])).sum();
        let capacity: i64 = self.0["info"]["capacity"]["memory"].as_str().unwrap().parse().unwrap();
        let info = json!({"allocatable": {"memory": (capacity - kept * MI).to_string()}});
        self.clone()
            .with(json!({"info": info, "host": {"seen": {"config": {"content": content}}}, "onDisk": null}))
            .0
    }
}

impl Fleet {
    fn of(nodes: impl IntoIterator<Item = Node>) -> Self {
        let fleet = Self { sandbox: Sandbox::new(), nodes: Vec::from_iter(nodes) };
        fleet.save();
        fleet
    }

    fn with_classes(self) -> Self {
        self.settings(&format!("classLabel: {CLASS}"))
    }

    fn settings(self, text: &str) -> Self {
        self.sandbox.write("kubeletcfg.yaml", text);
        self
    }

    fn save(&self) {
        let mut snapshot = example();
        snapshot["nodes"] = self.nodes.iter().map(Node::recorded).collect();
        snapshot["serverVersion"] = json!({"seen": "v1.34.3"});
        self.sandbox.write("fleet.json", snapshot.to_string());
    }

    fn run(&self, args: &str) -> Run {
        self.sandbox.run(&Vec::from_iter(args.split(' ').chain(["--snapshot", "fleet.json"])))
    }

    fn report(&self) -> Value {
        self.run("audit -o json").json()
    }

    /// Writes `-o reference` to fixes.yaml, and returns it.
    fn reference(&self) -> Value {
        let reference = self.run("audit -o reference").stdout;
        self.sandbox.write("fixes.yaml", &reference);
        serde_yaml::from_str(&reference).unwrap()
    }

    /// Checks that no safety gate blocks the reference, and gives the nodes its values as an apply would.
    #[track_caller]
    fn apply_reference(&mut self, flags: &str) {
        let reference = self.reference();
        let plan = self.run(&format!("apply -f fixes.yaml --all --dry-run=client{flags}"));
        assert_eq!(plan.code, 0, "{plan}");
        for node in &mut self.nodes {
            let selects = |layer: &&Value| match layer["nodes"].as_array() {
                Some(names) => names.contains(&json!(node.name())),
                None => {
                    layer["selector"]
                        == format!("{CLASS}={}", node.0["info"]["labels"][CLASS].as_str().unwrap())
                }
            };
            let fields = match reference["layers"].as_array() {
                Some(layers) => layers.iter().find(selects).map(|layer| &layer["fields"]),
                None => Some(&reference),
            };
            for (name, value) in fields.and_then(Value::as_object).into_iter().flatten() {
                let values = &mut node.0["active"]["seen"];
                // A struct is merged, and a map is replaced.
                if !["authentication", "authorization"].contains(&name.as_str()) {
                    values.as_object_mut().unwrap().shift_remove(name);
                }
                if !["apiVersion", "kind"].contains(&name.as_str()) {
                    merge(values, &json!({name: value}));
                }
            }
        }
        self.save();
        let diff = self.run("diff -f fixes.yaml --active-only");
        assert_eq!(diff.code, 0, "{diff}");
    }
}

fn findings<'a>(report: &'a Value, node: &str) -> Vec<&'a Value> {
    let all = report["findings"].as_array().unwrap().iter();
    all.filter(|finding| finding["nodes"].as_array().unwrap().contains(&json!(node))).collect()
}

fn codes<'a>(report: &'a Value, node: &str) -> BTreeSet<&'a str> {
    findings(report, node).into_iter().map(|finding| finding["code"].as_str().unwrap()).collect()
}

#[track_caller]
fn fix<'a>(report: &'a Value, node: &str, code: &str) -> &'a str {
    let finding = findings(report, node).into_iter().find(|finding| finding["code"] == code);
    finding.unwrap_or_else(|| panic!("{node} has no {code}: {report:#}"))["fix"].as_str().unwrap()
}
