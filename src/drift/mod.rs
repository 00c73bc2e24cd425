//! A node's four states, compared. No I/O.

mod compare;
mod disk;
mod drop_in;
mod fleet;
mod row;
mod scope;
mod states;
mod target;

pub use compare::{Asked, Excepted};
pub use disk::{Loaded, disk, node_facts, running_version};
pub use drop_in::{file_at, own_drop_in};
pub use fleet::{Fleet, NodeDiff, Status};
pub use row::{Cause, Cell, Row};
pub use scope::is_managed;
pub use states::{KnownGood, States, disk_notes};
pub use target::{NoTarget, Target};
