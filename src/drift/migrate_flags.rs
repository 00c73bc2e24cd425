//! `--migrate-flags`: moves flags into the configuration file without changing any value.

use super::disk::{disk, summary};
use super::files::with_files;
use super::target::{NoTarget, Target, between};
use super::write_auto::{PASSES, rewritten};
use crate::kubelet::{self, Change, Effective, FieldPath, File, Flags};
use crate::record::node::{Content, HostState, NodeInfo};

impl Target {
    /// Moves each flag that has a config field into the main file, if that does not change `/configz`.
    /// Also returns a message for each such flag that cannot be moved.
    pub fn without_flags(info: &NodeInfo, host: &HostState) -> Result<(Self, Vec<String>), NoTarget> {
        host.config.as_ref().ok_or(NoTarget::NoConfigFlag)?;
        let goal = disk(info, host).map_err(|faults| NoTarget::Uneditable(summary(&faults)))?;
        let mut after = host.clone();
        let mut kept = Vec::new();
        for (name, field) in Flags::parse(&host.command().args).with_fields() {
            match move_flag_to_file(info, &after, name, &field.path(), &goal) {
                Ok(host) => after = host,
                Err(why) => kept.push(format!("--{name} is not moved: {why}")),
            }
        }
        Ok((Self::leading_to(info, host, &after)?, kept))
    }
}

pub(super) fn move_flag_to_file(
    info: &NodeInfo,
    host: &HostState,
    name: &str,
    field: &FieldPath,
    goal: &Effective,
) -> Result<HostState, &'static str> {
    if kubelet::is_secret(field) || kubelet::holds_secret(field, field.get(goal.configz())) {
        return Err("it may contain a secret, and more users can read the config file");
    }
    let is_gone = |host: &HostState| Flags::parse(&host.command().args).iter().all(|flag| flag.name != name);
    let mut after =
        rewritten(host, name, None).filter(is_gone).ok_or("it is in the unit, not in an environment file")?;
    let mut gaps = vec![field.clone()];
    for _ in 0..PASSES {
        let change = |path: FieldPath| {
            let zero = path.field().filter(|it| it.keeps_zero).map(|it| it.kind.empty());
            Change { value: path.get(goal.configz()).cloned().or(zero), path }
        };
        let main = after.config.as_ref().ok_or("there is no config file")?;
        let file = File { path: &main.path, bytes: main.content.bytes().ok_or("there is no config file")? };
        let edited = kubelet::edit(file, &Vec::from_iter(gaps.into_iter().map(change)))
            .or(Err("the config file cannot be edited"))?;
        after = with_files(&after, &[(main.path.clone(), Content::of(edited))])
            .or(Err("the config file cannot be edited"))?;
        let reached = disk(info, &after).or(Err("the kubelet would not load its value from the file"))?;
        gaps = between(goal, &reached).into_iter().map(|gap| gap.path.whole()).collect();
        if gaps.is_empty() {
            return Ok(after);
        }
    }
    Err("a drop-in would override the config file, or the file cannot express the same value")
}
