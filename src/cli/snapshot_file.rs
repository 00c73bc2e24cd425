//! Opens a snapshot in place of a cluster.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek};
use std::ops::ControlFlow;
use std::path::Path;

use super::arguments::NodeArgs;
use crate::cluster::is_a_context;
use crate::error::{Error, Result};
use crate::record::node::{Recorded, Snapshot};
use crate::reference::folder::Settings;
use crate::reference::selector::Selector;
use crate::suggest::{self, Group, Next};

const MIB: u64 = 1 << 20;
const LARGEST_JSON: u64 = 4096 * MIB;
/// YAML cannot be read a node at a time.
const LARGEST_YAML: u64 = 256 * MIB;
/// What is larger, and comes through a pipe, is read from a temporary file.
const KEPT_IN_MEMORY: usize = 16 << 20;

trait Source: Read + Seek {}
impl<T: Read + Seek> Source for T {}

pub struct SnapshotFile<'a> {
    /// Without its nodes.
    pub head: Snapshot,
    path: &'a Path,
    settings: &'a Settings,
    json: Box<dyn Source>,
}

impl<'a> SnapshotFile<'a> {
    /// `-` is stdin.
    pub fn open(path: &'a Path, settings: &'a Settings) -> Result<Self> {
        let mut json = as_json(path)?;
        let head =
            Snapshot::read_head(from_start(path, &mut json)?).map_err(|cause| unusable(path, cause))?;
        settings.check_cluster(&head.context, &head.cluster_names)?;
        suggest::carry(Group::Origin, "--context", Some(&head.context).filter(|it| is_a_context(it)));
        Ok(Self { head, path, settings, json })
    }

    /// Hands the chosen nodes to `take`: at least one. What it makes of them holds only if this succeeds.
    pub fn each_node(
        &mut self,
        choice: &NodeArgs,
        mut take: impl FnMut(Recorded) -> Result<()>,
    ) -> Result<()> {
        let selector = choice.selector.as_deref().map(str::parse::<Selector>).transpose();
        let selector = selector
            .map_err(|cause| Error::new(cause).hint("write it as for kubectl: -l KEY=VALUE,OTHER!=VALUE"))?;
        let (is_of_class, names) = (choice.of_classes(self.settings)?, BTreeSet::from_iter(&choice.names));
        let (mut missing, mut taken) = (names.clone(), None);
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
                .hint("leave out the names to see the nodes that it has"));
        }
        any.ok_or_else(|| choice.matches_none())
    }
}

fn as_json(path: &Path) -> Result<Box<dyn Source>> {
    let mut source = rereadable(path).map_err(|cause| unread(path, &cause))?;
    let size = source.seek(io::SeekFrom::End(0)).map_err(|cause| unread(path, &cause))?;
    let start =
        from_start(path, &mut source)?.fill_buf().map(|start| start.trim_ascii_start().first().copied());
    let is_json = start.map_err(|cause| unread(path, &cause))? == Some(b'{');
    match (is_json, size) {
        (true, ..=LARGEST_JSON) => Ok(source),
        (true, _) => Err(too_large(path, LARGEST_JSON, "JSON")
            .hint("record less with --no-workloads, or a part of the cluster with -l or --class")),
        (false, ..=LARGEST_YAML) => {
            let broken = |cause: &dyn Display| unusable(path, format!("is not a whole snapshot: {cause}"));
            let value: serde_json::Value =
                serde_yaml::from_reader(from_start(path, &mut source)?).map_err(|cause| broken(&cause))?;
            Ok(Box::new(io::Cursor::new(value.to_string())))
        }
        (false, _) => {
            Err(too_large(path, LARGEST_YAML, "YAML")
                .hint("record it as JSON, or convert it with: yq -o json"))
        }
    }
}

fn rereadable(path: &Path) -> io::Result<Box<dyn Source>> {
    let pipe: Box<dyn Read> = match path == "-" {
        true => Box::new(io::stdin()),
        false if path.is_file() => return Ok(Box::new(File::open(path)?)),
        false => Box::new(File::open(path)?),
    };
    let mut copy = BufWriter::new(tempfile::spooled_tempfile(KEPT_IN_MEMORY));
    io::copy(&mut pipe.take(LARGEST_JSON + 1), &mut copy)?;
    Ok(Box::new(copy.into_inner()?))
}

fn from_start<'a>(
    path: &Path,
    source: &'a mut Box<dyn Source>,
) -> Result<BufReader<&'a mut Box<dyn Source>>> {
    source.rewind().map_err(|cause| unread(path, &cause))?;
    Ok(BufReader::with_capacity(1 << 16, source))
}

fn too_large(path: &Path, limit: u64, format: &str) -> Error {
    Error::new(format!(
        "{} is larger than the {} MiB that a snapshot in {format} may have",
        path.display(),
        limit / MIB
    ))
}

fn unread(path: &Path, cause: &io::Error) -> Error {
    Error::new(format!("could not read {}: {cause}", path.display()))
        .hint(format!("record one with: {}", Next::Snapshot))
}

fn unusable(path: &Path, cause: String) -> Error {
    Error::new(format!("{} {cause}", path.display())).hint(format!("record one with: {}", Next::Snapshot))
}
