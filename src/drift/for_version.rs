//! What another kubelet version refuses in a node's files and flags, and how each refusal is fixed.

use serde_json::Value;

use super::disk::{Kubelet, Loaded, disk, exits, summary};
use super::files::with_files;
use super::migrate_flags::move_flag_to_file;
use super::target::{NoTarget, Target, between};
use super::write_auto::rewritten;
use crate::hint::{Hint, Next};
use crate::kubelet::{self, Change, Effect, Effective, Fault, FieldPath, File, Flags, Source, Version};
use crate::record::node::{Content, HostFile, HostState, NodeInfo};

const GATES: FieldPath = FieldPath::fixed("featureGates");
const GATES_FLAG: &str = "feature-gates";

/// What `apply --kubelet-version` does on one node.
pub struct Preparation {
    pub target: Target,
    /// What each removed flag that had an effect changes.
    pub risks: Vec<String>,
    /// Why that version would still exit, each with its fix.
    pub blockers: Vec<Hint>,
}

enum Remedy<'a> {
    /// `effect` is `None` if the kubelet behaves the same without the flag.
    RemoveFlag {
        name: &'a str,
        effect: Option<&'static str>,
    },
    RemoveGate(&'a str),
    /// A value must change, or the plugin cannot edit the place that sets it.
    Decide(Option<Hint>),
}

/// The faults that only `upgraded` has: those with which it exits, and those that could not be judged.
pub(super) fn new_faults(
    info: &NodeInfo,
    host: &HostState,
    today: &Effective,
    upgraded: &Loaded,
) -> (Vec<Fault>, Vec<Fault>) {
    // A fault in both versions is a restart hazard, or a mistake of the model about a vendor's kubelet.
    let faults = |loaded: Result<&Effective, &Vec<Fault>>| {
        [exits(info, host, loaded), loaded.map(Effective::unclassified).unwrap_or_default()].concat()
    };
    let present = faults(Ok(today));
    let is_new =
        |fault: &Fault| !present.iter().any(|it| (&it.path, &it.source) == (&fault.path, &fault.source));
    faults(upgraded.as_ref()).into_iter().filter(is_new).partition(|it| it.effect == Effect::Exits)
}

/// How to fix one fault with which kubelet `version` would exit.
pub(super) fn fix_for(fault: &Fault, host: &HostState, today: &Effective, version: Version) -> Option<Hint> {
    let prepare = |allows_harm| Next::PrepareFor { version: version.to_string(), allows_harm };
    match remedy(fault, host, today, version) {
        Remedy::RemoveFlag { effect: Some(effect), .. } => {
            Some(Hint::run(format!("remove the flag, if you accept that {effect}"), prepare(true)))
        }
        Remedy::RemoveFlag { .. } => Some(Hint::run("remove the flag", prepare(false))),
        Remedy::RemoveGate(_) => Some(Hint::run("remove the feature gate", prepare(false))),
        Remedy::Decide(hint) => hint,
    }
}

fn remedy<'a>(fault: &'a Fault, host: &HostState, today: &Effective, version: Version) -> Remedy<'a> {
    let set = |words: String, setting: String| {
        let writes_auto = fault.source != Source::Default;
        Remedy::Decide(Some(Hint::run(words, Next::SetOnChosen { setting, writes_auto })))
    };
    let by_hand = |flag: &str, what: &str| {
        let unit = host.flag_file(flag).unwrap_or("the kubelet's unit");
        Remedy::Decide(Some(format!("remove {what} from {unit}, then run systemctl daemon-reload").into()))
    };
    let gate = fault.path.as_ref().filter(|path| path.whole() == GATES).and_then(FieldPath::key);
    match (&fault.source, gate) {
        (Source::Flag(flag), Some(gate)) if !host.is_in_environment_file(flag) => by_hand(flag, gate),
        (source, Some(gate)) if *source != Source::Default => {
            let (path, default) = (GATES.entry(gate), today.gate_if_unset(gate));
            if path.get(today.configz()).is_none_or(|value| *value == default) {
                return Remedy::RemoveGate(gate);
            }
            // Only from 1.32 can a drop-in remove what another drop-in sets.
            let can_remove = !matches!(source, Source::DropIn(_)) || today.version() >= Version::minor(32);
            let value = if can_remove { Value::Null } else { default.into() };
            let state = if default { "on" } else { "off" };
            set(format!("if the node can run with {gate} turned {state}, run"), format!("{path}={value}"))
        }
        (Source::Flag(flag), None) if Flags::is_removed(flag.trim_start_matches('-'), version) => {
            let name = flag.trim_start_matches('-');
            match host.is_in_environment_file(flag) {
                true => Remedy::RemoveFlag { name, effect: effect_of_removing(name, host) },
                false => by_hand(flag, flag),
            }
        }
        (Source::Default, None)
            if let Some(field) = fault.path.as_ref().and_then(FieldPath::field)
                && field.name == "failCgroupV1"
                && field.exists_in(today.version()) =>
        {
            let words = "move the node to cgroup v2, or let the kubelet run on cgroup v1";
            set(words.to_owned(), "failCgroupV1=false".to_owned())
        }
        _ => Remedy::Decide(fault.fix.clone().map(Hint::from)),
    }
}

/// `/configz` does not show a flag that sets no field, so only this list knows whether the flag matters.
fn effect_of_removing(name: &str, host: &HostState) -> Option<&'static str> {
    let flags = Flags::parse(&host.command().args);
    let has_in_tree_provider = flags.value("cloud-provider").is_some_and(|provider| provider != "external");
    match (name, flags.value(name)) {
        _ if matches!(Flags::field(name), Ok(Some(_))) || name.starts_with("storage-driver-") => None,
        ("pod-infra-container-image", _)
        | ("containerd", Some("/run/containerd/containerd.sock"))
        | ("containerd-namespace", Some("k8s.io")) => None,
        ("keep-terminated-pod-volumes", _) => {
            flags.is_on(name).then_some("the kubelet then unmounts the volumes of terminated Pods")
        }
        ("register-schedulable", _) => {
            (!flags.is_on(name)).then_some("the kubelet then registers a new Node as schedulable")
        }
        ("cloud-config", _) => has_in_tree_provider.then_some("the cloud provider then has no configuration"),
        _ => Some("the statistics that the kubelet collects may change"),
    }
}

impl Preparation {
    /// Removes what kubelet `version` refuses, if the running kubelet behaves the same without it. With
    /// `allows_harm`, it also removes the flags that have an effect but set no field.
    pub fn new(
        info: &NodeInfo,
        host: &HostState,
        version: Version,
        allows_harm: bool,
    ) -> Result<Self, NoTarget> {
        let refusals = |host: &HostState| {
            let load = |version| {
                let main = host.config.as_ref().map(|file| &file.content);
                Kubelet::next(info, host).of_version(version).load(main)
            };
            let today = load(info.version()).map_err(|faults| NoTarget::Uneditable(summary(&faults)))?;
            Ok::<_, NoTarget>((new_faults(info, host, &today, &load(version)).0, today))
        };
        let (refused, today) = refusals(host)?;
        let keeps_values = |after: &HostState| {
            let is_refused = |path: &FieldPath| refused.iter().any(|fault| fault.path.as_ref() == Some(path));
            refusals(after)
                .is_ok_and(|(_, then)| between(&today, &then).iter().all(|it| is_refused(&it.path)))
        };
        let mut after = host.clone();
        let mut risks = Vec::new();
        for fault in &refused {
            let (edited, risk) = match remedy(fault, host, &today, version) {
                Remedy::RemoveFlag { name, effect } if effect.is_none() || allows_harm => (
                    without_flag(info, &after, name),
                    effect.map(|effect| format!("--{name} is removed, and {effect}")),
                ),
                Remedy::RemoveGate(gate) => (without_gate(&after, gate), None),
                _ => continue,
            };
            if let Some(edited) = edited.filter(keeps_values) {
                after = edited;
                risks.extend(risk);
            }
        }
        let (left, today) = refusals(&after)?;
        let blocker = |fault: &Fault| {
            let fix = match remedy(fault, &after, &today, version) {
                Remedy::RemoveFlag { effect: Some(_), .. } if !allows_harm => {
                    fix_for(fault, &after, &today, version)
                }
                Remedy::Decide(hint) => hint,
                _ => Some("remove it by hand, because the plugin cannot edit the place that sets it".into()),
            };
            let cause = format!("kubelet {version} would exit: {}", Fault { fix: None, ..fault.clone() });
            fix.map_or(cause.clone().into(), |fix| Hint { words: format!("{cause}; {}", fix.words), ..fix })
        };
        let blockers = left.iter().map(blocker).collect();
        Ok(Self { target: Target::leading_to(info, host, &after)?, risks, blockers })
    }
}

/// If the flag sets a field, its value moves to the file.
fn without_flag(info: &NodeInfo, host: &HostState, name: &str) -> Option<HostState> {
    match Flags::field(name) {
        Ok(Some(field)) => move_flag_to_file(info, host, name, &field.path(), &disk(info, host).ok()?).ok(),
        _ => rewritten(host, name, None),
    }
}

/// The kubelet checks each layer by itself, so the feature gate is removed from all of them.
fn without_gate(host: &HostState, gate: &str) -> Option<HostState> {
    let removal = [Change { path: GATES.entry(gate), value: None }];
    let edited = |HostFile { path, content, .. }: &HostFile| {
        let bytes = content.bytes().filter(|bytes| !bytes.is_empty())?;
        Some((path.clone(), Content::of(kubelet::edit(File { path, bytes }, &removal).ok()?)))
    };
    let files = host.files().filter(|file| host.is_main(&file.path) || kubelet::is_drop_in(&file.path));
    let after = with_files(host, &Vec::from_iter(files.filter_map(edited))).ok()?;

    let flags = Flags::parse(&host.command().args);
    let texts = flags.iter().filter(|flag| flag.name == GATES_FLAG).filter_map(|flag| flag.value.as_deref());
    let mut gates = Flags::read(GATES.field()?, &Vec::from_iter(texts)).ok()?.unwrap_or_default();
    match gates.as_object_mut().and_then(|gates| gates.shift_remove(gate)) {
        Some(_) => rewritten(&after, GATES_FLAG, Some(&gates)),
        None => Some(after),
    }
}

#[cfg(test)]
#[path = "for_version_tests.rs"]
mod tests;
