//! All that one round saw.

use std::time::Duration;

use jiff::Timestamp;

use crate::record::change::{Check, HostView};
use crate::record::node::NodeInfo;
use crate::record::reading::Reading;

/// The cluster is read first and the host last, so a process that the host says is older than the
/// round is the one that answered `/configz`.
#[derive(Clone, Debug)]
pub struct Sighting {
    /// On the driver's clock, which starts with the machine.
    pub began: Duration,
    pub ended: Duration,
    pub node: Reading<NodeInfo>,
    pub lease: Reading<LeaseSign>,
    pub active: Reading<Active>,
    pub pods: Reading<Vec<PodSign>>,
    pub host: Result<HostView, Silence>,
    /// Set once `--verify-command` has ended.
    pub custom: Option<Check>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LeaseSign {
    /// On the node's clock.
    pub renewed: Timestamp,
    pub lasts: Duration,
}

/// How `/configz` differs from what each file should give. Empty means that it does not.
#[derive(Clone, Debug)]
pub struct Active {
    pub candidate: Reading<Vec<String>>,
    pub restore_point: Reading<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodSign {
    pub uid: String,
    /// `NAMESPACE/NAME`.
    pub name: String,
    pub failure: Option<PodFailure>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodFailure {
    pub reason: String,
    pub message: String,
}

/// Why an exec brought no whole reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Silence {
    ApiServer(String),
    Access(String),
    PodGone(String),
    /// The API server could not connect to the kubelet's port.
    KubeletRefused(String),
    /// Anything else between the API server and our script.
    Other(String),
}
