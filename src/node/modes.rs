//! Reads who may read and change files on a node.

use std::collections::BTreeMap;

use super::error::ExecError;
use super::protocol::{Request, Script};
use super::shell::Shell;

const MODES: Script<'static> = Script::in_pod(include_str!("scripts/modes.sh"));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileMode {
    pub permissions: u32,
    pub owner: u32,
}

/// The paths are as the process `pid` sees them. A file that cannot be read has no entry.
pub async fn file_modes(
    shell: &impl Shell,
    pid: u32,
    paths: &[&str],
) -> Result<BTreeMap<String, FileMode>, ExecError> {
    let lines = format!("{pid}\n{}\n", paths.join("\n"));
    let reply =
        shell.run(&Request::new(MODES, &[("modes", lines.as_bytes())]), shell.limits().script).await?;
    let entry = |text: &[u8]| {
        let (permissions, rest) = str::from_utf8(text).ok()?.split_once(' ')?;
        let (owner, path) = rest.split_once(' ')?;
        let permissions = u32::from_str_radix(permissions, 8).ok()?;
        Some((path.to_owned(), FileMode { permissions, owner: owner.parse().ok()? }))
    };
    Ok(reply.sections.iter().filter(|(name, _)| name == "mode").filter_map(|(_, text)| entry(text)).collect())
}
