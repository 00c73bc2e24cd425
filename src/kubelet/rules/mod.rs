//! Why a kubelet exits with a configuration that it could load, and what is valid but probably a mistake.

mod advice;
mod eviction;
mod features;
mod labels;
mod managers;
mod ranges;
mod reserved;
mod server;
mod spelling;
mod unworkable;

use super::config::Config;
use super::gates::Gates;
use super::scalar::go_bool;
use super::schema::did_you_mean;
use super::{Effect, Effective, Fault, FieldPath, Flags, Source, Version};
pub use advice::meant_amount;
pub use labels::refuses_node_labels;
pub use spelling::{blank_values, misleading_numbers};
pub use unworkable::is_group_address;

/// Whether a rule can find a harmful value in this field.
pub fn can_be_harmful(field: &str) -> bool {
    advice::can_be_harmful(field) || unworkable::can_be_harmful(field)
}

/// What is known about the machine. A rule whose fact is missing is not applied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeFacts {
    pub cpus: Option<u32>,
    pub memory_bytes: Option<i64>,
    pub ephemeral_storage_bytes: Option<i64>,
    /// 1 or 2.
    pub cgroup_version: Option<u8>,
}

impl Effective {
    /// Why the kubelet would exit. Rules that depend on the machine apply as far as `node` describes it.
    pub fn exits(&self, node: &NodeFacts) -> Vec<Fault> {
        self.faults_with_effect(node, Effect::Exits)
    }

    /// Faults that only the kubelet itself can confirm, because it may be newer than the plugin's tables.
    pub fn unclassified(&self) -> Vec<Fault> {
        self.faults_with_effect(&NodeFacts::default(), Effect::Unclassified)
    }

    fn faults_with_effect(&self, node: &NodeFacts, effect: Effect) -> Vec<Fault> {
        let groups = [
            ranges::check,
            features::check,
            server::check,
            reserved::check,
            eviction::check,
            managers::check,
            labels::check,
        ];
        let faults = self.faults.iter().cloned().chain(Check::run(self, node, &groups));
        faults.filter(|fault| fault.effect == effect).collect()
    }

    /// The findings about values that the kubelet accepts.
    pub fn suspects(&self) -> Vec<Fault> {
        Check::run(self, &NodeFacts::default(), &[&advice::RULES[..], &unworkable::RULES].concat())
    }

    pub fn has_cpu_option(&self, option: &str) -> bool {
        self.config
            .entries("cpuManagerPolicyOptions")
            .any(|(key, text)| key == option && text.as_str().and_then(go_bool) == Some(true))
    }

    /// How many whole CPUs the static policy reserves.
    pub fn reserved_cpu_count(&self) -> Option<u64> {
        let node = NodeFacts::default();
        reserved::total(&Check::new(self, &node), "cpu", None)?.units().try_into().ok()
    }
}

struct Check<'a> {
    config: &'a Config,
    flags: &'a Flags,
    unread: &'a [FieldPath],
    gates: Gates,
    version: Version,
    node: &'a NodeFacts,
    effect: Effect,
    faults: Vec<Fault>,
}

fn path(name: &'static str) -> FieldPath {
    FieldPath::new(name)
}

impl<'a> Check<'a> {
    fn new(Effective { config, flags, unread, .. }: &'a Effective, node: &'a NodeFacts) -> Self {
        let version = config.version;
        let gates = Gates::new(version).with(config);
        Self { config, flags, unread, gates, version, node, effect: Effect::Exits, faults: Vec::new() }
    }

    fn run(effective: &'a Effective, node: &'a NodeFacts, groups: &[fn(&mut Check)]) -> Vec<Fault> {
        let mut check = Self::new(effective, node);
        groups.iter().for_each(|group| group(&mut check));
        check.faults
    }

    /// Reports on the first of these fields that is set explicitly, unless one of them could not be read.
    fn report_among(
        &mut self,
        paths: &[FieldPath],
        message: impl Into<String>,
        fix: impl Into<Option<String>>,
    ) {
        let blamed = paths.iter().find(|path| *self.config.source(path) != Source::Default).or(paths.first());
        let is_unread = |path: &FieldPath| {
            self.unread.iter().any(|unread| path.contains(unread) || unread.contains(path))
        };
        if let Some(path) = blamed.filter(|_| !paths.iter().any(is_unread)) {
            let fault = Fault::new(self.effect, self.config.source(path).clone(), message);
            self.faults.push(fault.about(path.clone()).fix(fix));
        }
    }

    fn report(&mut self, path: FieldPath, message: impl Into<String>, fix: impl Into<Option<String>>) {
        self.report_among(&[path], message, fix);
    }

    /// Like `report_among`, for a rule that a newer kubelet may have relaxed.
    fn report_unless_newer(&mut self, paths: &[FieldPath], message: String, fix: String) {
        let earlier = self.faults.len();
        self.report_among(paths, message, fix);
        let reported = self.faults.split_off(earlier);
        self.faults.extend(reported.into_iter().map(|fault| fault.unless_newer(self.version)));
    }

    /// A rule between two fields.
    fn forbid(&mut self, is_broken: bool, names: [&'static str; 2], message: &str) {
        if is_broken {
            self.report_among(&names.map(path), message, None);
        }
    }

    /// Whether `value` is one of `allowed`.
    fn one_of(&mut self, path: FieldPath, what: &str, value: &str, allowed: &[&str]) -> bool {
        if allowed.contains(&value) {
            return true;
        }
        let meant = did_you_mean(value, allowed.iter().copied());
        let choices =
            allowed.iter().filter(|choice| !choice.is_empty()).copied().collect::<Vec<_>>().join(", ");
        let message = format!("{value:?} is not a valid {what} for {}", path.name());
        self.report_unless_newer(&[path], message, meant.unwrap_or(format!("use one of: {choices}")));
        false
    }

    fn choice(&mut self, name: &'static str, allowed: &[&str]) {
        self.one_of(path(name), "value", self.config.text(name), allowed);
    }

    /// Reports a field that `is_used` while its feature gate is off.
    fn needs_gate(&mut self, is_used: bool, field: FieldPath, gate: &str) {
        if is_used && !self.gates.is_on(gate) {
            let message = format!("this value of {field} needs the feature gate {gate}, which is off");
            let fix = format!("turn the feature gate on under `featureGates`, or unset `{field}`");
            self.report_unless_newer(&[field, path("featureGates").entry(gate)], message, fix);
        }
    }

    fn texts(&self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.config.list(name).iter().filter_map(serde_json::Value::as_str)
    }

    /// Each entry of a map of strings, with its path.
    fn pairs(&self, name: &'static str) -> Vec<(FieldPath, &'a str, &'a str)> {
        let entries = self.config.entries(name);
        entries.map(|(key, value)| (path(name).entry(key), key, value.as_str().unwrap_or_default())).collect()
    }

    fn entry(&self, name: &str, key: &str) -> Option<&'a str> {
        self.config.get(name)?.get(key)?.as_str()
    }
}

#[cfg(test)]
mod tests;
