//! What a node is doing, in a line.

use super::node::destination;
use super::outcome_words;
use crate::record::change::{CheckName, Obstacle, Summary, Terms};
use crate::report::text::escape;
use crate::suggest::Next;
use crate::transaction::{Activity, Event, LossKind};

/// `None` for an event that is not worth a line.
pub fn progress(event: &Event<'_>) -> Option<String> {
    let line = match event {
        Event::AwaitingNode(None) => {
            "not Ready or not answering; waiting a moment, in case it has just restarted".to_owned()
        }
        Event::AwaitingNode(Some(change)) => {
            format!("no answer; waiting for the node, on which {} is not settled", change.title())
        }
        Event::AwaitingBaseline => {
            "checking the node as it is; a kubelet must have run for a whole soak".to_owned()
        }
        Event::Resolving(change) => format!("finding out what became of {}", change.title()),
        Event::Resolved(report) => {
            format!(
                "that operation ended as {}: {}",
                outcome_words(Some(report.outcome())),
                report.ending.reason
            )
        }
        Event::Recorded(change) if change.outcome.is_none() => format!("staged revision {}", change.revision),
        Event::Recorded(_) => return None,
        Event::Activity(activity, terms) => doing(activity, terms),
        Event::Remark(line) => line.clone(),
    };
    Some(escape(&line))
}

/// What becomes of a change when the plugin leaves now.
pub fn left_open(change: &Summary) -> String {
    let (node, terms) = (&change.node, &change.terms);
    let guard = if terms.guard_restores {
        let (revision, seconds) = (destination(change), terms.timings.confirm_timeout.as_secs());
        format!("unless the change is confirmed, the guard returns to {revision} within {seconds}s")
    } else {
        "the guard will restore nothing".to_owned()
    };
    format!("node/{node}: its state is unknown; {guard}. Then run: {}", Next::Resume(node))
}

fn doing(activity: &Activity, terms: &Terms) -> String {
    let soak = terms.timings.soak.as_secs();
    match activity {
        Activity::WatchingHolder => "listening whether its plugin is still at work".to_owned(),
        Activity::Starting => "the guard has the change".to_owned(),
        Activity::Verifying(CheckName::Service) => format!("soaking: one kubelet must last {soak}s"),
        Activity::Verifying(CheckName::Custom) => "running --verify-command".to_owned(),
        Activity::Verifying(check) => format!("waiting for the {check} check"),
        Activity::Confirming => "every check passed; confirming".to_owned(),
        Activity::Restoring(reason) => format!("going back: {reason}"),
        Activity::Obstructed(Obstacle::ForeignEdit) => {
            "somebody has edited the file; it stays if a kubelet lasts".to_owned()
        }
        Activity::Obstructed(_) => "the guard cannot put the file back yet, and keeps trying".to_owned(),
        Activity::VerifyingReturn(CheckName::Service) => format!("soaking the restored kubelet for {soak}s"),
        Activity::VerifyingReturn(check) => format!("waiting for the {check} check of the restored kubelet"),
        Activity::Lost(loss) if loss.kind == LossKind::KubeletRestarting || !terms.guard_restores => {
            loss.to_string()
        }
        Activity::Lost(loss) => {
            let seconds = terms.timings.confirm_timeout.as_secs();
            format!(
                "{loss}. The guard restores an unconfirmed change {seconds}s after our last check-in; waiting"
            )
        }
    }
}
