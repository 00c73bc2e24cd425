//! What a file would do to a node: the forecast, and the safety gates that need no history.

use std::collections::BTreeSet;

use super::facts::{Facts, Policy, Reach};
use super::forecast::Forecast;
use super::gates::{self, Gate, Objection};
use super::installers;
use super::notes::{self, Note};
use super::transition::Transition;
use crate::cluster::DrainOptions;
use crate::drift::{self, FutureStart, Hazard, Target};
use crate::finding::Code;
use crate::record::change::Kind;
use crate::record::node::Configz;
use crate::record::workload::Workloads;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assessment {
    pub forecast: Option<Forecast>,
    /// The checkpoints that are deleted before the trial, and again before a restore.
    pub checkpoints: BTreeSet<String>,
    /// All findings, including those that `--allow` overrides.
    pub objections: Vec<Objection>,
    /// The hazards that the node would have, but that do not block the change.
    pub hazards: Vec<Hazard>,
    pub unjudged_hazards: Vec<String>,
    pub notes: Vec<Note>,
}

impl Assessment {
    /// Evaluates writing `target`. `restart` has the node's workloads if the kubelet restarts. Without a
    /// restart there is no forecast, because running Pods are not affected.
    pub(super) fn add(
        &mut self,
        facts: &Facts,
        active: &Configz,
        (kind, target): (Kind, &Target),
        restart: Option<&Workloads>,
        policy: &Policy,
    ) {
        let Facts { info, host, .. } = facts;
        let transition =
            target.expected.as_ref().ok().map(|after| Transition::new(info, host, active, after));
        let then = target.changes_flags(host).then(|| drift::with_files(host, &target.files).ok()).flatten();
        let then = then.as_ref().unwrap_or(host);
        let mut findings = FutureStart::of_candidate(info, then, target)
            .judge(info, then, facts.services.as_ref())
            .accepting(&policy.accepted, info);
        let resets = policy.resets_managers && restart.is_some();
        if resets {
            self.checkpoints.extend(transition.iter().flat_map(gates::outdated_checkpoints));
            let ended = findings.hazards.extract_if(.., |hazard| hazard.checkpoint.is_some());
            self.checkpoints.extend(ended.filter_map(|hazard| hazard.checkpoint));
        }
        let mut of_fields = transition.as_ref().map(|it| gates::of_fields(it, resets)).unwrap_or_default();
        of_fields
            .extend(transition.as_ref().zip(restart).and_then(|(it, pods)| gates::too_few_pids(it, pods)));
        let (of_hazards, others) = gates::of_hazards(
            findings.hazards,
            restart.is_some(),
            || facts.findings(active),
            &of_fields,
            transition.as_ref(),
        );
        // A snapshot has no data on a path that only the candidate names.
        let counts =
            |what: &String| policy.reach > Reach::Snapshot || facts.findings(active).unread.contains(what);
        for what in findings.unread.into_iter().filter(|what| restart.is_some() && counts(what)) {
            findings.unjudged.retain(|other| *other != what);
            self.objections.push(
                Gate::PendingChange
                    .because(format!("the restart may fail, because this could not be checked: {what}")),
            );
        }
        (self.hazards, self.unjudged_hazards) = (others, findings.unjudged);
        self.objections.extend([of_hazards, gates::of_file(info, host, active, target), of_fields].concat());
        if let Some((transition, workloads)) = transition.zip(restart) {
            // Only a new container gets CPUs and memory from a new checkpoint.
            let always = |drain: DrainOptions| DrainOptions {
                when_needed: drain.when_needed && self.checkpoints.is_empty(),
                ..drain
            };
            let forecast = Forecast::new(&transition, workloads, policy.drain.clone().map(always).as_ref());
            self.objections.extend(gates::of_forecast(&forecast));
            self.notes.extend(notes::of_restart(&transition));
            self.notes.extend(notes::of_reset(workloads, &forecast).filter(|_| !self.checkpoints.is_empty()));
            self.notes
                .extend(installers::at_boot(info, host).map(|it| Note::new(Code::InstallerRewritesFile, it)));
            self.forecast = Some(forecast);
        }
        self.waive(kind, |code| policy.accepted.reason(code, info).is_some());
    }

    /// Drops the objections to harm that the settings accept, or that a rollback brings back: a rollback is
    /// urgent, and returns to values that the node has run with. An objection that stays replaces its hazard.
    fn waive(&mut self, kind: Kind, is_accepted: impl Fn(Code) -> bool) {
        self.objections.retain(|objection| match objection.gate {
            Gate::Harmful if kind == Kind::Rollback => false,
            Gate::Harmful | Gate::ChannelRisk => !objection.code.is_some_and(&is_accepted),
            _ => true,
        });
        self.hazards.retain(|hazard| {
            let mut same = self.objections.iter().filter(|it| it.code == Some(hazard.code));
            !same.any(|it| it.gate == Gate::ChannelRisk || it.detail == hazard.in_full())
        });
    }
}
