//! Nodes that run with other values than most of their class.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;

use serde_json::Value;

use super::class_rules::{is_near, most_threads};
use super::found::{Found, shown};
use super::planner::Planner;
use super::room;
use super::values::Values;
use crate::finding::{Code, Severity};
use crate::kubelet::{self, FieldPath, SIGNALS};
use crate::plan::certain_gate;
use crate::reference::adopt::proposal::Sample;
use crate::reference::adopt::written_value;

/// Installers compute these from the machine, so they are compared only among machines of one size.
const BY_SIZE: [&str; 9] = [
    "kubeReserved",
    "systemReserved",
    "reservedSystemCPUs",
    "reservedMemory",
    "maxPods",
    "evictionHard",
    "evictionSoft",
    "imageGCHighThresholdPercent",
    "imageGCLowThresholdPercent",
];

pub fn find(planner: &mut Planner<'_>) {
    let fleet = planner.fleet;
    let mut by_node = BTreeMap::<usize, Vec<Outlier>>::new();
    for by_size in [false, true] {
        for peers in fleet.peers(by_size) {
            let sample = |index: usize| Some((index, fleet.nodes[index].config.seen()?.sample.as_ref()?));
            let peers = Vec::from_iter(peers.into_iter().filter_map(sample));
            let paths = BTreeSet::from_iter(peers.iter().flat_map(|(_, sample)| sample.paths()));
            for path in paths.into_iter().filter(|path| BY_SIZE.contains(&path.name()) == by_size) {
                for (index, outlier) in compare(planner, &peers, path) {
                    by_node.entry(index).or_default().push(outlier);
                }
            }
        }
    }
    for (index, outliers) in by_node {
        // Some values are valid only together, such as a soft threshold and its grace period.
        let settings = outliers.iter().flat_map(|outlier| outlier.found.settings.iter().cloned());
        planner.prepare(index, Code::Outlier, &Vec::from_iter(settings));
        for Outlier { found, is_reported } in outliers {
            if is_reported { planner.add(index, found) } else { planner.align(index, &found) }
        }
    }
}

struct Outlier {
    found: Found,
    is_reported: bool,
}

/// The first of the items whose key is the most common. In a tie, a key of `None` wins.
fn most_common<T: Copy, K: Eq + Hash>(items: &[T], key: impl Fn(T) -> Option<K>) -> Option<T> {
    let mut votes = HashMap::new();
    items.iter().for_each(|item| *votes.entry(key(*item)).or_insert(0_usize) += 1);
    items.iter().copied().rev().max_by_key(|item| (votes.get(&key(*item)).copied(), key(*item).is_none()))
}

fn compare(planner: &Planner<'_>, peers: &[(usize, &Sample)], path: &FieldPath) -> Vec<(usize, Outlier)> {
    let fleet = planner.fleet;
    // An older kubelet does not have the field, and a secret is not compared.
    let can_have = |(index, sample): &&(usize, &Sample)| {
        path.field().is_some_and(|field| field.exists_in(fleet.nodes[*index].info.version()))
            && !sample.secrets.contains(path)
    };
    let peers = Vec::from_iter(peers.iter().filter(can_have).copied());
    let Some((_, model)) = most_common(&peers, |(_, sample)| sample.meaning(path)) else { return Vec::new() };
    let (usual, odd): (Vec<_>, Vec<_>) =
        peers.iter().partition(|(_, it)| it.meaning(path) == model.meaning(path));
    if odd.is_empty() {
        return Vec::new();
    }
    let [usual, odd]: [Vec<usize>; 2] =
        [usual, odd].map(|all| all.into_iter().map(|(index, _)| index).collect());
    let planned = |index| Some(kubelet::canonical(path, Some(planner.planned(index).whole(path))));
    let Some(model) = most_common(&usual, planned) else { return Vec::new() };
    let is_harmful = |index: usize| {
        let mut suspects = fleet.nodes[index].config.seen().into_iter().flat_map(|config| &config.suspects);
        suspects.any(|it| {
            it.code().severity() == Severity::Harmful && it.path.as_ref().is_some_and(|it| it.overlaps(path))
        })
    };
    let value_of = |index: usize| {
        let config = fleet.nodes[index].config.seen();
        kubelet::or_zero(path, config.map_or(Value::Null, |config| written_value(path, &config.values)))
    };
    let target = planner.audited[model].changes.get(path).cloned().unwrap_or_else(|| value_of(model));
    let words = |value: Value| if value.is_null() { "not set".to_owned() } else { shown(&value) };
    let mut outliers = Vec::new();
    for index in odd.into_iter().filter(|index| !planner.settings.excepts(&fleet.nodes[*index].info, path)) {
        let message = format!(
            "{path} is {} here, and {} on {} of {} similar nodes",
            words(value_of(index)),
            words(value_of(model)),
            usual.len(),
            peers.len()
        );
        let found = Found::new(Code::Outlier, message);
        let found = match reason_to_keep(planner, index, path, &target) {
            _ if usual.len() * 2 <= peers.len() => {
                found.advise("no value has a majority, so decide which one is right")
            }
            Some(why) => found.advise(format!(
                "change it, or add an exception if it is intended. -o reference leaves it, because {why}"
            )),
            None => found.set_path(path.clone(), target.clone()),
        };
        // A harmful value has a finding of its own, and a node is right not to share one.
        let is_reported = !is_harmful(index) && !is_harmful(model);
        outliers.push((index, Outlier { found, is_reported }));
    }
    outliers
}

fn reason_to_keep(planner: &Planner<'_>, index: usize, path: &FieldPath, target: &Value) -> Option<String> {
    let planned = planner.planned(index);
    let changes = planned.with(&[(path.clone(), target.clone())]);
    let after = Values::planned(&planner.node(index).config.seen()?.values, &changes);
    if after.reserved_memory() < planned.reserved_memory() {
        return Some("it would lower the memory reservation".to_owned());
    }
    if after.reserved_memory() > planned.reserved_memory()
        && let Err(why) = room::check(planner, &[index], after.reserved_memory())
    {
        return Some(why);
    }
    let is_crossed = |values: Values<'_>, signal: &str| {
        let thresholds = ["evictionHard", "evictionSoft"].map(|field| values.threshold(field, signal));
        let level = planner.node(index).level(signal);
        level.is_some_and(|level| {
            thresholds.iter().flatten().any(|it| level.available <= it.of(level.capacity))
        })
    };
    if let Some(signal) =
        SIGNALS.iter().find(|signal| is_crossed(after, signal) && !is_crossed(planned, signal))
    {
        return Some(format!("the node would cross its threshold for {signal} at once"));
    }
    let limit = target.as_i64().filter(|limit| *limit > 0 && path.name() == "podPidsLimit");
    if limit
        .is_some_and(|limit| most_threads(planner.node(index)).is_none_or(|threads| is_near(threads, limit)))
    {
        return Some("a Pod may need more threads".to_owned());
    }
    certain_gate(path).map(|gate| format!("the safety gate {gate} blocks the change"))
}
