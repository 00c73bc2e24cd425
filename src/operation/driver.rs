//! Runs a state machine against a real node.

use std::mem::discriminant;

use tokio::time::{Instant, sleep};

use super::link::Link;
use super::machine::{Active, Activity, Baseline, Conclusion, Step, Transaction};
use super::values::describe_mismatch;
use super::verify_command::VerifyCommand;
use super::{Event, Operation};
use crate::drift::Loaded;
use crate::executor::transaction::Subject;
use crate::kubelet;
use crate::record::change::{Checks, FileHash, Request, Terms, Tolerated};
use crate::record::node::Configz;
use crate::record::reading::Reading;

/// What the kubelet should run with on each of an operation's files.
pub struct Expected {
    pub candidate: Reading<Loaded>,
    pub restore_point: Reading<Loaded>,
}

impl Expected {
    fn compare(&self, active: &Configz) -> Active {
        let compare = |expected: &Reading<Loaded>| match expected.as_result() {
            Ok(Ok(expected)) => {
                Reading::Seen(expected.mismatches(active).iter().map(describe_mismatch).collect())
            }
            Ok(Err(_)) => Reading::Unknown("we cannot tell what the kubelet makes of this file".to_owned()),
            Err(reason) => Reading::Unknown(reason.to_owned()),
        };
        Active { candidate: compare(&self.candidate), restore_point: compare(&self.restore_point) }
    }
}

impl Operation {
    pub(super) async fn drive(
        &self,
        link: &mut Link,
        (mut machine, mut request): (Transaction, Request),
        terms: &Terms,
        expected: &Expected,
    ) -> Conclusion {
        let (clock, node) = (Instant::now(), link.node().name.clone());
        let (mut verify_command, mut told) = (None::<VerifyCommand>, None::<Activity>);
        loop {
            let mut sighting =
                link.round(terms.into(), &request, |active| expected.compare(active), clock).await;
            if let Some(command) = &mut verify_command {
                sighting.custom = command.result().await;
            }
            match machine.step(&sighting) {
                Step::Finish(conclusion) => return conclusion,
                Step::Verify => {
                    let command = self.options.verify_command.as_deref();
                    verify_command =
                        command.map(|command| VerifyCommand::start(command, &node, &terms.operation));
                    request = Request::CheckIn;
                }
                Step::Ask { request: next, after } => {
                    if told.as_ref().is_none_or(|told| is_news(told, machine.activity())) {
                        let activity = told.insert(machine.activity().clone()).clone();
                        self.observer.tell(&node, Event::Activity(activity, terms));
                    }
                    request = next;
                    sleep(after).await;
                }
            }
        }
    }

    /// Checks the node as it is. `active` is what its kubelet ran with when it was read.
    pub(super) async fn check_baseline(
        &self,
        link: &mut Link,
        subject: Subject<'_>,
        file: FileHash,
        active: &Configz,
        tolerated: Tolerated,
    ) -> Checks {
        let compare = |now: &Configz| {
            let differences = kubelet::differences(active, now).iter().map(describe_mismatch).collect();
            Active { candidate: Reading::Seen(differences), restore_point: Reading::Seen(Vec::new()) }
        };
        let (clock, mut told) = (Instant::now(), false);
        let mut baseline = Baseline::new(file, self.options.timings, tolerated);
        loop {
            match baseline.step(&link.round(subject, &Request::Look, compare, clock).await) {
                Step::Finish(checks) => return checks,
                Step::Ask { after, .. } => sleep(after).await,
                Step::Verify => {}
            }
            if !std::mem::replace(&mut told, true) {
                self.observer.tell(&link.node().name, Event::AwaitingBaseline);
            }
        }
    }
}

fn is_news(told: &Activity, now: &Activity) -> bool {
    match (told, now) {
        (Activity::Lost(told), Activity::Lost(now)) => told.kind != now.kind,
        (Activity::Restoring(_), _) => discriminant(told) != discriminant(now),
        _ => told != now,
    }
}
