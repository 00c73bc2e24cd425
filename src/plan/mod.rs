//! Decides what to do on a node, including after an interrupted operation. Nothing here does I/O.
//!
//! [`plan`] and [`unfinished`] decide from [`Facts`]. If a fact is missing, they request it and run again.

mod assessment;
mod cloned_node;
mod compact;
mod decide;
mod ending;
mod facts;
mod forecast;
mod from_snapshot;
mod gates;
mod goal;
mod installers;
mod intent;
mod no_room;
mod node_plan;
mod node_report;
mod notes;
mod reach;
mod restore_point;
mod resume;
mod reviewed;
mod rollback;
#[cfg(test)]
mod tests;
mod transition;
mod values;

pub use assessment::Assessment;
pub use cloned_node::{change_to_look_up, history_by_record};
pub use compact::Compactor;
pub use decide::{Decision, NoPlan, plan};
pub use ending::{
    blamed, closing, hint_for_unready_pods, needs_runbook, owes_quarantine, quarantine_entries,
};
pub use facts::{Facts, Failures, Need, Policy, Preflights, Reach};
pub use forecast::{Forecast, readable};
pub use from_snapshot::Drafts;
pub use gates::{Gate, Objection, certain_gate, denied, managed_elsewhere, possible_gates, why_unsupported};
pub use goal::{Goal, RollbackTarget, class_of};
pub use intent::Intent;
pub use no_room::no_room;
pub use node_plan::{NodePlan, StageablePlan};
pub use node_report::{NoChange, NodeReport, exit_code};
pub use notes::{KEEPS_READINESS, Note};
pub use reach::{approach, may_be_temporary, out_of_reach, unreadable_journal};
pub use restore_point::RestorePoint;
pub use resume::{Unfinished, current_state, rechecked_ending, unfinished};
pub use reviewed::{PlannedChange, Review, Reviewed};
pub use values::{describe_mismatch, field_change, shown};
