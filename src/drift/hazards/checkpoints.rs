//! A kubelet exits if the checkpoint of its CPU or memory manager does not match its configuration.

use super::machine::absolute;
use super::{Checker, Hazard, When};
use crate::finding::Code;
use crate::hint::Hint;
use crate::kubelet::{CpuSet, Flags, Quantity};
use crate::record::node::{Checkpoint, HostState, Machine, PathKind, Preparation};

/// The field that does not match the checkpoint, and a description of the mismatch.
type Mismatch = Option<(&'static str, String)>;
type StaticRule = fn(&Checker<'_>, &Machine, &Checkpoint) -> Mismatch;

const MANAGERS: [(&str, &str, StaticRule); 2] = [
    ("cpu_manager_state", "cpuManagerPolicy", static_cpus),
    ("memory_manager_state", "memoryManagerPolicy", static_memory),
];

pub fn checkpoint_path(host: &HostState, name: &str) -> String {
    absolute(host, &format!("{}/{name}", Flags::parse(&host.command().args).root_dir()))
}

/// For example, OpenShift's unit deletes the checkpoints before each start.
pub(super) fn is_deleted_at_start(host: &HostState, path: &str) -> bool {
    let deletions = [
        ("/cpu_manager_state", Preparation::CpuCheckpoint),
        ("/memory_manager_state", Preparation::MemoryCheckpoint),
    ];
    deletions
        .iter()
        .any(|(name, deletion)| path.ends_with(name) && host.facts.preparations.contains(deletion))
}

/// If the file cannot be deleted, the running kubelet is left alone.
pub(super) fn delete_checkpoint(host: &HostState, machine: &Machine, path: &str) -> Hint {
    let Some(unit) = &host.unit else {
        return "drain the node, delete the file, and restart the kubelet".into();
    };
    let is_directory = machine.paths.get(path) == Some(&PathKind::Directory);
    let delete: &[&str] = if is_directory { &["rm", "-r", path] } else { &["rm", path] };
    Hint::on_node("drain the node, then run", &[delete, &["systemctl", "restart", &unit.name]])
}

pub(super) fn check(checker: &mut Checker<'_>) {
    let Some(machine) = &checker.host.facts.machine else { return };
    for (name, field, static_rule) in MANAGERS {
        let path = checkpoint_path(checker.host, name);
        if is_deleted_at_start(checker.host, &path) {
            continue;
        }
        let Some(checkpoint) = machine.checkpoints.get(&path) else {
            if machine.paths.get(&path) != Some(&PathKind::Absent) {
                checker
                    .cannot_read(format!("whether {path} matches the configuration: it could not be read"));
            }
            continue;
        };
        let policy = checker.text(field);
        let mismatch = match &checkpoint.policy {
            None => {
                let fix = delete_checkpoint(checker.host, machine, &path);
                let hazard =
                    Hazard::new(Code::CheckpointDamaged, When::Restart, "the checkpoint is damaged").at(path);
                checker.add(hazard.fix(fix));
                continue;
            }
            Some(saved) if saved != policy => {
                Some((field, format!("{field} is {policy}, but {path} was written with the policy {saved}")))
            }
            Some(_) if policy.eq_ignore_ascii_case("static") => static_rule(checker, machine, checkpoint)
                .map(|(field, how)| (field, format!("{how}, according to {path}"))),
            Some(_) => None,
        };
        if let Some((field, reason)) = mismatch {
            let fix =
                "undo the edit. To make this change safely, use apply and add: --reset-managers --drain";
            let hazard = Hazard::new(Code::CheckpointMismatch, When::Restart, reason)
                .at(checker.source(field).unwrap_or(path.clone()))
                .fix(fix);
            checker.add(Hazard { checkpoint: Some(path), ..hazard });
        }
    }
}

/// The topology decides which CPUs a reserved amount selects, so only the number of CPUs is compared.
fn static_cpus(checker: &Checker<'_>, machine: &Machine, checkpoint: &Checkpoint) -> Mismatch {
    let [shared, taken, reserved] =
        [&checkpoint.shared_cpus, &checkpoint.taken_cpus, checker.text("reservedSystemCPUs")]
            .map(str::parse::<CpuSet>);
    let shared = shared.ok().filter(|cpus| cpus.count() > 0)?;
    let reserved = reserved.ok()?;
    let known = shared.union(&taken.ok()?);
    let is_strict = checker.effective.has_cpu_option("strict-cpu-reservation");
    if is_strict && shared.overlaps(&reserved) {
        return Some((
            "reservedSystemCPUs",
            format!("the strictly reserved CPUs {reserved} overlap the CPUs that Pods share"),
        ));
    }
    if !is_strict && !shared.includes(&reserved) {
        return Some(("reservedSystemCPUs", format!("the reserved CPUs {reserved} are not all free")));
    }
    let online: CpuSet = machine.online_cpus.as_ref()?.parse().ok()?;
    let set_aside = if is_strict { checker.effective.reserved_cpu_count()? } else { 0 };
    (!online.includes(&known) || known.count() + set_aside != online.count()).then(|| {
        let usable = online.count().saturating_sub(set_aside);
        (
            "cpuManagerPolicyOptions",
            format!("Pods may use {usable} of the CPUs {online}, but were given the CPUs {known}"),
        )
    })
}

fn static_memory(checker: &Checker<'_>, _: &Machine, checkpoint: &Checkpoint) -> Mismatch {
    let reservations = checker.value("reservedMemory").as_array()?;
    checkpoint.reserved_memory.iter().find_map(|(node, saved)| {
        let own = reservations.iter().filter(|it| it["numaNode"].as_i64() == node.parse().ok());
        let amount: Quantity =
            own.filter_map(|it| it["limits"]["memory"].as_str()?.parse::<Quantity>().ok()).sum();
        let saved = Quantity::from_units(*saved);
        (amount != saved).then(|| {
            (
                "reservedMemory",
                format!("NUMA node {node} reserves {amount} of memory, but previously reserved {saved}"),
            )
        })
    })
}
