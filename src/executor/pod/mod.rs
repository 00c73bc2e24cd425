//! The debug Pod, the exec protocol, and reading a node through them.
