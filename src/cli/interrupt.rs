//! Runs a command's work, and leaves no Pod behind when it is told to stop.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::ui;
use crate::error::{Error, Result};
use crate::node::DebugPods;
use crate::record::node::{NodeInfo, NodeState};
use crate::scan::Scan;
use crate::suggest::Next;

pub fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Runtime::new()
        .map_err(|cause| Error::new(format!("could not start the async runtime: {cause}")))?;
    let result = runtime.block_on(command);
    // A prompt that was interrupted still blocks on the terminal.
    runtime.shutdown_background();
    result
}

/// [`Scan::each`], behind a progress bar.
pub async fn scan_all<T>(
    scan: &Scan,
    nodes: Vec<(NodeInfo, T)>,
    mut take: impl FnMut(NodeState, T),
) -> Result<()> {
    let bar = reading_bar(nodes.len());
    let count = move |state, extra| {
        take(state, extra);
        bar.inc(1);
    };
    tidily(&scan.debug_pods, scan.each(nodes, count)).await
}

/// It shows only on a terminal, and goes when it is dropped.
pub fn reading_bar(nodes: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("Reading nodes [{bar:30}] {pos}/{len} {elapsed}");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
    let bar = ProgressBar::new(nodes as u64).with_style(style).with_finish(ProgressFinish::AndClear);
    let bar = ui::PROGRESS.add(bar);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(250));
    }
    bar
}

/// Runs `work` until it ends or a signal comes, then deletes the Pods that are left.
pub async fn tidily<T>(debug_pods: &DebugPods, work: impl Future<Output = T>) -> Result<T> {
    let outcome = tokio::select! {
        // The handlers must be in place before the first Pod is.
        biased;
        () = stop_signal() => Err(Error::new("interrupted")),
        value = work => Ok(value),
    };
    tokio::select! {
        leftovers = debug_pods.finish() => {
            for leftover in leftovers {
                ui::warning(&leftover.to_string());
            }
            outcome
        }
        () = stop_signal() => Err(Error::new("interrupted while deleting debug Pods")
            .hint(format!("remove those that are left with: {}", Next::Cleanup))),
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
