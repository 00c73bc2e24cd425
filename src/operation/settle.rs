//! Finds out what an earlier operation left, and sees it to its end.

use jiff::Timestamp;

use super::aim::found;
use super::driver::Expected;
use super::machine::{Conclusion, Transaction};
use super::recording::{Books, summary};
use super::survey::{Early, Survey, copy_of};
use super::{Event, NodeReport, Operation, Reach, gates};
use crate::cluster::client::ApiError;
use crate::cluster::records::last_change;
use crate::drift::{Loaded, Target};
use crate::record::change::{Change, Ending, FileHash, Outcome, Summary, Surroundings};
use crate::record::node::NodeInfo;
use crate::record::reading::Reading;

impl Operation {
    /// Ends as the interrupted operation would have. With nothing left to do, checks the node as it is.
    pub async fn resume(&self, node: &NodeInfo) -> NodeReport {
        let mut survey = match self.survey(node, None).await {
            Ok(survey) => survey,
            Err(report) => return *report,
        };
        // Once somebody has put a third file there, the closed operation says nothing more about the node.
        let on_disk = |last: &Summary| FileHash::from(found(&survey.host, &last.terms.path));
        let still_shows =
            |last: &Summary| [&last.terms.candidate, &last.terms.restore_point].contains(&&on_disk(last));
        let in_doubt =
            survey.last().is_some_and(|last| survey.history.open || last.is_in_doubt() && still_shows(&last));
        let report = if in_doubt {
            self.settle(&mut survey).await.unwrap_or_else(|report| *report)
        } else if let Some(report) = self.complete_record(&survey).await {
            report
        } else {
            self.check_as_it_is(&mut survey).await.unwrap_or_else(|report| *report)
        };
        survey.link.close().await;
        report
    }

    /// Before a run's own work on a node. Gives the error in an earlier operation's record, if one remains.
    pub(super) async fn catch_up(&self, survey: &mut Survey) -> Early<Option<String>> {
        let Some(last) = survey.last() else { return Ok(None) };
        let node = survey.link.node().clone();
        match (survey.history.open, self.options.reach) {
            (false, Reach::Change) => {
                Ok(self.complete_record(survey).await.and_then(|report| report.record_error))
            }
            (false, _) => Ok(None),
            (true, Reach::Change) => {
                let report = self.settle(survey).await?;
                // A closed operation that ended badly is what a rollback is for; an open one still holds the lock.
                if !report.change.as_ref().is_some_and(|change| change.closed) {
                    return Err(report.into());
                }
                self.observer.tell(&node.name, Event::Resolved(&report));
                survey.refresh(&[], true).await?;
                Ok(report.record_error)
            }
            (true, _) => {
                let (kind, id, by) = (last.kind, &last.terms.operation, &last.author.by);
                let reason = format!(
                    "{kind} {id} by {by} is unfinished; see it to its end: kubectl kubeletcfg resume {}",
                    node.name
                );
                Err(NodeReport::new(&node, Outcome::Refused, reason).into())
            }
        }
    }

    async fn settle(&self, survey: &mut Survey) -> Early<NodeReport> {
        let Some(last) = survey.last() else { return self.check_as_it_is(survey).await };
        self.observer.tell(&last.node, Event::Resolving(&last));
        let terms = &last.terms;
        // Without its copies the operation can still be closed, so a failure here is not the end.
        let _ = survey.refresh(&[&terms.candidate, &terms.restore_point], false).await;
        let Some((_, change)) = survey.journal.change(&terms.operation) else {
            return self.check_as_it_is(survey).await;
        };
        let expected = Expected {
            candidate: survey.expected(&terms.path, &terms.candidate),
            restore_point: survey.expected(&terms.path, &terms.restore_point),
        };
        let machine = Transaction::inherit(change, self.options.verify_command.is_some());
        let earlier = change.clone();
        let mut conclusion = self.drive(&mut survey.link, machine, terms, &expected).await;
        if let Conclusion::Settled(ending) = &mut conclusion {
            keep_what_was_seen(ending, &earlier);
        }

        // They count only if the kubelet that passed was started under them.
        let node = survey.link.node();
        let surroundings = gates::pending_start(node, &survey.host)
            .is_none()
            .then(|| Surroundings::of(node, &survey.host, &terms.path));
        let books = Books {
            journal: survey.journal.clone(),
            operation: &terms.operation,
            surroundings,
            amend: last.closed,
        };
        Ok(self.record(&survey.link, books, conclusion).await)
    }

    /// If the node's journal has an ending that the cluster lacks, copies it there and reports it.
    async fn complete_record(&self, survey: &Survey) -> Option<NodeReport> {
        let (node, entry) = (survey.link.node(), survey.journal.changes().next()?);
        let last = summary(node, entry);
        let agrees = |there: &Summary| {
            (&there.terms, there.outcome, there.closed) == (&last.terms, last.outcome, true)
        };
        // A staging that was never answered is in the annotation alone.
        let is_beyond =
            |there: &Summary| there.is_in_doubt() && survey.journal.change(&there.terms.operation).is_none();
        if last_change(node)
            .is_some_and(|there| there.ok().is_none_or(|there| agrees(&there) || is_beyond(&there)))
        {
            return None;
        }
        let mut report = NodeReport::of(node, entry.1.ending.clone()?);
        let when = report.ending.recorded_at.map(|at| format!(" at {at:.0}")).unwrap_or_default();
        report.ending.notes.push(format!(
            "this is what the node's journal recorded{when}; only the cluster's copy was missing"
        ));
        self.record_in_cluster(&mut report, entry, true).await;
        Some(report)
    }

    async fn check_as_it_is(&self, survey: &mut Survey) -> Early<NodeReport> {
        let active = self.active(survey.link.node()).await?;
        let reason = "no operation is unfinished".to_owned();
        let mut report = self.verify_unchanged(&mut survey.link, &survey.host, &active, reason).await;
        if let Some(checks) = report.ending.apply.as_ref().filter(|checks| !checks.all_passed()) {
            report.ending.outcome = if checks.any_failed() { Outcome::Failed } else { Outcome::Unknown };
            report.ending.reason =
                format!("no operation is unfinished, but {}", checks.shortfall().unwrap_or_default());
        }
        if report.outcome() == Outcome::Unchanged {
            report.record_error =
                self.lay_doubt_to_rest(&mut report).await.err().map(|error| error.to_string());
        }
        report.ending.notes.extend(gates::pending(survey.link.node(), &survey.host, &active));
        Ok(report)
    }

    /// For a node that has just passed every check, whatever the cluster says of its last change.
    async fn lay_doubt_to_rest(&self, report: &mut NodeReport) -> Result<(), ApiError> {
        report.ending.notes.extend(self.lift_precautions(&report.node.name, Outcome::Unchanged).await?);
        let Some(mut last) = last_change(&report.node).and_then(Result::ok).filter(Summary::is_in_doubt)
        else {
            return Ok(());
        };
        (last.closed, last.verified_since) = (true, Some(Timestamp::now()));
        last.outcome.get_or_insert(Outcome::Unknown);
        let operation = &last.terms.operation;
        report
            .ending
            .notes
            .push(format!("the node is verified as it is, whatever operation {operation} left"));
        self.cluster.annotate(&last).await
    }
}

impl Survey {
    fn last(&self) -> Option<Summary> {
        let entry = self.journal.change(self.history.current.as_deref()?)?;
        Some(summary(self.link.node(), entry))
    }

    fn expected(&self, path: &str, hash: &FileHash) -> Reading<Loaded> {
        match copy_of(hash, &self.host, &self.history) {
            Some(content) => Target::of_file(self.link.node(), &self.host, path, content)
                .map(|target| target.expected)
                .into(),
            None => Reading::Unknown(format!("the copy of {} is missing or damaged", hash.short())),
        }
    }
}

/// A second look at a change that was closed already cannot see its trial again.
fn keep_what_was_seen(ending: &mut Ending, earlier: &Change) {
    if let Some(first) = &earlier.ending
        && ending.rollback.is_some()
    {
        ending.apply.clone_from(&first.apply);
        ending.blames_values |= first.blames_values;
    }
}
