//! Commands that need no cluster.

use crate::error::Result;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self) -> Result<u8> {
        match self {}
    }
}
