//! Puts failed values in quarantine, and keeps them from other nodes.

use std::sync::{Arc, Mutex, PoisonError};

use futures::future::join_all;

use super::gates::Refused;
use super::survey::Early;
use super::values::recorded;
use super::{NodePlan, NodeReport, Operation};
use crate::cluster::client::{ApiError, Failure, Selection};
use crate::cluster::records::last_change;
use crate::kubelet::FieldPath;
use crate::record::change::{Change, Ending, FieldChange, Kind, Outcome, Quarantined, Scope, Summary};
use crate::record::node::{Configz, NodeInfo};

/// How many of a class are asked whether they already run a value.
const PEERS_ASKED: usize = 32;

/// Saves a fleet's plan from listing all nodes once for each.
#[derive(Default)]
pub struct Cache {
    refused: Mutex<Arc<tokio::sync::OnceCell<Refused>>>,
}

impl Cache {
    pub fn forget(&self) {
        *self.refused.lock().unwrap_or_else(PoisonError::into_inner) = Arc::default();
    }

    fn cell(&self) -> Arc<tokio::sync::OnceCell<Refused>> {
        self.refused.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Operation {
    /// A rollback is never held up by a quarantine: it goes to what this very node has run.
    pub(super) async fn refuse_known_failures(&self, plan: &mut NodePlan) -> Early<()> {
        if plan.kind != Kind::Apply || plan.fields.is_empty() {
            return Ok(());
        }
        let read = || async {
            let everywhere = Selection::default();
            let (quarantined, nodes) =
                tokio::try_join!(self.cluster.quarantine(), self.cluster.nodes(&everywhere))?;
            let changes = nodes.iter().filter_map(|node| last_change(node)?.ok());
            let is_unresolved = |other: &Summary| {
                other.kind == Kind::Apply
                    && !other.closed
                    && other.outcome != Some(Outcome::NotStarted)
                    && other.terms.operation != self.id
                    && other.author.namespace == self.cluster.namespace()
            };
            Ok::<_, crate::error::Error>(Refused {
                quarantined,
                unresolved: changes.filter(is_unresolved).collect(),
            })
        };
        let cell = self.refused.cell();
        let refused =
            cell.get_or_try_init(read).await.map_err(|error| NodeReport::error(&plan.info, error))?;
        let class = plan.class.as_ref().map(|class| class.name.as_str());
        plan.assessment.findings.extend(refused.findings(&plan.info, class, &plan.fields));
        Ok(())
    }

    /// Gives what it added.
    pub(super) async fn quarantine(
        &self,
        by: &Summary,
        change: &Change,
        ending: &Ending,
    ) -> Result<Vec<Quarantined>, ApiError> {
        let (values, reason) = match change.kind {
            Kind::Apply if ending.blames_values => (&change.fields, ending.reason.clone()),
            Kind::Rollback if ending.outcome != Outcome::NotStarted => {
                (&change.withdraws, format!("{} rolled it back", change.author.by))
            }
            _ => return Ok(Vec::new()),
        };
        if values.is_empty() {
            return Ok(Vec::new());
        }
        let wide = Scope::of(change.class.as_ref());
        let peers = self.active_on_peers(&by.node, &wide).await?;
        let entry = |FieldChange { path, to, .. }: &FieldChange| {
            let runs_it =
                |active: &Configz| path.parse().is_ok_and(|path: FieldPath| recorded(&path, active) == *to);
            let scope = if peers.iter().any(runs_it) { Scope::Node(by.node.clone()) } else { wide.clone() };
            Quarantined::new(path, to, scope, by, &reason)
        };
        let entries: Vec<_> = values.iter().map(entry).collect();
        self.cluster.add_to_quarantine(&change.author.namespace, &entries).await?;
        Ok(entries)
    }

    /// A peer in trial proves nothing yet. One that does not answer is left out, which only widens the quarantine.
    async fn active_on_peers(&self, node: &str, scope: &Scope) -> Result<Vec<Configz>, ApiError> {
        let nodes = self
            .cluster
            .nodes(&Selection::default())
            .await
            .map_err(|error| ApiError::new(Failure::Other, error))?;
        let is_peer = |peer: &&NodeInfo| {
            let in_doubt = last_change(peer).and_then(Result::ok).is_some_and(|last| last.is_in_doubt());
            peer.name != node && peer.ready() && !in_doubt && scope.covers(peer, None)
        };
        let asked =
            nodes.iter().filter(is_peer).take(PEERS_ASKED).map(|peer| self.cluster.configz(&peer.name));
        Ok(join_all(asked).await.into_iter().flatten().collect())
    }
}
