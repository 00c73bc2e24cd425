//! The binary as a user runs it, with no root and no cluster.
//!
//! The stand-in nodes run the real scripts, which need `/proc`, `flock` and GNU tools. So their tests are for Linux only.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod audit;
#[cfg(target_os = "linux")]
mod change;
mod inspect;
mod layout;
mod manual;
mod offline;
mod plan;
mod plugin;
mod released;
#[cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]
mod server;
#[cfg(target_os = "linux")]
mod stand_in;
mod tls;
