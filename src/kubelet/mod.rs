//! What a kubelet does with a configuration, for versions 1.30 to 1.37 on Linux. Nothing here does I/O.

mod compare;
mod config;
mod decode;
mod defaults;
mod drop_ins;
mod edit;
mod fault;
mod file;
mod flags;
mod gates;
mod heartbeat;
pub mod limits;
mod lint;
mod load;
mod mask;
mod names;
mod path;
#[cfg(test)]
mod properties;
mod rules;
mod scalar;
pub mod schema;
pub mod syntax;
mod sysctls;
mod version;

pub use compare::{Difference, canonical, differences, or_zero, same, spelled_out};
pub use decode::suggest;
pub use defaults::clean_path;
pub use drop_ins::is_drop_in;
pub use edit::{Change, edit, edits_alike, to_yaml};
pub use fault::{Effect, Fault, Place, Source};
pub use file::File;
pub use flags::{Flags, Rewrite};
pub use gates::is_gate_on_by_default;
pub use heartbeat::{HEARTBEAT_FIELDS, Heartbeats};
pub use lint::{lint_layers, lint_start, spelling};
pub use load::{Effective, Inputs, Layer, load, load_file_alone, load_layers};
pub use mask::{
    SECRET, file_has_secret, flags_missing_from, holds_secret, is_secret, mask_args, mask_config, mask_file,
    mask_in_place, mask_kubelet_file, mask_log_line, mask_urls, mask_value,
};
pub use path::FieldPath;
pub use rules::{NodeFacts, can_be_harmful, is_group_address, meant_amount, refuses_node_labels};
pub use scalar::{CpuSet, Duration, Quantity, Threshold, readable_bytes};
pub use schema::{RESERVABLE, Risk, SIGNALS};
pub use sysctls::{PROTECTED_SYSCTLS, Sysctl};
pub use version::Version;

#[cfg(test)]
mod tests;
