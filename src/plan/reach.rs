//! Whether to go onto a node at all, how long to wait for it, and what it means if that fails.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::facts::Reach;
use super::gates::{Gate, not_ours};
use super::node_report::NodeReport;
use crate::node::ExecError;
use crate::record::change::{Kind, Outcome, STATE_DIR, Summary, Unreadable};
use crate::record::node::NodeInfo;

/// A kubelet that somebody has just restarted needs a moment to answer, and to be Ready.
const GRACE: Duration = Duration::from_secs(10);
const JUST_STARTED: SignedDuration = SignedDuration::from_secs(30);

/// What the Node object alone decides.
pub struct Approach {
    /// Why no Pod is made.
    pub objection: Option<NodeReport>,
    /// How long that, or a Pod that does not answer, may take to pass.
    pub patience: Duration,
}

/// `kind` is `None` for a command that only wants to find out.
pub fn approach(node: &NodeInfo, kind: Option<Kind>, reach: Reach, now: Timestamp) -> Approach {
    if let Some(finding) = not_ours(node, None) {
        return Approach {
            objection: Some(NodeReport::stopped_by(node, vec![finding])),
            patience: Duration::ZERO,
        };
    }
    let in_doubt = in_doubt(node);
    let is_unfit = in_doubt.is_none() && !node.ready() && needs_health(kind);
    let patience = match in_doubt {
        Some(change) if reach == Reach::Change => GRACE.max(left_to_the_guard(&change, now)),
        None if node.ready() || has_just_started(node) => GRACE,
        _ => Duration::ZERO,
    };
    Approach { objection: is_unfit.then(|| NodeReport::unhealthy(node, "it is not Ready")), patience }
}

/// Whether a new Pod might fare better: with a kubelet that is starting, or under a guard that is at work.
pub fn may_pass(node: &NodeInfo, error: &ExecError) -> bool {
    error.kubelet_is_silent() || !error.is_ours() && in_doubt(node).is_some()
}

pub fn out_of_reach(node: &NodeInfo, kind: Option<Kind>, error: &ExecError) -> NodeReport {
    let in_doubt = in_doubt(node).is_some();
    match error {
        _ if error.is_ours() => NodeReport::error(node, error),
        ExecError::Unsupported(reason) if !in_doubt => {
            NodeReport::stopped_by(node, vec![Gate::Unsupported.because(reason)])
        }
        _ if !in_doubt && needs_health(kind) => NodeReport::unhealthy(node, &error.to_string()),
        _ => {
            let stored =
                if node.ready() { ". The Node still says Ready, which is only what was stored" } else { "" };
            let reason =
                format!("the in-cluster channel is gone, so the node's state is not known ({error}){stored}");
            NodeReport {
                change: Summary::on(node),
                needs_runbook: true,
                ..NodeReport::new(node, Outcome::Unknown, reason)
            }
        }
    }
}

pub fn unreadable_journal(node: &NodeInfo, cause: &Unreadable) -> NodeReport {
    let mend = match cause {
        Unreadable::Newer(_) => "upgrade the plugin".to_owned(),
        Unreadable::Damaged(_) => format!("once no change is under way, move {STATE_DIR} aside on the node"),
    };
    NodeReport::new(
        node,
        Outcome::Refused,
        format!("the node's journal was left as it is, since {cause}; {mend}"),
    )
}

pub(super) fn in_doubt(node: &NodeInfo) -> Option<Summary> {
    Summary::on(node).filter(Summary::is_in_doubt)
}

fn needs_health(kind: Option<Kind>) -> bool {
    matches!(kind, Some(Kind::Apply | Kind::Restart | Kind::Drill))
}

/// Only a living kubelet writes `False`, and both times are on its own clock.
fn has_just_started(node: &NodeInfo) -> bool {
    let not_ready = node.condition("Ready").filter(|ready| ready.status == "False");
    let times = not_ready.and_then(|ready| ready.last_heartbeat_time.zip(ready.last_transition_time));
    times.is_some_and(|(heartbeat, since)| heartbeat.duration_since(since) < JUST_STARTED)
}

/// How long the guard of this change may still need to bring the channel back.
fn left_to_the_guard(change: &Summary, now: Timestamp) -> Duration {
    let timings = change.terms.timings;
    let passed = Duration::try_from(now.duration_since(change.at)).unwrap_or_default();
    let left = (timings.guard_lifetime() + timings.start_timeout).saturating_sub(passed);
    if change.terms.guard_restores && !change.closed { left } else { Duration::ZERO }
}
