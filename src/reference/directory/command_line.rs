//! A reference that is given on the command line, as `--set PATH=VALUE`.

use std::sync::Arc;

use serde_json::Value;

use super::references::{Desired, no_such_field};
use super::settings::{Match, Settings};
use super::today;
use crate::error::{Error, Result};
use crate::kubelet::schema::Kind;
use crate::kubelet::syntax::{self, Node, Text};
use crate::kubelet::{CpuSet, Duration, FieldPath, Layer, Quantity, Threshold};
use crate::record::node::NodeInfo;
use crate::reference::document::{Maps, Reference};

const FLAG: &str = "--set";
const UNSET: &str = "null";

pub struct SetValues {
    reference: Arc<Reference>,
    paths: Arc<[FieldPath]>,
}

/// Splits `PATH=VALUE`. A map's key may contain `=` if it is in brackets.
pub fn split_setting(setting: &str) -> Option<(&str, &str)> {
    let first = setting.find('=')?;
    let after_key = setting.find("]=").filter(|_| setting[..first].contains('['));
    let at = after_key.map_or(first, |bracket| bracket + 1);
    Some((&setting[..at], &setting[at + 1..]))
}

impl SetValues {
    /// No error repeats a value, because it may be a secret.
    pub fn parse(settings: &[String]) -> Result<Self> {
        let mut reference = Reference::default();
        let mut paths = Vec::<FieldPath>::new();
        for setting in settings {
            let (path, text) = split_setting(setting).ok_or_else(|| {
                Error::new("--set needs PATH=VALUE")
                    .hint("for example, --set maxPods=80 or --set 'evictionHard[memory.available]=500Mi'")
            })?;
            let path: FieldPath = path.parse().map_err(Error::new)?;
            if let Some(earlier) = paths.iter().find(|earlier| earlier.overlaps(&path)) {
                let both = if earlier.contains(&path) { &path } else { earlier };
                return Err(Error::new(format!("--set gives {both} more than once")).hint("keep one of them"));
            }
            let root = Node::derived(&value_of(&path, text)?, &(0..1)).under(&path, &(0..1));
            let layer = Layer { text: Text::decode(FLAG, b" ").0.into(), root: root.into() };
            let maps = if path.key().is_some() { Maps::Open } else { Maps::Whole };
            reference.add(&Reference::of(layer, maps), false);
            paths.push(path);
        }
        match reference.unreadable().into_iter().next() {
            Some(fault) => Err(Error::new(fault.to_string()).hint("fix the value")),
            None => Ok(Self { reference: reference.into(), paths: paths.into() }),
        }
    }

    /// What the node should have, or why it is skipped. Exceptions protect only a node that was not named.
    pub fn for_node(&self, node: &NodeInfo, is_named: bool, settings: &Settings) -> Result<Desired, String> {
        let protects = settings.exceptions.iter().filter(|it| !is_named && it.covers(node));
        let exceptions: Vec<_> = protects.filter(|it| !it.expired(today())).cloned().collect();
        if self.paths.iter().all(|path| exceptions.iter().any(|it| it.field.contains(path))) {
            return Err("an exception covers these fields; to change them anyway, name the node".to_owned());
        }
        let (reference, fields) = (self.reference.clone(), self.paths.clone());
        Ok(Desired { reference, mode: Match::Named, fields, exceptions })
    }
}

fn value_of(path: &FieldPath, text: &str) -> Result<Value> {
    let field = path.field().ok_or_else(|| no_such_field(path))?;
    let kind = match (field.kind, path.key()) {
        (kind, None) => kind,
        (Kind::Map(_), Some("")) => {
            return Err(Error::new(format!("{path} has no key")).hint(format!("use {}[KEY]", field.name)));
        }
        (Kind::Map(kind), Some(_)) => *kind,
        (_, Some(_)) => {
            return Err(Error::new(format!("{} is not a map, so it has no entries", field.name))
                .hint(format!("set the whole field with --set {}=VALUE", field.name)));
        }
    };
    match text {
        UNSET => Ok(Value::Null),
        "" => Err(Error::new(format!("--set gives {path} no value"))
            .hint(format!("to remove it from the file, use the value {UNSET}"))),
        _ => typed(kind, text).ok_or_else(|| {
            Error::new(format!("{path} needs {}", expected(kind))).hint(match kind {
                Kind::Map(_) => format!("to change one entry, use --set '{path}[KEY]=VALUE'"),
                Kind::Struct => format!("to change one field, use --set {path}.FIELD=VALUE"),
                _ => format!("fix the value, or use {UNSET} to remove it from the file"),
            })
        }),
    }
}

fn typed(kind: Kind, text: &str) -> Option<Value> {
    let text_if = |is_valid: bool| is_valid.then(|| text.into());
    match kind {
        Kind::Bool => text.parse::<bool>().ok().map(Value::from),
        Kind::Int32 => text.parse::<i32>().ok().map(Value::from),
        Kind::Uint32 => text.parse::<u32>().ok().map(Value::from),
        Kind::Int64 => text.parse::<i64>().ok().map(Value::from),
        Kind::Float => text.parse::<f64>().ok().filter(|it| it.is_finite()).map(Value::from),
        Kind::Duration | Kind::Interval | Kind::DurationText => text_if(text.parse::<Duration>().is_ok()),
        Kind::Quantity | Kind::QuantityText => text_if(text.parse::<Quantity>().is_ok()),
        Kind::ThresholdText => text_if(text.parse::<Threshold>().is_ok()),
        Kind::CpuSetText => text_if(text.parse::<CpuSet>().is_ok()),
        Kind::Text | Kind::Path | Kind::Timestamp => Some(text.into()),
        Kind::List(Kind::Record(_)) => yaml(text).filter(Value::is_array),
        Kind::List(_) if text.starts_with('[') => yaml(text).filter(Value::is_array),
        Kind::List(item) => {
            text.split(',').map(str::trim).map(|it| typed(*item, it).filter(|_| !it.is_empty())).collect()
        }
        Kind::Map(_) | Kind::Record(_) | Kind::Struct => yaml(text).filter(Value::is_object),
    }
}

fn yaml(value: &str) -> Option<Value> {
    let (text, _) = Text::decode(FLAG, format!("value: {value}").as_bytes());
    match syntax::first_document(&text).ok()?.root.entries() {
        [only] => Some(only.node.to_value()),
        _ => None,
    }
}

fn expected(kind: Kind) -> &'static str {
    match kind {
        Kind::Int32 => "an integer of at most 2147483647",
        Kind::Duration | Kind::Interval | Kind::DurationText => "a duration, such as 90s",
        Kind::Quantity | Kind::QuantityText => "a quantity, such as 500Mi or 250m",
        Kind::ThresholdText => "a quantity or a percentage, such as 500Mi or 10%",
        Kind::CpuSetText => "a list of CPUs, such as 0-1,4",
        Kind::List(Kind::Record(_)) => "a YAML list of maps, such as [{KEY: VALUE}]",
        Kind::List(_) => "a list, with commas between its items",
        Kind::Map(_) | Kind::Record(_) | Kind::Struct => "a YAML map, such as {KEY: VALUE}",
        _ => kind.noun(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(settings: &[&str]) -> Result<SetValues> {
        SetValues::parse(&Vec::from_iter(settings.iter().map(ToString::to_string)))
    }

    #[test]
    fn the_field_decides_the_type() {
        for (setting, expected) in [
            ("maxPods=080", json!(80)),
            ("clusterDomain=80", json!("80")),
            ("clusterDomain=a=b", json!("a=b")),
            ("failSwapOn=false", json!(false)),
            ("memoryThrottlingFactor=0.8", json!(0.8)),
            ("syncFrequency=90s", json!("90s")),
            ("reservedSystemCPUs=0,1", json!("0,1")),
            ("clusterDNS=10.0.0.10, 10.0.0.11", json!(["10.0.0.10", "10.0.0.11"])),
            ("clusterDNS=[]", json!([])),
            ("kubeReserved[cpu]=1", json!({"cpu": "1"})),
            ("evictionHard.memory.available=5%", json!({"memory.available": "5%"})),
            ("cpuManagerPolicyOptions[full-pcpus-only]=true", json!({"full-pcpus-only": "true"})),
            ("featureGates[MemoryQoS]=true", json!({"MemoryQoS": true})),
            ("featureGates[MemoryQoS]=null", json!({"MemoryQoS": null})),
            ("kubeReserved={memory: 1Gi}", json!({"memory": "1Gi"})),
            (
                "logging.vmodule=[{filePattern: a, verbosity: 4}]",
                json!([{"filePattern": "a", "verbosity": 4}]),
            ),
            ("maxPods=null", json!(null)),
        ] {
            let values = parse(&[setting]).unwrap_or_else(|error| panic!("{setting}: {error:?}"));
            assert_eq!(values.reference.fields()[0].as_written(), expected, "{setting}");
            assert_eq!(values.reference.misleading_values(), [], "{setting}");
        }
    }

    #[test]
    fn a_mistake_is_explained_without_its_value() {
        for (settings, words) in [
            (&["s3cr3t"][..], "PATH=VALUE"),
            (&["=1"], "is not a field path"),
            (&["maxpods=1"], "did you mean maxPods?"),
            (&["maxPods[a]=1"], "is not a map"),
            (&["kubeReserved[]=1"], "has no key"),
            (&["maxPods="], "no value"),
            (&["maxPods=s3cr3t"], "needs an integer"),
            (&["maxPods=99999999999"], "at most 2147483647"),
            (&["logging.verbosity=-1"], "non-negative"),
            (&["failSwapOn=no"], "true or false"),
            (&["syncFrequency=90"], "such as 90s"),
            (&["kubeReserved[memory]=1GB"], "such as 500Mi"),
            (&["clusterDNS=a,,b"], "needs a list"),
            (&["staticPodURLHeader=Authorization=s3cr3t"], "staticPodURLHeader[KEY]=VALUE"),
            (&["logging=4"], "logging.FIELD=VALUE"),
            (&["logging={verbosity: high}"], "logging.verbosity"),
            (&["maxPods=1", "maxPods=2"], "maxPods more than once"),
            (&["kubeReserved[cpu]=1", "kubeReserved={}"], "kubeReserved[cpu] more than once"),
        ] {
            let error = format!("{:?}", parse(settings).err().unwrap());
            assert!(error.contains(words) && !error.contains("s3cr3t"), "{settings:?}: {error}");
        }
    }
}
