//! Runs shell scripts on a node, through a short-lived privileged Pod.

pub mod pod;
pub mod preflight;
pub mod transaction;
