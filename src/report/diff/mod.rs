//! Reports of drift.
