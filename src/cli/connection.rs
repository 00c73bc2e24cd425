//! kubectl's connection flags.

#[derive(clap::Args)]
pub struct ConnectionArgs {}
