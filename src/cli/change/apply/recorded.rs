//! `apply --dry-run --snapshot`: the plan, with no cluster.

use std::path::Path;

use super::goal;
use crate::cli::change::session::heading;
use crate::cli::inspect::{NodeArgs, recorded};
use crate::cli::ui;
use crate::error::Result;
use crate::operation::rollout::{Account, Outline, Pace, RecordedPlanner};
use crate::operation::{Draining, NodeReport, Options, Write, exit_code};
use crate::record::change::Outcome;
use crate::record::workload::Workloads;
use crate::reference::folder::References;
use crate::report::document::Format;
use crate::report::operation::{OperationReport, closing_table, outline as outline_text};

const NOT_CHECKED: &str = "A snapshot has no history and no Services: restore points, quarantine, the preflight \
    and the waves are settled only against the cluster.";

pub struct Request<'a> {
    pub references: &'a References,
    pub nodes: &'a NodeArgs,
    pub options: Options,
    pub drain: Option<Draining>,
    pub pace: Pace,
    pub write: Write,
    pub output: Option<Format>,
}

pub fn plan(path: &Path, request: &Request<'_>) -> Result<u8> {
    let Request { references, options, .. } = request;
    let snapshot = recorded::open(path, request.nodes, &references.settings)?;
    let mut planner = RecordedPlanner::new(&options.allowed, request.drain.as_ref());
    for mut node in snapshot.nodes {
        match goal(references, &node.info, request.write)? {
            Ok(goal) => {
                let workloads = node
                    .workloads
                    .take()
                    .unwrap_or_else(|| Workloads::unknown("the snapshot has no workloads"));
                planner.add(node.into_state(), &workloads, &goal);
            }
            Err(skipped) => planner.skip(*skipped),
        }
    }
    let outline = planner.finish(request.pace);

    let heading = heading(&snapshot.context, Some(&references.origin));
    let text = request.output.is_none().then(|| outline_text(&outline, options));
    let Outline { plans, settled: mut reports, waves } = outline;
    reports.extend(
        plans
            .iter()
            .map(|plan| NodeReport::of_plan(plan, Outcome::Planned, "a dry run; nothing was changed")),
    );
    reports.sort_by(|a, b| a.node.name.cmp(&b.node.name));
    let account = Account { reports, waves, joined: Vec::new() };
    if let Some(text) = text {
        let table = closing_table(&account.reports);
        ui::result(&format!("{heading}, snapshot of {:.0}\n\n{text}{table}", snapshot.taken_at));
    }
    if let Some(format) = request.output {
        let report = OperationReport::new(None, &snapshot.context, Some(&references.origin), &account);
        ui::result(&format.document("OperationReport", &report)?);
    }
    ui::note(NOT_CHECKED);
    Ok(exit_code(&account.reports))
}
