//! The transaction that changes a node, and the rollout that runs many.

mod machine;
