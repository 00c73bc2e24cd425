//! `kubectl kubeletcfg`: diff, apply and roll back kubelet configuration.
//!
//! The contract is the command line, so the library offers that and nothing else.

// Imports point down this list.
mod cli;

mod report;

mod operation;

mod plan;

mod drift;

mod reference;

mod executor;

mod cluster;

mod record;

mod kubelet;

mod error;

pub use cli::run;
