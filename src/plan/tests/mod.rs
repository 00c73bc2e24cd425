//! Tests what a file change would do to a node with two cores, 8Gi of memory and a 100Gi disk.

mod decide;
mod forecast;
mod gates;
mod resume;
mod rollback;

use super::*;
use crate::cluster::DrainOptions;
use crate::drift::{self, Target};
use crate::record::change::{CheckName, Checks, History};
use crate::record::node::{Checkpoint, Content, sample};
use crate::record::reading::Reading;
use crate::record::workload::{Level, Owner, Phase, Pod, Requests, Workloads};

const HEADER: &str = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";
const GI: i64 = 1 << 30;

fn file(fields: &str) -> String {
    format!("{HEADER}{fields}")
}

fn passed() -> Checks {
    let mut checks = Checks::unknown("");
    CheckName::BUILT_IN.into_iter().for_each(|name| checks.set(name.passed("")));
    checks
}

struct Case {
    node: Facts,
    workloads: Workloads,
    policy: Policy,
}

impl Case {
    fn running(fields: &str, flags: &[&str]) -> Self {
        let (mut info, host) = (sample::info("node-1"), sample::host(&file(fields), flags));
        let amounts = |memory: &str, disk: &str| {
            let amounts = [("cpu", "2"), ("memory", memory), ("ephemeral-storage", disk), ("pods", "110")];
            amounts.map(|(name, amount)| (name.to_owned(), amount.to_owned())).into()
        };
        (info.capacity, info.allocatable) = (amounts("8Gi", "100Gi"), amounts("8092Mi", "96636764000"));
        let active = Some(Ok(drift::disk(&info, &host).unwrap().configz().clone().into()));
        let levels =
            [("memory", 5, 8), ("allocatableMemory", 6, 8), ("nodefs", 40, 100), ("imagefs", 40, 100)];
        let usage = levels.map(|(signal, available, capacity)| {
            (format!("{signal}.available"), Level { available: available * GI, capacity: capacity * GI })
        });
        Self {
            node: Facts { active, ..Facts::new(info, host, History::default()) },
            workloads: Workloads {
                pods: Reading::Seen(Vec::new()),
                usage: Reading::Seen(usage.into()),
                system: None,
                unused_images: Reading::Seen(vec!["old:1".into()]),
                waiting_static_pods: Reading::Seen(Vec::new()),
            },
            policy: Policy { reach: Reach::Plan, ..Policy::default() },
        }
    }

    fn new() -> Self {
        Self::running("", &[])
    }

    /// Adds a Pod that is newer than the others.
    fn pod(&mut self, name: &str, memory: i64) -> &mut Pod {
        let Reading::Seen(pods) = &mut self.workloads.pods else { panic!() };
        pods.insert(
            0,
            Pod {
                namespace: "shop".into(),
                name: name.into(),
                created: jiff::Timestamp::from_second(pods.len() as i64).unwrap(),
                phase: Phase::Running,
                owner: Owner::Controller,
                requests: Requests { memory, ..Requests::default() },
                ..Pod::default()
            },
        );
        &mut pods[0]
    }

    fn assess(&self, fields: &str) -> Assessment {
        let (Facts { info, host, active, .. }, mut assessment) = (&self.node, Assessment::default());
        let target = Target::of_content(info, host, Content::of(&file(fields))).unwrap();
        assessment.add(
            &self.node,
            &active.clone().unwrap().unwrap(),
            (crate::record::change::Kind::Apply, &target),
            Some(&self.workloads),
            &self.policy,
        );
        assessment
    }

    fn forecast(&self, fields: &str) -> Forecast {
        self.assess(fields).forecast.unwrap()
    }

    fn gates(&self, fields: &str) -> Vec<Gate> {
        self.assess(fields).stopping(&[])
    }

    fn lost(&self, fields: &str) -> Vec<String> {
        self.forecast(fields).lost_pods.iter().map(|lost| format!("{} {}", lost.pod, lost.reason)).collect()
    }
}

impl Assessment {
    /// The safety gates that block the change, without duplicates.
    fn stopping(&self, allowed: &[Gate]) -> Vec<Gate> {
        let mut gates: Vec<_> =
            self.objections.iter().filter(|it| it.stops(allowed)).map(|it| it.gate).collect();
        gates.sort();
        gates.dedup();
        gates
    }
}
