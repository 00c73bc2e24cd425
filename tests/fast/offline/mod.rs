//! `lint` and `render`.
