//! The reasons why no reply arrived from a script.

use std::time::Duration;

use crate::cluster::{ApiError, Failure};
use crate::record::node::KUBELET_SILENT;

/// The script may have run, unless the error is `Refused`, `QuotaFull`, `ImagePull` or `Unsupported`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ExecError {
    #[error("{0}")]
    ApiUnreachable(String),
    /// Authentication, RBAC or admission refused the request.
    #[error("{0}")]
    Refused(String),
    /// A ResourceQuota is exactly full, so deleting one Pod would make room.
    #[error("the debug Pod was refused: {0}")]
    QuotaFull(String),
    /// The Pod exists, but its container is not running.
    #[error("the debug Pod is not running: {0}")]
    NoContainer(String),
    /// The Pod was deleted, or did not start in time.
    #[error("the debug Pod is not running: {0}")]
    PodGone(String),
    /// The kubelet rejected the Pod because it runs `maxPods` Pods already.
    #[error(
        "the node is full and rejected the debug Pod: {0}; remove a Pod from the node, or use --priority-class"
    )]
    Full(String),
    /// The kubelet rejected the Pod or could not start it. The text is the kubelet's reason.
    #[error("the debug Pod did not start: {0}")]
    NotStarted(String),
    /// The node rejects or evicts every Pod that is not critical.
    #[error(
        "the node is under pressure and rejected the debug Pod: {0} To run it as a critical Pod, use --priority-class"
    )]
    Pressure(String),
    #[error("{KUBELET_SILENT}: {0}")]
    KubeletUnreachable(String),
    /// Nothing listens on the kubelet's port.
    #[error("{KUBELET_SILENT}: {0}")]
    KubeletRefused(String),
    #[error("the debug Pod's image cannot be pulled: {0}")]
    ImagePull(String),
    /// The container runtime failed, or the shell that it was asked to start failed.
    #[error("exec failed: {0}")]
    Runtime(String),
    #[error("the exec stream was interrupted: {0}")]
    StreamInterrupted(String),
    #[error("the debug Pod did not reply within {0:?}; if the node is slow, increase --pod-timeout")]
    TimedOut(Duration),
    /// No debug Pod can run on this node, or the plugin cannot read the node's kubelet.
    #[error("{0}")]
    Unsupported(String),
}

impl ExecError {
    /// Whether the cause is the plugin's access, image or connection to the API server, and not the node.
    pub fn is_client_side(&self) -> bool {
        matches!(self, Self::ApiUnreachable(_) | Self::Refused(_) | Self::QuotaFull(_) | Self::ImagePull(_))
    }

    /// Whether the node accepted a new Pod and then failed to run it.
    pub fn is_caused_by_node(&self) -> bool {
        // No kubelet setting can make the container runtime unavailable.
        let runtime_is_down = |message: &str| message.contains("code = Unavailable");
        matches!(self, Self::NotStarted(message) | Self::Runtime(message) if !runtime_is_down(message))
            && !self.is_timeout()
    }

    /// Whether the only known problem is a timeout.
    pub fn is_timeout(&self) -> bool {
        let is_timeout = |message: &str| message.contains("timeout") || message.contains("deadline exceeded");
        matches!(self, Self::TimedOut(_))
            || matches!(self, Self::KubeletUnreachable(message) | Self::Runtime(message) | Self::NotStarted(message) if is_timeout(message))
    }

    pub fn kubelet_is_unreachable(&self) -> bool {
        matches!(self, Self::KubeletUnreachable(_) | Self::KubeletRefused(_))
    }

    /// Classifies an exec error from the API server, the kubelet or the container runtime.
    pub(super) fn of_message(message: &str) -> Self {
        let message = message.trim_start_matches("Internal error occurred: ");
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        let kind = if says(&NOT_RUNNING) {
            Self::NoContainer
        } else if says(&["rpc error", "error executing command"]) {
            Self::Runtime
        } else if says(&NO_KUBELET) {
            if says(&["connection refused"]) { Self::KubeletRefused } else { Self::KubeletUnreachable }
        } else {
            Self::Runtime
        };
        kind(shorten(message))
    }
}

/// Each of these proves that no process was started.
const NOT_RUNNING: [&str; 8] = [
    "container not found",
    "pod does not exist",
    "completed pod",
    "CONTAINER_CREATED state",
    "CONTAINER_EXITED state",
    "container is not created or running",
    "failed to find container",
    "cannot exec in a stopped",
];

const NO_KUBELET: [&str; 7] = [
    "error dialing backend",
    "error sending request",
    "no preferred addresses found",
    "Debug endpoints are disabled",
    "upgrade connection: Unauthorized",
    "upgrade connection: Forbidden",
    "tls: ",
];

/// The API server quotes the URL that it tried, which contains the whole prelude script.
fn shorten(message: &str) -> String {
    match message.split_once("Post \"").and_then(|(_, rest)| rest.split_once("\": ")) {
        Some((_, cause)) => cause.to_owned(),
        None => message.trim().to_owned(),
    }
}

impl From<ApiError> for ExecError {
    fn from(error: ApiError) -> Self {
        match error.failure {
            Failure::Unreachable | Failure::TimedOut | Failure::Busy(_) | Failure::Credentials => {
                Self::ApiUnreachable(error.message)
            }
            Failure::Unauthorized | Failure::Forbidden => Self::Refused(error.message),
            // Over protocol v4, a kubelet also answers 404 for a Pod that it does not know yet.
            Failure::NotFound if !NOT_RUNNING.iter().any(|phrase| error.message.contains(phrase)) => {
                Self::PodGone(error.message)
            }
            _ => Self::of_message(&error.message),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_of_a_new_pod_is_not_blamed_on_the_values() {
        let blames = |message: &str| ExecError::NotStarted(message.into()).is_caused_by_node();
        assert!(blames("Failed to create pod sandbox: open /etc/absent.conf: no such file or directory"));
        assert!(!blames("Failed to create pod sandbox: context deadline exceeded"));
        assert!(!blames(
            "Failed to create pod sandbox: rpc error: code = Unavailable desc = connection error"
        ));
        assert!(!ExecError::ImagePull("not found".into()).is_caused_by_node());
    }

    #[test]
    fn a_pod_that_the_kubelet_does_not_know_yet_is_not_gone() {
        let not_found = |message: &str| ExecError::from(ApiError::new(Failure::NotFound, message));
        assert!(matches!(not_found("pod does not exist"), ExecError::NoContainer(_)));
        assert!(matches!(not_found(r#"pods "a" not found"#), ExecError::PodGone(_)));
    }

    #[test]
    fn a_dead_kubelet_and_a_dead_runtime_are_told_apart() {
        let kubelet = r#"Internal error occurred: error sending request: Post "https://10.0.0.2:10250/exec/a/b/c?command=sh": dial tcp 10.0.0.2:10250: connect: connection refused"#;
        let refused = "dial tcp 10.0.0.2:10250: connect: connection refused";
        assert_eq!(ExecError::of_message(kubelet), ExecError::KubeletRefused(refused.into()));
        let runtime = "unable to upgrade connection: rpc error: code = Unavailable desc = dial unix: connection refused";
        assert!(matches!(ExecError::of_message(runtime), ExecError::Runtime(_)));
        let starting = r#"unable to upgrade connection: container not found ("debug")"#;
        assert!(matches!(ExecError::of_message(starting), ExecError::NoContainer(_)));
    }
}
