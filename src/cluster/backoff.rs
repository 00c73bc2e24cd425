//! When the API server refuses one request as too many, all our requests wait.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// For a server that keeps refusing, unless it asks for more.
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// No `Retry-After` keeps a run from asking again within the guard's usual patience.
const LONGEST_WISH: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Backoff(Mutex<Option<Pause>>);

#[derive(Clone, Copy)]
struct Pause {
    length: Duration,
    end: Instant,
}

impl Backoff {
    /// What is left of the pause.
    pub fn left(&self) -> Option<Duration> {
        self.pause().and_then(|pause| pause.end.checked_duration_since(Instant::now()))
    }

    /// The waiters leave at different moments, so that they are not refused together again.
    pub async fn wait(&self) {
        while let Some(left) = self.left() {
            sleep_until(Instant::now() + left + Duration::from_millis(fastrand::u64(1..500))).await;
        }
    }

    pub fn refused(&self, wish: Duration) {
        let mut pause = self.pause();
        *pause = Some(Pause::after(*pause, wish, Instant::now()));
    }

    fn pause(&self) -> MutexGuard<'_, Option<Pause>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pause {
    fn after(last: Option<Self>, wish: Duration, now: Instant) -> Self {
        let ours = match last {
            // That request was on its way already.
            Some(last) if now < last.end => {
                return Self { end: last.end.max(now + wish.min(LONGEST_WISH)), ..last };
            }
            Some(last) if now < last.end + last.length => (2 * last.length).min(LONGEST_PAUSE),
            _ => Duration::ZERO,
        };
        let length = wish.min(LONGEST_WISH).max(ours);
        Self { length, end: now + length }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_while_refusals_go_on_and_are_never_shorter_than_asked() {
        let (start, mut last, seconds) = (Instant::now(), None, Duration::from_secs);
        let mut refuse = |at, wish| {
            let pause = *last.insert(Pause::after(last, seconds(wish), start + seconds(at)));
            (pause.end - start).as_secs()
        };
        assert_eq!([refuse(0, 1), refuse(0, 1), refuse(1, 1), refuse(3, 1), refuse(7, 1)], [1, 1, 3, 7, 15]);
        assert_eq!([refuse(15, 1), refuse(23, 20), refuse(100, 1), refuse(200, 9999)], [23, 43, 101, 260]);
    }
}
