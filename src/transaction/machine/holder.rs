//! Whether whoever opened an operation is still at work on it.
//!
//! Only politeness rests on this. If two plugins do drive one operation, the single verdict still holds.

use std::time::Duration;

use crate::record::change::Progress;

/// A live plugin checks in at least this often while the channel works.
const QUIET: Duration = Duration::from_secs(6);

/// After a restart, the holder gets through again with its next round.
const LISTEN: Duration = Duration::from_millis(3500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    AtWork,
    Gone,
    Unclear,
}

#[derive(Debug, Default)]
pub struct HolderWatch {
    first: Option<(u64, Duration)>,
}

impl HolderWatch {
    pub fn observe(&mut self, progress: &Progress, now: Duration) -> Holder {
        let (checked_in, since) = *self.first.get_or_insert((progress.checked_in, now));
        let listened = now.saturating_sub(since);
        if progress.closed {
            Holder::Gone
        } else if progress.checked_in != checked_in {
            Holder::AtWork
        } else if listened >= QUIET
            || listened >= LISTEN && progress.quiet_for.is_none_or(|quiet| quiet >= QUIET)
        {
            Holder::Gone
        } else {
            Holder::Unclear
        }
    }
}
