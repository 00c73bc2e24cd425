//! One run that may change nodes: its start, its signals, and its end.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::console::Console;
use super::saved::Saved;
use crate::cli::inspect::{NodeArgs, PodArgs, stop_signal};
use crate::cli::ui;
use crate::cluster::client::Cluster;
use crate::error::Result;
use crate::executor::pod::Executor;
use crate::operation::rollout::{Account, Consent, Fleet, Pace};
use crate::operation::{Draining, NodeReport, Operation, Options, Reach, exit_code};
use crate::record::change::{Author, Kind, Outcome};
use crate::record::node::NodeInfo;
use crate::reference::folder::{Origin, Settings};
use crate::report::document::Format;
use crate::report::operation::{OperationReport, left_open};
use crate::report::text::{escape, some_names};

/// Beyond its trials, a Pod may have to outlast a drain. One that ends too soon is replaced.
const POD_MARGIN: Duration = Duration::from_secs(30 * 60);
const LAST_WORDS: Duration = Duration::from_secs(2);

pub struct Purpose {
    pub options: Options,
    pub change_cause: Option<String>,
    pub references: Option<Origin>,
    pub output: Option<Format>,
}

/// How a rollout is to go.
pub struct Course<'a> {
    pub pace: Pace,
    pub drain: Option<Draining>,
    pub consent: Consent,
    /// Asked again at the end, to name the nodes that joined meanwhile.
    pub choice: Option<(&'a NodeArgs, &'a Settings)>,
}

pub struct Session {
    pub operation: Operation,
    pub console: Arc<Console>,
    cluster: Cluster,
    executor: Executor,
    references: Option<Origin>,
    output: Option<Format>,
}

impl Session {
    pub async fn start(
        cluster: Cluster,
        settings: &Settings,
        pods: &PodArgs,
        purpose: Purpose,
    ) -> Result<Self> {
        let Purpose { options, change_cause, references, output } = purpose;
        if options.reach == Reach::Change {
            cluster.require_access_to_change().await?;
        }
        let git = references.as_ref().and_then(|origin| origin.git.as_ref());
        let author = Author {
            by: cluster.user_name().await.unwrap_or_else(|_| "an unknown user".to_owned()),
            change_cause: change_cause
                .or(git.map(|git| git.subject.clone()))
                .map(|cause| cause.chars().take(500).collect()),
            commit: git.map(|git| format!("{}{}", git.short_commit(), if git.dirty { "-dirty" } else { "" })),
            namespace: cluster.namespace().to_owned(),
        };
        let heading = heading(cluster.context(), references.as_ref());
        let executor = pods.executor(&cluster, settings, 3 * options.timings.guard_lifetime() + POD_MARGIN);
        let console = Arc::new(Console::new(
            heading,
            options.clone(),
            output,
            Saved::for_server(&cluster.identity().server),
        ));
        let operation = Operation::new(cluster.clone(), executor.clone(), author, options, console.clone());
        Ok(Self { operation, console, cluster, executor, references, output })
    }

    pub async fn roll_out(mut self, fleet: Fleet, course: Course<'_>) -> Result<u8> {
        self.operation.drain = course.drain;
        if fleet.goals.len() + fleet.skipped.len() > 1 {
            self.console.expect_fleet();
        }
        let is_apply = fleet.goals.iter().all(|(_, goal)| goal.kind() == Kind::Apply);
        let work = async {
            let mut account =
                self.operation.roll_out(fleet, course.pace, course.consent, &*self.console).await;
            let changed = account.reports.iter().any(|report| self.may_have_changed(report));
            if let Some((choice, settings)) =
                course.choice.filter(|(choice, _)| changed && choice.names.is_empty())
            {
                let known: HashSet<_> = account.reports.iter().map(|report| &report.node.name).collect();
                let now = choice.select(&self.cluster, settings).await.unwrap_or_default();
                account.joined =
                    now.into_iter().map(|node| node.name).filter(|name| !known.contains(name)).collect();
            }
            self.console.close(&account.reports, &self.advice(&account, changed && is_apply));
            account
        };
        self.account_for(work).await
    }

    fn may_have_changed(&self, report: &NodeReport) -> bool {
        report.change.as_ref().is_some_and(|change| change.terms.operation == self.operation.id)
            && matches!(
                report.outcome(),
                Outcome::Applied | Outcome::Restored | Outcome::Failed | Outcome::Unknown
            )
    }

    fn advice(&self, account: &Account, can_be_taken_back: bool) -> String {
        let mut advice = String::new();
        if !account.joined.is_empty() {
            advice += &format!("Joined meanwhile, and left alone: {}\n", some_names(&account.joined));
        }
        if can_be_taken_back && account.reports.iter().any(|report| report.outcome() == Outcome::Applied) {
            let (id, namespace) = (&self.operation.id, self.cluster.namespace());
            advice +=
                &format!("To take it back: kubectl kubeletcfg rollback --operation {id} -n {namespace}\n");
        }
        advice
    }

    pub async fn run(&self, work: impl Future<Output = Vec<NodeReport>>) -> Result<u8> {
        self.account_for(async { Account { reports: work.await, ..Account::default() } }).await
    }

    /// The first signal lets open trials finish. The second leaves them to their guards.
    async fn account_for(&self, work: impl Future<Output = Account>) -> Result<u8> {
        let second_signal = async {
            stop_signal().await;
            self.console.interrupt();
            stop_signal().await;
        };
        let (account, patience) = tokio::select! {
        // The handlers must be in place before the first Pod is.
        biased;
        () = second_signal => (self.abandon(), LAST_WORDS),
        account = work => (account, Duration::MAX), };
        let reports = &account.reports;
        match timeout(patience, self.executor.finish()).await {
            Ok(leftovers) => leftovers.iter().for_each(|leftover| ui::warning(&leftover.to_string())),
            Err(_) => ui::warning("debug Pods may be left; remove them with: kubectl kubeletcfg cleanup"),
        }
        if patience != LAST_WORDS
            && reports.iter().any(|report| report.change.is_some() && report.outcome().exit_code() == 0)
        {
            // Old records are only clutter, so failing to remove them is no error.
            let _ = self.cluster.prune_operations().await;
        }
        if let Some(format) = self.output {
            let report = OperationReport::new(
                Some(&self.operation.id),
                self.cluster.context(),
                self.references.as_ref(),
                &account,
            );
            ui::result(&format.document("OperationReport", &report)?);
        }
        Ok(exit_code(reports).max(u8::from(patience == LAST_WORDS)))
    }

    fn abandon(&self) -> Account {
        self.console.clear_view();
        let mut reports = self.console.reports_so_far();
        for change in self.console.open_changes() {
            let reason = left_open(&change);
            ui::note(&reason);
            let node = NodeInfo { name: change.node.clone(), ..NodeInfo::default() };
            reports.push(NodeReport {
                change: Some(change),
                ..NodeReport::new(&node, Outcome::Unknown, reason)
            });
        }
        Account { reports, ..Account::default() }
    }
}

pub fn heading(context: &str, references: Option<&Origin>) -> String {
    let references = references.map(|origin| match &origin.git {
        Some(git) if git.dirty => {
            format!(", references {} at {} with uncommitted changes", origin.path, git.short_commit())
        }
        Some(git) => format!(", references {} at {}", origin.path, git.short_commit()),
        None => format!(", references {} (not in Git)", origin.path),
    });
    escape(&format!("Context {context}{}", references.unwrap_or_default()))
}
