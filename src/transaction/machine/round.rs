//! All that one round saw.

use std::time::Duration;

use jiff::Timestamp;

use crate::record::change::{Check, HostView};
use crate::record::node::NodeInfo;
use crate::record::reading::Reading;
use crate::record::workload::{Phase, Pod, Warning};

/// The cluster is read first and the host last, so a process that the host says is older than the
/// round is the one that answered `/configz`.
#[derive(Clone, Debug)]
pub struct Round {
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
pub enum PodSign {
    /// By its UID.
    Fine(String),
    Failed(Warning),
    /// It has gone, and its Events could not be read.
    Unexplained(Warning),
}

impl PodSign {
    pub fn of(pod: &Pod) -> Self {
        match pod.phase {
            Phase::Failed => Self::Failed(Warning {
                reason: pod.reason.clone(),
                message: pod.message.clone(),
                ..pod.into()
            }),
            _ => Self::Fine(pod.uid.clone()),
        }
    }

    /// A DaemonSet deletes a rejected Pod at once, so for a Pod that has gone its Events tell why.
    pub fn of_departed(pod: &Pod, warnings: Reading<Vec<Warning>>) -> Self {
        match warnings {
            Reading::Seen(all) => {
                all.into_iter().find(Warning::is_rejection).map_or_else(|| Self::of(pod), Self::Failed)
            }
            // It was last seen on its way out, or at its end.
            Reading::Unknown(_) if pod.deleted.is_some() || pod.finished() => Self::of(pod),
            Reading::Unknown(message) => Self::Unexplained(Warning { message, ..pod.into() }),
        }
    }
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
