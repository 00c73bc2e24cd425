//! What the forecast needs to know of the Pods and the usage on a node.
