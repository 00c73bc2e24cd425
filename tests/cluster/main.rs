//! The plugin against real kubelets, through the real `kubectl`. Needs root and the lab.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod change;
mod chaos;
mod fixes;
mod guides;
mod harness;
mod inspect;
mod model;
mod rollout;
mod sweep;
