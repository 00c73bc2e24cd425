//! The node side of a change: staging, the guard and recovery.
//!
//! Each function builds a [`Call`]: a script, its inputs and a parser for its reply. Only
//! [`Call::send`] does I/O, so the same calls run in a scratch root.

mod reply;
#[cfg(test)]
#[cfg(target_os = "linux")]
pub mod scratch;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;

use std::collections::BTreeSet;
use std::time::Duration;

use super::error::ExecError;
use super::limits::Limits;
use super::pod::{DebugPod, DebugPods};
use super::protocol::{self, Reply, Script};
use super::read::mount_units;
use super::shell::Shell;
use crate::kubelet::file_has_secret;
use crate::record::change::{
    FileHash, FileStep, History, HostView, JOURNAL_FORMAT, Journal, Request, STATE_DIR, Terms, Unreadable,
    Verdict,
};
use crate::record::node::{Files, HostState, NodeInfo};
pub use reply::{Denial, Refusal};

const COMMON: &str = include_str!("../scripts/common.sh");
const GUARD: &str = include_str!("../scripts/guard.sh");
const DIAGNOSE: &str = include_str!("../scripts/diagnose.sh");
const KNOWN_GOOD: &str = include_str!("../scripts/known_good.sh");
const RECOVER: &str = include_str!("../scripts/recover.sh");
const STAGE: &str = include_str!("../scripts/stage.sh");
const REQUEST: &str = include_str!("../scripts/request.sh");
const VIEW: &str = include_str!("../scripts/view.sh");
const PROBE: &str = include_str!("../scripts/probe.sh");
const HISTORY: &str = include_str!("../scripts/history.sh");
const CLOSE: &str = include_str!("../scripts/close.sh");
const TIDY: &str = include_str!("../scripts/tidy.sh");

/// The plugin's directories on a node. Neither path contains a space or a quote.
#[derive(Clone, Copy, Debug)]
pub struct Layout<'a> {
    state: &'a str,
    units: &'a str,
}

pub const NODE: Layout = Layout { state: STATE_DIR, units: "/etc/systemd/system" };

/// The files and the unit to report on, and the operation that a request is for.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    pub files: &'a [FileStep],
    pub unit: &'a str,
    pub operation: &'a str,
}

/// Everything that an operation needs on the node.
#[derive(Clone, Copy, Debug)]
pub struct Staging<'a> {
    pub terms: &'a Terms,
    /// The journal already includes this operation.
    pub journal: &'a Journal,
    /// The last operation at the time of the plan. If a newer one exists, staging is refused.
    pub previous: Option<&'a str>,
    /// Whether that operation ran on another node, whose state was copied to this one.
    pub is_inherited: bool,
    /// These three lists have the same order as `terms.files`.
    pub found: &'a Files,
    pub restore_point: &'a Files,
    pub candidate: &'a Files,
}

type Inputs = Vec<(String, Vec<u8>)>;

pub struct Call<T> {
    script: String,
    inputs: Inputs,
    read: fn(&Reply) -> Result<T, String>,
    deadline: fn(Limits) -> Duration,
}

impl<T> Call<T> {
    pub async fn send(&self, shell: &impl Shell) -> Result<T, ExecError> {
        self.answer(&shell.run(&self.request(), (self.deadline)(shell.limits())).await?)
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
        let inputs: Vec<_> =
            self.inputs.iter().map(|(name, bytes)| (name.as_str(), bytes.as_slice())).collect();
        protocol::Request::new(Script::on_host(&self.script), &inputs)
    }

    fn answer(&self, reply: &Reply) -> Result<T, ExecError> {
        if reply.status != 0 {
            return Err(ExecError::Runtime(format!(
                "the script on the node exited with status {}: {}",
                reply.status, reply.log
            )));
        }
        (self.read)(reply)
            .map_err(|cause| ExecError::Runtime(format!("the node's reply is not valid: {cause}")))
    }
}

impl<'a> From<&'a Terms> for Subject<'a> {
    fn from(terms: &'a Terms) -> Self {
        Self { files: &terms.files, unit: &terms.unit, operation: &terms.operation }
    }
}

impl Layout<'_> {
    pub fn stage(self, staging: Staging<'_>) -> Call<Result<(), Refusal>> {
        let terms = staging.terms;
        let step = |FileStep { path, found, candidate, restore_point }: &FileStep| {
            line(format!("{found} {candidate} {restore_point} {path}"))
        };
        let inputs = vec![
            ("format", line(JOURNAL_FORMAT)),
            ("id", line(&terms.operation)),
            ("previous", line(staging.previous.unwrap_or_default())),
            ("inherited", line(yes(staging.is_inherited))),
            ("terms", line(self.terms_line(terms))),
            ("files", terms.files.iter().flat_map(step).collect()),
            ("journal.json", json(staging.journal)),
            ("guard", installed(GUARD, &[COMMON]).into()),
            ("guard.service", self.guard_unit(terms).into()),
            ("recover", recover_script().into()),
            ("checkpoints", terms.checkpoints.iter().flat_map(line).collect()),
        ];
        let mut call = self.call(&[STAGE], inputs, reply::staged);
        let roles = [
            ("found", staging.found),
            ("restore-point", staging.restore_point),
            ("candidate", staging.candidate),
        ];
        for (role, files) in roles {
            call.inputs.extend((1..).zip(files).map(|(number, (_, content))| {
                (format!("{role}-{number}"), content.bytes().map(|bytes| bytes.to_vec()).unwrap_or_default())
            }));
        }
        for (number, (_, content)) in (1..).zip(staging.candidate) {
            if content.bytes().is_some_and(|bytes| file_has_secret(bytes)) {
                call.inputs.push((format!("private-{number}"), line("yes")));
            }
        }
        call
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
            ("paths", subject.files.iter().flat_map(|file| line(&file.path)).collect()),
            ("unit", line(subject.unit)),
        ];
        Call { deadline: |limits| limits.request, ..self.call(&[REQUEST, VIEW], inputs, reply::view) }
    }

    pub fn history(self) -> Call<Result<History, Unreadable>> {
        self.call(&[HISTORY], Vec::new(), |reply| Ok(reply::history(reply)))
    }

    /// Checks whether systemd denies the debug Pod access to the kubelet's unit.
    pub fn probe(self, unit: &str) -> Call<Option<Denial>> {
        self.call(&[PROBE], vec![("unit", line(unit))], |reply| Ok(reply::denial(reply)))
    }

    /// Runs `probe` and `history` in one exec.
    pub fn probe_and_history(self, unit: &str) -> Call<(Option<Denial>, Result<History, Unreadable>)> {
        let read = |reply: &Reply| Ok((reply::denial(reply), reply::history(reply)));
        self.call(&[PROBE, HISTORY], vec![("unit", line(unit))], read)
    }

    /// If the operation is already closed, its result is replaced only with `amend`. `verified` is the node
    /// as it passed its checks, if it did. The node keeps copies of those files for `recover`.
    pub fn close(
        self,
        operation: &str,
        journal: &Journal,
        amend: bool,
        verified: Option<&HostState>,
    ) -> Call<()> {
        // Without the unit's files, `recover` would take each of them for a new one.
        let verified = verified.filter(|host| host.unit_files().is_some());
        let inputs = vec![
            ("request", line(format!("{operation} {}", yes(amend)))),
            ("journal.json", json(journal)),
            ("known-good", verified.map(known_good_list).unwrap_or_default()),
        ];
        self.call(&[CLOSE, TIDY], inputs, |_| Ok(()))
    }

    /// Removes the units and spare files of finished operations.
    pub fn tidy(self) -> Call<()> {
        self.call(&[TIDY], Vec::new(), |_| Ok(()))
    }

    fn call<T>(
        self,
        parts: &[&str],
        inputs: Vec<(&str, Vec<u8>)>,
        read: fn(&Reply) -> Result<T, String>,
    ) -> Call<T> {
        Call {
            script: format!("state={}\n{COMMON}{}", self.state, parts.concat()),
            inputs: inputs.into_iter().map(|(name, bytes)| (name.to_owned(), bytes)).collect(),
            read,
            deadline: |limits| limits.script,
        }
    }

    fn terms_line(self, terms: &Terms) -> String {
        let Terms { unit, timings, .. } = terms;
        let (restarts, restores) = (yes(terms.restarts), yes(terms.guard_restores));
        let confirm_timeout = timings.confirm_timeout.as_secs();
        let lifetime = timings.guard_lifetime().as_secs();
        format!("{unit} {restarts} {restores} {confirm_timeout} {lifetime} {}", self.units)
    }

    fn guard_unit(self, terms @ Terms { operation, unit, .. }: &Terms) -> String {
        let state = self.state;
        // A file may be on a separate mount. RequiresMountsFor= would also start a mount that is only
        // meant for the next boot, and so hide the files of the running kubelet.
        let paths = terms.files.iter().map(|file| file.path.as_str()).chain([state]);
        let mounts = Vec::from_iter(BTreeSet::from_iter(paths.flat_map(mount_units))).join(" ");
        format!(
            "[Unit]\n\
             Description=kubeletcfg guard of operation {operation}\n\
             Before={unit}\n\
             After={mounts}\n\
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

/// The script that a node keeps as `recover`, and that the runbook sends to any node.
pub fn recover_script() -> String {
    installed(RECOVER, &[COMMON, DIAGNOSE, KNOWN_GOOD])
}

/// Lists every file from which the kubelet's command line and configuration come. Credentials are not among them.
fn known_good_list(host: &HostState) -> Vec<u8> {
    let of_unit = host.unit_files().into_iter().flat_map(|it| [&it.environment, &it.drop_ins, &it.fragments]);
    let files = host.files().chain(of_unit.flatten());
    let lines = files.map(|file| format!("{} {}", FileHash::from(&file.content), file.path));
    let directory = host.drop_ins.iter().map(|drop_ins| format!("directory {}", drop_ins.dir));
    lines.chain(directory).filter(|text| !text.contains('\n')).flat_map(line).collect()
}

/// Builds a script that is stored on the node, with its header comment first.
fn installed(script: &str, functions: &[&str]) -> String {
    let (description, code) = script.split_once("\n\n").unwrap_or(("", script));
    format!("{description}\n\n{}\n{code}", functions.join("\n"))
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
