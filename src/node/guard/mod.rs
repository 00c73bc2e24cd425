//! The node side of a change: staging, the guard and recovery.
//!
//! Each function makes a [`Call`]: a script, its inputs and the way to read its reply. Only
//! [`Call::send`] does I/O, so the same calls run in a scratch root.

mod reply;
#[cfg(test)]
#[cfg(target_os = "linux")]
pub mod scratch;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;

use std::time::Duration;

use super::error::ExecError;
use super::pod::{DebugPod, DebugPods};
use super::protocol::{self, Reply, Script};
use super::shell::{DEADLINE, Shell};
use crate::record::change::{
    History, HostView, JOURNAL_FORMAT, Journal, Request, STATE_DIR, Terms, Unreadable, Verdict,
};
use crate::record::node::NodeInfo;
pub use reply::Refusal;

/// Short, so that an exec that hangs does not keep us from checking in with the guard.
const REQUEST_DEADLINE: Duration = Duration::from_secs(10);
/// However short the soak, a kubelet gets this long to die of somebody's edit.
const SHORTEST_EDIT_SOAK: Duration = Duration::from_secs(5);

const COMMON: &str = include_str!("../scripts/common.sh");
const GUARD: &str = include_str!("../scripts/guard.sh");
const RECOVER: &str = include_str!("../scripts/recover.sh");
const STAGE: &str = include_str!("../scripts/stage.sh");
const REQUEST: &str = include_str!("../scripts/request.sh");
const VIEW: &str = include_str!("../scripts/view.sh");
const HISTORY: &str = include_str!("../scripts/history.sh");
const CLOSE: &str = include_str!("../scripts/close.sh");
const TIDY: &str = include_str!("../scripts/tidy.sh");

/// Where things go on a node. Neither path has a space or a quote.
#[derive(Clone, Copy, Debug)]
pub struct Layout<'a> {
    state: &'a str,
    units: &'a str,
}

pub const NODE: Layout = Layout { state: STATE_DIR, units: "/etc/systemd/system" };

/// The file and the unit that a look is about, and the operation that a request is for.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    pub path: &'a str,
    pub unit: &'a str,
    pub operation: &'a str,
}

/// All that an operation needs on the node. A file that is `None` is absent.
#[derive(Clone, Copy, Debug)]
pub struct Staging<'a> {
    pub terms: &'a Terms,
    /// With this operation in it.
    pub journal: &'a Journal,
    /// The last operation at the time of the plan. If there has been another, the node refuses.
    pub previous: Option<&'a str>,
    pub found: Option<&'a [u8]>,
    pub restore_point: Option<&'a [u8]>,
    pub candidate: Option<&'a [u8]>,
}

type Inputs = Vec<(&'static str, Vec<u8>)>;

pub struct Call<T> {
    script: String,
    inputs: Inputs,
    read: fn(&Reply) -> Result<T, String>,
    deadline: Duration,
}

impl<T> Call<T> {
    pub async fn send(&self, shell: &impl Shell) -> Result<T, ExecError> {
        self.answer(&shell.run(&self.request(), self.deadline).await?)
    }

    /// Starts a Pod, with this as its first exec. After an error the Pod is deleted.
    pub async fn send_first(
        &self,
        debug_pods: &DebugPods,
        node: &NodeInfo,
    ) -> Result<(DebugPod, T), ExecError> {
        let (pod, reply) = debug_pods.open(node, &self.request()).await?;
        let answer = self.answer(&reply);
        if answer.is_err() {
            pod.delete().await;
        }
        Ok((pod, answer?))
    }

    fn request(&self) -> protocol::Request {
        let inputs: Vec<_> = self.inputs.iter().map(|(name, bytes)| (*name, bytes.as_slice())).collect();
        protocol::Request::new(Script::on_host(&self.script), &inputs)
    }

    fn answer(&self, reply: &Reply) -> Result<T, ExecError> {
        if reply.status != 0 {
            return Err(ExecError::Runtime(format!("our script ended with {}: {}", reply.status, reply.log)));
        }
        (self.read)(reply)
            .map_err(|cause| ExecError::Runtime(format!("the node's reply makes no sense: {cause}")))
    }
}

impl<'a> From<&'a Terms> for Subject<'a> {
    fn from(terms: &'a Terms) -> Self {
        Self { path: &terms.path, unit: &terms.unit, operation: &terms.operation }
    }
}

impl Layout<'_> {
    pub fn stage(self, staging: Staging<'_>) -> Call<Result<(), Refusal>> {
        let terms = staging.terms;
        let file = |bytes: Option<&[u8]>| bytes.unwrap_or_default().to_vec();
        let inputs = vec![
            ("format", line(JOURNAL_FORMAT)),
            ("id", line(&terms.operation)),
            ("previous", line(staging.previous.unwrap_or_default())),
            ("terms", line(self.terms_line(terms))),
            ("path", terms.path.clone().into()),
            ("soak", line(terms.timings.soak.max(SHORTEST_EDIT_SOAK).as_secs())),
            ("journal.json", json(staging.journal)),
            ("guard", installed(GUARD)),
            ("guard.service", self.guard_unit(terms).into()),
            ("recover", installed(RECOVER)),
            ("found", file(staging.found)),
            ("restore-point", file(staging.restore_point)),
            ("candidate", file(staging.candidate)),
        ];
        self.call(&[STAGE], inputs, reply::staged)
    }

    pub fn request(self, subject: Subject<'_>, request: &Request) -> Call<HostView> {
        let words = match request {
            Request::Look => "look".to_owned(),
            Request::CheckIn => "check-in".to_owned(),
            Request::HandOver => "hand-over".to_owned(),
            Request::Void => "void".to_owned(),
            Request::Confirm { invocation } => format!("confirm {invocation}"),
            Request::Keep => "keep".to_owned(),
            Request::Restore(reason) => format!("restore {}", Verdict::Restore(*reason).word()),
            Request::StopForDrill => "stop".to_owned(),
        };
        let inputs = vec![
            ("request", line(format!("{words}\n{}", subject.operation))),
            ("path", subject.path.into()),
            ("unit", line(subject.unit)),
        ];
        Call { deadline: REQUEST_DEADLINE, ..self.call(&[REQUEST, VIEW], inputs, reply::view) }
    }

    pub fn history(self) -> Call<Result<History, Unreadable>> {
        self.call(&[HISTORY], Vec::new(), |reply| Ok(reply::history(reply)))
    }

    /// Only with `amend` does it replace the ending of an operation that is closed already.
    pub fn close(self, operation: &str, journal: &Journal, amend: bool) -> Call<()> {
        let inputs =
            vec![("request", line(format!("{operation} {}", yes(amend)))), ("journal.json", json(journal))];
        self.call(&[CLOSE, TIDY], inputs, |_| Ok(()))
    }

    /// Removes the units and spare files of operations that are over.
    pub fn tidy(self) -> Call<()> {
        self.call(&[TIDY], Vec::new(), |_| Ok(()))
    }

    fn call<T>(self, parts: &[&str], inputs: Inputs, read: fn(&Reply) -> Result<T, String>) -> Call<T> {
        Call {
            script: format!("state={}\n{COMMON}{}", self.state, parts.concat()),
            inputs,
            read,
            deadline: DEADLINE,
        }
    }

    fn terms_line(self, terms: &Terms) -> String {
        let Terms { unit, found, candidate, restore_point, timings, .. } = terms;
        let (restarts, restores) = (yes(terms.restarts), yes(terms.guard_restores));
        let (patience, lifetime) = (timings.confirm_timeout.as_secs(), timings.guard_lifetime().as_secs());
        format!(
            "{unit} {found} {candidate} {restore_point} {restarts} {restores} {patience} {lifetime} {}",
            self.units
        )
    }

    fn guard_unit(self, Terms { operation, unit, path, .. }: &Terms) -> String {
        let state = self.state;
        // The file may be on a disk of its own. A name that needs quoting is left to the usual mounts.
        let is_plain = |path: &&String| path.starts_with('/') && path.split('/').skip(1).all(Terms::is_word);
        let file = Some(path).filter(is_plain).map_or("", String::as_str);
        format!(
            "[Unit]\n\
             Description=kubeletcfg guard of operation {operation}\n\
             Before={unit}\n\
             RequiresMountsFor={state} {file}\n\
             StartLimitIntervalSec=0\n\
             [Service]\n\
             ExecStartPre=/bin/sh {state}/operations/{operation}/guard boot {operation}\n\
             ExecStart=/bin/sh {state}/operations/{operation}/guard watch {operation}\n\
             SyslogIdentifier=kubeletcfg-guard\n\
             Restart=on-failure\n\
             RestartForceExitStatus=SIGHUP SIGINT SIGTERM SIGPIPE\n\
             RestartSec=1\n\
             OOMScoreAdjust=-999\n"
        )
    }
}

/// A script that stays on the node, with its description first.
fn installed(script: &str) -> Vec<u8> {
    let (description, code) = script.split_once("\n\n").unwrap_or(("", script));
    format!("{description}\n\n{COMMON}\n{code}").into()
}

fn line(text: impl std::fmt::Display) -> Vec<u8> {
    format!("{text}\n").into()
}

fn yes(flag: bool) -> &'static str {
    if flag { "yes" } else { "no" }
}

fn json(journal: &Journal) -> Vec<u8> {
    // Plain data with string keys always serializes.
    serde_json::to_vec_pretty(journal).unwrap_or_default()
}
