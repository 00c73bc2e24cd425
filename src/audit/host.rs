//! What `--files` adds: the hazards of the next start, and who can read and change the kubelet's files.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::found::{Found, HostFindings};
use super::node::next_version;
use crate::drift::{Cache, Evidence, FutureStart, Hazard, When, likeness};
use crate::finding::{Code, Needs, Severity};
use crate::kubelet::{Flags, Version};
use crate::node::FileMode;
use crate::record::node::{HostState, Kubeconfig, NodeState, PathKind, ServiceAddresses};

/// Nodes with the same files and flags share the work of loading them.
#[derive(Default)]
pub struct Hosts(Cache<Rc<FutureStart>>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sensitivity {
    Public,
    Configuration,
    Secret,
}

impl Hosts {
    pub fn judge(
        &mut self,
        state: &NodeState,
        services: &ServiceAddresses,
        modes: Result<BTreeMap<String, FileMode>, String>,
    ) -> HostFindings {
        let host = match state.host.as_result() {
            Ok(host) => host,
            Err(why) => return HostFindings { unread: Some(why.to_owned()), ..HostFindings::default() },
        };
        let info = &state.info;
        let active = state.active.seen().map(|active| &**active);
        let next = next_version(info);
        let start = self.0.get_or(likeness(info, Some(host), active), || {
            FutureStart::of_disk(info, host, active, next).into()
        });
        let findings = start.judge(info, host, Some(services));
        let mut not_checked =
            Vec::from_iter(findings.open_questions().chain(findings.unjudged.iter().cloned()));
        let with_field = |hazard: &Hazard| Some((of_hazard(hazard, next)?, start.field_of(hazard).cloned()));
        let mut found = Vec::from_iter(findings.hazards.iter().filter_map(with_field));
        match modes {
            Err(why) => not_checked.push(format!("the modes of files: {why}")),
            Ok(modes) => {
                let mut readable = Vec::new();
                for (path, sensitivity) in files_of(host) {
                    match modes.get(path).map(|mode| (exposed(path, sensitivity, *mode), mode.permissions)) {
                        Some((Some(finding), _)) => found.push((finding, None)),
                        Some((None, mode))
                            if sensitivity == Sensitivity::Configuration && mode & 0o004 != 0 =>
                        {
                            readable.push(path)
                        }
                        Some(_) => {}
                        None => not_checked.push(format!("the mode of {path}")),
                    }
                }
                if !readable.is_empty() {
                    let finding = Found::new(
                        Code::FileReadable,
                        format!("every user can read {}", readable.join(", ")),
                    );
                    found.push((finding.advise("on the node, set the mode of each to 600"), None));
                }
            }
        }
        let pending = start.effective().zip(active).map(|(next, active)| next.mismatches(active));
        HostFindings {
            found,
            pending_fields: pending.into_iter().flatten().map(|difference| difference.path).collect(),
            has_pending_input: FutureStart::has_new_command(info, host)
                || host.next.seen().is_none()
                || findings.hazards.iter().any(|hazard| hazard.evidence == Evidence::Pending),
            start: Some(start),
            not_checked,
            uses_client_certificate: uses_client_certificate(host),
            unread: None,
        }
    }
}

fn uses_client_certificate(host: &HostState) -> Option<bool> {
    let credentials = &host.facts.machine.as_ref()?.inputs.as_ref()?.credentials;
    match credentials.kubeconfigs.get(Flags::parse(&host.command().args).value("kubeconfig")?)? {
        Kubeconfig::Context(context) => Some(context.certificate.is_some()),
        _ => None,
    }
}

fn of_hazard(hazard: &Hazard, next: Option<Version>) -> Option<Found> {
    let is_reported_elsewhere = hazard.when == When::Now && hazard.code.row().needs == Needs::Values
        || hazard.evidence == Evidence::Unsettled;
    // New defaults come with every version.
    if is_reported_elsewhere || hazard.code == Code::UpgradeChangesValue && hazard.source.is_none() {
        return None;
    }
    let source = hazard.source.as_ref().map(|source| format!(" ({source})")).unwrap_or_default();
    let reason = format!("{}{source}", hazard.reason);
    let is_fatal = hazard.code.severity() == Severity::Fatal;
    let found = match (hazard.when, next) {
        (When::Upgrade, Some(next)) if is_fatal => {
            Found::new(Code::NextVersionBlocked, format!("Kubelet {next} would exit: {reason}"))
        }
        (when, _) if is_fatal || hazard.evidence == Evidence::Pending => {
            let verb = if hazard.is_fatal() { "would" } else { "may" };
            Found::new(hazard.code, format!("the kubelet {verb} fail {}: {reason}", when.occasion()))
        }
        (When::Restart, _) if hazard.code.row().needs == Needs::Values => {
            Found::new(hazard.code, format!("after the next restart, {reason}"))
        }
        _ => Found::new(hazard.code, reason),
    };
    Some(Found { advice: hazard.fix.clone(), ..found })
}

/// The files whose mode matters.
pub fn files_of(host: &HostState) -> BTreeMap<&str, Sensitivity> {
    let present = host.files().filter(|file| file.content.bytes().is_some());
    let mut files = BTreeMap::from_iter(present.map(|file| (file.path.as_str(), Sensitivity::Configuration)));
    let Some((machine, inputs)) = host.facts.machine.as_ref().and_then(|it| Some((it, it.inputs.as_ref()?)))
    else {
        return files;
    };
    let units = host
        .unit_files()
        .into_iter()
        .flat_map(|unit| unit.fragments.iter().chain(&unit.drop_ins).chain(&unit.environment));
    files.extend(
        units
            .filter(|file| file.content.bytes().is_some())
            .map(|file| (file.path.as_str(), Sensitivity::Configuration)),
    );
    let kubeconfigs = inputs.credentials.kubeconfigs.iter().map(|(path, kubeconfig)| {
        let has_token = matches!(kubeconfig, Kubeconfig::Context(it) if it.other_settings.contains("token"));
        (path, if has_token { Sensitivity::Secret } else { Sensitivity::Configuration })
    });
    let pems = inputs
        .credentials
        .pems
        .iter()
        .map(|(name, pem)| (name, if pem.has_key { Sensitivity::Secret } else { Sensitivity::Public }));
    // A key that has not changed is not opened, so only the kubeconfig says that there is one.
    let keys = inputs.credentials.kubeconfigs.values().filter_map(|kubeconfig| match kubeconfig {
        Kubeconfig::Context(context) => Some((context.key.as_ref()?, Sensitivity::Secret)),
        _ => None,
    });
    for (name, sensitivity) in kubeconfigs.chain(pems).chain(keys) {
        // What a kubeconfig embeds is named PATH#FIELD.
        let path = name.split('#').next().unwrap_or(name);
        if machine.paths.get(path) != Some(&PathKind::Absent) {
            files.entry(path).and_modify(|known| *known = sensitivity.max(*known)).or_insert(sensitivity);
        }
    }
    files.retain(|path, _| path.starts_with('/') && !path.contains('\n'));
    files
}

pub fn exposed(
    path: &str,
    sensitivity: Sensitivity,
    FileMode { permissions, owner }: FileMode,
) -> Option<Found> {
    let mode = format!("{path} has mode {permissions:o}");
    let (problem, fix) = match sensitivity {
        _ if owner != 0 => (format!("{path} belongs to user {owner}, not to root"), "make root its owner"),
        _ if permissions & 0o022 != 0 => {
            (format!("{mode}, so other users than root can change it"), "take away their write permission")
        }
        Sensitivity::Secret if permissions & 0o004 != 0 => {
            (format!("{mode}, so every user can read the credential in it"), "set its mode to 600")
        }
        _ => return None,
    };
    Some(Found::new(Code::FileExposed, problem).advise(format!("on the node, {fix}")))
}
