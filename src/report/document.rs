//! The machine-readable form of a report.

use serde::Serialize;

use crate::error::{Error, Result};

pub const API_VERSION: &str = "kubeletcfg/v1";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a, T> {
    api_version: &'static str,
    kind: &'a str,
    #[serde(flatten)]
    body: &'a T,
}

impl Format {
    /// `body`'s fields under an `apiVersion` and this `kind`.
    pub fn document(self, kind: &str, body: &impl Serialize) -> Result<String> {
        self.value(&Document { api_version: API_VERSION, kind, body })
    }

    pub fn value(self, value: &impl Serialize) -> Result<String> {
        let failed = |cause: String| Error::new(format!("could not write the report: {cause}"));
        match self {
            Self::Json => serde_json::to_string_pretty(value)
                .map(|json| json + "\n")
                .map_err(|cause| failed(cause.to_string())),
            // Through JSON, so that both forms have the same shape: YAML would tag enums.
            Self::Yaml => {
                let value = serde_json::to_value(value).map_err(|cause| failed(cause.to_string()))?;
                serde_yaml::to_string(&value).map_err(|cause| failed(cause.to_string()))
            }
        }
    }
}
