//! When a failed pull is final.
//!
//! A kubelet that cannot read a Pod's pull secret within a second pulls without it, and tries again some
//! ten seconds later. That befalls a sound Secret too, since a node's right to it can lag behind the Pod.

use std::time::Duration;

use crate::record::workload::Warning;

/// The kubelet sends its Events and the Pod's status apart.
const EVENT_LAG: Duration = Duration::from_secs(1);

/// Whether this reason for waiting means that the registry was asked.
pub fn was_tried(reason: &str) -> bool {
    matches!(reason, "ErrImagePull" | "ImagePullBackOff")
}

/// How long the pull of a Pod with secrets may keep failing. `warnings` is `None` if they cannot be read.
pub fn patience(warnings: Option<&[Warning]>, start_timeout: Duration) -> Duration {
    match warnings.map(unread_secret) {
        Some(None) => EVENT_LAG,
        Some(Some(_)) | None => start_timeout / 2,
    }
}

/// The runtime's words, and the kubelet's if it went without a secret.
pub fn explain(cause: &str, warnings: Option<&[Warning]>) -> String {
    match warnings.and_then(unread_secret) {
        Some(warning) => format!("{cause}; the kubelet said: {}", warning.message.trim_end_matches('.')),
        None => cause.to_owned(),
    }
}

fn unread_secret(warnings: &[Warning]) -> Option<&Warning> {
    warnings.iter().find(|it| it.reason == "FailedToRetrieveImagePullSecret")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn said(reason: &str) -> [Warning; 1] {
        [Warning { reason: reason.into(), message: "No secret (key).".into(), ..Warning::default() }]
    }

    #[test]
    fn a_second_pull_is_awaited_unless_the_secrets_were_seen_to_take_part_in_the_first() {
        let seconds = |warnings| patience(warnings, Duration::from_secs(60)).as_secs();
        let (unread, other) = (said("FailedToRetrieveImagePullSecret"), said("Failed"));
        assert_eq!([seconds(Some(&unread)), seconds(None), seconds(Some(&other))], [30, 30, 1]);
    }

    #[test]
    fn only_a_secret_that_was_seen_to_be_unread_is_named() {
        let unread = said("FailedToRetrieveImagePullSecret");
        assert_eq!(explain("401", Some(&unread)), "401; the kubelet said: No secret (key)");
        assert_eq!([explain("401", Some(&said("Failed"))), explain("401", None)], ["401"; 2]);
    }
}
