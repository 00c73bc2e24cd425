//! What `init` found and wrote.

use std::path::Path;

use serde::Serialize;

use super::text::{count, escape, grouped, some_names};
use crate::kubelet::FieldPath;
use crate::reference::adopt::proposal::Class;
use crate::suggest::Next;

#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InitReport<'a> {
    pub class_label: Option<&'a str>,
    /// Set when nothing was written, because this label should be given first.
    pub suggested_label: Option<&'a str>,
    pub files: Vec<String>,
    /// The fields that all classes have alike, which are in the base.
    pub shared: Vec<FieldPath>,
    pub classes: Vec<Class>,
    pub unread: &'a [Unread],
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Unread {
    pub node: String,
    pub reason: String,
}

impl InitReport<'_> {
    pub fn text(&self, folder: &Path) -> String {
        let mut text = String::new();
        let names =
            |fields: &[FieldPath]| some_names(&fields.iter().map(ToString::to_string).collect::<Vec<_>>());
        for class in &self.classes {
            let agreeing = class.nodes.len() - class.outliers.len();
            text += &format!(
                "{}: {agreeing} of {} agree\n",
                escape(&class.name),
                count(class.nodes.len(), "node")
            );
            let outliers = class.outliers.iter().map(|outlier| (&outlier.fields, outlier.node.as_str()));
            for (fields, nodes) in grouped(outliers) {
                text += &format!("  outlier {}: {}\n", some_names(&nodes), names(fields));
            }
            if !class.ties.is_empty() {
                text += &format!("  no majority, so check: {}\n", names(&class.ties));
            }
        }
        if !self.shared.is_empty() {
            text += &format!("All classes share: {}\n", names(&self.shared));
        }
        let folder = &folder.display().to_string();
        match self.suggested_label {
            Some(label) => format!(
                "The label {} explains the differences best:\n{text}\nNothing was written. To use it: {}\n",
                escape(label),
                Next::Init(Some((label, folder)))
            ),
            None => format!("{text}\nWrote {}. Next: {}\n", some_names(&self.files), Next::Diff(folder)),
        }
    }
}
