//! The shell scripts that run on a node, and the short-lived privileged debug Pod that runs them.

mod error;
pub mod guard;
mod limits;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod local;
mod modes;
mod pod;
mod preflight;
mod protocol;
mod read;
mod restarts;
mod shell;

pub use error::ExecError;
pub use limits::Limits;
pub use modes::{FileMode, file_modes};
pub use pod::{
    CRITICAL_CLASS, CleanedPod, CleanupResult, DEFAULT_IMAGE, DebugPod, DebugPods, PodOptions, RemainingPod,
    Scope, free_slots, is_debug_pod, sweep,
};
pub use preflight::{Preflight, preflight};
pub use read::{open, read_host, read_machine, unit_start};
pub use restarts::{Restarts, restarts};
pub use shell::Shell;
