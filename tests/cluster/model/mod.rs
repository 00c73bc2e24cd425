//! The model of the kubelet, and the preflight, against real kubelets.

mod differential;
mod kubelet;
mod preflight;
mod random;
