//! The flags of this run that a suggested command repeats.

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};

use crate::suggest::{Group, Run};

/// `plugin` must be built, so that each command has the global flags.
pub fn of(plugin: &Command, matches: &ArgMatches) -> Run {
    let mut run = Run::default();
    let Some((name, matches)) = matches.subcommand() else { return run };
    for arg in plugin.find_subcommand(name).into_iter().flat_map(Command::get_arguments) {
        let id = arg.get_id().as_str();
        if !matches.try_contains_id(id).unwrap_or(false)
            || matches.value_source(id) != Some(ValueSource::CommandLine)
        {
            continue;
        }
        for value in matches.get_raw(id).into_iter().flatten().map(|it| it.to_string_lossy().into_owned()) {
            match (id, group(arg)) {
                ("names" | "node", _) => run.nodes.extend(crate::cluster::node_name(&value)),
                ("selector", _) => run.nodes.extend(["-l".to_owned(), value]),
                ("classes", _) => run.nodes.extend(["--class".to_owned(), value]),
                (_, Some((group, flag))) if !value.is_empty() => run.flags.push((group, flag, value)),
                _ => {}
            }
        }
    }
    run
}

fn group(arg: &Arg) -> Option<(Group, String)> {
    let long = arg.get_long()?;
    let group = match long {
        "namespace" => return Some((Group::Namespace, "-n".to_owned())),
        "filename" => return Some((Group::References, "-f".to_owned())),
        "match" => Group::References,
        "class-label" => Group::ClassLabel,
        "snapshot" => Group::Snapshot,
        // Not the priority class, which can cost a Pod.
        "image" | "image-pull-secret" | "fallback-image" | "pod-timeout" => Group::DebugPods,
        _ if arg.is_global_set() && long != "verbose" => Group::Connection,
        _ => return None,
    };
    Some((group, format!("--{long}")))
}
