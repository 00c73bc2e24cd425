//! Checks a node that the plugin has not changed.

use std::time::Duration;

use super::loss::LossWatch;
use super::suspects::Suspects;
use super::watch::{Side, Watch};
use super::workloads::PodWatch;
use super::{Round, Step};
use crate::record::change::{Checks, FileHash, Request, Timings, Tolerated};

/// The time that a long-running kubelet has to pass the checks. It allows a failed read to be retried.
const GRACE: Duration = Duration::from_secs(5);
/// Over a slow link, one round can take longer than that, and some checks need two.
const FEWEST_ROUNDS: usize = 3;

#[derive(Debug)]
pub struct Baseline {
    timings: Timings,
    watch: Watch,
    workloads: PodWatch,
    channel: LossWatch,
    rounds: usize,
}

impl Baseline {
    pub fn new(file: FileHash, timings: Timings, tolerated: Tolerated) -> Self {
        let watch = Watch::new(Side::Candidate, file, timings);
        Self {
            timings,
            watch,
            workloads: PodWatch::new(tolerated, Suspects::default()),
            channel: LossWatch::default(),
            rounds: 0,
        }
    }

    pub fn wants_new_pod(&self) -> bool {
        self.watch.wants_new_pod
    }

    pub fn step(&mut self, round: &Round) -> Step<Checks> {
        self.rounds += 1;
        self.workloads.observe(round);
        let loss = self.channel.observe(round);
        let out_of_time = match &round.host {
            Ok(view) => {
                self.watch.judge(round, view, &self.workloads);
                let young = view.kubelet.as_ref().is_some_and(|kubelet| kubelet.age < self.timings.trial());
                self.rounds >= FEWEST_ROUNDS && round.ended > if young { self.timings.trial() } else { GRACE }
            }
            Err(_) => {
                self.watch.lose_channel(&loss.map(|loss| loss.detail).unwrap_or_default());
                self.channel.gone_for(round) > GRACE
            }
        };
        if out_of_time || self.watch.checks().all_passed() || self.watch.has_failed_for_good() {
            Step::Finish(self.watch.checks().clone())
        } else {
            Step::Ask { request: Request::Look, after: self.watch.pause(round) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::change::HostView;
    use crate::record::reading::Reading;

    #[test]
    fn a_slow_first_round_is_followed_by_others() {
        let mut baseline = Baseline::new(FileHash::default(), Timings::default(), Tolerated::default());
        let file = Reading::Seen(FileHash::default());
        let view = HostView { now: jiff::Timestamp::UNIX_EPOCH, file, kubelet: None, operation: None };
        let slow =
            |number: u32| Round::unread(GRACE * 2 * number, GRACE * 2 * (number + 1), Ok(view.clone()), "");
        let is_over = [0, 1, 2].map(|number| matches!(baseline.step(&slow(number)), Step::Finish(_)));
        assert_eq!(is_over, [false, false, true]);
    }
}
