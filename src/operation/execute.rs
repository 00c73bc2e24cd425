//! Carries out one node's plan: stage, hand over, verify, record.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::sleep;

use super::driver::Expected;
use super::link::Link;
use super::machine::Transaction;
use super::prepare::{Basis, Prepared};
use super::recording::Books;
use super::survey::Early;
use super::{NodePlan, NodeReport, Operation, RestorePoint};
use crate::drift::Target;
use crate::executor::transaction::{NODE, Refusal, Staging};
use crate::record::change::{Change, FieldChange, Journal, Kind, Outcome, Request, Revision, Terms};
use crate::record::node::Content;
use crate::record::reading::Reading;

/// Often enough that nobody takes a staged operation for abandoned.
const KEEP_ALIVE: Duration = Duration::from_secs(2);

impl Operation {
    pub async fn execute(&self, prepared: Prepared) -> NodeReport {
        let shown = prepared.plan.clone();
        let mut report = match self.freshen(prepared).await {
            Ok((mut link, Prepared { plan, basis, record_error, .. })) => {
                let mut report = self.transact(&mut link, &plan, basis).await;
                link.close().await;
                report.record_error = report.record_error.or(record_error);
                NodeReport { plan: Some(plan), ..report }
            }
            Err(report) => *report,
        };
        report.plan.get_or_insert(shown);
        report
    }

    /// A plan that has waited is made again, and holds only if it comes out the same.
    async fn freshen(&self, mut agreed: Prepared) -> Early<(Link, Prepared)> {
        if let Some(link) = agreed.link.take() {
            return Ok((link, agreed));
        }
        self.refused.forget();
        let plan = &agreed.plan;
        let outdated = |what: &str| {
            let reason =
                format!("since the plan was made, {what}; nothing was written. Run the command again");
            Box::new(NodeReport::of_plan(plan, Outcome::Refused, reason))
        };
        let mut fresh = match self.prepare(&plan.info, &agreed.goal).await {
            Ok(fresh) => fresh,
            Err(report) => {
                let change = report.plan.as_ref().and_then(|fresh| plan.outdated_by(&fresh.host));
                return Err(change.map_or(report, |what| outdated(&what)));
            }
        };
        let same_effect = (&fresh.plan.target.content, &fresh.plan.fields, fresh.plan.restarts)
            == (&plan.target.content, &plan.fields, plan.restarts);
        let change = plan
            .outdated_by(&fresh.plan.host)
            .or((!same_effect).then(|| "the running kubelet has changed".to_owned()));
        match (change, fresh.link.take()) {
            (None, Some(link)) => Ok((link, fresh)),
            (change, link) => {
                fresh.link = link;
                fresh.let_go().await;
                Err(outdated(&change.unwrap_or_default()))
            }
        }
    }

    async fn transact(&self, link: &mut Link, plan: &NodePlan, basis: Basis) -> NodeReport {
        let restore_point = plan.restore_point.as_ref().map_or(plan.found(), RestorePoint::content);
        let change = self.change(plan, &basis, restore_point);
        let (mut journal, terms) = (basis.journal, &change.terms);
        let surroundings = plan.surroundings();
        journal.push(Revision {
            number: 0,
            at: Timestamp::now(),
            path: terms.path.clone(),
            sha256: terms.candidate.clone(),
            verified: false,
            surroundings: surroundings.clone(),
            change: Some(change.clone()),
        });
        let staging = Staging {
            terms,
            journal: &journal,
            previous: basis.previous.as_deref(),
            found: bytes(plan.found()),
            restore_point: bytes(restore_point),
            candidate: bytes(&plan.target.content),
        };
        let staged = link.send(&NODE.stage(staging)).await;
        let books = Books { journal, operation: &self.id, surroundings: Some(surroundings), amend: false };
        let mut notes = Vec::new();
        let ready = match staged {
            Ok(Ok(())) => self.before_handover(link, plan, &books, terms, &mut notes).await,
            Ok(Err(refusal)) => return self.refused_by_node(link, plan, &refusal).await,
            Err(error) => Err(format!("the staging was not answered: {error}")),
        };
        let machine = match ready {
            Ok(()) => Transaction::begin(&change),
            Err(reason) => Transaction::call_off(&change, reason),
        };
        let way_back = Target::of_file(&plan.info, &plan.host, &terms.path, restore_point.clone());
        let expected = Expected {
            candidate: Reading::Seen(plan.target.expected.clone()),
            restore_point: way_back.map(|target| target.expected).into(),
        };
        let conclusion = self.drive(link, machine, terms, &expected).await;
        let mut report = self.record(link, books, conclusion).await;
        report.ending.notes.extend(notes);
        report
    }

    /// The node is locked and its file untouched. An error calls the change off.
    async fn before_handover(
        &self,
        link: &Link,
        plan: &NodePlan,
        books: &Books<'_>,
        terms: &Terms,
        notes: &mut Vec<String>,
    ) -> Result<(), String> {
        let steps = async {
            self.record_start(link.node(), books)
                .await
                .map_err(|error| format!("the change could not be recorded in the cluster: {error}"))?;
            self.take_precautions(plan, notes).await?;
            let host = link
                .read_host()
                .await
                .map_err(|error| format!("the node could not be read again: {error}"))?;
            plan.outdated_by(&host).map_or(Ok(()), |what| Err(format!("since the plan was made, {what}")))
        };
        let keep_alive = async {
            loop {
                sleep(KEEP_ALIVE).await;
                // The handover will tell if the node has gone or has voided the operation.
                let _ = link.send(&NODE.request(terms.into(), &Request::CheckIn)).await;
            }
        };
        tokio::select! {
            ready = steps => ready,
            never = keep_alive => never,
        }
    }

    async fn refused_by_node(&self, link: &Link, plan: &NodePlan, refusal: &Refusal) -> NodeReport {
        let mut reason = refusal.to_string();
        if let Refusal::Taken(rival) = refusal
            && let Ok(Ok(journal)) = link.history(&[]).await.map(|history| history.journal)
            && let Some((_, change)) = journal.change(rival)
        {
            reason = format!("{reason}; it is {}'s", change.author.by);
        }
        NodeReport::new(&plan.info, Outcome::Refused, format!("{reason}. The file is as it was"))
    }

    fn change(&self, plan: &NodePlan, basis: &Basis, restore_point: &Content) -> Change {
        let lifted = plan.assessment.findings.iter().map(|finding| finding.gate.to_string());
        Change {
            kind: plan.kind,
            author: self.author.clone(),
            class: plan.class.clone(),
            allowed_gates: lifted.collect::<std::collections::BTreeSet<_>>().into_iter().collect(),
            fields: plan.fields.clone(),
            found_revision: basis.found_revision,
            restore_revision: plan.restore_point.as_ref().and_then(RestorePoint::verified_revision),
            withdraws: withdrawn(plan, &basis.journal),
            has_verify_command: self.options.verify_command.is_some() && plan.kind != Kind::Drill,
            tolerated: basis.tolerated.clone(),
            terms: Terms {
                operation: self.id.clone(),
                path: plan.target.path.clone(),
                unit: basis.unit.clone(),
                found: plan.found().into(),
                candidate: (&plan.target.content).into(),
                restore_point: restore_point.into(),
                // A drill's only restart is the return.
                restarts: plan.restarts && plan.kind != Kind::Drill,
                guard_restores: plan.restarts && self.options.auto_rollback,
                timings: self.options.timings,
            },
            ending: None,
        }
    }
}

/// The values of our own applies that a rollback takes away.
fn withdrawn(plan: &NodePlan, journal: &Journal) -> Vec<FieldChange> {
    let applies =
        journal.changes().filter(|(_, change)| plan.kind == Kind::Rollback && change.kind == Kind::Apply);
    let applied: Vec<_> = applies.flat_map(|(_, change)| &change.fields).collect();
    let applied_as =
        |field: &FieldChange| applied.iter().find(|it| it.path == field.path && it.to == field.from);
    plan.fields.iter().filter_map(applied_as).map(|&field| field.clone()).collect()
}

fn bytes(content: &Content) -> Option<&[u8]> {
    content.bytes().map(|bytes| &**bytes)
}
