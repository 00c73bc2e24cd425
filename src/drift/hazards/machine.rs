//! What the kubelet needs from the machine at startup. Any of it can change while a kubelet runs.

use std::collections::BTreeSet;

use super::hazard::place;
use super::{Checker, Hazard, When, listed, texts, value};
use crate::finding::Code;
use crate::hint::Hint;
use crate::kubelet::{CpuSet, Effective, FieldPath, PROTECTED_SYSCTLS, Source, Sysctl, clean_path};
use crate::record::node::{HostState, Machine, PathKind, Preparation};

pub(super) const CLIENT_CA: &str = "authentication.x509.clientCAFile";
const CONTROLLERS: [&str; 7] = ["cpu", "cpuacct", "cpuset", "hugetlb", "memory", "pids", "systemd"];
const PROVIDER_FILE: &str = "image-credential-provider-config";
const PROVIDER_DIR: &str = "image-credential-provider-bin-dir";

pub(super) fn check(checker: &mut Checker<'_>) {
    swap(checker);
    let Some(machine) = &checker.host.facts.machine else { return };
    for rule in [files, kubeconfig, credential_providers, reserved_cgroups, reserved_cpus, sysctls] {
        rule(checker, machine);
    }
}

pub(super) fn unseen(effective: &Effective, host: &HostState) -> Vec<(&'static str, String)> {
    let Some(machine) = &host.facts.machine else { return Vec::new() };
    let files =
        needed_files(effective).chain(sockets(effective)).map(|(field, path)| (field, absolute(host, path)));
    let files = files.filter(|(_, path)| !machine.paths.contains_key(path));
    let cgroups = enforced_cgroups(effective).filter(|(_, name)| !machine.cgroups.contains_key(&slice(name)));
    files.chain(cgroups.map(|(field, name)| (field, name.to_owned()))).collect()
}

fn swap(checker: &mut Checker<'_>) {
    let facts = &checker.host.facts;
    if facts.swap_on
        && checker.value("failSwapOn") == true
        && !facts.preparations.contains(&Preparation::Swap)
    {
        let hazard = Hazard::new(Code::SwapOn, When::Restart, "swap is on, and failSwapOn is true");
        let source = checker.source("failSwapOn").unwrap_or("/proc/swaps".to_owned());
        let fix = Hint::on_node("set `failSwapOn: false`, or run", &[&["swapoff", "-a"]]);
        checker.add(hazard.at(source).fix(fix));
    }
}

pub(super) fn sockets(effective: &Effective) -> impl Iterator<Item = (&'static str, &str)> {
    ["containerRuntimeEndpoint", "imageServiceEndpoint"].into_iter().filter_map(|field| {
        let endpoint = value(effective, field).as_str()?;
        let path = endpoint.strip_prefix("unix://").unwrap_or(endpoint);
        path.starts_with('/').then_some((field, path))
    })
}

/// The kubelet creates its own TLS pair if no field names one, and uses another with `serverTLSBootstrap`.
fn needed_files(effective: &Effective) -> impl Iterator<Item = (&'static str, &str)> {
    let serves_pair =
        value(effective, "enableServer") == true && value(effective, "serverTLSBootstrap") != true;
    let is_needed = move |field: &&'static str| {
        !field.starts_with("tls")
            || serves_pair && *effective.source(&FieldPath::new(*field)) != Source::Default
    };
    let fields = [CLIENT_CA, "tlsCertFile", "tlsPrivateKeyFile", "resolvConf"].into_iter().filter(is_needed);
    fields
        .filter_map(|field| Some((field, value(effective, field).as_str().filter(|path| !path.is_empty())?)))
}

fn files(checker: &mut Checker<'_>, machine: &Machine) {
    for (field, path) in needed_files(checker.effective) {
        let state = match checker.kind_of(machine, field, path) {
            Some(PathKind::Absent) => "does not exist",
            Some(PathKind::Directory) => "is a directory",
            Some(PathKind::Empty) if field != "resolvConf" => "is empty",
            _ => continue,
        };
        let effect = if field == "resolvConf" { ", so no Pod could start" } else { "" };
        let hazard = Hazard::new(
            Code::MissingFile,
            When::Restart,
            format!("{field} names {path}, which {state}{effect}"),
        );
        checker.add(hazard.at(checker.source(field)).fix("create the file, or set a different path"));
    }
}

/// A node that has joined no longer has its bootstrap file, and needs it only to join again.
fn kubeconfig(checker: &mut Checker<'_>, machine: &Machine) {
    let [own, bootstrap] =
        ["kubeconfig", "bootstrap-kubeconfig"].map(|flag| checker.flags.value(flag).map(str::to_owned));
    let Some(own) = own else { return };
    let mut is_absent = |flag, path| checker.kind_of(machine, flag, path) == Some(PathKind::Absent);
    if is_absent("--kubeconfig", &own)
        && bootstrap.as_ref().is_none_or(|it| is_absent("--bootstrap-kubeconfig", it))
    {
        let hazard = Hazard::new(Code::Credentials, When::Restart, format!("{own} does not exist"));
        checker.add(
            hazard.at(checker.flag_source("kubeconfig")).fix("restore the file, or join the node again"),
        );
    }
}

fn credential_providers(checker: &mut Checker<'_>, machine: &Machine) {
    let [file, dir] = [PROVIDER_FILE, PROVIDER_DIR].map(|flag| checker.flags.value(flag).map(str::to_owned));
    let mut faults = Vec::new();
    match (&file, &dir) {
        (None, None) => {}
        (Some(_), None) => faults.push((PROVIDER_FILE, format!("the flag needs --{PROVIDER_DIR}"))),
        (None, Some(_)) => faults.push((PROVIDER_DIR, format!("the flag needs --{PROVIDER_FILE}"))),
        (Some(file), Some(dir)) => {
            let [file_kind, dir_kind] = [(PROVIDER_FILE, file), (PROVIDER_DIR, dir)]
                .map(|(flag, path)| checker.kind_of(machine, &format!("--{flag}"), path));
            let config = absolute(checker.host, file);
            let programs = absolute(checker.host, dir);
            let is_within = |path: &str| {
                path.strip_prefix(&config).is_some_and(|it| it.is_empty() || it.starts_with('/'))
            };
            let files: Vec<_> =
                machine.credential_providers.iter().filter(|(path, _)| is_within(path)).collect();
            if file_kind == Some(PathKind::Absent) {
                faults.push((PROVIDER_FILE, format!("{file} does not exist")));
            }
            if dir_kind == Some(PathKind::Absent) {
                faults.push((PROVIDER_DIR, format!("{dir} does not exist")));
            }
            for (path, names) in files {
                if names.is_empty() {
                    faults.push((PROVIDER_FILE, format!("{path} is not a list of credential providers")));
                } else if machine.inputs.as_ref().is_some_and(|inputs| inputs.changed.contains_key(path)) {
                    // The preflight stops before the kubelet loads this file, so it cannot check it.
                    let reason = "the credential providers have changed since the kubelet started";
                    checker.add(Hazard::pending(Code::CredentialProvider, reason).at(path.clone()));
                }
                let missing = (names.iter().map(|name| format!("{programs}/{name}"))).filter(|it| {
                    dir_kind == Some(PathKind::Directory) && machine.paths.get(it) != Some(&PathKind::Program)
                });
                faults.extend(missing.map(|it| {
                    (PROVIDER_DIR, format!("the credential provider {it} is missing or not executable"))
                }));
            }
        }
    }
    for (flag, reason) in faults {
        let hazard =
            Hazard::new(Code::CredentialProvider, When::Restart, reason).at(checker.flag_source(flag));
        checker.add(hazard.fix("install the provider with its configuration, or remove both of its flags"));
    }
}

fn enforced_cgroups(effective: &Effective) -> impl Iterator<Item = (&'static str, &str)> {
    let owners = [("kube-reserved", "kubeReservedCgroup"), ("system-reserved", "systemReservedCgroup")];
    let is_enforced = |item| texts(value(effective, "enforceNodeAllocatable")).any(|it| it.starts_with(item));
    let fields = owners.into_iter().filter(move |(item, _)| is_enforced(*item));
    fields.filter_map(|(_, field)| Some((field, value(effective, field).as_str()?)))
}

/// The systemd driver takes only the last part of a name, and `a-b` for `/a.slice/a-b.slice`.
fn slice(name: &str) -> String {
    let name = name.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    let name = name.strip_suffix(".slice").unwrap_or(name);
    let ends = name.match_indices('-').map(|(end, _)| end).chain([name.len()]);
    ends.map(|end| format!("/{}.slice", &name[..end])).collect()
}

fn reserved_cgroups(checker: &mut Checker<'_>, machine: &Machine) {
    for (field, name) in enforced_cgroups(checker.effective) {
        let lacks = |path: &str| {
            let (available, present) = (machine.cgroups.get("/")?, machine.cgroups.get(path)?);
            let lacking = available.difference(present).filter(|it| CONTROLLERS.contains(&it.as_str()));
            Some((present.is_empty(), lacking.cloned().collect::<BTreeSet<_>>()))
        };
        let as_slice = slice(name);
        let is_systemd = checker.text("cgroupDriver") == "systemd";
        let path = if is_systemd { as_slice.clone() } else { clean_path(name) };
        let Some(((is_absent, lacking), (_, slice_lacks))) = lacks(&path).zip(lacks(&as_slice)) else {
            checker
                .cannot(format!("whether the cgroup of {field} exists: the plugin did not read that cgroup"));
            continue;
        };
        // The runtime may report `systemd`, whatever the config file sets.
        if lacking.is_empty() || slice_lacks.is_empty() {
            continue;
        }
        let state =
            if is_absent { "does not exist".to_owned() } else { format!("lacks {}", listed(lacking)) };
        let reason = format!("{field} is enforced on the cgroup {path}, which {state}");
        let hazard =
            Hazard::new(Code::ReservedCgroupMissing, When::Restart, reason).at(checker.source(field));
        let hazard =
            hazard.fix("create the cgroup before each start, or remove it from enforceNodeAllocatable");
        checker.add(hazard.unless(checker.prepares(Preparation::Cgroups)));
    }
}

fn reserved_cpus(checker: &mut Checker<'_>, machine: &Machine) {
    let field = "reservedSystemCPUs";
    let online = machine.online_cpus.as_ref().and_then(|cpus| cpus.parse::<CpuSet>().ok());
    match (checker.text(field).parse::<CpuSet>(), online) {
        (Ok(reserved), Some(online)) if !online.includes(&reserved) => {
            let hazard = Hazard::new(
                Code::ReservedCpusOffline,
                When::Restart,
                format!("{field} is {reserved}, but only CPUs {online} are online"),
            );
            checker.add(hazard.at(checker.source(field)).fix("reserve CPUs that the node has"));
        }
        (Ok(reserved), None) if reserved.count() > 0 => {
            checker.cannot(format!("{field}: the online CPUs could not be read"))
        }
        _ => {}
    }
}

fn sysctls(checker: &mut Checker<'_>, machine: &Machine) {
    let field = "protectKernelDefaults";
    if checker.value(field) != true {
        return;
    }
    let differs = |it: &&Sysctl| machine.sysctls.get(it.name).is_some_and(|value| value != it.demanded);
    let wrong = Vec::from_iter(
        PROTECTED_SYSCTLS.iter().filter(differs).map(|it| format!("{}={}", it.name, it.demanded)),
    );
    let reason = format!("{field} needs {}, which the kernel does not have now", listed(&wrong));
    if wrong.is_empty() {
        if machine.sysctls.len() < PROTECTED_SYSCTLS.len() {
            checker.cannot(format!("{field}: the kernel's settings could not be read"));
        }
    } else {
        let hazard = Hazard::new(Code::KernelSettings, When::Restart, reason).at(checker.source(field));
        let settings = Vec::from_iter(wrong.iter().map(String::as_str));
        let fix = Hint::on_node("run", &[&[&["sysctl", "-w"], &settings[..]].concat()]);
        checker.add(hazard.fix(fix).unless(checker.prepares(Preparation::Sysctls)));
    }
}

/// Resolves a path as the kubelet would.
pub(super) fn absolute(host: &HostState, path: &str) -> String {
    clean_path(&if path.starts_with('/') {
        path.to_owned()
    } else {
        format!("{}/{path}", host.command().cwd)
    })
}

impl Checker<'_> {
    fn kind_of(&mut self, machine: &Machine, name: &str, path: &str) -> Option<PathKind> {
        let kind = machine.paths.get(&absolute(self.host, path)).copied();
        if kind.is_none() {
            self.cannot_read(format!(
                "whether {path} exists: {name} refers to this path, but the plugin did not read it"
            ));
        }
        kind
    }

    pub(super) fn flag_source(&self, flag: &str) -> Option<String> {
        place(&Source::Flag(format!("--{flag}")), self.host)
    }
}
