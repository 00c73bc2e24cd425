//! What is observed and stored, as plain data.

pub mod change;
pub mod digest;
pub mod node;
pub mod reading;
pub mod workload;
