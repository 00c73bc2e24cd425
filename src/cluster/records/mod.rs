//! What operations leave in the cluster.
