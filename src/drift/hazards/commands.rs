//! The command of the plugin that removes a finding from a node that has it. A plan does not suggest these:
//! there, the fix belongs in the reference.

use serde_json::Value;

use super::machine::CLIENT_CA;
use super::{Evidence, Findings, Hazard};
use crate::finding::Code;
use crate::hint::{Hint, Next};
use crate::kubelet::{FieldPath, Threshold, schema};

impl Findings {
    /// Replaces a fix in words with a command, where there is one. `active` is the node's `/configz`.
    #[must_use]
    pub fn with_commands(mut self, active: Option<&Value>) -> Self {
        for hazard in &mut self.hazards {
            hazard.fix = command(hazard, active).or(hazard.fix.take());
        }
        self
    }
}

fn command(hazard: &Hazard, active: Option<&Value>) -> Option<Hint> {
    let authority = active.and_then(|active| FieldPath::new(CLIENT_CA).get(active)?.as_str());
    match hazard.code {
        // Without a client CA, the API server is an anonymous client too.
        Code::AnonymousAccess | Code::AlwaysAllow if authority.is_none_or(str::is_empty) => None,
        Code::ReadOnlyPort => Some(apply("close the port", &["--set", "readOnlyPort=0"])),
        Code::PodPidsLimitLow => Some(apply("raise the limit", &["--set", "podPidsLimit=4096"])),
        Code::MaxOpenFilesLow => Some(apply("use the default", &["--set", "maxOpenFiles=1000000"])),
        Code::AnonymousAccess => {
            Some(apply("require credentials", &["--set", "authentication.anonymous.enabled=false"]))
        }
        Code::AlwaysAllow => {
            let words = "check that the API server's user may access nodes/proxy, then turn authorization on";
            Some(apply(words, &["--set", "authorization.mode=Webhook", "--allow", "channel-risk"]))
        }
        Code::NoMemoryEviction => default_thresholds("memory.", active?),
        Code::NoDiskEviction => default_thresholds("nodefs.", active?),
        Code::NoImageDiskEviction => default_thresholds("imagefs.", active?),
        Code::UnitCannotStart
        | Code::EnvironmentChanged
        | Code::KubeletBinary
        | Code::Credentials
        | Code::CredentialProvider
            if hazard.evidence == Evidence::Pending =>
        {
            let words = "undo the change, or check it and restart the kubelet";
            Some(on_affected(words, "restart", &["--allow", "pending-change"]))
        }
        _ => None,
    }
}

/// Sets each signal of this kind that is off. `None` if they are off only on disk.
fn default_thresholds(kind: &str, active: &Value) -> Option<Hint> {
    let defaults = schema::field("evictionHard")?.default_value()?;
    let is_off = |signal: &str| {
        let threshold = active["evictionHard"][signal].as_str().and_then(|text| text.parse().ok());
        threshold.is_none_or(Threshold::never_fires)
    };
    let off = defaults.as_object()?.iter().filter(|(signal, _)| signal.starts_with(kind) && is_off(signal));
    let settings = off.map(|(signal, value)| Some(format!("evictionHard[{signal}]={}", value.as_str()?)));
    let settings: Vec<_> = settings.collect::<Option<_>>()?;
    let flags = Vec::from_iter(settings.iter().flat_map(|setting| ["--set", setting]));
    (!flags.is_empty()).then(|| apply("set the default thresholds", &flags))
}

/// A flag or a drop-in may set the value, and `/configz` alone does not show that.
fn apply(words: &str, flags: &[&str]) -> Hint {
    on_affected(words, "apply", &[flags, &["--write", "auto"]].concat())
}

fn on_affected(words: &str, command: &'static str, flags: &[&str]) -> Hint {
    let flags = flags.iter().map(|flag| (*flag).to_owned()).collect();
    Hint::run(words, Next::OnAffected { command, nodes: Vec::new(), flags })
}
