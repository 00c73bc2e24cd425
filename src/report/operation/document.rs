//! An operation's report as JSON or YAML.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Runbook;
use crate::drift;
use crate::finding::Code;
use crate::plan::{
    Assessment, Forecast, Gate, Intent, NodePlan, NodeReport, Objection, PlannedChange, RestorePoint,
};
use crate::record::change::{Check, Checks, FileHash, Outcome, Quarantined};
use crate::record::node::Content;
use crate::reference::directory::Origin;
use crate::report::hazards::{self, HazardEntry};
use crate::report::images::Images;
use crate::report::invocation::Invocation;
use crate::rollout::{RunResult, Wave};

#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OperationReport<'a> {
    /// `None` for a plan from a snapshot.
    id: Option<&'a str>,
    context: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    references: Option<&'a Origin>,
    #[serde(flatten)]
    images: &'a Images,
    nodes: Vec<Node<'a>>,
    waves: &'a [Wave],
    joined: &'a [String],
    /// The data that `--plan` needs. Only a dry run of `apply` against a cluster has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub intent: Option<&'a Intent>,
}

#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Node<'a> {
    name: &'a str,
    outcome: Outcome,
    reason: &'a str,
    gates: Vec<Gate>,
    record_error: Option<&'a str>,
    apply: Direction<'a>,
    rollback: Direction<'a>,
    /// The operation that changed the node. After a `resume`, it is older than the report's own operation.
    operation: Option<&'a str>,
    revision: Option<u32>,
    lost_pods: &'a [String],
    quarantined: Vec<Quarantine<'a>>,
    notes: &'a [String],
    /// What to do next.
    hints: Vec<String>,
    kubelet_log: &'a [String],
    plan: Option<Plan<'a>>,
    runbook: Option<String>,
}

#[derive(Serialize, schemars::JsonSchema)]
struct Direction<'a> {
    checks: Vec<&'a Check>,
}

#[derive(Serialize, schemars::JsonSchema)]
struct Quarantine<'a> {
    path: &'a str,
    value: &'a serde_json::Value,
    scope: &'a crate::record::change::NodeSet,
}

#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Plan<'a> {
    class: Option<&'a str>,
    /// The file that the two hashes describe: the kubelet's main file, or the file that is changed instead.
    path: &'a str,
    actual_sha256: FileHash,
    desired_sha256: FileHash,
    writes: bool,
    #[serde(flatten)]
    effect: PlannedChange,
    restore_point: Option<Restore>,
    /// Why a restart has no restore point.
    no_way_back: Option<&'a str>,
    /// The operation that a rollback reverts.
    undoes: Option<&'a str>,
    /// The values that a rollback will quarantine.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    quarantines: Vec<Withdrawn<'a>>,
    preflight: Option<String>,
    forecast: Option<&'a Forecast>,
    /// The checkpoints that are deleted before the trial, and again before a restore.
    checkpoints: &'a BTreeSet<String>,
    /// The objections of the safety gates, including those that `--allow` overrides.
    findings: Vec<GateEntry<'a>>,
    /// The hazards that the node would have, but that do not block the change.
    hazards: Vec<HazardEntry<'a>>,
    unjudged_hazards: &'a [String],
    notes: Vec<String>,
    /// The same notes, each with its code.
    advice: Vec<NoteEntry<'a>>,
}

#[derive(Serialize, schemars::JsonSchema)]
struct Withdrawn<'a> {
    path: &'a str,
    value: &'a serde_json::Value,
}

#[derive(Serialize, schemars::JsonSchema)]
struct GateEntry<'a> {
    gate: Gate,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<Code>,
    detail: &'a str,
    /// What to do instead, one step per item.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    procedure: Vec<String>,
    /// Whether `--allow` can override it.
    liftable: bool,
}

#[derive(Serialize, schemars::JsonSchema)]
struct NoteEntry<'a> {
    code: Code,
    message: &'a str,
}

#[derive(Serialize, schemars::JsonSchema)]
struct Restore {
    sha256: FileHash,
    verified: bool,
    revision: Option<u32>,
}

impl<'a> OperationReport<'a> {
    pub fn new(
        id: Option<&'a str>,
        context: &'a str,
        references: Option<&'a Origin>,
        images: &'a Images,
        account: &'a RunResult,
        invocation: &Invocation,
    ) -> Self {
        Self {
            id,
            context,
            references,
            images,
            nodes: account.reports.iter().map(|report| Node::of(report, invocation)).collect(),
            waves: &account.waves,
            joined: &account.joined,
            intent: None,
        }
    }
}

impl<'a> Node<'a> {
    fn of(report: &'a NodeReport, invocation: &Invocation) -> Self {
        let ending = &report.ending;
        let direction =
            |checks: &'a Option<Checks>| Direction { checks: checks.iter().flat_map(Checks::iter).collect() };
        let gates: BTreeSet<_> = report.objections.iter().map(|finding| finding.gate).collect();
        let quarantine =
            |Quarantined { path, value, scope, .. }: &'a Quarantined| Quarantine { path, value, scope };
        Self {
            name: &report.node.name,
            outcome: ending.outcome,
            reason: &ending.reason,
            gates: gates.into_iter().collect(),
            record_error: report.record_error.as_deref(),
            apply: direction(&ending.apply),
            rollback: direction(&ending.rollback),
            operation: report.change.as_ref().map(|change| change.terms.operation.as_str()),
            revision: report.change.as_ref().map(|change| change.revision),
            lost_pods: &ending.lost_pods,
            quarantined: report.quarantined.iter().map(quarantine).collect(),
            notes: &ending.notes,
            hints: report.hints.iter().map(|hint| invocation.plain(hint)).collect(),
            kubelet_log: &ending.kubelet_log,
            plan: report.plan.as_deref().map(|plan| Plan::of(plan, invocation)),
            runbook: Runbook::after(report, invocation).map(|runbook| runbook.to_string()),
        }
    }
}

impl<'a> Plan<'a> {
    fn of(plan: &'a NodePlan, invocation: &Invocation) -> Self {
        let Assessment { forecast, checkpoints, objections, hazards, unjudged_hazards, notes } =
            &plan.assessment;
        let gate_entry = |it: &'a Objection| GateEntry {
            gate: it.gate,
            code: it.code,
            detail: &it.detail,
            procedure: it.procedure.iter().map(|step| invocation.plain(step)).collect(),
            liftable: it.liftable,
        };
        let restore = |point: &RestorePoint| {
            let revision = point.verified_revision();
            Some(Restore {
                sha256: (&point.files()?.first()?.1).into(),
                verified: revision.is_some(),
                revision,
            })
        };
        let (path, desired) =
            plan.target.files.first().map_or(("", &Content::Absent), |(path, it)| (path, it));
        Self {
            class: plan.class.as_ref().map(|class| class.name.as_str()),
            path,
            actual_sha256: drift::found(&plan.host, path).into(),
            desired_sha256: desired.into(),
            writes: plan.writes,
            effect: plan.effect(),
            restore_point: plan.restore_point.as_ref().and_then(restore),
            no_way_back: if let Some(RestorePoint::None { reason }) = &plan.restore_point {
                Some(reason)
            } else {
                None
            },
            undoes: plan.route.as_ref().and_then(|route| route.undoes.as_deref()),
            quarantines: plan
                .withdraws
                .iter()
                .map(|it| Withdrawn { path: &it.path, value: &it.to })
                .collect(),
            preflight: plan.preflight().map(|it| it.verdict()),
            forecast: forecast.as_ref(),
            checkpoints,
            findings: objections.iter().map(gate_entry).collect(),
            hazards: hazards::entries(hazards, &[], invocation),
            unjudged_hazards,
            notes: notes.iter().map(|note| invocation.plain(&note.text)).collect(),
            advice: notes
                .iter()
                .map(|note| NoteEntry { code: note.code, message: &note.text.words })
                .collect(),
        }
    }
}
