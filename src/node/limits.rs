//! How long a node gets to answer. Whoever allows a slow start has a slow node, so all follow that setting.

use std::time::Duration;

use crate::record::change::Timings;

/// The start for which the shortest limits are meant. Less patience with a start makes no script faster.
const USUAL_START: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// For a script that reads or writes a few files.
    pub script: Duration,
    /// For a request during a trial. Short, so that one that hangs does not keep us from checking in with the guard.
    pub request: Duration,
}

impl Limits {
    /// `timings` is `None` for a command that only reads.
    pub fn new(pod_timeout: Duration, timings: Option<Timings>) -> Self {
        let Timings { start_timeout, confirm_timeout, .. } = timings.unwrap_or_default();
        let start = pod_timeout.max(start_timeout).max(USUAL_START);
        Self { script: start / 2, request: (start / 6).min(confirm_timeout / 3).max(USUAL_START / 6) }
    }

    /// For each read of the cluster that comes before such a request.
    pub fn read(&self) -> Duration {
        self.request * 2 / 5
    }

    /// For a kubelet that a script runs, in seconds. The script must be left the time to say so.
    pub fn program_seconds(&self) -> String {
        (self.script.as_secs() * 2 / 3).to_string()
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self::new(USUAL_START, None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_grow_with_either_start_and_leave_room_to_check_in() {
        for (pod, start, confirm, expected) in [
            (60, 60, 90, (30, 10)),
            (2, 5, 3, (30, 10)),
            (120, 60, 90, (60, 20)),
            (60, 120, 90, (60, 20)),
            (60, 600, 90, (300, 30)),
            (60, 600, 600, (300, 100)),
        ] {
            let [pod, start_timeout, confirm_timeout] = [pod, start, confirm].map(Duration::from_secs);
            let limits =
                Limits::new(pod, Some(Timings { start_timeout, confirm_timeout, ..Timings::default() }));
            assert_eq!(
                (limits.script.as_secs(), limits.request.as_secs()),
                expected,
                "{pod:?} {start} {confirm}"
            );
        }
    }
}
