//! Turns results into text, JSON and YAML. Nothing here prints.

pub mod diff;
pub mod document;
mod forecast;
pub mod init;
pub mod lint;
pub mod operation;
pub mod text;
