//! A node's four states, compared. No I/O.

mod disk;
mod scope;
mod target;

pub use disk::{Loaded, disk, node_facts, running_version};
pub use target::{NoTarget, Target};
