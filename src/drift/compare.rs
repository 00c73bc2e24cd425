//! One node's files and `/configz` against its reference.

use std::collections::BTreeMap;

use jiff::civil::Date;
use serde::Serialize;
use serde_json::Value;

use super::disk::Kubelet;
use super::drop_in::holds_managed_values;
use super::hazards::Prospect;
use super::row::{Cell, Row, Seen, in_use, pending_upgrade};
use super::scope::{Scope, is_managed, is_named, is_per_node, scope, would_manage};
use super::target::{NoTarget, wanted_file};
use crate::kubelet::{self, Effective, FieldPath, Version, schema};
use crate::record::node::{Content, HostFile, HostState, NodeInfo};
use crate::reference::folder::{Desired, Exception};

/// The states that must agree for a node to be in sync.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Asked {
    pub disk: bool,
    pub active: bool,
    /// Whether the states come from a snapshot, which masks secrets.
    pub masked: bool,
}

/// What follows from the configuration alone, so that equal nodes can share it.
#[derive(Debug, Default)]
pub struct Comparison {
    pub fields: Vec<Row>,
    /// Those of them whose desired values were worked out for the node.
    pub computed: Vec<String>,
    pub excepted: Vec<Excepted>,
    /// The exceptions without which there would be more to report.
    pub(super) excusing: Vec<Exception>,
    /// Drift that is not in any one field.
    pub problems: Vec<String>,
    /// Why agreement of the fields would not prove that the node is in sync.
    pub doubts: Vec<String>,
    pub notes: Vec<String>,
    pub file: Option<HostFile>,
    /// What `apply` would write.
    pub wanted_file: Option<Content>,
    /// Whether that was made from a masked file, and so has another checksum.
    pub wanted_is_masked: bool,
    /// The fields without a desired value that are not at their default: by meaning, and as shown.
    /// `None` if no state was seen.
    pub(super) free: Option<BTreeMap<FieldPath, (Value, Cell)>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, schemars::JsonSchema)]
pub struct Excepted {
    #[serde(flatten)]
    pub row: Row,
    pub reason: String,
    pub expires: Option<Date>,
}

/// What a node's files mean whatever its reference, so that equal nodes can share it.
pub(super) struct AsFound {
    pub prospect: Prospect,
    /// What the main file alone asks for, if it loads.
    main_file: Option<Effective>,
}

impl AsFound {
    pub fn new(info: &NodeInfo, host: &HostState, active: Option<&Value>, upgrade: Option<Version>) -> Self {
        let alone = |file: &HostFile| Kubelet::next(info, host).load_alone(&file.content).ok();
        Self {
            prospect: Prospect::of_disk(info, host, active, upgrade),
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
    let disk = as_found.and_then(|it| it.prospect.loaded.clone().ok()).map(Effective::in_effect);
    found.notes.extend(disk.iter().flat_map(Effective::ignored).map(ToString::to_string));
    let active = active.map(|active| in_use(host, active));
    let seen = Seen::new(disk.as_ref().zip(host), active.as_deref());

    let alone = desired.reference.effective(version);
    let edited =
        kubelet.as_ref().zip(as_found).and_then(|(kubelet, as_found)| found.edit(kubelet, as_found, desired));
    if host.is_some_and(|host| holds_managed_values(info, host, desired)) && !desired.wants_bytes() {
        // An apply would update our drop-in, and leave this file alone.
        found.wanted_file = found.file.as_ref().map(|file| file.content.clone());
    }
    found.compare_managed(&seen, edited.as_ref().unwrap_or(&alone), desired, asked);
    found.compare_unmanaged(&seen, &alone, desired);
    found.doubt_unresolved(desired);
    found.judge_version(&seen, version, desired);

    let upgrade = host.and_then(|host| pending_upgrade(&info.kubelet_version, host));
    found.fields.extend(upgrade.filter(|_| desired.fields.is_empty()));
    found
}

impl Comparison {
    /// What the node's file would ask for once it agreed with the reference.
    fn edit(&mut self, kubelet: &Kubelet<'_>, as_found: &AsFound, desired: &Desired) -> Option<Effective> {
        let file = self.file.as_ref().ok_or(NoTarget::NoConfigFlag);
        match file
            .and_then(|file| Ok((file, wanted_file(kubelet, file, as_found.main_file.clone(), desired)?)))
        {
            Ok((file, (content, loaded))) => {
                let differs = content.sha256() != file.content.sha256();
                if differs && desired.wants_bytes() {
                    self.problems.push(format!("{} is not the reference byte for byte", file.path));
                }
                self.wanted_is_masked = differs && !desired.wants_bytes() && file.content.is_masked();
                self.wanted_file = Some(content);
                loaded
            }
            Err(reason) => {
                if desired.wants_bytes() {
                    self.doubts.push(reason.to_string());
                } else if as_found.prospect.loaded.is_ok() {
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
            if asked.masked && kubelet::is_secret(path) && looks_right(&row.disk) && looks_right(&row.active)
            {
                self.doubts.push(format!("{path} is masked in the snapshot"));
            } else {
                self.computed.extend(desired.reference.computation_of(path).map(|_| row.path.clone()));
                self.fields.push(row);
            }
        }
        // Such as the cgroup driver, for which a newer /configz shows the runtime's answer.
        if let (Some(active), false) = (seen.active, asked.disk) {
            let differing = kubelet::differences(wanted.configz(), active).into_iter().map(|it| it.path);
            let unjudged = differing.filter(|path| {
                !departures.contains(path) && is_named(desired, path) && is_managed(desired, path)
            });
            self.doubts
                .extend(unjudged.map(|path| format!("/configz does not tell what the files say of {path}")));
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
                    let (reason, expires) = (exception.reason.clone(), exception.expires);
                    self.excepted.push(Excepted { row: seen.row(&path, Some(alone)), reason, expires });
                }
                Scope::Free if !is_per_node(&path) => {
                    let value = config.and_then(|config| path.get(config));
                    // It may depart on disk alone, which has a note of its own.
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

    fn doubt_unresolved(&mut self, desired: &Desired) {
        for (path, gap) in desired.reference.unresolved() {
            match scope(desired, path) {
                Scope::Excepted(exception) => self.excusing.push(exception.clone()),
                Scope::Hidden if desired.fields.iter().all(|field| !path.contains(field)) => {}
                _ => self.doubts.push(format!("the desired {path} is not known; see {}", gap.source)),
            }
        }
    }

    fn judge_version(&mut self, seen: &Seen<'_>, version: Version, desired: &Desired) {
        for fault in desired.reference.ignored_by(version) {
            if fault.path.as_ref().is_none_or(|path| scope(desired, path) != Scope::Hidden) {
                self.doubts.push(format!("kubelet {version} cannot follow the reference: {fault}"));
            }
        }
        if version.is_known() {
            return;
        }
        let range = format!("{} to {}", Version::OLDEST, Version::NEWEST);
        let beyond = format!("this release knows kubelets {range}, and this is another");
        let fields = seen.active.and_then(Value::as_object).into_iter().flat_map(|fields| fields.keys());
        let novel: Vec<&str> = fields
            .map(String::as_str)
            .filter(|&key| !schema::is_header(key) && schema::field(key).is_none())
            .filter(|&key| {
                let path = FieldPath::new(key.to_owned());
                is_managed(desired, &path) && !is_named(desired, &path)
            })
            .collect();
        if seen.active.is_none() {
            self.doubts.push(format!("{beyond}: only /configz can tell what it makes of its files"));
        } else if seen.disk.is_none() && !novel.is_empty() {
            self.doubts.push(format!("{beyond}: the defaults of {} are not known", novel.join(", ")));
        } else {
            self.notes
                .push(format!("{beyond}: fields that are new to us count only where a file names them"));
        }
    }
}
