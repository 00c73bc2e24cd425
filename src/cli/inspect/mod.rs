//! Commands that read a cluster and change no node.

use super::ConnectionArgs;
use crate::error::Result;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub async fn run(self, _connection: &ConnectionArgs) -> Result<u8> {
        match self {}
    }
}
