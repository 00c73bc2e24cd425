//! What a kubelet does with a configuration, for versions 1.30 to 1.36 on Linux. Nothing here does I/O.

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
pub mod limits;
mod load;
mod mask;
mod path;
mod scalar;
pub mod schema;
pub mod syntax;
mod version;

pub use compare::{Difference, canonical, differences, same};
pub use drop_ins::is_drop_in;
pub use edit::{Change, edit};
pub use fault::{Effect, Fault, Place, Source};
pub use file::File;
pub use flags::Flags;
pub use load::{Effective, Inputs, Layer, load, load_file_alone, load_layers, load_leniently};
pub use mask::{is_secret, mask_args, mask_config, mask_file, mask_in_place, mask_value};
pub use path::FieldPath;
pub use scalar::{CpuSet, Duration, Quantity, Threshold};
pub use schema::{Field, Risk};
pub use version::Version;

/// The keys of the four eviction maps.
pub const SIGNALS: [&str; 9] = [
    "memory.available",
    "allocatableMemory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "containerfs.available",
    "containerfs.inodesFree",
    "pid.available",
];

/// The keys of `kubeReserved` and `systemReserved`.
pub const RESERVABLE: [&str; 4] = ["cpu", "memory", "ephemeral-storage", "pid"];

/// What is known of the machine. A rule whose fact is missing is not applied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeFacts {
    pub cpus: Option<u32>,
    pub memory_bytes: Option<i64>,
    pub ephemeral_storage_bytes: Option<i64>,
    /// 1 or 2.
    pub cgroup_version: Option<u8>,
    pub has_swap: Option<bool>,
}
