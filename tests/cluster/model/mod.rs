//! The model of the kubelet, and the preflight, against real kubelets.

mod adopt;
mod differential;
mod kubelet;
mod preflight;
mod random;
