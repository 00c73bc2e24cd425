//! The arguments that `apply`, `rollback`, `restart` and `drill` share.

use std::io::IsTerminal;
use std::time::Duration;

use crate::plan::{Gate, Policy, Reach};
use crate::record::change::Timings;
use crate::reference::folder::{Settings, parse_duration};
use crate::report::operation::Output;
use crate::rollout::Consent;

const LONGEST_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DryRun {
    None,
    /// Read the nodes and show the plan
    Client,
    /// Also have each node's kubelet check its file
    Server,
}

#[derive(clap::Args)]
pub struct ChangeArgs {
    /// Ask nothing. Gates still stop a node
    #[arg(short, long)]
    yes: bool,

    /// Show the plan and change nothing
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    dry_run: Option<DryRun>,

    /// Print more, or a report for a pull request or a program
    #[arg(short, long, value_name = "FORMAT", requires_if("markdown", "dry_run"))]
    pub output: Option<Output>,

    /// Why, for the history [default for apply: the subject of the references' commit]
    #[arg(long, value_name = "TEXT")]
    pub change_cause: Option<String>,

    /// Lift these gates; the history records it
    #[arg(long, value_name = "GATE", value_delimiter = ',', value_parser = Gate::parse_allowed)]
    allow: Vec<Gate>,

    /// How long one kubelet must last before a change counts [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = wait)]
    soak: Option<Duration>,

    /// How long a trial may take beyond the soak [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = timeout)]
    start_timeout: Option<Duration>,

    /// How long the guard waits for a word from this plugin before it restores [default: 90s]
    #[arg(long, value_name = "DURATION", value_parser = timeout)]
    confirm_timeout: Option<Duration>,
}

/// What a drill has no use for.
#[derive(Default, clap::Args)]
pub struct TrialArgs {
    /// Never restore. A kubelet that dies must then be mended on the node
    #[arg(long)]
    no_auto_rollback: bool,

    #[command(flatten)]
    verify: VerifyArgs,
}

#[derive(Default, clap::Args)]
pub struct VerifyArgs {
    /// One more check, run here by sh after the soak, with the node's name in $KUBELETCFG_NODE
    #[arg(long, value_name = "COMMAND", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub verify_command: Option<String>,
}

impl ChangeArgs {
    pub fn dry_run(&self) -> Option<DryRun> {
        self.dry_run
    }

    /// Where the references took stdin, the question is put to the terminal itself.
    pub fn consent(&self, stdin_is_taken: bool) -> Consent {
        let can_answer =
            std::io::stdin().is_terminal() || stdin_is_taken && crate::cli::ui::terminal().is_ok();
        let at_terminal = can_answer && std::io::stderr().is_terminal();
        match self.dry_run {
            Some(DryRun::Client | DryRun::Server) => Consent::Given,
            _ if self.yes => Consent::Given,
            _ if at_terminal => Consent::Ask,
            _ => Consent::Unavailable,
        }
    }

    pub fn policy(&self, trial: &TrialArgs, settings: &Settings, consent: Consent) -> Policy {
        let start_timeout = self.start_timeout.or(settings.start_timeout);
        let confirm_timeout = self.confirm_timeout.or(settings.confirm_timeout);
        Policy {
            timings: timings(self.soak.or(settings.soak), start_timeout, confirm_timeout),
            auto_rollback: !trial.no_auto_rollback,
            allowed: self.allow.clone(),
            verify_command: trial.verify.verify_command.clone(),
            drain: None,
            review: None,
            resets_managers: false,
            reach: match self.dry_run {
                Some(DryRun::Client) => Reach::Plan,
                Some(DryRun::Server) => Reach::Preflight,
                _ if consent == Consent::Unavailable => Reach::Preflight,
                _ => Reach::Change,
            },
        }
    }
}

/// A node counts in whole seconds, so each is rounded up.
pub fn timings(
    soak: Option<Duration>,
    start_timeout: Option<Duration>,
    confirm_timeout: Option<Duration>,
) -> Timings {
    let whole = |time: Duration| {
        Duration::from_secs(time.min(LONGEST_WAIT).as_secs() + u64::from(time.subsec_nanos() > 0))
    };
    let usual = Timings::default();
    Timings {
        soak: soak.map_or(usual.soak, whole),
        start_timeout: start_timeout.map_or(usual.start_timeout, whole),
        confirm_timeout: confirm_timeout.map_or(usual.confirm_timeout, whole),
        // With no guard to wait for, the runbook is due sooner, unless the kubelet is known to be slow.
        unguarded_timeout: start_timeout.map_or(usual.unguarded_timeout, whole),
    }
}

pub fn wait(text: &str) -> Result<Duration, String> {
    match parse_duration(text)? {
        time if time > LONGEST_WAIT => Err("it may be 24h at most".to_owned()),
        time => Ok(time),
    }
}

fn timeout(text: &str) -> Result<Duration, String> {
    match wait(text)? {
        Duration::ZERO => Err("it must be more than zero, or every change would be taken back".to_owned()),
        time => Ok(time),
    }
}
