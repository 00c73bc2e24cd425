//! Image garbage collection against the disk thresholds, and what fills the disks.

use crate::audit::found::Found;
use crate::audit::node::{Config, Node};
use crate::audit::values::Values;
use crate::finding::Code;
use crate::kubelet::{Duration, Quantity, Threshold, readable_bytes};
use crate::record::workload::Level;

/// Collection runs every 5 minutes and eviction every 10 seconds, so collection needs a head start.
const HEAD_START: i64 = 5;
const HIGH: &str = "imageGCHighThresholdPercent";
const LOW: &str = "imageGCLowThresholdPercent";
const LONGEST_AGE: Duration = Duration::seconds(30 * 24 * 60 * 60);
const MANY_INODES: i64 = 70;

fn percent(part: i64, whole: i64) -> i64 {
    (part as f64 * 100.0 / whole as f64).round() as i64
}

fn used_percent(level: Level) -> i64 {
    percent(level.capacity.saturating_sub(level.available), level.capacity)
}

/// The summary names no device. Disks that were not measured count as one, which gives the safer advice.
fn has_image_disk(node: &Node) -> bool {
    let size = |signals: [&str; 2]| signals.map(|signal| node.level(signal).map(|level| level.capacity));
    let [own, images] =
        [["nodefs.available", "nodefs.inodesFree"], ["imagefs.available", "imagefs.inodesFree"]].map(size);
    own[0].is_some() && images[0].is_some() && own != images
}

/// The percentage of free space below which the image disk is under pressure.
fn pressure_percent(node: &Node, values: Values<'_>) -> Option<i64> {
    let signals =
        ["imagefs.available", "nodefs.available"].into_iter().take(if has_image_disk(node) { 1 } else { 2 });
    let as_percent = |(field, signal)| match values.threshold(field, signal)? {
        Threshold::Percent(percent) => Some(percent.ceil() as i64),
        amount => node.level(signal).map(|level| percent(amount.of(level.capacity), level.capacity)),
    };
    signals
        .flat_map(|signal| [("evictionHard", signal), ("evictionSoft", signal)])
        .filter_map(as_percent)
        .max()
}

pub fn image_collection(node: &Node, _: &Config, values: Values<'_>) -> Vec<Found> {
    let Some((high, low)) = values.get(HIGH).as_i64().zip(values.get(LOW).as_i64()) else {
        return Vec::new();
    };
    let age =
        values.get("imageMaximumGCAge").as_str().and_then(|text| text.parse().ok()).unwrap_or(Duration::ZERO);
    let pressure = pressure_percent(node, values).map(|free| 100 - free.clamp(0, 100));
    let start = pressure.map_or(85, |pressure| (pressure - HEAD_START).min(85));
    let earlier = |found: Found| match start {
        ..=10 => found.advise("lower the disk's eviction threshold"),
        _ => found.set(HIGH, start).set(LOW, low.min(start - 5)),
    };
    let mut found = Vec::new();
    match pressure {
        _ if high >= 100 && age == Duration::ZERO => {
            found.push(earlier(Found::new(
                Code::ImageGcOff,
                "image garbage collection is off, so only disk pressure removes images",
            )));
        }
        Some(pressure) if high < 100 && high > pressure - HEAD_START => {
            let message = format!(
                "image garbage collection starts when the disk is {high}% full, and evictions at {pressure}%, so Pods can be evicted first"
            );
            found.push(earlier(Found::new(Code::ImageGcLate, message)));
        }
        _ => {}
    }
    if age > LONGEST_AGE {
        let message = "imageMaximumGCAge is over 30 days, and each restart of the kubelet sets the age of all images to zero";
        found.push(Found::new(Code::ImageAgeTooLong, message).set("imageMaximumGCAge", "168h"));
    }
    found
}

pub fn space_and_inodes(node: &Node, _: &Config, values: Values<'_>) -> Vec<Found> {
    let Some(measured) = node.measured.seen() else { return Vec::new() };
    let name = &node.info.name;
    let mut found = Vec::new();
    if let (Some(disk), Some(images), Some(low)) =
        (node.level("imagefs.available"), measured.peak.image_bytes, values.get(LOW).as_i64())
    {
        let others = used_percent(Level { available: disk.available.saturating_add(images), ..disk });
        if others > low && values.get(HIGH) != 100 {
            let message = format!(
                "other data than images likely fills more of the disk than the {low}% that image garbage collection aims for"
            );
            let finding =
                Found::new(Code::ImageGcCannotFree, message).advise("remove that data, or use a larger disk");
            found.push(finding.example(others, format!("On {name} it is {others}%.")));
        }
    }
    for disk in ["nodefs", "imagefs"].into_iter().take(if has_image_disk(node) { 2 } else { 1 }) {
        let [inodes, space] =
            ["inodesFree", "available"].map(|it| node.level(&format!("{disk}.{it}")).map(used_percent));
        if let Some((inodes, space)) =
            inodes.zip(space).filter(|(inodes, space)| *inodes >= MANY_INODES && inodes > space)
        {
            found.push(
                Found::new(Code::InodesFillFirst, format!("inodes on {disk} run out before space does, and image garbage collection ignores them"))
                    .example(inodes, format!("{name} uses {inodes}% of its inodes and {space}% of its space."))
                    .advise("find what creates many small files, or create the filesystem with more inodes"),
            );
        }
    }
    found.extend(logs(node, measured.peak.containers, values));
    found
}

fn logs(node: &Node, containers: i64, values: Values<'_>) -> Option<Found> {
    let size = values.get("containerLogMaxSize").as_str()?.parse::<Quantity>().ok()?.units();
    let each = size.saturating_mul(values.get("containerLogMaxFiles").as_i64()?);
    let disk = node.level("nodefs.available")?;
    let threshold = values.threshold("evictionHard", "nodefs.available").map_or(0, |it| it.of(disk.capacity));
    let room = disk.available.saturating_sub(threshold);
    let logs = each.saturating_mul(containers);
    (room > 0 && logs > room).then(|| {
        let example = format!(
            "{} runs {containers} containers, and has room for {}.",
            node.info.name,
            readable_bytes(room)
        );
        Found::new(
            Code::LogsCanFillDisk,
            format!(
                "each container can keep {} of logs, which can cause disk pressure",
                readable_bytes(each)
            ),
        )
        .example(logs - room, example)
        .advise("lower containerLogMaxSize or containerLogMaxFiles, or use a larger disk")
    })
}
