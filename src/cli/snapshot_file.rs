//! Reads nodes from a snapshot file instead of a cluster.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek};
use std::ops::ControlFlow;
use std::path::Path;

use super::arguments::NodeArgs;
use crate::cluster::is_a_context;
use crate::error::{Error, Result};
use crate::hint::{Hint, Next};
use crate::record::node::{Recorded, Snapshot};
use crate::reference::directory::Settings;
use crate::reference::selector::Selector;
use crate::report::invocation::{Group, Invocation};

const MIB: u64 = 1 << 20;
const LARGEST_JSON: u64 = 4096 * MIB;
/// YAML is much slower to parse, so its limit is lower.
const LARGEST_YAML: u64 = 256 * MIB;
/// Piped or converted input that is larger than this is kept in a temporary file.
const KEPT_IN_MEMORY: usize = 16 << 20;

trait ReadSeek: Read + Seek {}
impl<T: Read + Seek> ReadSeek for T {}

pub struct SnapshotFile<'a> {
    /// The snapshot without its nodes.
    pub head: Snapshot,
    path: &'a Path,
    settings: &'a Settings,
    json: Box<dyn ReadSeek>,
}

impl<'a> SnapshotFile<'a> {
    /// `-` is stdin.
    pub fn open(path: &'a Path, settings: &'a Settings, invocation: &mut Invocation) -> Result<Self> {
        let file = Self::of_any_cluster(path, settings)?;
        let Snapshot { context, cluster_names, .. } = &file.head;
        settings.check_cluster(context, cluster_names)?;
        invocation.carry(Group::Origin, "--context", Some(context).filter(|it| is_a_context(it)));
        Ok(file)
    }

    /// For a snapshot that does not stand in for the cluster of this run.
    pub fn of_any_cluster(path: &'a Path, settings: &'a Settings) -> Result<Self> {
        let mut json = as_json(path)?;
        let head =
            Snapshot::read_head(from_start(path, &mut json)?).map_err(|cause| unusable(path, cause))?;
        Ok(Self { head, path, settings, json })
    }

    /// Calls `take` for each selected node, and fails if there is none. On an error, discard what `take` got.
    pub fn each_node(
        &mut self,
        choice: &NodeArgs,
        mut take: impl FnMut(Recorded) -> Result<()>,
    ) -> Result<()> {
        let selector = choice.selector.as_deref().map(str::parse::<Selector>).transpose();
        let selector = selector.map_err(|cause| {
            Error::new(cause).hint("write the selector as for kubectl: -l KEY=VALUE,OTHER!=VALUE")
        })?;
        let is_of_class = choice.of_classes(self.settings)?;
        let names = BTreeSet::from_iter(&choice.names);
        let mut missing = names.clone();
        let mut taken = None;
        let read = Snapshot::read_nodes(from_start(self.path, &mut self.json)?, |node| {
            let info = &node.info;
            missing.remove(&info.name);
            let is_chosen = (names.is_empty() || names.contains(&info.name))
                && selector.as_ref().is_none_or(|selector| selector.matches(&info.labels))
                && is_of_class(info);
            match is_chosen && taken.insert(take(node)).is_err() {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        });
        let any = taken.transpose()?;
        read.map_err(|cause| unusable(self.path, cause))?;
        if let Some(name) = missing.first() {
            return Err(Error::new(format!("there is no node {name} in {}", self.path.display()))
                .hint("omit the node names to see all nodes in the snapshot"));
        }
        any.ok_or_else(|| choice.matches_none())
    }
}

/// The snapshot as JSON that can be read more than once. A wrong start is refused before the rest is read.
fn as_json(path: &Path) -> Result<Box<dyn ReadSeek>> {
    let failed = |cause: io::Error| read_error(path, &cause);
    let file = (path != "-").then(|| File::open(path)).transpose().map_err(failed)?;
    let metadata = file.as_ref().and_then(|file| file.metadata().ok());
    let size = metadata.filter(|it| it.is_file()).map(|it| it.len());
    let mut input: BufReader<Box<dyn Read>> = BufReader::new(match &file {
        Some(file) => Box::new(file),
        None => Box::new(io::stdin()),
    });
    let is_json = input.fill_buf().map_err(failed)?.trim_ascii_start().starts_with(b"{");
    let (limit, format, hint) = match is_json {
        true => (LARGEST_JSON, "JSON", "take a smaller snapshot with --no-workloads, -l or --class"),
        false => (LARGEST_YAML, "YAML", "take the snapshot as JSON, or convert it with: yq -o json"),
    };
    let too_large = || too_large(path, limit, format).hint(hint);
    match file.as_ref().zip(size) {
        Some((_, size)) if size > limit => return Err(too_large()),
        Some((file, _)) if is_json => return Ok(Box::new(file.try_clone().map_err(failed)?)),
        _ => {}
    }
    let mut input = input.take(limit + 1);
    let mut copy = BufWriter::new(tempfile::spooled_tempfile(KEPT_IN_MEMORY));
    let copied = match is_json {
        true => Snapshot::copy_json(&mut input, &mut copy),
        false => Snapshot::copy_yaml(&mut input, &mut copy),
    };
    if input.limit() == 0 {
        return Err(too_large());
    }
    copied.map_err(|cause| unusable(path, cause))?;
    Ok(Box::new(copy.into_inner().map_err(|cause| failed(cause.into_error()))?))
}

fn from_start<'a>(
    path: &Path,
    source: &'a mut Box<dyn ReadSeek>,
) -> Result<BufReader<&'a mut Box<dyn ReadSeek>>> {
    source.rewind().map_err(|cause| read_error(path, &cause))?;
    Ok(BufReader::with_capacity(1 << 16, source))
}

fn too_large(path: &Path, limit: u64, format: &str) -> Error {
    Error::new(format!(
        "{} is larger than {} MiB, the limit for a snapshot in {format}",
        path.display(),
        limit / MIB
    ))
}

fn read_error(path: &Path, cause: &io::Error) -> Error {
    Error::new(format!("could not read {}: {cause}", path.display()))
        .hint(Hint::run("take a snapshot with", Next::Snapshot))
}

fn unusable(path: &Path, cause: String) -> Error {
    Error::new(format!("{} {cause}", path.display())).hint(Hint::run("take a snapshot with", Next::Snapshot))
}
