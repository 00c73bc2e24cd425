//! How long to wait between two rounds, so that a trial asks little of the API server and still ends on time.

use std::time::Duration;

use super::{POLL, Round};
use crate::record::change::Timings;

/// From the start of one round to the next. A round is at most five requests, and the Lease adds one.
const PERIOD: Duration = Duration::from_secs(4);
/// About as many as a kubelet needs to restart and start a Pod. Each later pause is twice the last.
const QUICK_LOOKS: u32 = 10;

#[derive(Debug)]
pub struct Pace {
    period: Duration,
    hurried_looks: u32,
}

impl Pace {
    pub fn new(timings: Timings) -> Self {
        // Neither the guard's patience nor a deadline may run out between two looks.
        let period = PERIOD.min(timings.confirm_timeout / 4).min(timings.start_timeout / 4);
        Self { period, hurried_looks: 0 }
    }

    /// For a soak, and nothing else.
    pub fn soaking(&self, round: &Round, soak_left: Duration) -> Duration {
        self.leisurely(round).min(soak_left)
    }

    /// For something that is about to change. Seeing it sooner saves no time while a soak has long to go.
    pub fn expecting(&mut self, round: &Round, soak_left: Duration) -> Duration {
        if soak_left > 2 * self.period {
            return self.leisurely(round);
        }
        self.hurried_looks = self.hurried_looks.saturating_add(1);
        let factor = 2_u32.saturating_pow(self.hurried_looks.saturating_sub(QUICK_LOOKS));
        // A round over a slow link is a pause in itself.
        let slowness = took(round).saturating_sub(POLL);
        self.leisurely(round).min(POLL.saturating_mul(factor).saturating_sub(slowness))
    }

    fn leisurely(&self, round: &Round) -> Duration {
        self.period.saturating_sub(took(round)).max(POLL)
    }
}

fn took(round: &Round) -> Duration {
    round.ended.saturating_sub(round.began)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transaction::machine::Silence;

    const SECOND: Duration = Duration::from_secs(1);

    fn round() -> Round {
        Round::unread(Duration::ZERO, SECOND / 2, Err(Silence::Other(String::new())), "")
    }

    #[test]
    fn nothing_is_hurried_while_a_soak_has_long_to_go() {
        let mut pace = Pace::new(Timings::default());
        assert_eq!(pace.expecting(&round(), 30 * SECOND), 7 * SECOND / 2);
        assert_eq!(pace.soaking(&round(), 30 * SECOND), 7 * SECOND / 2);
        assert_eq!(pace.soaking(&round(), SECOND), SECOND);
    }

    #[test]
    fn a_wait_that_lasts_slows_down_and_stays_slow() {
        let mut pace = Pace::new(Timings::default());
        let pauses: Vec<_> = (0..100).map(|_| pace.expecting(&round(), Duration::ZERO).as_millis()).collect();
        assert_eq!(pauses[9..14], [100, 400, 1000, 2200, 3500]);
        assert_eq!((pauses[0], pauses[99]), (100, 3500));
    }

    #[test]
    fn an_impatient_guard_hears_from_us_in_time() {
        let pace = Pace::new(Timings { confirm_timeout: 4 * SECOND, ..Timings::default() });
        assert_eq!(pace.soaking(&round(), 30 * SECOND), SECOND / 2);
    }
}
