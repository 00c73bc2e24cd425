//! Planning from a snapshot, and the krew package.

mod krew;
mod snapshot;
