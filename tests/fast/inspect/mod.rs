//! Commands that read a cluster or a snapshot.
