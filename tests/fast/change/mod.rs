//! Commands that change nodes, as far as they go without one.
