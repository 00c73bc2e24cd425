//! The machine-readable form of a report.

use serde::Serialize;

use super::audit::AuditReport;
use super::diff::{DiffReport, DoctorReport, NodeStates};
use super::explain::Explained;
use super::init::InitReport;
use super::lint::LintReport;
use super::operation::{OperationReport, Output, StatusReport};
use super::values::ValuesReport;
use crate::error::{Error, Result};
use crate::node::CleanedPod;
use crate::record::change::{Listed, Quarantined, Revision, Summary};

pub const API_VERSION: &str = "kubeletcfg/v1";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

/// Every report except a snapshot. `kind` tells them apart.
#[derive(Serialize, schemars::JsonSchema)]
#[serde(tag = "kind", rename_all_fields = "camelCase")]
pub enum Document<'a> {
    AuditReport(&'a AuditReport<'a>),
    DiffReport(&'a DiffReport<'a>),
    OperationReport(OperationReport<'a>),
    NodeReport(&'a NodeStates<'a>),
    LintReport(&'a LintReport),
    DoctorReport(&'a DoctorReport<'a>),
    StatusReport(&'a StatusReport),
    InitReport(&'a InitReport<'a>),
    ValuesReport(&'a ValuesReport<'a>),
    FieldList {
        fields: &'a [Explained],
        /// The finding with the requested code.
        #[serde(skip_serializing_if = "Option::is_none")]
        finding: Option<crate::finding::Description>,
    },
    OperationList {
        operations: &'a [Listed],
    },
    NodeHistory {
        node: &'a str,
        last_known_good: Option<u32>,
        revisions: &'a [Revision],
        content: Option<&'a str>,
    },
    ReleaseReport {
        released: &'a [Quarantined],
        /// The failed nodes whose values are no longer blocked on other nodes.
        nodes: &'a [&'a str],
    },
    Runbook {
        node: &'a str,
        last_change: Option<&'a Summary>,
        text: String,
    },
    CleanupReport {
        context: &'a str,
        pods: &'a [CleanedPod],
    },
}

#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Versioned<'a> {
    #[schemars(extend("const" = API_VERSION))]
    api_version: &'static str,
    #[serde(flatten)]
    document: Document<'a>,
}

impl Format {
    pub fn document(self, document: Document<'_>) -> Result<String> {
        self.value(&Versioned { api_version: API_VERSION, document })
    }

    pub fn value(self, value: &impl Serialize) -> Result<String> {
        let failed = |cause: String| Error::new(format!("could not write the report: {cause}"));
        match self {
            Self::Json => serde_json::to_string_pretty(value)
                .map(|json| json + "\n")
                .map_err(|cause| failed(cause.to_string())),
            Self::Yaml => serde_json::to_value(value)
                .map(|value| crate::kubelet::to_yaml(&value))
                .map_err(|cause| failed(cause.to_string())),
        }
    }
}

impl Output {
    pub fn format(self) -> Option<Format> {
        match self {
            Self::Json => Some(Format::Json),
            Self::Yaml => Some(Format::Yaml),
            Self::Wide | Self::Markdown => None,
        }
    }
}

impl From<Format> for Output {
    fn from(format: Format) -> Self {
        if format == Format::Json { Self::Json } else { Self::Yaml }
    }
}

#[test]
fn the_schemas_are_current() {
    use schemars::generate::SchemaSettings;

    /// What kubectl kubeletcfg prints with -o json
    #[derive(schemars::JsonSchema)]
    #[serde(untagged)]
    #[expect(dead_code)]
    enum Report {
        Document(Versioned<'static>),
        Snapshot(crate::record::node::Snapshot),
    }
    let reports =
        SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<Report>();
    let mut settings = schemars::schema_for!(crate::reference::directory::Settings).to_value();
    for name in ["Exception", "Acceptance"] {
        let keys = &mut settings["$defs"][name]["properties"];
        keys["expiry"] = keys["expires"].clone();
    }
    for (name, schema) in [("reports", reports.to_value()), ("settings", settings)] {
        crate::generated::assert_current(
            &format!("schemas/{name}.json"),
            &Format::Json.value(&schema).unwrap(),
        );
    }
}
