//! A node's reference, made of files and of values that are computed from the node. No I/O.

mod expression;
mod machine;
mod recipe;
mod sizing;
mod step;
mod trial;

pub use expression::Expression;
pub use recipe::{Recipe, Unfit};
pub use sizing::Vendor;
pub use step::{Step, Written};
pub use trial::try_out;

#[cfg(test)]
mod tests;
