use std::time::Duration;

use futures::{StreamExt, stream};

use super::arguments::{VerifyArgs, require_choice, timings, wait};
use super::session::{Purpose, Session};
use crate::cli::ConnectionArgs;
use crate::cli::inspect::{NodeArgs, PodArgs};
use crate::error::Result;
use crate::operation::rollout::Operator;
use crate::operation::{NodeReport, Options, Reach};
use crate::record::change::Outcome;
use crate::report::document::Format;

/// Find out what an interrupted operation left, verify it and record it
///
/// Exits as that operation would have. It starts no change of its own: a trial that is still open is
/// confirmed if every check passes, and restored if not. With nothing unfinished, it checks the node as it is.
#[derive(clap::Args)]
pub struct Args {
    /// Every node of the cluster
    #[arg(long)]
    all: bool,

    /// Print a report for programs
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,

    /// How long a kubelet must have run where nothing is unfinished; an operation has its own [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = wait)]
    soak: Option<Duration>,

    #[command(flatten)]
    verify: VerifyArgs,

    #[command(flatten)]
    nodes: NodeArgs,

    #[command(flatten)]
    pods: PodArgs,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Result<u8> {
        require_choice(&self.nodes, self.all, "resume")?;
        let settings = self.nodes.class.settings()?;
        let cluster = connection.connect_with(&settings).await?;
        let nodes = self.nodes.select(&cluster, &settings).await?;
        let options = Options {
            timings: timings(self.soak.or(settings.soak), settings.start_timeout, settings.confirm_timeout),
            auto_rollback: true,
            allowed: Vec::new(),
            verify_command: self.verify.verify_command,
            reach: Reach::Change,
        };
        let purpose = Purpose { options, change_cause: None, references: None, output: self.output };
        let session = Session::start(cluster, &settings, &self.pods, purpose).await?;
        let (operation, console) = (&session.operation, &session.console);
        let resume = |node| async move {
            let report = match console.is_interrupted() {
                true => NodeReport::new(node, Outcome::NotStarted, "the run was interrupted"),
                false => operation.resume(node).await,
            };
            console.show_report(&report);
            report
        };
        let resumes: Vec<_> = nodes.iter().map(resume).collect();
        session.run(stream::iter(resumes).buffered(self.pods.concurrency(&settings)).collect()).await
    }
}
