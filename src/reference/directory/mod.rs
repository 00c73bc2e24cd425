//! Finds the references, the class of each node, and `kubeletcfg.yaml`.

mod catalog;
mod command_line;
mod git;
mod references;
mod settings;
mod stored;
mod values;

use std::io::Read;
use std::path::Path;

use crate::error::{Error, Result};
use crate::kubelet::limits;
pub use catalog::{Catalog, EVERY_NODE};
pub use command_line::{SetValues, split_setting};
pub use references::{Assignment, Choices, Desired, Origin, References, names_nothing, no_such_field};
pub use settings::{Accepted, Exception, Match, SETTINGS_FILE, Settings, Write};
pub use stored::StoredDesired;
pub use values::{Budget, parse_duration};

/// The path as messages show it.
pub fn name_of(path: &Path) -> String {
    if path == "-" {
        "stdin".to_owned()
    } else {
        path.strip_prefix(".").unwrap_or(path).display().to_string()
    }
}

/// The directory that holds a file. For stdin, it is the current directory.
pub fn directory_of(file: &Path) -> &Path {
    file.parent().filter(|parent| *parent != "").unwrap_or(Path::new("."))
}

/// Reads a file, or stdin for `-`, up to the size limit.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut fill = |source: &mut dyn Read| source.take(limits::FILE_BYTES as u64 + 1).read_to_end(&mut bytes);
    let outcome = if path == "-" {
        fill(&mut std::io::stdin())
    } else {
        std::fs::File::open(path).and_then(|mut file| fill(&mut file))
    };
    match outcome {
        Ok(length) if length <= limits::FILE_BYTES => Ok(bytes),
        Ok(_) => Err(Error::new(format!("{} is larger than 1 MiB", path.display()))
            .hint("check that it is the file you meant")),
        Err(cause) => Err(Error::new(format!("could not read {}: {cause}", path.display()))
            .hint("check the path and its permissions")),
    }
}

/// The date in UTC, by which exceptions and acceptances expire.
fn today() -> jiff::civil::Date {
    jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date()
}

/// Whether the last day of an exception or an acceptance is over.
fn has_passed(last_day: Option<jiff::civil::Date>, today: jiff::civil::Date) -> bool {
    last_day.is_some_and(|last_day| last_day < today)
}
