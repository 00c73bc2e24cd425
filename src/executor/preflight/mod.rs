//! Asks a node's own kubelet about a candidate.
