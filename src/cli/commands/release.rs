use std::collections::BTreeSet;

use crate::cli::arguments::{ConnectionArgs, NodeArgs};
use crate::cli::ui;
use crate::error::{Error, Result};
use crate::kubelet::FieldPath;
use crate::plan::shown;
use crate::record::change::{Quarantined, Scope};
use crate::report::document::{Document, Format};
use crate::report::operation::quarantine;
use crate::report::text::escape;
use crate::suggest::Next;

/// Lift a quarantine, so that its values can be applied again
///
/// With no choice it lifts the quarantine if all of it is from one operation. With nodes, it lifts what
/// keeps values from them, even where that holds for their whole class.
#[derive(clap::Args)]
pub struct Args {
    /// All that is quarantined
    #[arg(long, conflicts_with_all = ["operation", "fields", "names", "selector", "classes"])]
    all: bool,

    /// What this operation put in quarantine
    #[arg(long, value_name = "ID")]
    operation: Option<String>,

    /// Only values of this field; may be repeated
    #[arg(long = "field", value_name = "PATH", value_delimiter = ',')]
    fields: Vec<FieldPath>,

    /// Print a report for programs
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,

    #[command(flatten)]
    nodes: NodeArgs,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Result<u8> {
        let settings = self.nodes.class.settings()?;
        let cluster = connection.connect_with(&settings).await?;
        let mut entries = cluster.quarantine().await?;
        let (by_node, was_empty) =
            (!self.nodes.names.is_empty() || self.nodes.selector.is_some(), entries.is_empty());
        if by_node {
            let nodes = self.nodes.select(&cluster, &settings).await?;
            entries.retain(|entry| nodes.iter().any(|node| entry.concerns(node, settings.class_of(node))));
        } else if !self.nodes.classes.is_empty() {
            // An entry names its class, so no class label is needed.
            entries.retain(|entry| matches!(&entry.scope, Scope::Class(class) if self.nodes.classes.contains(&class.name)));
        }
        entries.retain(|entry| self.matches(entry));

        let is_chosen =
            self.all || self.nodes.is_chosen() || self.operation.is_some() || !self.fields.is_empty();
        if !is_chosen && entries.iter().map(|entry| &entry.operation).collect::<BTreeSet<_>>().len() > 1 {
            ui::note(&quarantine(&entries));
            return Err(Error::new("several operations have put values in quarantine")
                .hint("choose with --operation ID, --field PATH, --class CLASS or nodes, or pass --all"));
        }
        match (entries.is_empty(), was_empty) {
            (true, true) => {
                ui::note(&format!("Nothing is quarantined in namespace {}.", cluster.namespace()))
            }
            (true, false) => {
                return Err(Error::new("nothing in the quarantine matches")
                    .hint(format!("see what is: {}", Next::Status(None))));
            }
            (false, _) => cluster.release(&entries).await?,
        }
        let line = |it: &Quarantined| {
            escape(&format!("{}: {} released for {}", it.path, shown(&it.value), it.scope)) + "\n"
        };
        ui::present(self.output, Document::ReleaseReport { released: &entries }, || {
            entries.iter().map(line).collect()
        })?;
        Ok(0)
    }

    fn matches(&self, entry: &Quarantined) -> bool {
        let within = |field: &FieldPath| entry.path.parse().is_ok_and(|path| field.contains(&path));
        self.operation.as_ref().is_none_or(|id| *id == entry.operation)
            && (self.fields.is_empty() || self.fields.iter().any(within))
    }
}
