//! Commands that change nodes, or tell what a change did.

use super::ConnectionArgs;
use crate::error::Result;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub async fn run(self, _connection: &ConnectionArgs) -> Result<u8> {
        match self {}
    }
}
