//! `kubeletcfg.yaml`: what a team shares.

mod parse;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::values::Budget;
use super::{name_of, read_bytes};
use crate::error::{Error, Result};
use crate::kubelet::syntax::{self, Text};
use crate::kubelet::{FieldPath, schema};
use crate::record::node::NodeInfo;
use crate::reference::layers::{Vendor, Written};
use crate::reference::selector::Selector;

pub const SETTINGS_FILE: &str = "kubeletcfg.yaml";
const STEM: &str = "kubeletcfg";
const API_VERSION: &str = "kubeletcfg/v1";
const KIND: &str = "Settings";

/// How much of a node must agree with its reference.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Match {
    /// The fields that the reference names
    #[default]
    Named,
    /// Those, and every other field is at its default, per-node values aside
    All,
    /// All of that, and the file is the reference byte for byte
    Bytes,
}

/// Where an apply puts the managed fields.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    serde::Serialize,
    serde::Deserialize,
    clap::ValueEnum,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Write {
    /// In the file of --config, unless our drop-in already sets one of them
    #[default]
    File,
    /// In a file of our own under --config-dir, which outlasts whoever rewrites the main file
    DropIn,
    /// Each where it wins: in its flag, in our drop-in over somebody else's, or else in the main file
    Auto,
}

impl Display for Match {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(match self {
            Self::Named => "named",
            Self::All => "all",
            Self::Bytes => "bytes",
        })
    }
}

#[derive(Clone, Debug, Default, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Settings {
    #[serde(rename = "apiVersion")]
    #[schemars(with = "String", extend("const" = API_VERSION))]
    _api_version: Header,
    #[serde(rename = "kind")]
    #[schemars(with = "String", extend("const" = KIND))]
    _kind: Header,
    pub class_label: Option<String>,
    /// The class of a node without the label.
    pub default_class: Option<String>,
    /// Relative to the folder.
    pub base: Option<PathBuf>,
    /// Whether a later layer adds to a map. Otherwise it replaces the map, with a warning unless this is false.
    pub merge_maps: Option<bool>,
    /// They go over the base and the class, in this order.
    pub layers: Vec<LayerSetting>,
    #[serde(rename = "match")]
    pub mode: Match,
    pub write: Write,
    pub exceptions: Vec<Arc<Exception>>,
    /// A name of the only cluster that these references are for.
    pub cluster: Option<String>,
    pub namespace: Option<String>,
    pub image: Option<String>,
    pub image_pull_secrets: Vec<String>,
    pub fallback_image: Option<String>,
    pub concurrency: Option<NonZeroUsize>,
    #[schemars(with = "Spelled")]
    pub pod_timeout: Option<Duration>,
    #[schemars(with = "Spelled")]
    pub soak: Option<Duration>,
    #[schemars(with = "Spelled")]
    pub start_timeout: Option<Duration>,
    #[schemars(with = "Spelled")]
    pub confirm_timeout: Option<Duration>,
    #[schemars(with = "Spelled")]
    pub max_unavailable: Option<Budget>,
    #[schemars(with = "Spelled")]
    pub max_unknown: Option<Budget>,
}

#[derive(Clone, Debug, Default)]
struct Header;

/// As on the command line: 30s, 1m30s or 0; 2 or 10%.
#[derive(schemars::JsonSchema)]
#[schemars(with = "Value", extend("type" = ["string", "integer"]))]
struct Spelled;

/// Fields for the nodes of every class.
#[derive(Clone, Debug, Default, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[schemars(rename = "Layer", extend("oneOf" = [{"required": ["file"]}, {"required": ["sizing"]}, {"required": ["compute"]}]))]
pub struct LayerSetting {
    /// Only for the nodes that this label selector picks.
    #[schemars(with = "String")]
    pub selector: Option<Selector>,
    /// A reference, relative to the folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub file: Option<PathBuf>,
    /// This vendor's reservations for the node's size.
    #[schemars(with = "Vendor")]
    pub sizing: Option<(Vendor, Written)>,
    /// For each field or entry, CEL over cpu, memoryMiB, diskGiB, maxPods and labels.
    #[schemars(with = "BTreeMap<String, Source>")]
    pub compute: Vec<(FieldPath, String, Written)>,
}

#[derive(schemars::JsonSchema)]
#[schemars(inline, with = "Value", extend("type" = ["string", "number", "boolean"]))]
struct Source;

/// A difference that is shown, but is not drift and is left alone.
#[derive(Clone, Debug, PartialEq, Eq, Hash, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("oneOf" = [{"required": ["nodes"]}, {"required": ["selector"]}]))]
pub struct Exception {
    #[serde(default)]
    pub nodes: Vec<String>,
    /// A label selector, in place of names.
    #[schemars(with = "Option<String>")]
    pub selector: Option<Selector>,
    pub field: FieldPath,
    pub reason: String,
    /// The last day on which it holds, in UTC.
    #[serde(default)]
    pub expires: Option<Date>,
}

impl Exception {
    pub(super) fn everywhere(field: FieldPath, reason: &str) -> Self {
        Self {
            nodes: Vec::new(),
            selector: Some(Selector::default()),
            field,
            reason: reason.to_owned(),
            expires: None,
        }
    }

    pub(super) fn covers(&self, node: &NodeInfo) -> bool {
        self.nodes.contains(&node.name) || self.selector.as_ref().is_some_and(|it| it.matches(&node.labels))
    }

    pub fn expired(&self, today: Date) -> bool {
        self.expires.is_some_and(|last_day| last_day < today)
    }
}

impl Display for Exception {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let nodes = self.selector.as_ref().map_or_else(|| self.nodes.join(", "), Selector::to_string);
        write!(out, "the exception for {} on {nodes}", self.field)
    }
}

/// No setting has the name of a kubelet's field, so only an empty file could be either.
fn holds_settings(path: &Path) -> bool {
    let bytes = path.is_file().then(|| read_bytes(path).ok()).flatten().unwrap_or_default();
    let documents = syntax::all_documents(&Text::decode("", &bytes).0).unwrap_or_default();
    documents.iter().any(|it| !it.root.entries().is_empty()) && parse::parse("", &bytes).is_ok()
}

fn misnamed(path: &Path) -> Error {
    Error::new(format!("{} looks like settings, which are read only from {SETTINGS_FILE}", name_of(path)))
        .hint(format!("rename it to {SETTINGS_FILE}, or move it out of the folder"))
}

impl Settings {
    pub fn nodes_at_once(&self) -> usize {
        self.concurrency.map_or(64, NonZeroUsize::get)
    }

    /// The current folder's, for commands that need no references.
    pub fn here() -> Result<Self> {
        Self::in_folder(Path::new(""))
    }

    /// The defaults, if the folder has no such file.
    pub fn in_folder(folder: &Path) -> Result<Self> {
        let path = folder.join(SETTINGS_FILE);
        if path.symlink_metadata().is_err() {
            let is_near = |path: &PathBuf| {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                let mut parts = name.split('.').skip_while(|part| part.is_empty());
                let is_named_so = parts.next().and_then(|stem| schema::nearest(stem, [STEM])).is_some();
                is_named_so
                    && parts.all(|suffix| ["yaml", "yml", "json", "txt"].contains(&&*suffix.to_lowercase()))
            };
            let entries = Path::new(".").join(folder).read_dir().into_iter().flatten().flatten();
            let misspelt =
                entries.map(|entry| entry.path()).filter(is_near).find(|path| holds_settings(path));
            return misspelt.map_or(Ok(Self::default()), |path| Err(misnamed(&path)));
        }
        parse::parse(&name_of(&path), &read_bytes(&path)?).map_err(|faults| {
            let faults: String = faults.iter().map(|fault| format!("\n  {fault}")).collect();
            Error::new(format!("the settings cannot be used:{faults}"))
        })
    }

    /// This file's own text, if a fault of a reference can stand in it.
    pub fn text_of_computations(&self) -> Option<&Text> {
        let sizings = self.layers.iter().flat_map(|layer| &layer.sizing).map(|(_, written)| written);
        let expressions = self.layers.iter().flat_map(|layer| &layer.compute).map(|(.., written)| written);
        sizings.chain(expressions).next().map(|written| &*written.text)
    }

    /// The base and the files of the layers, which are no classes.
    pub(super) fn shared_files(&self) -> impl Iterator<Item = &Path> {
        self.base
            .iter()
            .chain(self.layers.iter().filter_map(|layer| layer.file.as_ref()))
            .map(PathBuf::as_path)
    }

    /// Settings under another name would be left unread, and with them the cluster that they are for.
    pub(super) fn refuse_as_class(class: &str, path: &Path) -> Result<()> {
        if schema::squashed(class) == STEM || holds_settings(path) { Err(misnamed(path)) } else { Ok(()) }
    }

    pub fn class_of<'a>(&'a self, node: &'a NodeInfo) -> Option<&'a str> {
        let labelled = self.class_label.as_ref().and_then(|label| node.labels.get(label));
        labelled.filter(|class| !class.is_empty()).or(self.default_class.as_ref()).map(String::as_str)
    }

    /// Refuses a cluster none of whose `names` is the one in the settings.
    pub fn check_cluster(&self, context: &str, names: &[String]) -> Result<()> {
        match &self.cluster {
            Some(wanted) if !names.iter().any(|name| name == wanted.trim_end_matches('/')) => Err(
                Error::new(format!("{SETTINGS_FILE} is for the cluster {wanted}, and {context} is another"))
                    .hint(format!("choose it with --context; this one goes by: {}", names.join(", "))),
            ),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests;
