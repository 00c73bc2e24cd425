//! Plans made from a snapshot.
