//! Feature gates: which exist in each version, their defaults, their locks and their dependencies.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::config::Config;
use super::schema::did_you_mean;
use super::{Effect, Fault, FieldPath, Version};

/// Each gate's history, by its name.
static TABLE: LazyLock<BTreeMap<&str, &str>> = LazyLock::new(|| {
    let rows = include_str!("table.txt").lines().filter(|line| !line.starts_with('#'));
    rows.filter_map(|line| line.split_once(' ')).collect()
});

/// The newest version whose gates were listed from a binary or a tagged source. A later one may have more.
const COMPLETE: Version = Version::minor(36);

/// Each suggestion compares a name with the whole table.
const MOST_SUGGESTIONS: usize = 10;

/// The effect, the message and the fix.
type GateProblem = (Effect, String, Option<String>);

/// A feature gate in one version.
struct State {
    since: Version,
    stage: &'static str,
    is_on: bool,
    is_locked: bool,
    needs: Vec<&'static str>,
}

/// The feature gates that are set explicitly, on top of a version's defaults.
#[derive(Clone, Debug)]
pub struct Gates {
    version: Version,
    explicit: BTreeMap<String, bool>,
}

fn history(name: &str) -> impl DoubleEndedIterator<Item = (Version, &'static str)> {
    let changes = TABLE.get(name).into_iter().flat_map(|history| history.split(' '));
    changes
        .filter_map(|change| change.split_once('='))
        .filter_map(|(since, state)| Some((since.parse().ok()?, state)))
}

fn state(name: &str, version: Version) -> Option<State> {
    let (since, state) = history(name).rfind(|(since, _)| version.at_least(since.minor))?;
    let mut words = state.split(',').peekable();
    let stage = words.next()?;
    let is_on = words.next()? == "on";
    Some(State {
        since,
        stage,
        is_on,
        is_locked: words.next_if_eq(&"locked").is_some(),
        needs: words.collect(),
    })
}

pub fn is_gate_on_by_default(name: &str, version: Version) -> bool {
    Gates::new(version).is_on(name)
}

impl Gates {
    pub fn new(version: Version) -> Self {
        Self { version, explicit: BTreeMap::new() }
    }

    /// These gates, overridden by a configuration's.
    pub fn with(&self, config: &Config) -> Self {
        let mut gates = self.clone();
        gates
            .explicit
            .extend(config.entries("featureGates").map(|(name, value)| (name.to_owned(), value == true)));
        gates
    }

    pub fn without(mut self, name: &str) -> Self {
        self.explicit.remove(name);
        self
    }

    /// A removed feature gate keeps its last default, and one that does not exist yet is off.
    pub fn is_on(&self, name: &str) -> bool {
        let Some(state) = state(name, self.version) else {
            let mut before =
                history(name).filter(|(since, state)| *since <= self.version && *state != "gone");
            return before.next_back().is_some_and(|(_, state)| state.contains(",on"));
        };
        let by_stage = || match state.stage {
            "alpha" => self.explicit.get("AllAlpha"),
            "beta" => self.explicit.get("AllBeta"),
            _ => None,
        };
        self.explicit.get(name).or_else(by_stage).copied().unwrap_or(state.is_on)
    }

    /// Why the kubelet would or might reject these feature gates. Versions before the table are not checked.
    pub fn faults(&self, config: &Config) -> Vec<Fault> {
        if self.explicit.is_empty() || self.version < Version::OLDEST {
            return Vec::new();
        }
        let fault = |name: &str, (effect, message, fix): GateProblem| {
            let path = FieldPath::new("featureGates").entry(name);
            Fault::new(effect, config.source(&path).clone(), message).about(path).fix(fix)
        };
        let mut faults = Vec::new();
        for (name, is_on) in &self.explicit {
            let problem = self.problem(name, *is_on, faults.len() < MOST_SUGGESTIONS);
            faults.extend(problem.map(|problem| fault(name, problem)));
        }
        for name in TABLE.keys().filter(|name| self.is_on(name)) {
            let needs = state(name, self.version).map(|state| state.needs).unwrap_or_default();
            for needed in needs.into_iter().filter(|needed| !self.is_on(needed)) {
                let message = format!("the feature gate {name} is on and needs {needed}, which is off");
                let blamed = if self.explicit.contains_key(needed) { needed } else { name };
                let fix = Some(format!("turn {needed} on, or {name} off"));
                faults.push(fault(blamed, (Effect::Exits, message, fix)).unless_newer(self.version));
            }
        }
        faults
    }

    fn problem(&self, name: &str, is_on: bool, suggests: bool) -> Option<GateProblem> {
        let version = self.version;
        let newest = Version::NEWEST;
        let remove = Some("remove it".to_owned());
        Some(match (state(name, version), history(name).next(), history(name).next_back()) {
            _ if matches!(name, "AllAlpha" | "AllBeta") => return None,
            // A lock ends only with the gate's removal, so this applies to newer kubelets too.
            (Some(state), ..) if state.is_locked && state.is_on != is_on => {
                let known = version.min(newest).max(state.since);
                let message =
                    format!("the feature gate {name} is locked to {} in kubelet {known}", state.is_on);
                (Effect::Exits, message, remove)
            }
            (Some(State { stage: "ga" | "deprecated", since, .. }), ..) if version > newest.max(since) => {
                let message = format!(
                    "the feature gate {name} is due for removal, and kubelet {version} may not have it"
                );
                (Effect::Unclassified, message, None)
            }
            (Some(_), ..) => return None,
            (None, Some((first, _)), _) if first > version => {
                let message = format!(
                    "kubelet {version} does not know the feature gate {name}, which was added in {first}"
                );
                (Effect::Exits, message, None)
            }
            (None, _, Some((last, _))) => {
                (Effect::Exits, format!("the feature gate {name} was removed in {last}"), remove)
            }
            (None, _, None) => {
                let exists = |known: &&str| state(known, version).is_some();
                let meant =
                    suggests.then(|| did_you_mean(name, TABLE.keys().copied().filter(exists))).flatten();
                let is_typo = version <= newest
                    && TABLE.keys().any(|known| known.eq_ignore_ascii_case(name) && exists(known));
                if version <= COMPLETE || is_typo {
                    let message = format!("kubelet {version} does not know the feature gate {name}");
                    (Effect::Exits, message, meant.or(remove))
                } else {
                    let message = format!("{name} is not a known feature gate in kubelet {newest} or older");
                    (Effect::Unclassified, message, meant)
                }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_defaults_of_every_version_are_consistent() {
        for version in (Version::OLDEST.minor..=Version::NEWEST.minor + 1).map(Version::minor) {
            let states: Vec<_> = TABLE.keys().filter_map(|name| state(name, version)).collect();
            assert!(states.len() > 150, "{version}");
            for gate in states {
                assert!(["alpha", "beta", "ga", "deprecated"].contains(&gate.stage), "{}", gate.stage);
                for needed in gate.needs {
                    assert!(TABLE.contains_key(needed), "{needed}");
                    assert!(Gates::new(version).is_on(needed) || !gate.is_on, "{needed} in {version}");
                }
            }
        }
    }

    #[test]
    fn a_removed_feature_gate_keeps_its_last_default() {
        assert!(Gates::new(Version::minor(36)).is_on("MemoryManager"));
        assert!(!Gates::new(Version::minor(31)).is_on("KubeletCrashLoopBackOffMax"));
    }
}
