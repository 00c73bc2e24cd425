//! The node side of a change: staging, the guard and recovery.
