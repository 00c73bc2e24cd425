//! A node's four states, compared. No I/O.
