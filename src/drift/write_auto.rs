//! Writes each value where it takes effect: in its flag, in the plugin's drop-in, or in the main file.

use serde_json::Value;

use super::changing_defaults::lost_at_upgrade;
use super::disk::{Kubelet, disk, summary};
use super::files::{own_drop_in, with_files};
use super::flag_files;
use super::scope::{is_managed, is_security};
use super::target::{NoTarget, Target, between, wanted_content};
use crate::kubelet::{self, Difference, Effective, Flags, Source};
use crate::record::node::{HostState, NodeInfo};
use crate::reference::directory::Desired;

/// Removing a flag exposes the value in a drop-in or the file, and that value can alter another default.
pub(super) const PASSES: usize = 4;

impl Target {
    pub fn where_it_wins(info: &NodeInfo, host: &HostState, desired: &Desired) -> Result<Self, NoTarget> {
        let kubelet = Kubelet::next(info, host);
        let alone = desired.reference.effective(kubelet.version);
        let (wanted, mut after) = match &host.config {
            None => (alone.clone(), host.clone()),
            Some(main) => {
                let content = wanted_content(&kubelet, main, desired)?;
                let wanted =
                    kubelet.load_alone(&content).map_err(|faults| NoTarget::Uneditable(summary(&faults)))?;
                // A file that cannot be loaded is fixed first.
                let goes_first = desired.wants_bytes() || kubelet.load_alone(&main.content).is_err();
                let first = goes_first.then(|| (main.path.clone(), content));
                (wanted, with_files(host, first.as_slice())?)
            }
        };
        let gaps_of = |host: &HostState| {
            let disk = disk(info, host).ok()?.in_effect();
            let gaps = between(&wanted, &disk).into_iter().filter(|gap| is_managed(desired, &gap.path));
            Some((gaps.collect::<Vec<_>>(), disk))
        };
        for _ in 0..PASSES {
            let Some((gaps, disk)) = gaps_of(&after).filter(|(gaps, _)| !gaps.is_empty()) else { break };
            let gaps_set_by = |is: fn(&Source) -> bool| {
                gaps.iter().filter(|gap| is(disk.source(&gap.path))).collect::<Vec<_>>()
            };
            after =
                with_flags(after, &gaps_set_by(|it| matches!(it, Source::Flag(_))), &disk, (desired, &alone));
            let over_drop_ins = narrowed(desired, &gaps_set_by(|it| matches!(it, Source::DropIn(_))));
            if let Some((desired, path)) = over_drop_ins.zip(own_drop_in(host)) {
                after = with_files(&after, &Self::of_drop_in(info, &after, &path, &desired)?.files)?;
            }
            if let Some(desired) =
                narrowed(desired, &gaps_set_by(|it| matches!(it, Source::Default | Source::File(_))))
            {
                after = with_files(&after, &Self::of_reference(info, &after, &desired)?.files)?;
            }
        }
        let lost = disk(info, &after).map(|disk| lost_at_upgrade(desired, &disk)).unwrap_or_default();
        if !lost.is_empty() && after.config.is_some() {
            let lost =
                Desired { fields: lost.into_iter().map(|(path, _)| path).collect(), ..desired.clone() };
            after = with_files(&after, &Self::of_reference(info, &after, &lost)?.files)?;
        }
        let shadowed = gaps_of(&after).map(|(gaps, _)| gaps).unwrap_or_default();
        let ignored = desired.reference.ignored_by(kubelet.version);
        Ok(Self { shadowed, ignored, ..Self::leading_to(info, host, &after)? })
    }
}

/// Limits `desired` to the gaps. `None` if there are none, because an empty list would mean all fields.
fn narrowed(desired: &Desired, gaps: &[&Difference]) -> Option<Desired> {
    let wholes = gaps.iter().map(|gap| gap.path.whole());
    let chosen = desired.fields.iter().filter(|field| gaps.iter().any(|gap| field.overlaps(&gap.path)));
    let fields: Vec<_> = if desired.fields.is_empty() { wholes.collect() } else { chosen.cloned().collect() };
    (!fields.is_empty()).then(|| Desired { fields: fields.into(), ..desired.clone() })
}

/// A flag that cannot be changed is left as it is, so its value still differs.
fn with_flags(
    mut host: HostState,
    gaps: &[&Difference],
    disk: &Effective,
    (desired, alone): (&Desired, &Effective),
) -> HostState {
    let mut fields: Vec<_> =
        gaps.iter().map(|gap| (gap.path.whole(), disk.source(&gap.path).to_string())).collect();
    fields.dedup();
    for (field, flag) in fields {
        let name = flag.trim_start_matches('-');
        let mut value = field.get(disk.configz()).cloned();
        if let (Some(Value::Object(entries)), "featureGates") = (&mut value, field.name()) {
            // This is the only flag that is merged with the files. Entries from the files stay in the files.
            entries.retain(|key, _| matches!(disk.source(&field.entry(key)), Source::Flag(_)));
        }
        for gap in gaps.iter().filter(|gap| field.contains(&gap.path)) {
            match (gap.path.key(), value.as_mut().and_then(Value::as_object_mut), gap.left.clone()) {
                (Some(key), Some(entries), Some(entry)) => drop(entries.insert(key.to_owned(), entry)),
                (Some(key), Some(entries), None) => drop(entries.shift_remove(key)),
                (Some(key), None, entry) => value = entry.map(|entry| Value::from_iter([(key, entry)])),
                (None, _, whole) => value = whole.or(field.field().map(|field| field.kind.zero())),
            }
        }
        // Remove the flag if the reference leaves the field unset, unless the flag has unmanaged entries.
        let is_default = kubelet::same(&field, field.get(alone.configz()), value.as_ref());
        let is_unset = is_default && !desired.reference.sets(&field) && !is_security(&field);
        host = rewritten(&host, name, value.as_ref().filter(|_| !is_unset)).unwrap_or(host);
    }
    host
}

pub(super) fn rewritten(host: &HostState, name: &str, value: Option<&Value>) -> Option<HostState> {
    let args = &host.command().args;
    let mut rewrites = Flags::parse(args).rewrite(args, name, value).into_iter();
    let edited = |host: &HostState, rewrite| with_files(host, &[flag_files::edit(host, &rewrite)?]).ok();
    let first = edited(host, rewrites.next()?)?;
    // An earlier copy of the flag in the unit itself may be harmless. The caller checks with the model.
    Some(rewrites.fold(first, |host, rewrite| edited(&host, rewrite).unwrap_or(host)))
}

#[cfg(test)]
#[path = "write_auto_tests.rs"]
mod tests;
