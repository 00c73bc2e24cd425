//! One reference, in any of the shapes that people keep.
