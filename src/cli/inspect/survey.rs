//! Reads many nodes at once, so that a slow one holds up no other.

use std::time::Duration;

use futures::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::{PodArgs, tidily};
use crate::cluster::client::{Cluster, Failure};
use crate::error::Result;
use crate::executor::pod::{DebugPod, Executor};
use crate::record::node::{NodeInfo, NodeState};
use crate::record::reading::Reading;
use crate::reference::folder::Settings;

/// Long enough for a few execs that each run into their deadline.
const POD_LIFETIME: Duration = Duration::from_secs(120);
/// At first only a few nodes are read at once: a near server answers for a small cluster sooner than
/// it shakes hands once for each node.
const SLOW_START: Duration = Duration::from_millis(50);
const FIRST_LANES: usize = 2;

/// Which states to read. By default, both.
#[derive(Clone, Copy, Default, clap::Args)]
pub struct StateArgs {
    /// Read only /configz, and make no Pod
    #[arg(long)]
    pub active_only: bool,

    /// Read only the files, which needs no access to nodes/proxy
    #[arg(long, conflicts_with = "active_only")]
    pub files_only: bool,
}

impl StateArgs {
    /// Why a state that was asked for is missing.
    pub fn gaps(self, state: &NodeState) -> Vec<String> {
        let host = state.host.as_result().err().filter(|_| !self.active_only);
        let active =
            state.active.as_result().err().filter(|&reason| !self.files_only && Some(reason) != host);
        host.into_iter().chain(active).map(str::to_owned).collect()
    }
}

pub struct Survey {
    pub cluster: Cluster,
    pub executor: Executor,
    states: StateArgs,
    concurrency: usize,
}

impl Survey {
    pub fn new(cluster: &Cluster, settings: &Settings, pods: &PodArgs, states: StateArgs) -> Self {
        let executor = pods.executor(cluster, settings, POD_LIFETIME);
        Self { cluster: cluster.clone(), executor, states, concurrency: pods.concurrency(settings) }
    }

    /// Runs `work` for every item behind a progress bar, and hands each result to `take` as it
    /// comes. No Pod is left, even after an interruption.
    pub async fn each<I, F: Future>(
        &self,
        items: Vec<I>,
        work: impl Fn(I) -> F,
        mut take: impl FnMut(F::Output),
    ) -> Result<()> {
        tidily(&self.executor, async {
            let progress = progress_bar(items.len());
            let (lanes, all_at_once) = (Semaphore::new(FIRST_LANES), Instant::now() + SLOW_START);
            let in_turn = |item| async {
                let _lane = timeout_at(all_at_once, lanes.acquire()).await;
                work(item).await
            };
            let mut results = stream::iter(items).map(in_turn).buffer_unordered(self.concurrency);
            while let Some(result) = results.next().await {
                take(result);
                progress.inc(1);
            }
        })
        .await
    }

    pub async fn read(&self, info: NodeInfo) -> NodeState {
        let (state, pod) = self.read_keeping_pod(info).await;
        if let Some(pod) = pod {
            pod.delete().await;
        }
        state
    }

    pub async fn read_keeping_pod(&self, info: NodeInfo) -> (NodeState, Option<DebugPod>) {
        let configz = async {
            if self.states.files_only { None } else { Some(self.cluster.configz(&info.name).await) }
        };
        // Asked early only to save time. Its answer comes back from the Pod's creation.
        let admission = async { self.states.active_only || self.executor.admission(&info).await.is_ok() };
        let (configz, _) = tokio::join!(configz, admission);
        let (host, pod) = match &configz {
            _ if self.states.active_only => {
                (Reading::Unknown("the files were not read (--active-only)".into()), None)
            }
            // A Pod would never start, or could not be reached.
            Some(Err(error)) if matches!(error.failure, Failure::KubeletUnreachable | Failure::TimedOut) => {
                (Reading::Unknown(error.to_string()), None)
            }
            _ => match self.executor.read(&info).await {
                Ok((pod, host)) => (Reading::Seen(host), Some(pod)),
                Err(error) => (Reading::Unknown(error.to_string()), None),
            },
        };
        let active =
            configz.map_or(Reading::Unknown("/configz was not read (--files-only)".into()), Reading::from);
        (NodeState { info, host, active }, pod)
    }
}

/// It shows only on a terminal, and clears itself when dropped.
fn progress_bar(nodes: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("Reading nodes [{bar:30}] {pos}/{len} {elapsed}");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
    let bar = ProgressBar::new(nodes as u64).with_style(style).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(250));
    }
    bar
}
