//! The copy of each node's runbook on this machine, for when the API server is gone too.

use std::io;
use std::path::{Path, PathBuf};

use crate::record::change::Summary;
use crate::record::digest::sha256;
use crate::report::operation::Runbook;

pub const SOURCE: &str = "the copy saved on this machine";

/// Leaves room for a suffix in a file's name.
const LONGEST_NAME: usize = 200;

pub struct Saved {
    folder: Option<PathBuf>,
}

impl Saved {
    pub fn for_server(server: &str) -> Self {
        let cluster: String = sha256(server.as_bytes()).chars().take(12).collect();
        Self { folder: all_clusters().map(|folder| folder.join(cluster)) }
    }

    /// As data for `runbook`, and as text for somebody without the plugin.
    pub fn save(&self, change: &Summary) -> io::Result<()> {
        let folder =
            self.folder.as_ref().ok_or_else(|| io::Error::other("neither XDG_STATE_HOME nor HOME is set"))?;
        std::fs::create_dir_all(folder)?;
        let runbook = Runbook { name: &change.node, node: None, change: Some((change, SOURCE)) };
        replace(&file(folder, &change.node, "txt"), runbook.to_string().as_bytes())?;
        replace(&file(folder, &change.node, "json"), &serde_json::to_vec_pretty(change)?)
    }

    pub fn load(&self, node: &str) -> Option<Summary> {
        load(self.folder.as_ref()?, node)
    }

    /// When not even the kubeconfig can be used: the copy, if only one cluster has such a node.
    pub fn load_from_any_cluster(node: &str) -> Option<Summary> {
        let mut copies =
            all_clusters()?.read_dir().ok()?.filter_map(|cluster| load(&cluster.ok()?.path(), node));
        copies.next().filter(|_| copies.next().is_none())
    }
}

fn all_clusters() -> Option<PathBuf> {
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let state = absolute("XDG_STATE_HOME").or_else(|| Some(absolute("HOME")?.join(".local/state")))?;
    Some(state.join("kubeletcfg/runbooks"))
}

fn load(folder: &Path, node: &str) -> Option<Summary> {
    Summary::open(&std::fs::read(file(folder, node, "json")).ok()?).ok().filter(|change| change.node == node)
}

fn file(folder: &Path, node: &str, extension: &str) -> PathBuf {
    let name = if node.len() > LONGEST_NAME { sha256(node.as_bytes()) } else { node.to_owned() };
    folder.join(format!("{name}.{extension}"))
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let part = path.with_extension(format!("{}.part", std::process::id()));
    std::fs::write(&part, bytes)?;
    std::fs::rename(part, path)
}
