//! What the operator sees of a run, and is asked.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use owo_colors::OwoColorize;
use tokio::sync::watch;

use super::saved::Saved;
use crate::cli::ui;
use crate::operation::rollout::{Answer, Operator};
use crate::operation::{Event, NodePlan, NodeReport, Observer, Options};
use crate::record::change::Summary;
use crate::report::document::Format;
use crate::report::operation::{self as text, Runbook};

pub struct Console {
    options: Options,
    output: Option<Format>,
    saved: Saved,
    interrupted: watch::Sender<bool>,
    seen: Mutex<Seen>,
}

struct Seen {
    /// Until it has been shown.
    heading: Option<String>,
    open: BTreeMap<String, Summary>,
    reports: Vec<NodeReport>,
}

impl Console {
    pub fn new(heading: String, options: Options, output: Option<Format>, saved: Saved) -> Self {
        let seen = Mutex::new(Seen { heading: Some(heading), open: BTreeMap::new(), reports: Vec::new() });
        Self { options, output, saved, interrupted: watch::Sender::new(false), seen }
    }

    pub fn interrupt(&self) {
        self.interrupted.send_replace(true);
        if !self.seen().open.is_empty() {
            ui::note(
                "Interrupted: no new node is started, and open trials finish. Interrupt again to leave them to their guards.",
            );
        }
    }

    pub fn open_changes(&self) -> Vec<Summary> {
        self.seen().open.values().cloned().collect()
    }

    pub fn reports_so_far(&self) -> Vec<NodeReport> {
        self.seen().reports.clone()
    }

    /// Text is the result, unless a document is.
    fn print(&self, text: &str) {
        let heading = self.seen().heading.take().map(|heading| heading + "\n\n").unwrap_or_default();
        match self.output {
            None => ui::result(&(heading + text)),
            Some(_) => ui::note(&(heading + text)),
        }
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for Console {
    fn tell(&self, node: &str, event: Event<'_>) {
        if let Event::Recorded(change) | Event::Resolving(change) = event {
            match change.outcome {
                None => self.seen().open.insert(node.to_owned(), change.clone()),
                Some(_) => self.seen().open.remove(node),
            };
            if let Err(cause) = self.saved.save(change) {
                ui::warning(&format!("the runbook of {node} could not be saved here: {cause}"));
            }
        }
        if let Some(line) = text::progress(&event) {
            ui::note(&format!("{} {line}", format!("{node}:").dimmed()));
        }
    }
}

impl Operator for Console {
    fn show_plan(&self, plan: &NodePlan) {
        let class =
            plan.class.as_ref().map(|class| format!(" ({})", crate::report::text::escape(&class.name)));
        let title = format!("Plan for node/{}{}", plan.info.name, class.unwrap_or_default());
        self.print(&format!(
            "{}\n{}\n",
            title.bold(),
            text::plan(plan, &self.options.allowed, self.options.auto_rollback)
        ));
    }

    fn show_report(&self, report: &NodeReport) {
        self.print(&text::report(report, &self.options.allowed));
        if let Some(runbook) = Runbook::after(report) {
            self.print(&format!("\n{runbook}\n"));
        }
        let mut seen = self.seen();
        seen.open.remove(&report.node.name);
        seen.reports.push(report.clone());
    }

    async fn ask(&self, plan: &NodePlan) -> Answer {
        let question = format!("Go ahead on {}? [y]es, [N]o, [a]ll remaining, [q]uit", plan.info.name);
        tokio::select! {
            answer = tokio::task::spawn_blocking(move || prompt(&question)) => answer.unwrap_or(Answer::Quit),
            () = self.interrupted() => {
                ui::note("");
                Answer::Quit
            }
        }
    }

    async fn interrupted(&self) {
        let _ = self.interrupted.subscribe().wait_for(|interrupted| *interrupted).await;
    }

    fn is_interrupted(&self) -> bool {
        *self.interrupted.borrow()
    }
}

/// Reads a whole line, so that no stray key agrees to anything, and the terminal's mode never changes.
fn prompt(question: &str) -> Answer {
    loop {
        let line = dialoguer::Input::<String>::new().with_prompt(question).allow_empty(true).interact();
        match line.map(|line| line.trim().to_lowercase()).as_deref() {
            Ok("y" | "yes") => return Answer::Yes,
            Ok("" | "n" | "no") => return Answer::No,
            Ok("a" | "all") => return Answer::AllRemaining,
            Ok("q" | "quit") | Err(_) => return Answer::Quit,
            Ok(_) => ui::note("Please answer y, n, a or q."),
        }
    }
}
