//! Turns results into text, JSON and YAML. Nothing here prints.

pub mod audit;
pub mod diff;
pub mod document;
pub mod explain;
pub mod fit;
mod forecast;
pub mod hazards;
pub mod images;
pub mod init;
pub mod invocation;
pub mod lint;
pub mod operation;
mod prometheus;
pub mod text;
pub mod values;
