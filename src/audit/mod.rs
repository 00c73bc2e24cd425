//! Judges what the kubelets run with, and works out what to set. Only `read.rs` does I/O.

mod class_rules;
mod fleet;
mod found;
mod full_node;
mod host;
mod intake;
mod memory;
mod next_start;
mod node;
mod outliers;
mod planner;
mod read;
mod room;
mod rules;
mod values;

use std::time::Duration;

use crate::record::reading::Reading;
use crate::reference::directory::Settings;
pub use fleet::Fleet;
pub use found::Finding;
pub use intake::Intake;
pub use memory::Memory;
pub use node::Node;
pub use planner::Audited;
use planner::Planner;
pub use read::Reader;
pub use values::{Changes, cpu_reserved};

/// `window` is how long the nodes were measured. The result is in the order of the fleet's nodes.
pub fn audit(
    fleet: &Fleet,
    settings: &Settings,
    server_version: &Reading<String>,
    window: Duration,
) -> Vec<Audited> {
    let mut planner = Planner::new(fleet, settings);
    let unused_label = fleet.unused_label().map(|label| {
        format!("each class by itself: none of these nodes has the class label {label}, so they are judged as one class. Check --class-label or classLabel")
    });
    // Each step plans on top of the fixes before it, so that no fix causes a finding that is left over.
    for (index, node) in fleet.nodes.iter().enumerate() {
        for rule in rules::RULES {
            planner.run(index, rule);
        }
        rules::of_node_object(node, server_version).into_iter().for_each(|found| planner.add(index, found));
        planner.audited[index].not_checked = rules::not_checked(node, server_version);
        planner.audited[index].not_checked.extend(unused_label.clone());
        next_start::judge(&mut planner, index);
    }
    for class in fleet.peers(false) {
        class_rules::pid_limits(&mut planner, &class);
        class_rules::cgroup_versions(&mut planner, &class);
    }
    for alike in fleet.peers(true) {
        memory::size(&mut planner, &alike, window);
        memory::keep_soft_threshold(&mut planner, &alike);
    }
    outliers::find(&mut planner);
    (0..fleet.nodes.len()).for_each(|index| next_start::warn_of_other_edits(&mut planner, index));
    planner.audited
}

#[cfg(test)]
mod tests;
