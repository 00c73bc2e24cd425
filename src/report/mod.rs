//! Turns results into text, JSON and YAML. Nothing here prints.

pub mod diff;
pub mod document;
pub mod lint;
pub mod operation;
pub mod plan;
pub mod text;
