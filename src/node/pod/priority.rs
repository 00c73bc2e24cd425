//! A kubelet under pressure rejects or evicts every Pod that is not critical. So a debug Pod is critical there,
//! but only if a Pod slot is free: otherwise the kubelet would preempt another Pod.

use super::manifest::Programs;
use super::{CRITICAL_CLASS, DebugPod, DebugPods};
use crate::kubelet::Quantity;
use crate::node::error::ExecError;
use crate::node::protocol::{Reply, Request};
use crate::record::node::NodeInfo;
use crate::record::workload::Pod;

/// How many more Pods the node can run. `None` if the Node reports no limit.
pub fn free_slots(node: &NodeInfo, pods: &[Pod]) -> Option<i64> {
    let limit: Quantity = node.allocatable.get("pods")?.parse().ok()?;
    Some(limit.units() - i64::try_from(pods.iter().filter(|pod| !pod.finished()).count()).ok()?)
}

impl DebugPods {
    pub(super) async fn open_with_priority(
        &self,
        node: &NodeInfo,
        request: &Request,
        programs: Programs<'_>,
    ) -> Result<(DebugPod, Reply), ExecError> {
        let ordinary = || self.open_with(node, request, programs);
        if self.shared.options.priority_class.as_deref() == Some(CRITICAL_CLASS) {
            return ordinary().await;
        }
        // Under memory pressure an ordinary Pod starts, and is evicted later. So do not wait for a rejection.
        let rejection = match node.pressures().next() {
            Some(_) => None,
            None => match ordinary().await {
                Err(rejection @ ExecError::Pressure(_)) => Some(rejection),
                opened => return opened,
            },
        };
        let pods = self.shared.cluster.pods(&node.name).await;
        let mut refusal = None;
        if pods.is_ok_and(|pods| free_slots(node, &pods) > Some(0)) {
            let critical = Self { is_critical: true, ..self.clone() };
            match critical.open_with(node, request, programs).await {
                Err(error @ (ExecError::Refused(_) | ExecError::QuotaFull(_))) => refusal = Some(error),
                opened => return opened,
            }
        }
        let opened = match rejection {
            Some(rejection) => Err(rejection),
            None => ordinary().await,
        };
        match (opened, refusal) {
            (Err(ExecError::Pressure(cause)), Some(refusal)) => Err(ExecError::Refused(format!(
                "the node is under pressure and keeps only critical Pods ({cause}). With {CRITICAL_CLASS}, \
                 {refusal}; use -n with a namespace that allows this priority class, such as kube-system"
            ))),
            (opened, _) => opened,
        }
    }
}
