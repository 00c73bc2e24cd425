//! Problems that would prevent the container runtime from serving the kubelet.

use super::{Checker, Hazard, When, static_pods};
use crate::finding::Code;
use crate::hint::Hint;
use crate::kubelet::Version;
use crate::record::node::{CgroupDriver, NodeInfo, PodSupport, Runtime, Setting};

const DRIVER: &str = "cgroupDriver";
const CRIO_SOCKET: &str = "/run/crio/crio.sock";
const NOT_RECORDED: &str =
    "the container runtime and the static Pods: the snapshot is from an earlier release";

pub(super) fn check(checker: &mut Checker<'_>) {
    let Some(support) = checker.host.facts.machine.as_ref().and_then(|it| it.pod_support.as_ref()) else {
        return checker.cannot(NOT_RECORDED);
    };
    container_runtime(checker, support);
    static_pods::check(checker, support);
}

fn container_runtime(checker: &mut Checker<'_>, support: &PodSupport) {
    let Some(runtimes) = &support.runtimes else {
        return checker.cannot("the container runtime: its files could not be read");
    };
    let endpoint = socket(checker.text("containerRuntimeEndpoint"));
    let serves = |runtime: &&Runtime| socket(runtime.socket.as_deref().unwrap_or(CRIO_SOCKET)) == endpoint;
    let Some(runtime) = runtimes.iter().find(serves) else {
        return checker
            .cannot(format!("the container runtime: no containerd or CRI-O was found for {endpoint}"));
    };
    unit(checker, runtime);
    if let Some(Setting { value, source }) = &runtime.disabled_cri {
        let reason = format!("{} would not serve CRI, since disabled_plugins has {value}", runtime.name);
        checker.add(
            Hazard::new(Code::RuntimeAtBoot, When::Boot, reason)
                .at(source.clone())
                .fix("remove it from disabled_plugins"),
        );
    }
    if let Some(Setting { value, source }) = &runtime.missing_sandbox_image {
        let reason = format!(
            "the sandbox image {value} is not on the node. Once {} restarts, no Pod starts unless it can be pulled",
            runtime.name
        );
        checker.add(
            Hazard::new(Code::SandboxImageMissing, When::Boot, reason)
                .at(source.clone())
                .fix("pull or import the image, or configure one that is on the node"),
        );
    }
    // The kubelet reports this for a while after the runtime was unavailable.
    if checker.info.container_runtime.ends_with("://Unknown") {
        checker.cannot("the cgroup driver: the Node does not currently report the runtime's version");
    } else if !asks_the_runtime_for_its_driver(checker) {
        drivers(checker, runtime, support.driver_in_use);
    }
}

/// `/var/run` is a link to `/run`.
fn socket(endpoint: &str) -> &str {
    let path = endpoint.trim_start_matches("unix://");
    path.strip_prefix("/var").filter(|path| path.starts_with("/run/")).unwrap_or(path)
}

fn unit(checker: &mut Checker<'_>, runtime: &Runtime) {
    let Some(unit) = &runtime.unit else { return };
    let state = match &runtime.starter {
        _ if runtime.is_masked => "is masked",
        None => "is not enabled, and no other unit starts it",
        Some(_) => return,
    };
    let [unmask, enable] = ["unmask", "enable"].map(|verb| ["systemctl", verb, unit]);
    let steps = [(runtime.is_masked, &unmask[..]), (runtime.starter.is_none(), &enable[..])];
    let steps = Vec::from_iter(steps.into_iter().filter_map(|(is_needed, step)| is_needed.then_some(step)));
    let hazard =
        Hazard::new(Code::RuntimeAtBoot, When::Boot, format!("the container runtime's unit {state}"));
    checker.add(hazard.at(unit.clone()).fix(Hint::on_node("run", &steps)));
}

/// If so, the two drivers always match, whatever the kubelet's config file sets.
fn asks_the_runtime_for_its_driver(checker: &Checker<'_>) -> bool {
    let gate = checker.value("featureGates")["KubeletCgroupDriverFromCRI"].as_bool();
    gate.unwrap_or(checker.effective.version() >= Version::minor(31)) && !is_containerd_1(checker.info)
}

/// It cannot tell the kubelet its cgroup driver.
pub fn is_containerd_1(info: &NodeInfo) -> bool {
    let version = info.container_runtime.strip_prefix("containerd://");
    version.is_some_and(|version| version.trim_start_matches('v').starts_with("1."))
}

fn drivers(checker: &mut Checker<'_>, runtime: &Runtime, in_use: Option<CgroupDriver>) {
    let kubelet_driver = CgroupDriver::named(checker.text(DRIVER));
    let configured = (runtime.name == "containerd")
        .then(|| CgroupDriver::named(runtime.driver.as_ref().map_or("", |driver| &driver.value)));
    let name = &runtime.name;
    let (when, source, runtime_uses) = match (in_use, configured) {
        (Some(driver), _) if driver != kubelet_driver => {
            (When::Restart, checker.source(DRIVER), format!("{name} uses"))
        }
        (_, Some(driver)) if driver != kubelet_driver => {
            let file = runtime.driver.as_ref().map(|it| it.source.clone()).or(runtime.file.clone());
            (When::Boot, file, format!("{name} is set to use"))
        }
        (None, None) => {
            return checker.cannot(format!("whether the kubelet and {name} use the same cgroup driver"));
        }
        _ => return,
    };
    let hazard = match kubelet_driver {
        CgroupDriver::Cgroupfs => Hazard::new(
            Code::CgroupDriverConflict,
            when,
            format!("{DRIVER} is cgroupfs, but {runtime_uses} systemd, so no Pod could start"),
        ),
        CgroupDriver::Systemd => Hazard::new(
            Code::CgroupDriverMismatch,
            when,
            format!(
                "{DRIVER} is systemd, but {runtime_uses} cgroupfs, so containers run outside their Pod's \
                 cgroup and may be killed repeatedly"
            ),
        ),
    };
    let fix = match configured {
        Some(driver) if driver == kubelet_driver => {
            format!("drain the node, and restart {name} and the kubelet together")
        }
        _ => format!("give {name} and the kubelet the same cgroup driver, usually systemd"),
    };
    checker.add(hazard.at(source.unwrap_or("the default".to_owned())).fix(fix));
}
