//! Objects that tests put in the cluster: workloads and restricted users.

use serde_json::{Value, json};

use super::process::{feed, stdout_of};
use super::{Lab, Node, admin, eventually};

impl Lab {
    /// `kubectl apply` of one object, in this test's namespace.
    #[track_caller]
    pub fn apply(&self, object: &Value) {
        let mut command = admin();
        command.args([
            "--namespace",
            &self.namespace,
            "apply",
            "--server-side",
            "--validate=false",
            "-f",
            "-",
        ]);
        stdout_of(feed(command, object.to_string().as_bytes()));
    }

    /// Starts a sleeping Pod labelled `app=NAME` on a node, and waits until it runs.
    #[track_caller]
    pub fn pod(&self, name: &str, node: &Node) {
        self.pod_with(name, node, |_| {});
    }

    /// As [`Lab::pod`], after `adjust` has changed the Pod's spec.
    #[track_caller]
    pub fn pod_with(&self, name: &str, node: &Node, adjust: impl FnOnce(&mut Value)) {
        let mut spec = Self::pod_spec(node);
        adjust(&mut spec);
        let metadata = json!({"name": name, "labels": {"app": name}});
        self.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}));
        eventually(&format!("pod/{name} to run"), || {
            self.get(&format!("pod {name}"))["status"]["phase"] == "Running"
        });
    }

    /// The spec of a Pod that sleeps on this node. Never leave a Pod free to land on another test's.
    pub fn pod_spec(node: &Node) -> Value {
        json!({
            "nodeName": node.name,
            "automountServiceAccountToken": false,
            "terminationGracePeriodSeconds": 0,
            "containers": [{"name": "main", "image": "busybox:1.37"}],
        })
    }

    /// The metadata of a cluster-wide object that goes with this test's namespace.
    pub fn owned(&self, name: &str) -> Value {
        let uid = &self.get(&format!("namespace {}", self.namespace))["metadata"]["uid"];
        let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": self.namespace, "uid": uid});
        json!({"name": name, "ownerReferences": [owner]})
    }

    /// Makes a user who may do anything, as [`Lab::restricted_user`] does.
    #[track_caller]
    pub fn unrestricted_user(&self, name: &str) -> String {
        self.restricted_user(
            name,
            json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]),
            json!([]),
        )
    }

    /// Makes a user who has only these RBAC rules, each a JSON list: everywhere, and in this test's
    /// namespace. Returns the flag that makes the plugin that user.
    #[track_caller]
    pub fn restricted_user(&self, name: &str, cluster_rules: Value, namespace_rules: Value) -> String {
        let account = json!({"kind": "ServiceAccount", "name": name, "namespace": self.namespace});
        let role = format!("{}-{name}", self.namespace);
        let metadata = self.owned(&role);
        let version = "rbac.authorization.k8s.io/v1";
        for (kind, rules) in [("ClusterRole", cluster_rules), ("Role", namespace_rules)] {
            self.apply(&json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules}));
            self.apply(&json!({
                "apiVersion": version, "kind": format!("{kind}Binding"), "metadata": metadata,
                "subjects": [account], "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": role},
            }));
        }
        self.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}));
        let file = format!("{name}.kubeconfig");
        self.write_kubeconfig(&file, Some(self.kubectl(format!("create token {name}")).trim()));
        format!("--kubeconfig={}", self.home.path().join(file).display())
    }
}
