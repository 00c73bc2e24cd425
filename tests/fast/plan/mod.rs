//! Planning from a snapshot, completion, and the krew package.

mod completion;
mod krew;
mod snapshot;
