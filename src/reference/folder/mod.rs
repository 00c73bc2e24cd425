//! Finds the references, the class of each node, and `kubeletcfg.yaml`.

mod values;

pub use values::{Budget, parse_duration};
