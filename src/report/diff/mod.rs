//! Reports of drift.

mod unified;

pub use unified::unified;
