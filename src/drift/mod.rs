//! Compares the four states of a node: desired, disk, active and last-known-good. No I/O.

mod alike;
mod baseline;
mod changing_defaults;
mod compare;
mod disk;
mod drop_in;
mod exceptions;
mod files;
mod flag_files;
mod fleet;
mod for_version;
mod hazards;
mod like;
mod migrate_flags;
mod row;
mod scope;
mod states;
mod target;
mod write_auto;

pub use alike::{Cache, likeness};
pub use baseline::Baseline;
pub use compare::{Asked, Excepted};
pub use disk::disk;
pub use drop_in::{holds_managed_values, is_own_drop_in};
pub use exceptions::idle_exceptions;
pub use files::{found, own_drop_in, with_files};
pub use fleet::{FleetDiff, NodeDiff, Status};
pub use for_version::Preparation;
pub use hazards::{Evidence, Findings, FutureStart, Hazard, When, checkpoint_path, is_containerd_1};
pub use row::{Cause, Cell, Row};
pub use scope::is_managed;
pub use states::{KnownGood, States, disk_notes};
pub use target::{NoTarget, Target};
