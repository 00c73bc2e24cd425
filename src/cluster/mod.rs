//! Talks to the API server.

pub mod client;
pub mod records;
pub mod workload;
