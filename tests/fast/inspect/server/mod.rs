//! A stand-in for an API server with copies of one recorded node behind it, on loopback.
//!
//! It is for faults that the lab cannot make, and for scale. It runs nothing that it is sent.

pub mod exec;
mod http;
pub mod websocket;

use std::collections::BTreeMap;
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub use exec::Exec;
pub use http::{Request, Response};

type Fault = Box<dyn Fn(&Request) -> Option<Response> + Send + Sync>;

/// How the cluster behaves. Its nodes are `node-1` and so on, of class `worker-large` and in sync
/// with the example references.
pub struct Cluster {
    pub nodes: usize,
    pub exec: Exec,
    pub pod_start: Duration,
    pub round_trip: Duration,
    /// Answers in the cluster's place wherever it returns something.
    pub fault: Fault,
}

impl Default for Cluster {
    fn default() -> Self {
        let instant = Duration::ZERO;
        Self { nodes: 1, exec: Exec::V5, pod_start: instant, round_trip: instant, fault: Box::new(|_| None) }
    }
}

pub struct Server {
    pub url: String,
    cluster: Cluster,
    recorded: Value,
    /// When each Pod was created, by name.
    pods: Mutex<BTreeMap<String, Instant>>,
    requests: Mutex<Vec<String>>,
}

impl Cluster {
    pub fn with_fault(self, fault: impl Fn(&Request) -> Option<Response> + Send + Sync + 'static) -> Self {
        Self { fault: Box::new(fault), ..self }
    }

    pub fn serve(self) -> Arc<Server> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let snapshot: Value =
            serde_json::from_str(include_str!("../../../../docs/examples/snapshot.json")).unwrap();
        let server = Arc::new(Server {
            url: format!("http://{}", listener.local_addr().unwrap()),
            cluster: self,
            recorded: snapshot["nodes"][0].clone(),
            pods: Mutex::default(),
            requests: Mutex::default(),
        });
        let serving = server.clone();
        spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = serving.clone();
                spawn(move || server.converse(stream));
            }
        });
        server
    }
}

impl Server {
    /// A kubeconfig whose context `test` is this server. `user` is a YAML flow map.
    pub fn kubeconfig(&self, user: &str) -> String {
        format!(
            "current-context: test\nclusters: [{{name: stand-in, cluster: {{server: '{}'}}}}]\n\
             contexts: [{{name: test, context: {{cluster: stand-in, user: me}}}}]\nusers: [{{name: me, user: {user}}}]\n",
            self.url
        )
    }

    pub fn pods(&self) -> Vec<String> {
        self.pods.lock().unwrap().keys().cloned().collect()
    }

    /// How many requests, as `METHOD /path?query`, held this text.
    pub fn count(&self, text: &str) -> usize {
        self.requests.lock().unwrap().iter().filter(|line| line.contains(text)).count()
    }

    pub fn converse(&self, mut stream: TcpStream) -> Option<()> {
        stream.set_nodelay(true).ok()?;
        loop {
            let request = Request::read(&stream)?;
            let line: String = request.line().chars().take(160).collect();
            self.requests.lock().unwrap().push(line);
            sleep(self.cluster.round_trip);
            let response = match (self.cluster.fault)(&request) {
                Some(response) => response,
                None if request.path.ends_with("/exec") => {
                    let pod = request.path.rsplit('/').nth(1)?;
                    let host = self.is_running(pod)?.then(|| &self.recorded["host"]["seen"]);
                    return exec::answer(stream, &request, host, &self.cluster);
                }
                None => self.answer(&request),
            };
            response.write(&mut stream)?;
        }
    }

    fn answer(&self, request: &Request) -> Response {
        let path: Vec<&str> = request.path.trim_start_matches("/api/v1/").split('/').collect();
        match (request.method.as_str(), path.as_slice()) {
            // As its own proxy, it has the rest of the conversation itself.
            ("CONNECT", _) => Response::text(200, ""),
            ("GET", ["nodes"]) => Response::json(&self.page(request)),
            ("GET", ["nodes", name]) if (1..=self.cluster.nodes).any(|it| *name == format!("node-{it}")) => {
                Response::json(&self.node(name))
            }
            ("GET", ["nodes", _, "proxy", "configz"]) => {
                Response::json(&json!({"kubeletconfig": self.recorded["active"]["seen"]}))
            }
            ("GET", ["services"]) => {
                Response::json(&json!({"items": [{"spec": {"clusterIPs": ["10.96.0.10"]}}]}))
            }
            ("POST", [.., "selfsubjectaccessreviews"]) => {
                Response::json(&json!({"status": {"allowed": true}}))
            }
            ("POST", ["namespaces", _, "pods"]) => {
                if request.parameter("dryRun").is_none() {
                    let name = request.json()["metadata"]["name"].as_str().unwrap().to_owned();
                    self.pods.lock().unwrap().insert(name, Instant::now());
                }
                Response::json(&request.json())
            }
            ("GET", ["namespaces", _, "pods", name]) if self.is_running(name).is_some() => {
                let phase = if self.is_running(name) == Some(true) { "Running" } else { "Pending" };
                Response::json(&json!({"status": {"phase": phase, "startTime": "2026-01-01T00:00:00Z"}}))
            }
            ("DELETE", ["namespaces", _, "pods", name])
                if self.pods.lock().unwrap().remove(*name).is_some() =>
            {
                Response::json(&json!({}))
            }
            _ => Response::status(404, "not found"),
        }
    }

    fn is_running(&self, pod: &str) -> Option<bool> {
        self.pods.lock().unwrap().get(pod).map(|created| created.elapsed() >= self.cluster.pod_start)
    }

    fn page(&self, request: &Request) -> Value {
        let number = |name| request.parameter(name).and_then(|value| value.parse::<usize>().ok());
        let first = number("continue").unwrap_or(0);
        let end = self.cluster.nodes.min(first + number("limit").unwrap_or(self.cluster.nodes));
        let items: Vec<_> = (first..end).map(|index| self.node(&format!("node-{}", index + 1))).collect();
        let token = if end < self.cluster.nodes { end.to_string() } else { String::new() };
        json!({"metadata": {"continue": token}, "items": items})
    }

    fn node(&self, name: &str) -> Value {
        let info = &self.recorded["info"];
        json!({
            "metadata": {"name": name, "labels": info["labels"]},
            "status": {
                "conditions": info["conditions"],
                "capacity": info["capacity"],
                "nodeInfo": {"kubeletVersion": info["kubeletVersion"], "operatingSystem": "linux"},
            },
        })
    }
}
