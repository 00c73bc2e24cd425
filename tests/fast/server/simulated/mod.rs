//! A cluster of copies of one recorded node. It is for faults that the lab cannot make, and for scale.

mod node;
mod reading;
mod usage;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Answer, Exec, Kubelets, Objects, Request, Response, Server};
use node::Node;

type Fault = Box<dyn Fn(&Request) -> Option<Response> + Send + Sync>;

/// How the cluster behaves. Its nodes are `node-1` and so on, of class `worker-large` and in sync
/// with the example references.
pub struct Cluster {
    pub nodes: usize,
    /// Gives each node a long name, 50 images and 30 Pods, as in production.
    pub is_full_size: bool,
    pub exec: Exec,
    pub pod_start: Duration,
    pub round_trip: Duration,
    /// Answers in the cluster's place wherever it returns something.
    pub fault: Fault,
}

impl Default for Cluster {
    fn default() -> Self {
        let (pod_start, round_trip) = Default::default();
        Self {
            nodes: 1,
            is_full_size: false,
            exec: Exec::V5,
            pod_start,
            round_trip,
            fault: Box::new(|_| None),
        }
    }
}

/// When each Pod was created, by its URL.
type Starting = Mutex<BTreeMap<String, Instant>>;

impl Cluster {
    pub fn with_fault(self, fault: impl Fn(&Request) -> Option<Response> + Send + Sync + 'static) -> Self {
        Self { fault: Box::new(fault), ..self }
    }

    /// It serves until the process ends.
    pub fn serve(self) -> Arc<Server> {
        let objects = Objects::default();
        objects.put(
            "/api/v1/namespaces/kube-system/services/kube-dns",
            &json!({"spec": {"clusterIPs": ["10.96.0.10"]}}),
        );
        let (server, listener) = Server::start(objects.clone(), self.register_nodes(&objects), self.exec);
        std::mem::forget(listener);
        server.hooks.intercept_exec(move |_| {
            sleep(self.round_trip);
            Answer::Pass
        });
        let starting = Starting::default();
        server.hooks.intercept(move |request| {
            sleep(self.round_trip);
            let response =
                (self.fault)(request).or_else(|| self.act_as_kubelets(request, &objects, &starting));
            response.map_or(Answer::Pass, Answer::Instead)
        });
        server
    }

    fn register_nodes(&self, objects: &Objects) -> Kubelets {
        let snapshot: Value =
            serde_json::from_str(include_str!("../../../../tests/fixtures/snapshot/three-nodes.json"))
                .unwrap();
        let recorded = Arc::new(snapshot["nodes"][0].clone());
        let info = &recorded["info"];
        let images = (0..if self.is_full_size { 50 } else { 0 })
            .map(|number| json!({"names": [format!("example.com/image@sha256:{number:064}")]}));
        let node = json!({"metadata": {"labels": info["labels"]}, "status": {
            "conditions": info["conditions"], "capacity": info["capacity"], "allocatable": info["allocatable"],
            "addresses": info["addresses"], "images": Vec::from_iter(images),
            "nodeInfo": {"kubeletVersion": info["kubeletVersion"], "operatingSystem": "linux"},
        }});
        let register = |number: usize| {
            let name = self.node_name(number);
            objects.put(&format!("/api/v1/nodes/{name}"), &node);
            (name, Box::new(Mutex::new(Node::new(&recorded, self.is_full_size))) as _)
        };
        (1..=self.nodes).map(register).collect()
    }

    fn node_name(&self, number: usize) -> String {
        match self.is_full_size {
            true => format!("ip-10-0-{:03}-{:03}.eu-central-1.compute.internal", number / 250, number % 250),
            false => format!("node-{number}"),
        }
    }

    /// A page of the Pods of all nodes. The token is the number of the page's first node.
    fn all_pods(&self, token: Option<String>) -> Value {
        let first = token.and_then(|token| token.parse().ok()).unwrap_or(1);
        let next = first + 500 / usage::PODS;
        let names = (first..next.min(self.nodes + 1)).map(|number| self.node_name(number));
        let pods = names.flat_map(|name| {
            (0..usage::PODS).map(move |number| {
                let mut pod = pod(&name, number);
                pod["spec"]["nodeName"] = json!(name);
                pod
            })
        });
        json!({"items": Vec::from_iter(pods), "metadata": {"continue": (next <= self.nodes).then(|| next.to_string())}})
    }

    /// Nothing runs between requests, so what kubelets report is made up when it is asked for.
    fn act_as_kubelets(&self, request: &Request, objects: &Objects, starting: &Starting) -> Option<Response> {
        let (target, now) = (request.target(), format!("{:.6}", Timestamp::now()));
        match (request.method.as_str(), target.resource.as_str(), target.name.as_str()) {
            ("GET", "leases", _) if target.namespace == "kube-node-lease" => {
                Some(Response::json(&json!({"spec": {"leaseDurationSeconds": 40, "renewTime": now}})))
            }
            ("GET", "nodes", name) if !name.is_empty() && target.subresource.is_empty() => {
                let mut node = objects.get(&request.path);
                for condition in node["status"]["conditions"].as_array_mut()? {
                    condition["lastHeartbeatTime"] = json!(now);
                }
                Some(Response::json(&node))
            }
            _ if request.path == "/version" => Some(Response::json(&json!({"gitVersion": "v1.34.3"}))),
            ("GET", "pods", "")
                if self.is_full_size
                    && request.path == "/api/v1/pods"
                    && !request.query.contains("Selector") =>
            {
                Some(Response::json(&self.all_pods(request.parameter("continue"))))
            }
            ("GET", "pods", "") if self.is_full_size => {
                let mut pods = objects.list(&format!("{}?{}", request.path, request.query));
                pods.extend(
                    (0..usage::PODS).map(|number| pod(&target.parameters("fieldSelector").concat(), number)),
                );
                Some(Response::json(&json!({"items": pods})))
            }
            ("POST", "pods", "") => {
                let url = format!("{}/{}", request.path, request.json()["metadata"]["name"].as_str()?);
                starting.lock().unwrap().insert(url, Instant::now());
                None
            }
            (_, "pods", _) => {
                let url = request.path.trim_end_matches("/exec");
                let has_started = starting.lock().unwrap().get(url)?.elapsed() >= self.pod_start;
                let phase = if has_started { "Running" } else { "Pending" };
                objects.patch(url, &json!({"status": {"phase": phase, "startTime": "2026-01-01T00:00:00Z"}}));
                None
            }
            _ => None,
        }
    }
}

fn pod(node: &str, number: usize) -> Value {
    json!({
        "metadata": {
            "namespace": "shop", "name": format!("web-{number}"), "uid": format!("{node}-{number}"),
            "ownerReferences": [{"kind": "ReplicaSet", "controller": true}],
        },
        "spec": {"containers": [{"name": "main"}]},
        "status": {
            "phase": "Running", "containerStatuses": [{"name": "main"}],
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    })
}
