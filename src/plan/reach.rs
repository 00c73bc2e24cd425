//! Decides whether to start a debug Pod on a node, how long to wait for it, and what a failure means.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::facts::Reach;
use super::gates::{Gate, managed_elsewhere};
use super::node_report::NoChange;
use crate::node::ExecError;
use crate::record::change::{Kind, STATE_DIR, Summary, Unreadable};
use crate::record::node::NodeInfo;

/// A kubelet that was just restarted needs a moment to answer and to become Ready.
const GRACE: Duration = Duration::from_secs(10);
const JUST_STARTED: SignedDuration = SignedDuration::from_secs(30);

/// What can be decided from the Node object alone.
pub struct Approach {
    /// Why no debug Pod is created.
    pub objection: Option<NoChange>,
    /// How long to wait for the objection to clear, or for the debug Pod to answer.
    pub patience: Duration,
}

/// `kind` is `None` for a command that starts no new change.
pub fn approach(node: &NodeInfo, kind: Option<Kind>, reach: Reach, now: Timestamp) -> Approach {
    if let Some(objection) = managed_elsewhere(node, None) {
        return Approach {
            objection: Some(NoChange::stopped_by(node, vec![objection])),
            patience: Duration::ZERO,
        };
    }
    let in_doubt = in_doubt(node);
    let is_unhealthy = in_doubt.is_none() && !node.ready() && needs_health(kind);
    let patience = match in_doubt {
        Some(change) if reach == Reach::Change => GRACE.max(guard_time_left(&change, now)),
        None if node.ready() || has_just_started(node) => GRACE,
        _ => Duration::ZERO,
    };
    Approach { objection: is_unhealthy.then(|| NoChange::unhealthy(node, "it is not Ready")), patience }
}

/// Whether a new debug Pod might work, because the kubelet is starting, a guard is still running, or pressure
/// has evicted the last one.
pub fn may_be_temporary(node: &NodeInfo, error: &ExecError) -> bool {
    let may_be_evicted = matches!(error, ExecError::NoContainer(_) | ExecError::StreamInterrupted(_))
        && node.pressures().next().is_some();
    error.kubelet_is_unreachable() || may_be_evicted || !error.is_client_side() && in_doubt(node).is_some()
}

pub fn out_of_reach(node: &NodeInfo, kind: Option<Kind>, error: &ExecError) -> NoChange {
    let in_doubt = in_doubt(node).is_some();
    match error {
        _ if error.is_client_side() => NoChange::error(node, error),
        ExecError::Unsupported(reason) if !in_doubt => {
            NoChange::stopped_by(node, vec![Gate::Unsupported.because(reason)])
        }
        _ if !in_doubt && needs_health(kind) => NoChange::unhealthy(node, &error.to_string()),
        _ => {
            let stored = if node.ready() {
                ". The Node still shows Ready, but that status may be out of date"
            } else {
                ""
            };
            let reason = format!(
                "the node cannot be reached through the cluster, so its state is not known ({error}){stored}"
            );
            NoChange::unknown(node, reason, true)
        }
    }
}

pub fn unreadable_journal(node: &NodeInfo, cause: &Unreadable) -> NoChange {
    let fix = match cause {
        Unreadable::Newer(_) => "upgrade the plugin".to_owned(),
        Unreadable::Damaged(_) => format!("when no change is running, rename {STATE_DIR} on the node"),
    };
    NoChange::refused(node, format!("the node's journal was not changed, because {cause}; {fix}"))
}

pub(super) fn in_doubt(node: &NodeInfo) -> Option<Summary> {
    Summary::on(node).filter(Summary::is_in_doubt)
}

fn needs_health(kind: Option<Kind>) -> bool {
    matches!(kind, Some(Kind::Apply | Kind::Restart | Kind::Drill))
}

/// Only a running kubelet writes `False`, and both timestamps come from its clock.
fn has_just_started(node: &NodeInfo) -> bool {
    let not_ready = node.condition("Ready").filter(|ready| ready.status == "False");
    let times = not_ready.and_then(|ready| ready.last_heartbeat_time.zip(ready.last_transition_time));
    times.is_some_and(|(heartbeat, since)| heartbeat.duration_since(since) < JUST_STARTED)
}

/// How long the guard of this change may still need to make the node reachable again.
fn guard_time_left(change: &Summary, now: Timestamp) -> Duration {
    let timings = change.terms.timings;
    let passed = Duration::try_from(now.duration_since(change.at)).unwrap_or_default();
    let left = (timings.guard_lifetime() + timings.start_timeout).saturating_sub(passed);
    if change.terms.guard_restores && !change.closed { left } else { Duration::ZERO }
}
