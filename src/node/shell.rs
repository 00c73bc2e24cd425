//! A way to run a script on a node.

use std::time::Duration;

use super::error::ExecError;
use super::protocol::{Reply, Request};

pub trait Shell {
    /// A status other than 0 is a reply, not an error.
    async fn run(&self, request: &Request, deadline: Duration) -> Result<Reply, ExecError>;
}

/// For a script that reads or writes a few files.
pub const DEADLINE: Duration = Duration::from_secs(30);
