//! One run that may change nodes: its start, its signals, and its end.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::time::timeout;

use super::arguments::{ChangeArgs, NodeArgs, PodArgs};
use super::console::Console;
use super::interrupt::stop_signal;
use super::saved::Saved;
use super::ui;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::plan::{Intent, NodeReport, Policy, Reach, exit_code};
use crate::record::change::{Author, Kind, Outcome};
use crate::record::node::NodeInfo;
use crate::reference::folder::{Origin, Settings};
use crate::report::document::Document;
use crate::report::operation::{OperationReport, Output, View, heading, left_open, markdown};
use crate::report::text::some_names;
use crate::rollout::{self, Account, Consent, Fleet, Pace};
use crate::suggest::{Next, command_line};
use crate::transaction::{Operation, Stop, Survey};

const LAST_WORDS: Duration = Duration::from_secs(2);

pub struct Purpose {
    pub policy: Policy,
    pub change_cause: Option<String>,
    pub references: Option<Origin>,
    pub output: Option<Output>,
}

impl Purpose {
    pub fn of(change: &ChangeArgs, policy: Policy) -> Self {
        Self { policy, change_cause: change.change_cause.clone(), references: None, output: change.output }
    }
}

pub struct Session {
    pub operation: Operation,
    pub console: Arc<Console>,
    references: Option<Origin>,
    output: Option<Output>,
    /// For the report of a dry run.
    pub intent: Option<Intent>,
}

impl Session {
    pub async fn start(
        cluster: &Cluster,
        settings: &Settings,
        pods: &PodArgs,
        purpose: Purpose,
    ) -> Result<Self> {
        let Purpose { policy, change_cause, references, output } = purpose;
        let access = (policy.reach == Reach::Change).then(|| cluster.require_access_to_change());
        let (access, user) = tokio::join!(OptionFuture::from(access), cluster.user_name());
        access.transpose()?;
        let git = references.as_ref().and_then(|origin| origin.git.as_ref());
        let author = Author {
            by: user.unwrap_or_else(|_| "an unknown user".to_owned()),
            change_cause: change_cause
                .or(git.map(|git| git.subject.clone()))
                .map(|cause| cause.chars().take(500).collect()),
            commit: git.map(|git| format!("{}{}", git.short_commit(), if git.dirty { "-dirty" } else { "" })),
            namespace: cluster.namespace().to_owned(),
        };
        let (heading, saved) =
            (heading(cluster.context(), references.as_ref()), Saved::for_server(&cluster.identity().server));
        let console = Arc::new(Console::new(heading, policy.clone(), output, saved));
        let debug_pods = pods.debug_pods(cluster, settings, Some(policy.timings));
        let operation = Operation {
            survey: Survey::new(cluster, debug_pods.run_id()),
            debug_pods,
            author,
            command: command_line(
                std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()),
            ),
            policy,
            cluster: cluster.clone(),
            observer: console.clone(),
            stop: Stop::default(),
            shelf: Default::default(),
            staged: Default::default(),
        };
        Ok(Self { operation, console, references, output, intent: None })
    }

    /// `choice` is asked again at the end, to name the nodes that joined meanwhile.
    pub async fn roll_out(
        &self,
        fleet: Fleet,
        pace: Pace,
        consent: Consent,
        choice: Option<(&NodeArgs, &Settings)>,
    ) -> Account {
        if fleet.goals.len() + fleet.skipped.len() > 1 {
            self.console.expect_fleet();
        }
        self.run(async {
            let mut account = rollout::roll_out(&self.operation, fleet, pace, consent, &*self.console).await;
            let ours = |report: &&NodeReport| {
                report.change.as_ref().is_some_and(|it| it.terms.operation == self.operation.id())
            };
            let mut changed =
                account.reports.iter().filter(ours).filter(|it| it.outcome() != Outcome::NotStarted);
            let can_be_taken_back = changed
                .clone()
                .flat_map(|report| &report.change)
                .any(|change| (change.kind, change.outcome) == (Kind::Apply, Some(Outcome::Applied)));
            if let Some((choice, settings)) =
                choice.filter(|(choice, _)| choice.names.is_empty() && changed.next().is_some())
            {
                let known: HashSet<_> = account.reports.iter().map(|report| &report.node.name).collect();
                match choice.select(&self.operation.cluster, settings).await {
                    Ok(now) => account
                        .joined
                        .extend(now.into_iter().map(|it| it.name).filter(|it| !known.contains(it))),
                    Err(error) => {
                        ui::warning(&format!("whether nodes have joined meanwhile is not known: {error}"))
                    }
                }
            }
            self.console.close(&account.reports, &self.advice(&account, can_be_taken_back));
            account
        })
        .await
    }

    /// The first signal lets open trials finish. The second leaves them to their guards.
    pub async fn run(&self, work: impl Future<Output = Account>) -> Account {
        let second_signal = async {
            stop_signal().await;
            self.operation.stop.because("the run was interrupted");
            self.console.interrupt();
            stop_signal().await;
        };
        let account = tokio::select! {
            // The handlers must be in place before the first Pod is.
            biased;
            () = second_signal => self.abandon(),
            account = work => account,
        };
        let patience = if account.abandoned { LAST_WORDS } else { Duration::MAX };
        let has_recorded = !account.abandoned
            && account.reports.iter().any(|it| it.change.is_some() && it.outcome().exit_code() == 0);
        // Old records are only clutter, so failing to remove them is no error.
        let prune = OptionFuture::from(has_recorded.then(|| self.operation.cluster.prune_operations()));
        match tokio::join!(timeout(patience, self.operation.debug_pods.finish()), prune).0 {
            Ok(leftovers) => leftovers.iter().for_each(|leftover| ui::warning(&leftover.to_string())),
            Err(_) => ui::warning(&format!("debug Pods may be left; remove them with: {}", Next::Cleanup)),
        }
        account
    }

    /// Prints the report for programs, if one was asked for, and gives the exit code.
    pub fn conclude(&self, account: &Account) -> Result<u8> {
        let (id, context) = (self.operation.id(), self.operation.cluster.context());
        let references = self.references.as_ref();
        if let Some(format) = self.output.and_then(Output::format) {
            let mut report = OperationReport::new(Some(id), context, references, account);
            report.intent = self.intent.as_ref();
            ui::result(&format.document(Document::OperationReport(report))?);
        } else if self.output == Some(Output::Markdown) {
            ui::result(&markdown(
                &heading(context, references),
                account,
                View::new(&self.operation.policy, None),
            ));
        }
        Ok(exit_code(&account.reports).max(account.abandoned.into()))
    }

    fn advice(&self, account: &Account, can_be_taken_back: bool) -> String {
        let (id, namespace, mut advice) =
            (self.operation.id(), self.operation.cluster.namespace(), String::new());
        if !account.joined.is_empty() {
            advice += &format!("Joined meanwhile, and left alone: {}\n", some_names(&account.joined));
        }
        if can_be_taken_back {
            let mut plans = account.reports.iter().filter_map(|report| report.plan.as_ref());
            let resets_managers = plans.any(|plan| plan.resets_managers());
            let next = Next::Rollback { operation: id, namespace: Some(namespace), resets_managers };
            advice += &format!("To take it back: {next}\n");
        }
        advice
    }

    fn abandon(&self) -> Account {
        self.console.clear_view();
        let mut reports = self.console.reports_so_far();
        for change in self.console.open_changes() {
            let (reason, node) =
                (left_open(&change), NodeInfo { name: change.node.clone(), ..NodeInfo::default() });
            ui::note(&reason);
            reports.push(NodeReport {
                change: Some(change),
                ..NodeReport::new(&node, Outcome::Unknown, reason)
            });
        }
        Account { reports, abandoned: true, ..Account::default() }
    }
}
