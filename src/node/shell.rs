//! A way to run a script on a node.

use std::time::Duration;

use super::error::ExecError;
use super::limits::Limits;
use super::protocol::{Reply, Request};

pub trait Shell {
    /// A status other than 0 is a reply, not an error.
    async fn run(&self, request: &Request, deadline: Duration) -> Result<Reply, ExecError>;

    fn limits(&self) -> Limits;
}
