//! Lends nodes of the lab to a test.
