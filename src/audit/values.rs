//! A node's running values, with the fixes that are planned so far.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::kubelet::{CpuSet, FieldPath, Quantity, Threshold};

pub const RESERVATIONS: [&str; 2] = ["kubeReserved", "systemReserved"];

/// New values by whole field, so that a map keeps the entries that no fix names.
pub type Changes = BTreeMap<FieldPath, Value>;

#[derive(Clone, Copy)]
pub struct Values<'a> {
    running: &'a Value,
    changes: Option<&'a Changes>,
}

impl<'a> Values<'a> {
    pub fn running(running: &'a Value) -> Self {
        Self { running, changes: None }
    }

    pub fn planned(running: &'a Value, changes: &'a Changes) -> Self {
        Self { running, changes: Some(changes) }
    }

    pub fn get(self, field: &'static str) -> &'a Value {
        self.whole(&FieldPath::new(field))
    }

    pub fn whole(self, path: &FieldPath) -> &'a Value {
        self.changes
            .and_then(|changes| changes.get(path))
            .or_else(|| path.get(self.running))
            .unwrap_or(&Value::Null)
    }

    pub fn lists(self, field: &'static str, item: &str) -> bool {
        self.get(field).as_array().is_some_and(|items| items.iter().any(|it| it == item))
    }

    pub fn quantity(self, field: &'static str, key: &str) -> Quantity {
        self.get(field)[key].as_str().and_then(|text| text.parse().ok()).unwrap_or(Quantity::ZERO)
    }

    pub fn reserved_memory(self) -> i64 {
        RESERVATIONS.iter().map(|field| self.quantity(field, "memory")).sum::<Quantity>().units()
    }

    /// `None` if the signal has no threshold that could be crossed.
    pub fn threshold(self, field: &'static str, signal: &str) -> Option<Threshold> {
        self.get(field)[signal].as_str()?.parse().ok().filter(|it: &Threshold| !it.never_fires())
    }

    pub fn hard_memory_threshold(self, capacity: i64) -> i64 {
        self.threshold("evictionHard", "memory.available").map_or(0, |it| it.of(capacity))
    }

    /// These changes with the settings added.
    pub fn with(self, settings: &[(FieldPath, Value)]) -> Changes {
        let mut changes = self.changes.cloned().unwrap_or_default();
        for (path, value) in settings {
            let whole = path.whole();
            let value = match path.key() {
                None => value.clone(),
                Some(key) => {
                    let map = Values::planned(self.running, &changes).whole(&whole).as_object();
                    let mut map: Map<_, _> = map.cloned().unwrap_or_default();
                    match value {
                        Value::Null => map.shift_remove(key),
                        value => map.insert(key.to_owned(), value.clone()),
                    };
                    map.into()
                }
            };
            changes.insert(whole, value);
        }
        changes
    }

    /// The whole configuration, in the shape of `/configz`.
    pub fn to_configz(self) -> Value {
        let mut configz = self.running.clone();
        for (path, value) in self.changes.into_iter().flatten() {
            let place = path.segments().fold(&mut configz, |parent, key| {
                if !parent.is_object() {
                    *parent = Map::new().into();
                }
                &mut parent[key]
            });
            *place = value.clone();
        }
        configz
    }
}

/// In millicores.
pub fn cpu_reserved(running: &Value) -> i64 {
    let values = Values::running(running);
    let cpus = values.get("reservedSystemCPUs").as_str().and_then(|text| text.parse::<CpuSet>().ok());
    match cpus.and_then(|cpus| i64::try_from(cpus.count()).ok()) {
        Some(count @ 1..) => count.saturating_mul(1000),
        _ => RESERVATIONS.iter().map(|field| values.quantity(field, "cpu")).sum::<Quantity>().millis(),
    }
}
