//! Waits for a new Pod by retrying exec, which works before the Pod's status shows Running.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use k8s_openapi::api::core::v1::{ContainerState, PodSpec, PodStatus};
use serde::Deserialize;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::debug_pod::DebugPod;
use super::pull;
use crate::cluster::{ApiError, Failure};
use crate::node::error::ExecError;
use crate::node::protocol::{Reply, Request};
use crate::node::shell::Shell;
use crate::record::workload::Warning;

/// A working kubelet reports a new Pod within this time, or within a sixth of a longer start timeout.
const ACKNOWLEDGE_WITHIN: Duration = Duration::from_secs(10);
const FIRST_TRY: Duration = Duration::from_millis(400);
const STATUS_INTERVAL: Duration = Duration::from_secs(1);

const PULL_FAILURES: [&str; 7] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "ImageInspectError",
    "RegistryUnavailable",
    "SignatureValidationFailed",
];
const CREATE_FAILURES: [&str; 3] =
    ["CreateContainerError", "CreateContainerConfigError", "RunContainerError"];

/// Container runtime errors, with their explanations, that prevent every Pod from starting.
const RUNTIME_FAULTS: [(&str, &str); 2] = [
    (
        "sandbox image",
        "no Pod can start, because the container runtime does not have its sandbox image and cannot pull it",
    ),
    (
        "expected cgroupsPath to be of format",
        "no Pod can start, because the kubelet (cgroupfs) and the container runtime (systemd) use different cgroup drivers",
    ),
];

#[derive(Deserialize)]
struct Pod {
    /// Admission may have added the service account's pull secrets.
    #[serde(default)]
    spec: PodSpec,
    #[serde(default)]
    status: PodStatus,
}

impl Pod {
    fn failed_a_pull_with_secrets(&self) -> bool {
        let reason = state(&self.status).and_then(|state| state.waiting.as_ref()?.reason.as_deref());
        reason.is_some_and(pull::was_tried) && self.spec.image_pull_secrets.iter().flatten().next().is_some()
    }
}

impl DebugPod {
    /// Runs `request` as soon as the container runs, or returns why it cannot start.
    pub(super) async fn first_exec(
        &self,
        requested_at: Instant,
        request: &Request,
        deadline: Duration,
    ) -> Result<Reply, ExecError> {
        let created = Instant::now();
        let limit = self.debug_pods.shared.options.start_timeout;
        let kubelet_answered = AtomicBool::new(false);
        let missing_container = Notify::new();
        let tries = async {
            sleep(FIRST_TRY.saturating_sub(requested_at.elapsed())).await;
            loop {
                match self.run(request, deadline).await {
                    end if created.elapsed() >= limit + 2 * STATUS_INTERVAL => return end,
                    Err(ExecError::NoContainer(_)) => {
                        kubelet_answered.store(true, Ordering::Relaxed);
                        missing_container.notify_one();
                    }
                    // The API server can drop the stream before it reports that the container is missing.
                    Err(ExecError::StreamInterrupted(_))
                        if self.object().await.is_ok_and(|it| !is_running(&it.status)) => {}
                    end => return end,
                }
                // Each try costs the API server two TLS handshakes, so a slow start gets fewer.
                sleep((created.elapsed() / 5).clamp(Duration::from_millis(150), STATUS_INTERVAL)).await;
            }
        };
        tokio::select! {
            end = tries => end,
            failure = self.failure_to_start(created, limit, &kubelet_answered, &missing_container) => Err(failure),
        }
    }

    async fn object(&self) -> Result<Pod, ApiError> {
        self.debug_pods.shared.cluster.get(&self.path()).await
    }

    async fn warnings(&self) -> Option<Vec<Warning>> {
        let (cluster, which) = (&self.debug_pods.shared.cluster, format!("name={}", self.name));
        cluster.warnings(&self.node, Some((cluster.namespace(), &which))).await.ok()
    }

    /// Only an Event reports why a sandbox cannot be created.
    async fn fatal_warning(&self) -> Option<ExecError> {
        let warnings = self.warnings().await?;
        let is_fatal = |it: &Warning| it.reason.starts_with("FailedCreate") || it.reason == "FailedMount";
        let Warning { message, .. } = warnings.into_iter().find(is_fatal)?;
        let lacks_sandbox = message.contains("sandbox image");
        let cause = RUNTIME_FAULTS.iter().find(|(words, _)| message.contains(words));
        let message = cause.map(|(_, cause)| format!("{cause}: {message}")).unwrap_or(message);
        // A trial must not blame its values for this, and another debug image would not help.
        let is_a_pull = lacks_sandbox && self.debug_pods.fails_fast;
        Some(if is_a_pull { ExecError::ImagePull(message) } else { ExecError::NotStarted(message) })
    }

    /// Never returns for a Pod that starts.
    async fn failure_to_start(
        &self,
        created: Instant,
        limit: Duration,
        kubelet_answered: &AtomicBool,
        missing_container: &Notify,
    ) -> ExecError {
        let mut first_failed_pull = None;
        loop {
            sleep(STATUS_INTERVAL).await;
            match self.object().await {
                // A running Pod may still be evicted before its first exec.
                Ok(pod) if is_running(&pod.status) => missing_container.notified().await,
                Ok(pod) => {
                    let waited = created.elapsed();
                    // The kubelet retries, so a warning normally counts only after the start timeout.
                    let checks_events =
                        waited > limit || self.debug_pods.fails_fast && waited > 2 * STATUS_INTERVAL;
                    let fatal_warning = if checks_events { self.fatal_warning().await } else { None };
                    let answered = kubelet_answered.load(Ordering::Relaxed);
                    match fatal_warning.or_else(|| start_failure(&pod.status, answered, waited, limit)) {
                        Some(ExecError::ImagePull(cause)) if pod.failed_a_pull_with_secrets() => {
                            let failing_for = waited - *first_failed_pull.get_or_insert(waited);
                            let warnings = self.warnings().await;
                            let is_late = waited > limit
                                || failing_for >= pull::retry_period(warnings.as_deref(), limit);
                            if is_late || self.debug_pods.fails_fast {
                                return ExecError::ImagePull(pull::explain(&cause, warnings.as_deref()));
                            }
                        }
                        Some(failure) => return failure,
                        None => {}
                    }
                }
                Err(error) if error.failure == Failure::NotFound => {
                    return ExecError::PodGone("it was deleted before it started".to_owned());
                }
                // If the error persists, the exec reports it too.
                Err(_) => {}
            }
        }
    }
}

fn is_running(status: &PodStatus) -> bool {
    status.phase.as_deref() == Some("Running")
}

fn state(status: &PodStatus) -> Option<&ContainerState> {
    status.container_statuses.iter().flatten().find_map(|container| container.state.as_ref())
}

fn start_failure(
    status: &PodStatus,
    kubelet_answered: bool,
    waited: Duration,
    limit: Duration,
) -> Option<ExecError> {
    let text = |text: &Option<String>| text.clone().unwrap_or_default();
    let state = state(status);
    if matches!(status.phase.as_deref(), Some("Failed" | "Succeeded")) {
        let (reason, message) = match state.and_then(|state| state.terminated.as_ref()) {
            Some(end) if status.reason.is_none() => (text(&end.reason), text(&end.message)),
            _ => (text(&status.reason), text(&status.message)),
        };
        let detail = format!("{reason}: {}", message.trim());
        return Some(match reason.as_str() {
            "OutOfpods" => ExecError::Full(detail),
            Warning::EVICTED => ExecError::Pressure(message.trim().to_owned()),
            _ => ExecError::NotStarted(detail),
        });
    }
    let waiting = state.and_then(|state| state.waiting.as_ref());
    let (reason, message) = waiting.map(|it| (text(&it.reason), text(&it.message))).unwrap_or_default();
    if PULL_FAILURES.contains(&reason.as_str()) {
        Some(ExecError::ImagePull(message))
    } else if CREATE_FAILURES.contains(&reason.as_str()) {
        Some(ExecError::NotStarted(message))
    } else if !kubelet_answered
        && status.start_time.is_none()
        && waited > ACKNOWLEDGE_WITHIN.max(limit / 6).min(limit)
    {
        Some(ExecError::KubeletUnreachable(format!(
            "it did not report the debug Pod's status within {}s",
            waited.as_secs()
        )))
    } else if waited > limit {
        let state = if reason.is_empty() { "Pending" } else { &reason };
        Some(ExecError::PodGone(format!(
            "it did not start within {limit:?} ({state}); to wait longer, increase --pod-timeout"
        )))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unresponsive_kubelet_is_reported_long_before_the_pod_timeout() {
        let verdict = |kubelet_answered, seconds| {
            start_failure(
                &PodStatus::default(),
                kubelet_answered,
                Duration::from_secs(seconds),
                Duration::from_secs(60),
            )
        };
        assert!(verdict(false, 11).is_some_and(|it| it.kubelet_is_unreachable()));
        assert_eq!([verdict(false, 10), verdict(true, 59)], [None, None]);
    }

    #[test]
    fn an_image_that_the_runtime_refuses_is_not_waited_for() {
        let verdict = |reason: &str| {
            let mut status = PodStatus::default();
            let container = status.container_statuses.get_or_insert_default().push_mut(Default::default());
            let waiting = container.state.get_or_insert_default().waiting.get_or_insert_default();
            (waiting.reason, waiting.message) = (Some(reason.into()), Some("why".into()));
            start_failure(&status, true, STATUS_INTERVAL, ACKNOWLEDGE_WITHIN)
        };
        for reason in ["ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed"] {
            assert_eq!(verdict(reason), Some(ExecError::ImagePull("why".into())), "{reason}");
        }
        assert_eq!(verdict("ContainerCreating"), None);
    }
}
