//! `--kubelet-version`.

use crate::cli::ui;
use crate::error::{Error, Result};
use crate::kubelet::Version;

#[derive(clap::Args)]
pub struct VersionArg {
    /// The kubelet whose rules apply, such as 1.34 or v1.34.3
    #[arg(long, value_name = "VERSION", default_value_t = Version::NEWEST)]
    kubelet_version: Version,
}

impl VersionArg {
    pub fn resolve(&self) -> Result<Version> {
        known_version(self.kubelet_version)
    }
}

/// Refuses one that is older than the model, and warns of a newer one.
pub fn known_version(version: Version) -> Result<Version> {
    let (oldest, newest) = (Version::OLDEST, Version::NEWEST);
    if version < oldest {
        return Err(Error::new(format!("kubelet {version} is older than those that this release knows"))
            .hint(format!("choose a --kubelet-version from {oldest} to {newest}")));
    }
    if version > newest {
        ui::warning(&format!(
            "kubelet {version} is newer than this release knows: the rules of {newest} apply, and what they do not allow may be only a warning"
        ));
    }
    Ok(version)
}
