//! The kubelet's command line.

mod spelling;
mod values;

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use serde_json::Value;

pub use self::spelling::Rewrite;
use super::config::Config;
use super::scalar::go_bool;
use super::schema::{FIELDS, Field, Kind, nearest};
use super::{Effect, Fault, Source, Version};

/// Flags that set no field, with the first version that no longer has them.
#[rustfmt::skip]
const WITHOUT_FIELD: &[(&str, Option<u16>)] = &[
    ("config", None), ("config-dir", None), ("kubeconfig", None), ("bootstrap-kubeconfig", None),
    ("hostname-override", None), ("node-ip", None), ("node-labels", None), ("cert-dir", None), ("root-dir", None),
    ("cloud-provider", None), ("runtime-cgroups", None), ("image-credential-provider-config", None),
    ("image-credential-provider-bin-dir", None), ("lock-file", None), ("exit-on-lock-contention", None),
    ("minimum-container-ttl-duration", None), ("maximum-dead-containers", None),
    ("maximum-dead-containers-per-container", None), ("experimental-mounter-path", None),
    ("experimental-allocatable-ignore-eviction", None), ("seccomp-default", None), ("help", None), ("version", None),
    ("keep-terminated-pod-volumes", Some(31)), ("cloud-config", Some(34)), ("register-schedulable", Some(34)),
    ("pod-infra-container-image", Some(35)),
    // cAdvisor's.
    ("housekeeping-interval", None),
    ("application-metrics-count-limit", Some(37)), ("boot-id-file", Some(37)), ("container-hints", Some(37)),
    ("containerd", Some(37)), ("containerd-namespace", Some(37)), ("enable-load-reader", Some(37)),
    ("event-storage-age-limit", Some(37)), ("event-storage-event-limit", Some(37)),
    ("global-housekeeping-interval", Some(37)), ("log-cadvisor-usage", Some(37)), ("machine-id-file", Some(37)),
    ("storage-driver-buffer-duration", Some(37)), ("storage-driver-db", Some(37)),
    ("storage-driver-host", Some(37)), ("storage-driver-password", Some(37)), ("storage-driver-secure", Some(37)),
    ("storage-driver-table", Some(37)), ("storage-driver-user", Some(37)),
];

/// The boolean flags among them, which take a value only after an `=`.
#[rustfmt::skip]
const SWITCHES: &[&str] = &[
    "exit-on-lock-contention", "experimental-allocatable-ignore-eviction", "seccomp-default", "help", "version",
    "keep-terminated-pod-volumes", "register-schedulable", "enable-load-reader", "log-cadvisor-usage",
    "storage-driver-secure",
];

/// Every other flag is deprecated.
#[rustfmt::skip]
const NOT_DEPRECATED: &[&str] = &[
    "config", "config-dir", "kubeconfig", "bootstrap-kubeconfig", "hostname-override", "node-ip", "node-labels",
    "cert-dir", "root-dir", "cloud-provider", "runtime-cgroups", "image-credential-provider-config",
    "image-credential-provider-bin-dir", "lock-file", "exit-on-lock-contention", "seccomp-default", "help", "version",
    "housekeeping-interval", "v", "vmodule", "log-flush-frequency", "provider-id", "fail-cgroupv1",
];

pub(super) fn without_field() -> impl Iterator<Item = &'static str> {
    WITHOUT_FIELD.iter().map(|(name, _)| *name)
}

/// A command line, without the program's name.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    flags: Vec<Flag>,
    stray_words: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct Flag {
    /// Without dashes, and with `-` for `_`.
    pub name: String,
    /// `None` if the flag needs a value and has none.
    pub value: Option<String>,
    /// The positions of the flag's arguments in the command line.
    pub(super) words: std::ops::Range<usize>,
}

impl Flags {
    /// Never fails: what the kubelet would refuse is reported when a configuration is loaded.
    pub fn parse(args: &[String]) -> Self {
        let mut parsed = Self::default();
        let mut words = args.iter().enumerate().peekable();
        while let Some((position, word)) = words.next() {
            let (name, attached) = match (word.strip_prefix("--"), word.strip_prefix("-v")) {
                (Some(""), _) => {
                    parsed.stray_words.extend(words.by_ref().map(|(position, _)| position));
                    break;
                }
                (Some(long), _) => {
                    long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)))
                }
                (None, Some(level)) => {
                    ("v", (!level.is_empty()).then(|| level.strip_prefix('=').unwrap_or(level)))
                }
                (None, None) => {
                    parsed.stray_words.push(position);
                    continue;
                }
            };
            let name = name.replace('_', "-");
            let field = field_of(&name);
            let is_switch =
                SWITCHES.contains(&name.as_str()) || field.is_some_and(|field| field.kind == Kind::Bool);
            let is_known = field.is_some() || without_field().any(|known| known == name);
            let attached = attached.or(is_switch.then_some("true"));
            let next = words.next_if(|(_, next)| attached.is_none() && (is_known || !next.starts_with('-')));
            let value = attached.or(next.map(|(_, next)| next.as_str())).map(str::to_owned);
            parsed.flags.push(Flag {
                name,
                value,
                words: position..position + 1 + usize::from(next.is_some()),
            });
        }
        parsed
    }

    /// The field that a flag sets, if any. For an unknown flag, the error is the closest known flag.
    pub fn field(name: &str) -> Result<Option<&'static Field>, Option<&'static str>> {
        match exists(name, Version::NEWEST) {
            Some(_) => Ok(field_of(name)),
            None => Err(nearest(name, FIELDS.iter().filter_map(|field| field.flag).chain(without_field()))),
        }
    }

    /// Whether another kubelet version has this flag, but this one does not.
    pub fn is_removed(name: &str, version: Version) -> bool {
        exists(name, version) == Some(false)
    }

    /// The value of a field if its flag is given once with each of these values, and nothing else sets it.
    pub fn read(field: &Field, texts: &[&str]) -> Result<Option<Value>, String> {
        let mut config = Config::new(Version::NEWEST);
        for (position, text) in texts.iter().enumerate() {
            values::set(&mut config, field, text, &texts[..position], &Source::Default)?;
        }
        Ok(config.get(field.name).cloned())
    }

    /// The last value of a flag, named without its dashes. An empty one counts as none.
    pub fn value(&self, name: &str) -> Option<&str> {
        self.flags.iter().rfind(|flag| flag.name == name)?.value.as_deref().filter(|value| !value.is_empty())
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.value(name).and_then(go_bool).unwrap_or_default()
    }

    pub fn config(&self) -> Option<&str> {
        self.value("config")
    }

    pub fn config_dir(&self) -> Option<&str> {
        self.value("config-dir")
    }

    pub fn root_dir(&self) -> &str {
        self.value("root-dir").unwrap_or("/var/lib/kubelet")
    }

    pub fn cert_dir(&self) -> &str {
        self.value("cert-dir").unwrap_or("/var/lib/kubelet/pki")
    }

    pub fn iter(&self) -> impl Iterator<Item = &Flag> {
        self.flags.iter()
    }

    /// Each given flag that is deprecated in this version, with its dashes, and the field that replaces it.
    pub fn deprecated(&self, version: Version) -> Vec<(String, Option<&'static str>)> {
        let mut seen = HashSet::new();
        let names = self.flags.iter().map(|flag| flag.name.as_str()).filter(|name| seen.insert(*name));
        names
            .filter(|name| exists(name, version) == Some(true) && !NOT_DEPRECATED.contains(name))
            .map(|name| (format!("--{name}"), field_of(name).map(|field| field.name)))
            .collect()
    }

    /// The values that a kubelet with these flags uses, given its `/configz`. `--seccomp-default` turns its field
    /// on without showing there, and cannot turn it off.
    pub fn in_effect<'a>(&self, configz: &'a Value) -> Cow<'a, Value> {
        let mut values = Cow::Borrowed(configz);
        if self.is_on("seccomp-default")
            && let Value::Object(fields) = values.to_mut()
        {
            fields.insert("seccompDefault".to_owned(), true.into());
        }
        values
    }

    /// Only the flags that set no field.
    pub fn without_fields(mut self) -> Self {
        self.flags.retain(|flag| field_of(&flag.name).is_none());
        self
    }

    /// Sets the fields that have a flag. Returns faults for the values that the kubelet could not parse.
    pub(super) fn apply(&self, config: &mut Config) -> Vec<Fault> {
        let mut faults = Vec::new();
        let mut seen = HashMap::new();
        for flag in &self.flags {
            let field = field_of(&flag.name).filter(|field| has_flag(field, config.version));
            let (Some(field), Some(text)) = (field, &flag.value) else { continue };
            let earlier: &mut Vec<&str> = seen.entry(field.name).or_default();
            let outcome = values::set(config, field, text, earlier, &flag.source());
            earlier.push(text);
            if let Err(cause) = outcome {
                let message = format!("invalid value for {}: {cause}", field.name);
                faults.push(Fault::new(Effect::Exits, flag.source(), message).about(field.path()));
            }
        }
        faults
    }

    /// Flags that this version does not have, and words that belong to no flag.
    pub(super) fn misuse(&self, version: Version) -> Vec<Fault> {
        let misused = self.flags.iter().filter_map(|flag| flag.misuse(version));
        let stray = self.stray_words.iter().map(|position| {
            let before = self.flags.iter().find(|flag| flag.words.end == *position);
            let message =
                format!("argument {} of the command line is neither a flag nor a flag's value", position + 1);
            Fault::new(Effect::Exits, before.map_or(Source::Default, Flag::source), message)
                .fix("a flag starts with `--`, and a boolean flag takes its value after an `=`".to_owned())
        });
        misused.chain(stray).collect()
    }
}

impl Flag {
    fn source(&self) -> Source {
        Source::Flag(format!("--{}", self.name))
    }

    fn misuse(&self, version: Version) -> Option<Fault> {
        let fault = |message: &str| Fault::new(Effect::Exits, self.source(), message);
        let Some(exists) = exists(&self.name, version) else {
            let meant = Flags::field(&self.name).err().flatten();
            let unknown = fault("unknown flag").fix(meant.map(|name| format!("did you mean `--{name}`?")));
            return (version >= Version::OLDEST).then(|| unknown.unless_newer(version));
        };
        Some(match self.value.as_deref() {
            _ if !exists => fault(&format!("kubelet {version} does not have this flag")),
            None => fault("the flag needs a value"),
            Some(value) if SWITCHES.contains(&self.name.as_str()) && go_bool(value).is_none() => {
                fault(&format!("{value:?} is not true or false"))
            }
            Some(_) => return None,
        })
    }
}

/// Whether this version has the flag. `None` if no known version has it.
fn exists(flag: &str, version: Version) -> Option<bool> {
    let Some(field) = field_of(flag) else {
        let (_, removed) = WITHOUT_FIELD.iter().find(|(name, _)| *name == flag)?;
        return Some(removed.is_none_or(|minor| !version.at_least(minor)));
    };
    Some(has_flag(field, version))
}

fn field_of(flag: &str) -> Option<&'static Field> {
    FIELDS.iter().find(|field| field.flag == Some(flag))
}

fn has_flag(field: &Field, version: Version) -> bool {
    field.exists_in(version) && !(field.name.starts_with("iptables") && version.at_least(31))
}

#[cfg(test)]
mod tests;
