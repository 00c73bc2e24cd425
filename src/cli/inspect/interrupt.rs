//! Leaves no Pod behind when a run is told to stop.

use crate::cli::ui;
use crate::error::{Error, Result};
use crate::executor::pod::Executor;

/// Runs `work` until it ends or a signal comes, then deletes the Pods that are left.
pub async fn tidily<T>(executor: &Executor, work: impl Future<Output = T>) -> Result<T> {
    let outcome = tokio::select! {
        // The handlers must be in place before the first Pod is.
        biased;
        () = stop_signal() => Err(Error::new("interrupted")),
        value = work => Ok(value),
    };
    tokio::select! {
        leftovers = executor.finish() => {
            for leftover in leftovers {
                ui::warning(&leftover.to_string());
            }
            outcome
        }
        () = stop_signal() => Err(Error::new("interrupted while deleting debug Pods")
            .hint("remove those that are left with: kubectl kubeletcfg cleanup")),
    }
}

/// Ctrl-C, `kill`, or the terminal closing.
pub async fn stop_signal() {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let arrival = |kind| async move {
            match signal(kind) {
                Ok(mut signal) => drop(signal.recv().await),
                Err(_) => std::future::pending().await,
            }
        };
        tokio::select! {
            () = arrival(SignalKind::interrupt()) => {}
            () = arrival(SignalKind::terminate()) => {}
            () = arrival(SignalKind::hangup()) => {}
        }
    }
    #[cfg(not(unix))]
    if tokio::signal::ctrl_c().await.is_err() {
        std::future::pending().await
    }
}
