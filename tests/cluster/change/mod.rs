//! Changing one node, and every way in which that fails.

mod blame;
mod bookkeeping;
mod channel;
mod connection;
mod drop_in;
mod emergency;
mod interruption;
mod layouts;
mod main_path;
mod obstacles;
mod prompt;
mod records;
mod released;
mod rescue;
mod restore;
mod restore_point;
mod routine;
mod secrets;
mod sets;
mod support;
mod upgrade;
mod working;
