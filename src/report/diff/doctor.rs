//! What stands in the way of reading and changing nodes.

use owo_colors::OwoColorize;
use serde::Serialize;

use crate::report::fit::table;
use crate::report::text::grouped;
use crate::report::text::{escape, some_names};
use crate::suggest::Next;

#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DoctorReport<'a> {
    pub context: &'a str,
    pub namespace: &'a str,
    pub read_access: Check,
    pub change_access: Check,
    /// Whether a debug Pod passes a dry run.
    pub admission: Check,
    pub nodes: Vec<NodeCheck>,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct NodeCheck {
    pub name: String,
    pub configz: Check,
    pub files: Check,
    /// Whether the node is of a kind that can be changed, whoever asks.
    pub change: Check,
}

#[derive(PartialEq, Eq, Hash, Serialize, schemars::JsonSchema)]
pub struct Check {
    pub ok: bool,
    reason: Option<String>,
}

impl From<Result<(), String>> for Check {
    fn from(result: Result<(), String>) -> Self {
        Self { ok: result.is_ok(), reason: result.err() }
    }
}

impl Check {
    fn row(&self, title: &str) -> Vec<String> {
        let verdict = match &self.reason {
            None => "yes".green().to_string(),
            Some(reason) => format!("{}: {}", "no".red(), escape(reason)),
        };
        vec![title.to_owned(), verdict]
    }
}

impl DoctorReport<'_> {
    pub fn text(&self) -> String {
        let mut text = format!("Context {}, namespace {}\n", escape(self.context), escape(self.namespace));
        let cluster = [
            self.read_access.row("access for reading"),
            self.change_access.row("access for changing"),
            self.admission.row("debug Pods admitted"),
        ];
        text += &table("  ", &[], &cluster);
        let nodes =
            self.nodes.iter().map(|node| ((&node.configz, &node.files, &node.change), node.name.as_str()));
        for ((configz, files, change), names) in grouped(nodes) {
            text += &format!("\n{}\n", some_names(&names).bold());
            let rows = [configz.row("/configz read"), files.row("files read"), change.row("file changeable")];
            text += &table("  ", &[], &rows);
        }
        if !(self.read_access.ok && self.change_access.ok && self.admission.ok) {
            text += "\nAn administrator can make a namespace that admits debug Pods, and the roles, with:\n";
            text += &format!("  {}\n", Next::InstallRoles);
        }
        text
    }
}
