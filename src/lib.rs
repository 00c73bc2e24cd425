//! `kubectl kubeletcfg`: diff, apply and roll back kubelet configuration.
//!
//! The command line is the only stable interface, so the library exports only `run`.

// A module may import only the modules below it in this list.
mod cli;

mod report;

mod rollout;

mod transaction;

mod audit;

mod scan;

mod plan;

mod drift;

mod reference;

mod node;

mod cluster;

mod record;

mod kubelet;

mod finding;

mod error;

mod hint;

#[cfg(test)]
mod generated;

#[cfg(test)]
mod sweep;

pub use cli::run;
