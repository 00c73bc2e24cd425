use super::INCOMPLETE;
use crate::cli::arguments::ConnectionArgs;
use crate::cli::ui;
use crate::error::Result;
use crate::node::{Fate, Scope, Swept, sweep};
use crate::reference::folder::Settings;
use crate::report::document::{Document, Format};
use crate::report::text::escape;

/// Remove the debug Pods that a killed run left behind
///
/// A Pod goes if its run was on this machine and has ended, if it has stopped, or if it is past its
/// deadline. Any other may belong to a run that is at work, and stays.
#[derive(clap::Args)]
pub struct Args {
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,

    /// Print a report for programs
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Result<u8> {
        let cluster = connection.connect_with(&Settings::here()?).await?;
        let scope = if self.all_namespaces { Scope::AllNamespaces } else { Scope::Namespace };
        let pods = sweep(&cluster, scope, self.dry_run).await?;
        match self.output {
            Some(format) => ui::result(
                &format.document(Document::CleanupReport { context: cluster.context(), pods: &pods })?,
            ),
            None if pods.is_empty() && self.all_namespaces => ui::note("No debug Pods found."),
            None if pods.is_empty() => {
                ui::note(&format!("No debug Pods found in namespace {}.", cluster.namespace()))
            }
            None => ui::report(&pods.iter().map(line).collect::<String>()),
        }
        Ok(if pods.iter().any(|pod| pod.result == Fate::Failed) { INCOMPLETE } else { 0 })
    }
}

fn line(pod: &Swept) -> String {
    let result = match pod.result {
        Fate::Deleted => "deleted",
        Fate::WouldDelete => "deleted (dry run)",
        Fate::Kept => "kept",
        Fate::Failed => "not deleted",
    };
    escape(&format!("pod/{} in {} {result}: {}", pod.name, pod.namespace, pod.reason)) + "\n"
}
