//! Opens the report of a dry run as the plan of this run.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::path::Path;

use serde::Deserialize;

use super::arguments::NodeArgs;
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::plan::{Intent, NodeReport, Review, Reviewed};
use crate::record::change::Outcome;
use crate::record::node::NodeInfo;
use crate::reference::folder::{Origin, Settings};
use crate::rollout::Fleet;
use crate::suggest::Next;

#[derive(Deserialize)]
pub struct PlanFile {
    context: String,
    pub references: Option<Origin>,
    pub intent: Intent,
    nodes: Vec<Node>,
}

#[derive(Deserialize)]
struct Node {
    name: String,
    outcome: Outcome,
    reason: String,
    plan: Option<Reviewed>,
}

impl PlanFile {
    pub fn open(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            intent: Option<Versioned>,
        }
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let unusable = |cause: &dyn Display| {
            Error::new(format!("{} is no plan that can be carried out: {cause}", path.display()))
                .hint("a plan is what apply prints with --dry-run=server -o json")
        };
        let json = std::fs::read(path).map_err(|cause| unusable(&cause))?;
        match serde_json::from_slice::<Head>(&json).map_err(|cause| unusable(&cause))?.intent {
            None => Err(unusable(&"it is not from a dry run of apply against a cluster")),
            Some(Versioned { format }) if format > Intent::FORMAT => Err(Error::new(format!(
                "{} is in format {format}, which a newer kubeletcfg wrote",
                path.display()
            ))
            .hint(format!("upgrade the plugin: {}", Next::Upgrade))),
            Some(_) => serde_json::from_slice(&json).map_err(|cause| unusable(&cause)),
        }
    }

    /// The plan's namespace and class label, where `settings` have none.
    pub fn complete(&self, mut settings: Settings) -> Settings {
        let label = self.intent.goals.iter().find_map(|goal| goal.class.as_ref()?.label.clone());
        settings.namespace = settings.namespace.or(Some(self.intent.namespace.clone()));
        settings.class_label = settings.class_label.or(label);
        settings
    }

    /// Its nodes, or those of them that are chosen, and what was agreed to for each.
    pub async fn fleet(
        &self,
        cluster: &Cluster,
        choice: &NodeArgs,
        settings: &Settings,
    ) -> Result<(Fleet, Review)> {
        if !self.intent.is_for(&cluster.identity().server, cluster.uid().await.as_deref()) {
            let (planned, server, now) = (&self.context, &self.intent.server, cluster.context());
            return Err(Error::new(format!(
                "the plan is for the cluster of {planned} at {server}, and {now} is another"
            ))
            .hint("choose that cluster with --context, or make a plan for this one"));
        }
        if let Some(name) = choice.names.iter().find(|name| self.nodes.iter().all(|node| node.name != **name))
        {
            return Err(Error::new(format!("the plan says nothing of {name}"))
                .hint("leave it out, or make a new plan"));
        }
        let damaged = || Error::new("the plan is damaged").hint("make a new one");
        let mut goals = HashMap::new();
        for shared in &self.intent.goals {
            let goal = shared.goal().ok_or_else(damaged)?;
            goals.extend(shared.nodes.iter().map(|name| (name, (goal.clone(), shared))));
        }
        let present =
            choice.select(cluster, settings).await?.into_iter().map(|node| (node.name.clone(), node));
        let mut present: HashMap<_, _> = present.collect();
        let (mut fleet, mut review) = (Fleet { goals: Vec::new(), skipped: Vec::new() }, BTreeMap::new());
        for Node { name, outcome, reason, plan } in &self.nodes {
            let Some(node) = present.remove(name) else {
                let gone = NodeInfo { name: name.clone(), ..NodeInfo::default() };
                let report = NodeReport::new(&gone, Outcome::Refused, "it is no longer in the cluster");
                fleet.skipped.extend((!choice.is_chosen()).then_some(report));
                continue;
            };
            if !matches!(outcome, Outcome::Planned | Outcome::Unchanged) {
                let outcome = if *outcome == Outcome::NotStarted { *outcome } else { Outcome::Refused };
                fleet.skipped.push(NodeReport::new(
                    &node,
                    outcome,
                    format!("the plan leaves it alone: {reason}"),
                ));
                continue;
            }
            let (goal, shared) = goals.remove(name).ok_or_else(damaged)?;
            let reviewed = plan.clone().unwrap_or_default();
            match shared.gap(&reviewed) {
                Some(reason) => fleet.skipped.push(NodeReport::new(&node, Outcome::Refused, reason)),
                None => fleet.goals.push((node, goal)),
            }
            review.insert(name.clone(), reviewed);
        }
        if fleet.goals.is_empty() && fleet.skipped.is_empty() {
            return Err(Error::new("none of the chosen nodes is in the plan")
                .hint("leave out the choice to carry out all of it"));
        }
        Ok((fleet, review.into()))
    }
}
