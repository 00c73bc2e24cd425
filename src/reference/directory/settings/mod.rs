//! `kubeletcfg.yaml`: the settings that a team shares.

mod accept;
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
use super::{has_passed, name_of, read_bytes, today};
use crate::error::{Error, Result};
use crate::hint::{Hint, Next};
use crate::kubelet::syntax::{self, Text};
use crate::kubelet::{Effect, FieldPath, schema};
use crate::record::node::NodeInfo;
use crate::reference::layers::{Vendor, Written};
use crate::reference::selector::Selector;

pub use accept::Accepted;

pub const SETTINGS_FILE: &str = "kubeletcfg.yaml";
const STEM: &str = "kubeletcfg";
const API_VERSION: &str = "kubeletcfg/v1";
const KIND: &str = "Settings";

/// How much of a node's configuration must match its reference.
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
    /// Only the fields that the reference names must match
    #[default]
    Named,
    /// Like named, and every other field must be at its default, except for per-node values
    All,
    /// Like all, and the file must equal the reference byte for byte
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
    /// Write to the --config file, unless the plugin's drop-in already sets one of the fields
    #[default]
    File,
    /// Write to the plugin's drop-in in --config-dir, which stays if another tool rewrites the main file
    DropIn,
    /// Write each field where it takes effect: its flag, the plugin's drop-in if another drop-in sets it, or the main file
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
    _api_version: HeaderValue,
    #[serde(rename = "kind")]
    #[schemars(with = "String", extend("const" = KIND))]
    _kind: HeaderValue,
    pub class_label: Option<String>,
    /// The class of a node without the label.
    pub default_class: Option<String>,
    /// A reference that every class builds on. The path is relative to the directory of this file.
    pub base: Option<PathBuf>,
    /// Whether a later layer adds to a map. If this is not set, a map that would drop entries is refused.
    pub merge_maps: Option<bool>,
    /// Layers override the base and the class, in this order.
    pub layers: Vec<LayerSetting>,
    #[serde(rename = "match")]
    pub mode: Match,
    pub write: Write,
    pub exceptions: Vec<Arc<Exception>>,
    pub accept: Accepted,
    /// A name of the only cluster that these references may be used with.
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
struct HeaderValue;

/// The same syntax as on the command line: a duration such as 30s, 1m30s or 0, or a count such as 2 or 10%.
#[derive(schemars::JsonSchema)]
#[schemars(with = "Value", extend("type" = ["string", "integer"]))]
struct Spelled;

/// Fields for the nodes of every class.
#[derive(Clone, Debug, Default, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[schemars(rename = "Layer", extend("oneOf" = [{"required": ["file"]}, {"required": ["sizing"]}, {"required": ["compute"]}]))]
pub struct LayerSetting {
    /// The layer applies only to the nodes that match this label selector.
    #[schemars(with = "String")]
    pub selector: Option<Selector>,
    /// A reference file. The path is relative to the directory of the settings file.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub file: Option<PathBuf>,
    /// Reserves the resources that this vendor reserves on a node of the same size.
    #[schemars(with = "Vendor")]
    pub sizing: Option<(Vendor, Written)>,
    /// A CEL expression for each field or map entry. It can use cpu, memoryMiB, diskGiB, maxPods and labels.
    #[schemars(with = "BTreeMap<String, ExpressionSource>")]
    pub compute: Vec<(FieldPath, String, Written)>,
}

#[derive(schemars::JsonSchema)]
#[schemars(inline, with = "Value", extend("type" = ["string", "number", "boolean"]))]
struct ExpressionSource;

/// A difference that is shown, but does not count as drift and is not changed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("oneOf" = [{"required": ["nodes"]}, {"required": ["selector"]}]))]
pub struct Exception {
    #[serde(default)]
    pub nodes: Vec<String>,
    /// A label selector, instead of node names.
    #[schemars(with = "Option<String>")]
    pub selector: Option<Selector>,
    pub field: FieldPath,
    pub reason: String,
    /// The last day on which the exception applies, in UTC.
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
        has_passed(self.expires, today)
    }
}

impl Display for Exception {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let nodes = self.selector.as_ref().map_or_else(|| self.nodes.join(", "), Selector::to_string);
        write!(out, "the exception for {} on {nodes}", self.field)
    }
}

/// No setting has the same name as a kubelet field, so only an empty file is ambiguous.
fn holds_settings(path: &Path) -> bool {
    let bytes = path.is_file().then(|| read_bytes(path).ok()).flatten().unwrap_or_default();
    let documents = syntax::all_documents(&Text::decode("", &bytes).0).unwrap_or_default();
    documents.iter().any(|it| !it.root.entries().is_empty()) && parse::parse("", &bytes).is_ok()
}

fn misnamed(path: &Path) -> Error {
    Error::new(format!(
        "{} looks like a settings file, but settings are read only from {SETTINGS_FILE}",
        name_of(path)
    ))
    .hint(format!("rename it to {SETTINGS_FILE}, or move it out of the directory"))
}

impl Settings {
    pub fn nodes_at_once(&self) -> usize {
        self.concurrency.map_or(64, NonZeroUsize::get)
    }

    /// A message for each entry of `exceptions` and `accept` that no longer applies.
    pub fn expired(&self) -> Vec<String> {
        let exceptions = self.exceptions.iter().filter(|it| it.expired(today())).map(ToString::to_string);
        exceptions
            .chain(self.accept.expired().map(ToString::to_string))
            .map(|it| format!("{it} has expired"))
            .collect()
    }

    /// The settings of the current directory, for commands that need no references.
    pub fn here() -> Result<Self> {
        Self::in_directory(Path::new(""))
    }

    /// Returns the defaults if the directory has no settings file.
    pub fn in_directory(directory: &Path) -> Result<Self> {
        let path = directory.join(SETTINGS_FILE);
        if path.symlink_metadata().is_err() {
            let is_near = |path: &PathBuf| {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                let mut parts = name.split('.').skip_while(|part| part.is_empty());
                let has_similar_name = parts.next().and_then(|stem| schema::nearest(stem, [STEM])).is_some();
                has_similar_name
                    && parts.all(|suffix| ["yaml", "yml", "json", "txt"].contains(&&*suffix.to_lowercase()))
            };
            let entries = Path::new(".").join(directory).read_dir().into_iter().flatten().flatten();
            let misspelled =
                entries.map(|entry| entry.path()).filter(is_near).find(|path| holds_settings(path));
            return misspelled.map_or(Ok(Self::default()), |path| Err(misnamed(&path)));
        }
        parse::parse(&name_of(&path), &read_bytes(&path)?).map_err(|faults| {
            let lines: String = faults.iter().map(|fault| format!("\n  {fault}")).collect();
            let error = Error::new(format!("the settings cannot be used:{lines}"));
            match faults.iter().any(|fault| fault.effect == Effect::Unclassified) {
                true => error.hint(Hint::run("upgrade the plugin", Next::Upgrade)),
                false => error,
            }
        })
    }

    /// The text of the settings file, if it has a computation that a fault can point to.
    pub fn text_of_computations(&self) -> Option<&Text> {
        let sizings = self.layers.iter().flat_map(|layer| &layer.sizing).map(|(_, written)| written);
        let expressions = self.layers.iter().flat_map(|layer| &layer.compute).map(|(.., written)| written);
        sizings.chain(expressions).next().map(|written| &*written.text)
    }

    /// The base and the files of the layers. They do not define classes.
    pub(super) fn shared_files(&self) -> impl Iterator<Item = &Path> {
        self.base
            .iter()
            .chain(self.layers.iter().filter_map(|layer| layer.file.as_ref()))
            .map(PathBuf::as_path)
    }

    /// Whether `file` is the base or a layer of the settings in `directory`.
    pub(super) fn shares(&self, directory: &Path, file: &Path) -> bool {
        let mut shared = self.shared_files().filter_map(|it| directory.join(it).canonicalize().ok());
        file.canonicalize().is_ok_and(|file| shared.any(|it| it == file))
    }

    /// Settings under another file name would be ignored, including the `cluster` restriction.
    pub(super) fn refuse_as_class(class: &str, path: &Path) -> Result<()> {
        if schema::squashed(class) == STEM || holds_settings(path) { Err(misnamed(path)) } else { Ok(()) }
    }

    /// Whether an exception lets this node differ in the field, or in a part of it.
    pub fn excepts(&self, node: &NodeInfo, field: &FieldPath) -> bool {
        self.exceptions.iter().any(|it| it.field.overlaps(field) && it.covers(node) && !it.expired(today()))
    }

    pub fn class_of<'a>(&'a self, node: &'a NodeInfo) -> Option<&'a str> {
        let labelled = self.class_label.as_ref().and_then(|label| node.labels.get(label));
        labelled.filter(|class| !class.is_empty()).or(self.default_class.as_ref()).map(String::as_str)
    }

    /// Fails if the settings name a cluster that is not one of `names`.
    pub fn check_cluster(&self, context: &str, names: &[String]) -> Result<()> {
        match &self.cluster {
            Some(wanted) if !names.iter().any(|name| name == wanted.trim_end_matches('/')) => {
                Err(Error::new(format!(
                    "{SETTINGS_FILE} is for the cluster {wanted}, but {context} is a different cluster"
                ))
                .hint(format!(
                    "select the right cluster with --context; the current cluster has these names: {}",
                    names.join(", ")
                )))
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests;
