//! Groups of arguments that several commands share.

mod change;
mod choice;
mod connection;
mod like;
mod pace;
mod version;

pub use change::{ChangeArgs, DryRun, TrialArgs, VerifyArgs, timings, wait};
pub use choice::{ClassArgs, NodeArgs, PodArgs, ReferenceArgs};
pub use connection::ConnectionArgs;
pub use like::Like;
pub use pace::PaceArgs;
pub use version::{VersionArg, known_version};
