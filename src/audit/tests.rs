//! What a snapshot cannot show. `tests/fast/audit` has the other cases.

use std::ops::Range;
use std::time::Duration;

use serde_json::{Value, json};

use super::host::{Sensitivity, exposed};
use super::{Fleet, Intake, audit};
use crate::finding::Code;
use crate::kubelet::FieldPath;
use crate::node::FileMode;
use crate::record::node::NodeInfo;
use crate::record::reading::Reading;
use crate::record::workload::{SystemUse, Usage};
use crate::reference::directory::Settings;

/// The new `kubeReserved` of the first node. Each reserves 8Gi, and uses these mebibytes.
fn lowered(used: &[Option<i64>], hours: u64) -> Option<Value> {
    lowered_despite(used, hours, 0..0)
}

/// The samples of these minutes fail.
fn lowered_despite(used: &[Option<i64>], hours: u64, failing: Range<u64>) -> Option<Value> {
    let node = |(number, used): (usize, &Option<i64>)| {
        let capacity = [("memory".to_owned(), "64Gi".to_owned())].into();
        let info = NodeInfo {
            name: number.to_string(),
            kubelet_version: "v1.34.3".into(),
            capacity,
            ..NodeInfo::default()
        };
        let mut node =
            Intake::default().node(info, Reading::Seen(json!({"kubeReserved": {"memory": "8Gi"}}).into()));
        for minute in 0..=hours * 60 {
            let time = jiff::Timestamp::from_second(minute as i64 * 60).ok();
            let system =
                SystemUse { time, rss_bytes: used.map(|it| it << 20), pods: 110, ..SystemUse::default() };
            node.add_sample(if failing.contains(&minute) {
                Err("timeout".into())
            } else {
                Ok((Usage::new(), system))
            });
        }
        node
    };
    let settings = Settings::default();
    let fleet = Fleet::new(used.iter().enumerate().map(node).collect(), &settings);
    let audited =
        audit(&fleet, &settings, &Reading::Seen("v1.34.3".into()), Duration::from_secs(hours * 3600));
    audited[0].changes.get(&FieldPath::new("kubeReserved")).cloned()
}

#[test]
fn only_a_long_sample_of_every_node_lowers_a_reservation() {
    assert_eq!(lowered(&[Some(500), Some(1000)], 24), Some(json!({"memory": "1152Mi"})));
    assert_eq!(lowered(&[Some(500), Some(1000)], 23), None);
    assert_eq!(lowered(&[Some(500), Some(5000)], 24), None);
    assert_eq!(lowered(&[Some(500), None], 24), None);
}

#[test]
fn failed_samples_do_not_count_towards_a_long_window() {
    assert!(lowered_despite(&[Some(500)], 24, 100..102).is_some());
    assert_eq!(lowered_despite(&[Some(500)], 24, 1..1441), None);
    assert_eq!(lowered_despite(&[Some(500)], 24, 600..660), None);
}

#[test]
fn a_mode_is_judged_by_what_the_file_holds() {
    for (sensitivity, permissions, owner, code) in [
        (Sensitivity::Public, 0o644, 0, None),
        (Sensitivity::Public, 0o664, 0, Some(Code::FileExposed)),
        (Sensitivity::Configuration, 0o600, 0, None),
        (Sensitivity::Configuration, 0o644, 0, None),
        (Sensitivity::Configuration, 0o600, 1000, Some(Code::FileExposed)),
        (Sensitivity::Secret, 0o644, 0, Some(Code::FileExposed)),
    ] {
        assert_eq!(exposed("/file", sensitivity, FileMode { permissions, owner }).map(|it| it.code), code);
    }
}
