//! The Pods on a node: reading them, and making room for a restart.
