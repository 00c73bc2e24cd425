//! What a change would do to a node, what stops it, and the order of a rollout. Nothing here does I/O.

mod gate;

pub use gate::{Finding, Gate};
