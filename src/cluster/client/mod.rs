//! The connection, and reading nodes through it.
