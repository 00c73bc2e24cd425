//! What was seen of a node.
