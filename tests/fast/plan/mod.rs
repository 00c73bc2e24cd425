//! Planning from a snapshot, completion, and the krew package.

mod answers;
mod completion;
mod krew;
mod like_snapshot;
#[cfg(target_os = "linux")]
mod secrets;
mod snapshot;
