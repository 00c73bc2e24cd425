//! Reports of what a change would do.
