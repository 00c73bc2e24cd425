//! Compares one node's files and `/configz` with its reference.

use std::collections::BTreeMap;

use jiff::civil::Date;
use serde::Serialize;
use serde_json::Value;

use super::changing_defaults::lost_at_upgrade;
use super::disk::Kubelet;
use super::drop_in::holds_managed_values;
use super::hazards::FutureStart;
use super::row::{Cell, Row, Seen, in_use, pending_upgrade};
use super::scope::{Scope, is_managed, is_named, is_per_node, scope, would_manage};
use super::target::{NoTarget, wanted_file};
use crate::kubelet::{self, Effective, Fault, FieldPath, Source, Version, schema};
use crate::record::node::{Content, HostFile, HostState, NodeInfo};
use crate::reference::directory::{Desired, Exception};

/// The states that must agree for a node to be in sync.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Asked {
    pub disk: bool,
    pub active: bool,
    /// Whether the states come from a snapshot, which masks secrets.
    pub masked: bool,
}

/// The results that depend only on the configuration, so that identical nodes can share them.
#[derive(Debug, Default)]
pub struct Comparison {
    pub fields: Vec<Row>,
    /// The paths in `fields` whose desired values were computed for the node.
    pub computed: Vec<String>,
    pub excepted: Vec<Excepted>,
    /// The exceptions that hid a difference or an unknown value.
    pub(super) excusing: Vec<Exception>,
    /// Drift that is not in any one field.
    pub problems: Vec<String>,
    /// Reasons why the node may not be in sync even if all fields match.
    pub doubts: Vec<String>,
    pub notes: Vec<String>,
    pub file: Option<HostFile>,
    /// What `apply` would write.
    pub wanted_file: Option<Content>,
    /// Whether `wanted_file` was made from a masked file, and so has a different checksum.
    pub wanted_is_masked: bool,
    /// The non-default fields that have no desired value, each with its canonical and its displayed value.
    /// `None` if no state was read.
    pub(super) free: Option<BTreeMap<FieldPath, (Value, Cell)>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, schemars::JsonSchema)]
pub struct Excepted {
    #[serde(flatten)]
    pub row: Row,
    pub reason: String,
    pub expires: Option<Date>,
}

/// A node's loaded files. They do not depend on the reference, so identical nodes can share them.
pub(super) struct AsFound {
    pub start: FutureStart,
    /// The configuration from the main file alone, if it loads.
    main_file: Option<Effective>,
}

impl AsFound {
    pub fn new(info: &NodeInfo, host: &HostState, active: Option<&Value>, upgrade: Option<Version>) -> Self {
        let alone = |file: &HostFile| Kubelet::next(info, host).load_alone(&file.content).ok();
        Self {
            start: FutureStart::of_disk(info, host, active, upgrade),
            main_file: host.config.as_ref().and_then(alone),
        }
    }
}

pub(super) fn compare(
    info: &NodeInfo,
    host: Option<(&HostState, &AsFound)>,
    active: Option<&Value>,
    desired: &Desired,
    asked: Asked,
) -> Comparison {
    let (host, as_found) = host.unzip();
    let mut found = Comparison { file: host.and_then(|host| host.config.clone()), ..Comparison::default() };
    let kubelet = host.map(|host| Kubelet::next(info, host));
    let version = kubelet.as_ref().map_or_else(|| info.version(), |kubelet| kubelet.version);
    let disk = as_found.and_then(|it| it.start.loaded.clone().ok()).map(Effective::in_effect);
    found.notes.extend(disk.iter().flat_map(Effective::ignored).map(Fault::with_code));
    let active = active.map(|active| in_use(host, active));
    let seen = Seen::new(disk.as_ref().zip(host), active.as_deref());

    let alone = desired.reference.effective(version);
    let edited =
        kubelet.as_ref().zip(as_found).and_then(|(kubelet, as_found)| found.edit(kubelet, as_found, desired));
    if host.is_some_and(|host| holds_managed_values(info, host, desired)) && !desired.wants_bytes() {
        // An apply would update the plugin's drop-in and leave this file unchanged.
        found.wanted_file = found.file.as_ref().map(|file| file.content.clone());
    }
    found.compare_managed(&seen, edited.as_ref().unwrap_or(&alone), desired, asked);
    found.compare_unmanaged(&seen, &alone, desired);
    disk.iter().for_each(|disk| found.report_changing_defaults(disk, desired));
    found.report_unresolved(desired);
    found.check_version(&seen, version, desired);

    let upgrade = host.and_then(|host| pending_upgrade(&info.kubelet_version, host));
    found.fields.extend(upgrade.filter(|_| desired.fields.is_empty()));
    found
}

impl Comparison {
    /// The configuration from the node's file after it is edited to match the reference.
    fn edit(&mut self, kubelet: &Kubelet<'_>, as_found: &AsFound, desired: &Desired) -> Option<Effective> {
        let file = self.file.as_ref().ok_or(NoTarget::NoConfigFlag);
        match file
            .and_then(|file| Ok((file, wanted_file(kubelet, file, as_found.main_file.clone(), desired)?)))
        {
            Ok((file, (content, loaded))) => {
                let differs = content.sha256() != file.content.sha256();
                if differs && desired.wants_bytes() {
                    self.problems.push(format!("{} does not match the reference byte for byte", file.path));
                }
                self.wanted_is_masked = differs && !desired.wants_bytes() && file.content.is_masked();
                self.wanted_file = Some(content);
                loaded
            }
            Err(reason) => {
                if desired.wants_bytes() {
                    self.doubts.push(reason.to_string());
                } else if as_found.start.loaded.is_ok() {
                    self.notes.push(reason.to_string());
                }
                None
            }
        }
    }

    fn compare_managed(&mut self, seen: &Seen<'_>, wanted: &Effective, desired: &Desired, asked: Asked) {
        let departures = seen.departures(wanted);
        for path in departures.iter().filter(|path| is_managed(desired, path)) {
            let row = seen.row(path, Some(wanted));
            let looks_right = |cell: &Cell| cell.is_unseen() || *cell == row.desired;
            let is_secret = kubelet::holds_secret(path, path.get(wanted.configz()));
            if asked.masked && is_secret && looks_right(&row.disk) && looks_right(&row.active) {
                self.doubts.push(format!("{path} is masked in the snapshot"));
            } else {
                self.computed.extend(desired.reference.computation_of(path).map(|_| row.path.clone()));
                self.fields.push(row);
            }
        }
        // For example, a newer /configz shows the runtime's cgroup driver and not the configured one.
        if let (Some(active), false) = (seen.active, asked.disk) {
            let differing = kubelet::differences(wanted.configz(), active).into_iter().map(|it| it.path);
            let unchecked = differing.filter(|path| {
                !departures.contains(path) && is_named(desired, path) && is_managed(desired, path)
            });
            self.doubts.extend(
                unchecked.map(|path| format!("/configz does not show the configured value of {path}")),
            );
        }
        if !asked.disk && desired.wants_bytes() {
            self.notes.push("the file's bytes were not compared".to_owned());
        }
    }

    fn compare_unmanaged(&mut self, seen: &Seen<'_>, alone: &Effective, desired: &Desired) {
        let config = seen.active.or(seen.disk.map(|(disk, _)| disk.configz()));
        let mut free = BTreeMap::new();
        for path in seen.departures(alone) {
            match scope(desired, &path) {
                Scope::Excepted(exception) if would_manage(desired, &path) => {
                    self.excusing.push(exception.clone());
                    let reason = exception.reason.clone();
                    let expires = exception.expires;
                    self.excepted.push(Excepted { row: seen.row(&path, Some(alone)), reason, expires });
                }
                Scope::Free if !is_per_node(&path) => {
                    let value = config.and_then(|config| path.get(config));
                    // The value may differ only on disk. That case gets its own note below.
                    if !kubelet::same(&path, value, path.get(alone.configz())) {
                        free.insert(
                            path.clone(),
                            (kubelet::canonical(&path, value), Cell::of(&path, config)),
                        );
                    }
                }
                _ => {}
            }
        }
        self.free = config.map(|_| free);
        for path in seen.pending.iter().filter(|path| scope(desired, path) == Scope::Free) {
            let Row { disk, active, .. } = seen.row(path, None);
            self.notes.push(format!("pending restart: {path} is {disk} on disk and {active} in the kubelet"));
        }
    }

    /// Such a value is the same in every state, so it has no row.
    fn report_changing_defaults(&mut self, disk: &Effective, desired: &Desired) {
        for (path, version) in lost_at_upgrade(desired, disk) {
            if self.fields.iter().all(|row| row.path != path.to_string()) {
                let value = Cell::of(&path, Some(disk.configz()));
                self.problems.push(match disk.source(&path) {
                    Source::Default => format!(
                        "{path} is {value} only by default, and kubelet {version} has another default; \
                         apply writes it to the file"
                    ),
                    source => format!(
                        "{source} sets {path} to {value}, which is no longer the default in kubelet {version}; \
                         apply removes it from the file"
                    ),
                });
            }
        }
    }

    fn report_unresolved(&mut self, desired: &Desired) {
        let reference = &desired.reference;
        if reference.fields().is_empty() && reference.unresolved().next().is_none() {
            let doubt = |setting: &Fault| format!("the desired values are not known; see {}", setting.source);
            self.doubts.extend(reference.unfollowed().map(doubt));
        }
        for (path, gap) in reference.unresolved() {
            match scope(desired, path) {
                Scope::Excepted(exception) => self.excusing.push(exception.clone()),
                Scope::Hidden if desired.fields.iter().all(|field| !path.contains(field)) => {}
                _ => self.doubts.push(format!("the desired {path} is not known; see {}", gap.source)),
            }
        }
    }

    fn check_version(&mut self, seen: &Seen<'_>, version: Version, desired: &Desired) {
        for fault in desired.reference.ignored_by(version) {
            if fault.path.as_ref().is_none_or(|path| scope(desired, path) != Scope::Hidden) {
                self.doubts.push(format!("kubelet {version} would ignore part of the reference: {fault}"));
            }
        }
        if version.is_known() {
            return;
        }
        let range = format!("{} to {}", Version::OLDEST, Version::NEWEST);
        let unsupported = format!("this release of kubeletcfg only knows kubelet versions {range}");
        let fields = seen.active.and_then(Value::as_object).into_iter().flat_map(|fields| fields.keys());
        let new_fields: Vec<&str> = fields
            .map(String::as_str)
            .filter(|&key| !schema::is_header(key) && schema::field(key).is_none())
            .filter(|&key| {
                let path = FieldPath::new(key.to_owned());
                is_managed(desired, &path) && !is_named(desired, &path)
            })
            .collect();
        if seen.active.is_none() {
            self.doubts.push(format!("{unsupported}: this kubelet cannot be checked without /configz"));
        } else if seen.disk.is_none() && !new_fields.is_empty() {
            self.doubts
                .push(format!("{unsupported}: the defaults of {} are not known", new_fields.join(", ")));
        } else {
            self.notes.push(format!("{unsupported}: unknown fields are compared only if a file sets them"));
        }
    }
}
