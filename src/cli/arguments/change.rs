//! The arguments that `apply`, `rollback`, `restart` and `drill` share.

use std::io::IsTerminal;
use std::time::Duration;

use super::choice::NodeArgs;
use crate::error::Error;
use crate::plan::{Gate, Policy, Reach};
use crate::record::change::Timings;
use crate::reference::directory::{Settings, parse_duration};
use crate::report::operation::Output;
use crate::rollout::Consent;

const LONGEST_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DryRun {
    None,
    /// Read the nodes and show the plan
    Client,
    /// Also ask the kubelet on each node to validate the new configuration
    Server,
}

#[derive(clap::Args)]
pub struct ChangeArgs {
    /// Do not ask for confirmation. Safety gates still apply
    #[arg(short, long)]
    yes: bool,

    /// Show the plan and change nothing
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    dry_run: Option<DryRun>,

    /// Output format
    #[arg(short, long, value_name = "FORMAT", requires_if("markdown", "dry_run"))]
    pub output: Option<Output>,

    /// The reason for the change, recorded in the history [default for apply: the subject of the references'
    /// Git commit]
    #[arg(long, value_name = "TEXT")]
    pub change_cause: Option<String>,

    /// Override these safety gates. The override is recorded in the history. With concurrent, one named node
    /// can be changed while a rollout is running. A refusal names its gate
    #[arg(long, value_name = "GATE", value_delimiter = ',', value_parser = Gate::parse_allowed)]
    allow: Vec<Gate>,

    /// How long the restarted kubelet must keep running before the change is confirmed [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = wait)]
    soak: Option<Duration>,

    /// How long the kubelet has to start and pass the checks, in addition to --soak [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = timeout)]
    start_timeout: Option<Duration>,

    /// How long the guard on the node waits without contact from the plugin before it reverts the change
    /// [default: 90s]
    #[arg(long, value_name = "DURATION", value_parser = timeout)]
    confirm_timeout: Option<Duration>,
}

/// The arguments that `drill` does not take.
#[derive(Default, clap::Args)]
pub struct TrialArgs {
    /// Do not revert a failed change. If the kubelet stops, you must fix it on the node
    #[arg(long)]
    no_auto_rollback: bool,

    #[command(flatten)]
    verify: VerifyArgs,
}

#[derive(Default, clap::Args)]
pub struct VerifyArgs {
    /// An extra check that must pass. It runs on this machine with sh after the soak, with the node's name in
    /// $KUBELETCFG_NODE. On Windows without sh, cmd runs it
    #[arg(long, value_name = "COMMAND", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub verify_command: Option<String>,
}

impl ChangeArgs {
    pub fn dry_run(&self) -> Option<DryRun> {
        self.dry_run
    }

    /// `--allow concurrent` is for an emergency on one node, never for a second rollout.
    pub fn require_one_node_if_concurrent(&self, nodes: &NodeArgs) -> crate::error::Result<()> {
        if self.allow.contains(&Gate::Concurrent) && nodes.names.len() != 1 {
            return Err(Error::new("--allow concurrent changes only one node")
                .hint("name exactly one node, or wait until the running rollout has ended"));
        }
        Ok(())
    }

    /// If the references were read from stdin, the answer is read from the terminal instead.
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
            accepted: settings.accept.clone(),
            verify_command: trial.verify.verify_command.clone(),
            drain: None,
            review: None,
            resets_managers: false,
            is_one_off: false,
            reach: match self.dry_run {
                Some(DryRun::Client) => Reach::Plan,
                Some(DryRun::Server) => Reach::Preflight,
                _ if consent == Consent::Unavailable => Reach::Preflight,
                _ => Reach::Change,
            },
        }
    }
}

/// The scripts on the node count whole seconds, so each duration is rounded up.
pub fn timings(
    soak: Option<Duration>,
    start_timeout: Option<Duration>,
    confirm_timeout: Option<Duration>,
) -> Timings {
    let round_up = |time: Duration| {
        Duration::from_secs(time.min(LONGEST_WAIT).as_secs() + u64::from(time.subsec_nanos() > 0))
    };
    let defaults = Timings::default();
    Timings {
        soak: soak.map_or(defaults.soak, round_up),
        start_timeout: start_timeout.map_or(defaults.start_timeout, round_up),
        confirm_timeout: confirm_timeout.map_or(defaults.confirm_timeout, round_up),
        // With no guard to wait for, the runbook is printed sooner, unless a start timeout is set.
        unguarded_timeout: start_timeout.map_or(defaults.unguarded_timeout, round_up),
    }
}

pub fn wait(text: &str) -> Result<Duration, String> {
    match parse_duration(text)? {
        time if time > LONGEST_WAIT => Err("it must be at most 24h".to_owned()),
        time => Ok(time),
    }
}

fn timeout(text: &str) -> Result<Duration, String> {
    match wait(text)? {
        Duration::ZERO => Err("it must be more than zero, or every change would be reverted".to_owned()),
        time => Ok(time),
    }
}
