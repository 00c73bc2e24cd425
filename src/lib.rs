//! `kubectl kubeletcfg`: diff, apply and roll back kubelet configuration.
//!
//! The contract is the command line, so the library offers that and nothing else.

// Imports point down this list.
mod cli;

mod report;

mod rollout;

mod transaction;

mod scan;

mod plan;

mod drift;

mod reference;

mod node;

mod cluster;

mod record;

mod kubelet;

mod suggest;

mod error;

#[cfg(test)]
mod generated;

pub use cli::run;
