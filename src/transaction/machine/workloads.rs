//! The `workloads` check: what the kubelet did to the node's Pods.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::Timestamp;

use super::{PodSign, Round};
use crate::record::change::{Check, CheckName, Tolerated};
use crate::record::reading::Reading;
use crate::record::workload::Warning;

#[derive(Debug)]
struct Loss {
    description: String,
    allowed: bool,
    /// When the Pod was last seen unharmed.
    last_fine: Option<Duration>,
}

/// Remembers every loss, since a controller may delete a failed Pod between two rounds. Keys are UIDs.
#[derive(Debug, Default)]
pub struct Workloads {
    tolerated: Tolerated,
    fine: HashMap<String, Duration>,
    lost: BTreeMap<String, Loss>,
    /// What may have been a loss.
    unexplained: BTreeMap<String, Loss>,
    other_failures: BTreeMap<String, String>,
}

impl Workloads {
    pub fn new(tolerated: Tolerated) -> Self {
        Self { tolerated, ..Self::default() }
    }

    pub fn tolerated(&self) -> &Tolerated {
        &self.tolerated
    }

    pub fn observe(&mut self, round: &Round) {
        for sign in round.pods.seen().into_iter().flatten() {
            match sign {
                PodSign::Fine(uid) if self.unexplained.remove(uid).is_some() => {}
                PodSign::Fine(uid) => drop(self.fine.insert(uid.clone(), round.began)),
                PodSign::Unreported(_) => {}
                PodSign::Failed(warning) if self.tolerated.failed_pods.contains(&warning.uid) => {}
                PodSign::Failed(warning) if warning.is_rejection() => self.lose(warning),
                PodSign::Failed(Warning { uid, pod, .. }) => {
                    drop(self.other_failures.insert(uid.clone(), pod.clone()))
                }
                PodSign::Unexplained(warning @ Warning { uid, pod, message, .. }) => {
                    let description = format!("{pod} has gone, and its Events cannot be read: {message}");
                    self.unexplained.insert(uid.clone(), self.loss(warning, description));
                }
            }
        }
    }

    /// Takes in the Events of a trial that nobody watched.
    pub fn recall(&mut self, warnings: Reading<Vec<Warning>>, trial: RangeInclusive<Timestamp>) {
        match warnings {
            Reading::Seen(mut warnings) => {
                warnings.retain(|it| it.is_rejection() && !self.tolerated.failed_pods.contains(&it.uid));
                warnings
                    .iter()
                    .filter(|it| it.at.is_some_and(|at| trial.contains(&at)))
                    .for_each(|it| self.lose(it));
            }
            Reading::Unknown(reason) => {
                let description =
                    format!("the Events of the time in which nobody watched cannot be read: {reason}");
                self.unexplained.insert(String::new(), Loss { description, allowed: false, last_fine: None });
            }
        }
    }

    fn lose(&mut self, warning: &Warning) {
        let loss = self.loss(warning, format!("{} ({})", warning.pod, warning.reason));
        self.unexplained.remove(&warning.uid);
        self.lost.entry(warning.uid.clone()).or_insert(loss);
    }

    fn loss(&self, Warning { uid, pod, reason, .. }: &Warning, description: String) -> Loss {
        let allowed = self.tolerated.doomed_pods.contains(pod)
            || self.tolerated.new_pressure && reason == Warning::EVICTED;
        Loss { description, allowed, last_fine: self.fine.get(uid).copied() }
    }

    /// `only_after` spares a return the blame for what its trial did: a loss then counts only if the Pod
    /// was seen unharmed after that moment. Conditions count once this kubelet has written them.
    pub fn check(&self, round: &Round, only_after: Option<Duration>, conditions_are_new: bool) -> Check {
        let name = CheckName::Workloads;
        let counts =
            |pod: &&Loss| !pod.allowed && only_after.is_none_or(|start| pod.last_fine >= Some(start));
        let lost: Vec<_> = self.lost.values().filter(counts).map(|pod| pod.description.as_str()).collect();
        if !lost.is_empty() {
            return name.failed(format!("the kubelet rejected or evicted {}", lost.join(", ")));
        }
        if let Some(doubt) = self.unexplained.values().find(counts) {
            return name.unknown(&doubt.description);
        }
        let mut signs = round.pods.seen().into_iter().flatten();
        if let Some(PodSign::Unreported(pod)) = signs.find(|sign| matches!(sign, PodSign::Unreported(_))) {
            return name.unknown(format!("the kubelet has not said what became of {pod}"));
        }
        let node = match (round.pods.as_result(), round.node.as_result()) {
            (Err(reason), _) | (_, Err(reason)) => return name.unknown(reason),
            (Ok(_), Ok(node)) if conditions_are_new => node,
            _ => return name.unknown("this kubelet has not reported its conditions"),
        };
        match node.pressures().find(|kind| !self.tolerated.pressures.iter().any(|old| old == kind)) {
            Some(pressure) if !self.tolerated.new_pressure => {
                name.failed(format!("the kubelet reports {pressure}"))
            }
            None if self.lost.is_empty() => {
                name.passed("no Pod was rejected or evicted, and no pressure is new")
            }
            _ if only_after.is_some() => name.passed("no further Pod was seen rejected or evicted"),
            _ => name.passed("nothing was lost beyond what was allowed"),
        }
    }

    pub fn lost_pods(&self) -> Vec<String> {
        self.lost.values().map(|pod| pod.description.clone()).collect()
    }

    pub fn notes(&self) -> Vec<String> {
        let note =
            |name| format!("Pod {name} failed meanwhile, but the kubelet neither rejected nor evicted it");
        self.other_failures.values().map(note).collect()
    }
}
