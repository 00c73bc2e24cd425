//! Stops a rollout from starting anything new. Trials that are open always finish.

use std::sync::OnceLock;

use tokio::sync::Notify;

#[derive(Default)]
pub struct Brake {
    reason: OnceLock<String>,
    failure: OnceLock<String>,
    pulled: Notify,
}

impl Brake {
    /// The first reason stands.
    pub fn stop(&self, reason: impl Into<String>) {
        let _ = self.reason.set(reason.into());
        self.pulled.notify_waiters();
    }

    /// Also calls off the nodes that are staged but not yet handed over.
    pub fn stop_after_failure(&self, node: &str) {
        self.stop(self.failure.get_or_init(|| format!("the run stopped at {node}")));
    }

    pub fn reason(&self) -> Option<&str> {
        self.reason.get().map(String::as_str)
    }

    pub fn failure(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }

    /// Runs `work`, unless the run is stopped first. The error is the reason for that.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, &str> {
        let stopped = async {
            loop {
                let pulled = self.pulled.notified();
                match self.reason() {
                    Some(reason) => return reason,
                    None => pulled.await,
                }
            }
        };
        tokio::select! {
            biased;
            reason = stopped => Err(reason),
            done = work => Ok(done),
        }
    }
}
