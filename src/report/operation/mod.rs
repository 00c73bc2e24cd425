//! Reports of what an operation did.
