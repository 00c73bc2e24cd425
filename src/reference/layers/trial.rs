//! Tries a class on nodes that are made up, for `lint`.

use std::collections::{BTreeSet, HashSet};

use serde_json::json;

use super::machine::Machine;
use super::recipe::{Recipe, Unfit};
use crate::kubelet::syntax::{Node, Text};
use crate::kubelet::{self, Effect, Fault, File, Layer, SIGNALS, Version};
use crate::record::node::NodeInfo;
use crate::reference::document::Reference;
use crate::reference::selector::{Labels, Selector};

const CPUS: [i64; 10] = [1, 2, 4, 8, 16, 32, 48, 64, 96, 192];
/// GiB of memory for each CPU, GiB of disk, and Pods.
const SHAPES: [(i64, i64, i64); 3] = [(2, 20, 30), (4, 100, 110), (8, 1000, 250)];

/// The references that nodes with these labels would get, and those with the labels of each selector, and all
/// that is wrong with them. A fault of a computed value is given once, for the smallest machine that shows it.
pub fn try_out(
    recipe: &Recipe,
    labels: &Labels,
    version: Version,
    drop_ins: Option<&[File]>,
) -> (Vec<Reference>, Vec<Fault>) {
    let with_class = |example: Labels| example.into_iter().chain(labels.clone()).collect();
    let examples = recipe.selectors().map(Selector::example).chain([Labels::new()]);
    let examples: BTreeSet<Labels> = examples.map(with_class).collect();
    let (mut references, mut faults, mut tried) = (Vec::new(), Vec::<Fault>::new(), HashSet::new());
    let mut blamed = Vec::new();
    for machine in machines().take(if recipe.computes() { usize::MAX } else { 1 }) {
        let mut found = Vec::new();
        for labels in &examples {
            match recipe.evaluate(machine, labels) {
                Ok(outcomes) => {
                    let reference = recipe.build(&outcomes);
                    let is_new = tried.insert(outcomes);
                    found.extend(if is_new { lint(&reference, version, drop_ins) } else { Vec::new() });
                    // The fleet may have no such machine.
                    found.extend(
                        recipe
                            .faults_of_computed(&reference, version, &machine.facts())
                            .into_iter()
                            .map(mild),
                    );
                    references.extend(is_new.then_some(reference));
                }
                Err(Unfit::Faulty(faults)) => found.extend(faults),
                Err(Unfit::NoLabel(fault) | Unfit::Unreported(fault)) => found.push(mild(*fault)),
            }
        }
        for mut fault in found {
            let is_general =
                || references.iter().flat_map(Reference::warnings).any(|warning| *warning == fault);
            if recipe.is_computed(&fault) && !is_general() {
                if blamed.contains(&(fault.source.clone(), Effect::Exits))
                    || blamed.contains(&(fault.source.clone(), fault.effect))
                {
                    continue;
                }
                blamed.push((fault.source.clone(), fault.effect));
                fault.message += &format!(" (with {machine})");
            }
            faults.push(fault);
        }
    }
    (references, faults)
}

fn mild(fault: Fault) -> Fault {
    Fault { effect: Effect::Suspect, ..fault }
}

fn machines() -> impl Iterator<Item = Machine> {
    let machine = |cpus: i64, (memory, disk, pods): (i64, i64, i64)| {
        let amounts =
            [cpus.to_string(), format!("{}Gi", cpus * memory), format!("{disk}Gi"), pods.to_string()];
        let capacity =
            ["cpu", "memory", "ephemeral-storage", "pods"].map(str::to_owned).into_iter().zip(amounts);
        Machine::of(&NodeInfo { capacity: capacity.collect(), ..NodeInfo::default() })
    };
    CPUS.into_iter().flat_map(move |cpus| SHAPES.map(|shape| machine(cpus, shape)))
}

fn lint(reference: &Reference, version: Version, drop_ins: Option<&[File]>) -> Vec<Fault> {
    let mut faults = kubelet::lint_layers(version, reference.layers(), drop_ins);
    let is_open = |path: &_| reference.fields().iter().any(|named| named.is_open() && named.path == *path);
    faults.retain(|fault| fault.effect != Effect::Suspect || !fault.path.as_ref().is_some_and(is_open));
    if let Some(installer) = reference.completed_by {
        let layers: Vec<_> =
            std::iter::once(completion()).chain(reference.layers().iter().cloned()).collect();
        let lasting = kubelet::lint_layers(version, &layers, drop_ins);
        for fault in faults.iter_mut().filter(|fault| fault.effect == Effect::Exits) {
            if lasting.iter().all(|other| other.message != fault.message) {
                fault.effect = Effect::Suspect;
                fault.message = format!("unless {installer} sees to it, {}", fault.message);
            }
        }
    }
    faults.extend(reference.misspellings().iter().chain(reference.warnings()).cloned());
    faults.sort_by_key(|fault| fault.source.place().map(|place| (place.file.clone(), place.span.start)));
    faults
}

/// The kind of settings that an installer adds to a team's.
fn completion() -> Layer {
    let periods: serde_json::Map<_, _> =
        SIGNALS.iter().map(|signal| (signal.to_string(), "1m".into())).collect();
    let fields = json!({"kubeReserved": {"cpu": "60m"}, "evictionSoftGracePeriod": periods, "serializeImagePulls": false});
    Layer { text: Text::decode("", b"").0.into(), root: Node::derived(&fields, &(0..0)).into() }
}
