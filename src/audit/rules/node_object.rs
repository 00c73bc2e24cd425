//! What the Node object alone shows. It needs no access to the kubelet.

use crate::audit::found::Found;
use crate::audit::node::Node;
use crate::drift::is_containerd_1;
use crate::finding::Code;
use crate::hint::{Hint, Next};
use crate::kubelet::Version;
use crate::record::reading::Reading;

/// How many minor versions a kubelet may be older than the API server.
const SKEW: u16 = 3;
const DEFAULT_THRESHOLD: i64 = 100 << 20;

pub fn of_node_object(node: &Node, server_version: &Reading<String>) -> Vec<Found> {
    let info = &node.info;
    let pressure = |kind| {
        let events = Next::kubectl(&["get", "events", "--all-namespaces", "--field-selector=reason=Evicted"]);
        Found::new(Code::NodeUnderPressure, format!("the Node reports {kind}"))
            .advise(Hint::run("see which Pods were evicted, and why", events))
    };
    let mut found = Vec::from_iter(info.pressures().map(pressure));
    let server = server_version.seen().and_then(|text| text.parse::<Version>().ok());
    found.extend(
        info.kubelet_version.parse().ok().zip(server).and_then(|(kubelet, server)| skew(kubelet, server)),
    );
    if info.version() == Version::minor(37) && is_containerd_1(info) {
        let message = "Kubernetes has announced that kubelets from 1.38 do not start with containerd 1.x";
        found.push(Found::new(Code::NextVersionBlocked, message).advise("upgrade containerd first"));
    }
    if node.config.seen().is_none() {
        found.extend(memory_kept_back(node));
    }
    found
}

fn skew(kubelet: Version, server: Version) -> Option<Found> {
    Some(match server.minor.checked_sub(kubelet.minor) {
        None => Found::new(Code::VersionSkew, format!("kubelet {kubelet} is newer than the API server ({server}), which is not supported"))
            .advise("upgrade the control plane"),
        Some(..SKEW) => return None,
        Some(SKEW) => Found::new(Code::NextVersionBlocked, format!("kubelet {kubelet} would not be supported with an API server that is newer than {server}"))
            .advise("upgrade the kubelet before the control plane"),
        Some(_) => Found::new(Code::VersionSkew, format!("kubelet {kubelet} is more than {SKEW} minor versions older than the API server ({server}), which is not supported"))
            .advise("upgrade the kubelet"),
    })
}

/// Capacity minus allocatable is the sum of the reservations, the hard threshold and the huge pages.
fn memory_kept_back(node: &Node) -> Option<Found> {
    let kept =
        node.capacity("memory")?.saturating_sub(node.allocatable_memory()?).saturating_sub(node.huge_pages());
    match kept {
        // A Node without a kubelet, such as a virtual one, also offers all that it has.
        0 if !node.info.container_runtime.is_empty() => Some(
            Found::new(Code::NoMemoryEviction, "all of the Node's memory is allocatable, so it has no reservation and no hard memory threshold")
                .advise("set evictionHard[memory.available] and kubeReserved[memory]"),
        ),
        1..=DEFAULT_THRESHOLD => Some(
            Found::new(Code::NoMemoryReservation, "at most 100Mi of the Node's memory is not allocatable, so almost none is reserved for the system")
                .advise("set kubeReserved[memory]. To measure how much, audit must be able to read the kubelet"),
        ),
        _ => None,
    }
}
