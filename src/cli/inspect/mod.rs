//! Commands that read a cluster and change no node.

mod arguments;
mod interrupt;

use super::ConnectionArgs;
use crate::error::Result;
pub use arguments::{ClassArgs, NodeArgs, PodArgs, ReferenceArgs};
pub use interrupt::{stop_signal, tidily};

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub async fn run(self, _connection: &ConnectionArgs) -> Result<u8> {
        match self {}
    }
}
