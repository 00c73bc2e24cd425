//! `kubeletcfg.yaml`: what a team shares.

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::civil::Date;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use super::{Budget, name_of, parse_duration, read_bytes};
use crate::error::{Error, Result};
use crate::kubelet::{FieldPath, schema};
use crate::record::node::NodeInfo;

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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::ValueEnum, schemars::JsonSchema)]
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

#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Settings {
    #[serde(rename = "apiVersion")]
    #[schemars(with = "String", extend("const" = API_VERSION))]
    _api_version: de::IgnoredAny,
    #[serde(rename = "kind")]
    #[schemars(with = "String", extend("const" = KIND))]
    _kind: de::IgnoredAny,
    pub class_label: Option<String>,
    /// The class of a node without the label.
    pub default_class: Option<String>,
    /// Relative to the folder.
    pub base: Option<PathBuf>,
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
    #[serde(deserialize_with = "duration")]
    #[schemars(with = "Spelled")]
    pub pod_timeout: Option<Duration>,
    #[serde(deserialize_with = "duration")]
    #[schemars(with = "Spelled")]
    pub soak: Option<Duration>,
    #[serde(deserialize_with = "duration")]
    #[schemars(with = "Spelled")]
    pub start_timeout: Option<Duration>,
    #[serde(deserialize_with = "duration")]
    #[schemars(with = "Spelled")]
    pub confirm_timeout: Option<Duration>,
    #[serde(deserialize_with = "budget")]
    #[schemars(with = "Spelled")]
    pub max_unavailable: Option<Budget>,
    #[serde(deserialize_with = "budget")]
    #[schemars(with = "Spelled")]
    pub max_unknown: Option<Budget>,
}

/// As on the command line: 30s, 1m30s or 0; 2 or 10%.
#[derive(schemars::JsonSchema)]
#[schemars(with = "Value", extend("type" = ["string", "integer"]))]
struct Spelled;

/// A difference that is shown, but is not drift and is left alone.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exception {
    pub nodes: Vec<String>,
    pub field: FieldPath,
    pub reason: String,
    /// The last day on which it holds, in UTC.
    #[serde(default, alias = "expiry")]
    pub expires: Option<Date>,
}

impl Exception {
    pub(super) fn covers(&self, node: &NodeInfo) -> bool {
        self.nodes.contains(&node.name)
    }

    pub(super) fn expired(&self, today: Date) -> bool {
        self.expires.is_some_and(|last_day| last_day < today)
    }
}

/// No setting has the name of a kubelet's field, so only an empty file could be either.
fn holds_settings(path: &Path) -> bool {
    let bytes = path.is_file().then(|| read_bytes(path).ok()).flatten().unwrap_or_default();
    Settings::parse(&bytes).is_ok()
        && serde_yaml::from_slice::<serde_yaml::Mapping>(&bytes).is_ok_and(|it| !it.is_empty())
}

fn misnamed(path: &Path) -> Error {
    Error::new(format!("{} looks like settings, which are read only from {SETTINGS_FILE}", name_of(path)))
        .hint(format!("rename it to {SETTINGS_FILE}, or move it out of the folder"))
}

impl Settings {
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
        Self::parse(&read_bytes(&path)?)
            .map_err(|error| Error { cause: format!("{}: {error}", path.display()), ..error })
    }

    /// Settings under another name would be left unread, and with them the cluster that they are for.
    pub(super) fn refuse_as_class(class: &str, path: &Path) -> Result<()> {
        if schema::squashed(class) == STEM || holds_settings(path) { Err(misnamed(path)) } else { Ok(()) }
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase", expecting = "a map of settings")]
        struct Header {
            api_version: Option<String>,
            kind: Option<String>,
        }
        let invalid = |cause: serde_yaml::Error| {
            Error::new(cause.to_string()).hint("docs/references.md lists the settings")
        };
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        // The header first, since a newer format would also have keys that we do not know.
        let header: Option<Header> = serde_yaml::from_slice(bytes).map_err(invalid)?;
        match header.unwrap_or_default() {
            Header { kind: Some(kind), .. } if kind != KIND => {
                Err(Error::new(format!("its kind is {kind}, not {KIND}"))
                    .hint("this name is kept for settings; name a reference after its class"))
            }
            Header { api_version: Some(version), .. } if version != API_VERSION => {
                Err(Error::new(format!("its format is {version}, and this release reads {API_VERSION}"))
                    .hint("upgrade the plugin: kubectl krew upgrade kubeletcfg"))
            }
            _ => Ok(serde_yaml::from_slice::<Option<Self>>(bytes).map_err(invalid)?.unwrap_or_default()),
        }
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

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    as_on_the_command_line(deserializer, parse_duration)
}

fn budget<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Budget>, D::Error> {
    as_on_the_command_line(deserializer, str::parse)
}

fn as_on_the_command_line<'de, D: Deserializer<'de>, T, E: Display>(
    deserializer: D,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Option<T>, D::Error> {
    let text = match Value::deserialize(deserializer)? {
        Value::Null => return Ok(None),
        Value::String(text) => text,
        other => other.to_string(),
    };
    parse(&text).map(Some).map_err(de::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_format_opens() {
        let settings = Settings::parse(include_bytes!("../../../tests/fixtures/settings/v1.yaml")).unwrap();
        assert_eq!(settings.class_label.as_deref(), Some("example.com/class"));
        assert_eq!((settings.mode, settings.soak), (Match::All, Some(Duration::from_secs(45))));
        assert_eq!(settings.max_unavailable, Some(Budget::Percent(10)));
        assert_eq!(settings.max_unknown, Some(Budget::Nodes(2)));
        let exception = &settings.exceptions[0];
        assert!(!exception.expired(jiff::civil::date(2027, 3, 31)));
        assert!(exception.expired(jiff::civil::date(2027, 4, 1)));
    }

    #[test]
    fn an_empty_file_is_the_defaults() {
        for text in ["", "# nothing yet\n", "---\n", "\u{feff}match: named\r\n"] {
            assert_eq!(Settings::parse(text.as_bytes()).unwrap().mode, Match::Named);
        }
    }

    #[test]
    fn a_newer_format_and_a_misspelt_key_are_refused() {
        let cause = |text: &str| Settings::parse(text.as_bytes()).unwrap_err().cause;
        assert!(cause("apiVersion: kubeletcfg/v2\nnovel: 1").contains("its format is kubeletcfg/v2"));
        assert!(cause("classlabel: a").contains("unknown field `classlabel`"));
        assert!(cause("soak: 30").contains("not a duration"));
    }
}
