//! The kubelet's model: how it reads, defaults and judges its configuration. No I/O.
