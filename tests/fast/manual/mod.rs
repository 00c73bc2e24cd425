//! The manual: its links, its tables, and the commands of its guides.

#[cfg(target_os = "linux")]
mod guides;
mod links;
#[cfg(target_os = "linux")]
mod pages;
mod tables;

#[cfg(target_os = "linux")]
use crate::plugin;
