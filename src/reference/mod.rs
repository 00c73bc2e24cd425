//! The desired state: references, classes and the settings that a team shares.

pub mod adopt;
pub mod document;
pub mod folder;
pub mod layers;
pub mod selector;
