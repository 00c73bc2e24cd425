//! Turns what a transaction has seen into its ending.

use super::{NextStep, RunRole, Transaction};
use crate::record::change::{CheckName, CheckResult, Checks, Ending, KeptEdit, Kind, Outcome, Verdict};
use crate::transaction::machine::conclusion::{self, Conclusion};
use crate::transaction::machine::{Loss, Step};

impl Transaction {
    pub(super) fn why_restored(&self) -> String {
        let recorded = self.recorded.as_ref().and_then(|ending| ending.apply.as_ref());
        // Where none passed, the run that recorded them did not see the trial either.
        let recorded = recorded.filter(|checks| checks.iter().any(|it| it.result == CheckResult::Passed));
        let checks = self.trial.has_judged.then(|| self.trial.checks()).or(recorded);
        conclusion::why_restored(&self.progress, checks, self.last_loss.as_ref())
    }

    pub(super) fn settle_on_candidate(&self) -> NextStep {
        let checks = self.trial.checks();
        let outcome = match (checks.shortfall(), self.kind) {
            (Some(why), _) => {
                return self.settle(bad_outcome(checks), format!("{why}. Nothing was restored"));
            }
            (None, Kind::Rollback) => Outcome::Restored,
            (None, Kind::Restart) => Outcome::Restarted,
            (None, _) => Outcome::Applied,
        };
        self.settle(outcome, "every check passed".to_owned())
    }

    pub(super) fn settle(&self, outcome: Outcome, reason: String) -> NextStep {
        Step::Finish(Conclusion::Settled(self.ending(outcome, reason)))
    }

    pub(super) fn leave_open(&self, reason: &str, loss: Option<Loss>) -> NextStep {
        let ending = match self.role {
            RunRole::Canceling { .. } => self.not_started(),
            _ => self.ending(Outcome::Unknown, reason.to_owned()),
        };
        Step::Finish(Conclusion::Open { ending, loss })
    }

    pub(super) fn not_started(&self) -> Ending {
        match &self.role {
            RunRole::Canceling { reason } => Ending::new(Outcome::NotStarted, reason),
            _ => Ending::new(Outcome::NotStarted, conclusion::cancelled(&self.progress)),
        }
    }

    fn ending(&self, outcome: Outcome, reason: String) -> Ending {
        let mut tried = self.trial.checks().clone();
        let exited = self.progress.exited_after.is_some() && outcome.exit_code() != 0;
        if exited {
            tried.set(CheckName::Service.failed(conclusion::exit(&self.progress)));
        }
        let (blamed, why_not_blamed) = self.blame(&tried, outcome);
        let mut notes = self.workloads.notes();
        let watch = self.back.as_ref().unwrap_or(&self.trial);
        notes.extend(watch.readiness.notes().chain(why_not_blamed));
        if self.progress.was_restarted {
            notes.push(
                "someone else restarted the kubelet during the trial, so the soak started again".to_owned(),
            );
        }
        notes
            .extend(watch.waived.iter().map(|it| format!("the plugin did not wait for Pod readiness: {it}")));
        notes.extend(self.progress.kept_edits.iter().map(|KeptEdit { index, copy }| {
            let path = self.terms.files.get(*index).map_or("a file", |file| &file.path);
            format!(
                "someone edited {path} after the plugin wrote it. The restore replaced the edited file, and saved a \
                 copy of it on the node as {copy}"
            )
        }));
        Ending {
            apply: (self.kind != Kind::Drill).then_some(tried),
            rollback: self.back.as_ref().map(|back| back.checks().clone()),
            blames_values: blamed,
            // The guard and the plugin revert only after this verdict.
            is_manual: outcome == Outcome::RolledBack
                && !matches!(self.progress.verdict, Some(Verdict::Restore(_))),
            lost_pods: self.workloads.lost_pods(),
            notes,
            kubelet_log: if exited { self.progress.kubelet_log.clone() } else { Vec::new() },
            ..Ending::new(outcome, reason)
        }
    }
}

/// The outcome is `failed` only if a check failed. If someone else wrote the file, it is `unknown`.
pub(super) fn bad_outcome(checks: &Checks) -> Outcome {
    let was_edited = checks.is(CheckName::File, CheckResult::Failed);
    if checks.any_failed() && !was_edited { Outcome::Failed } else { Outcome::Unknown }
}
