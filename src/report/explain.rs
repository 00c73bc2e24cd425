//! The output of `explain`: a field's type, default, flag, risk and safety gates.

use serde::Serialize;

use super::fit::table;
use super::text::escape;
use crate::finding::Description;
use crate::kubelet::schema::Field;
use crate::kubelet::{FieldPath, Version};
use crate::plan::{Gate, possible_gates};

#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Explained {
    path: FieldPath,
    description: &'static str,
    r#type: String,
    /// The default of the whole field, as `/configz` shows it.
    default: Option<String>,
    /// The cases in which the default is different.
    default_note: Option<&'static str>,
    /// Whether the kubelet replaces a zero value in a file with the default.
    replaces_zero: bool,
    flag: Option<String>,
    /// The oldest kubelet version that has this field, among the versions that the plugin knows.
    since: String,
    risk: &'static str,
    #[serde(skip)]
    consequence: &'static str,
    per_node: bool,
    gates: Vec<Possible>,
}

#[derive(Serialize, schemars::JsonSchema)]
struct Possible {
    gate: Gate,
    when: String,
}

impl Explained {
    pub fn new(path: FieldPath, field: &Field) -> Self {
        let (risk, consequence) = field.risk.words();
        Self {
            description: field.description(),
            r#type: field.type_name(),
            default: field.default_text(),
            default_note: field.default_note(),
            replaces_zero: field.replaces_zero(),
            flag: field.flag.map(|flag| format!("--{flag}")),
            since: field.since.max(Version::OLDEST).to_string(),
            risk,
            consequence,
            per_node: field.per_node,
            gates: possible_gates(&path).into_iter().map(|(gate, when)| Possible { gate, when }).collect(),
            path,
        }
    }

    pub fn text(&self) -> String {
        let note = self.default_note.map(|note| format!(" ({note})")).unwrap_or_default();
        let zero = if self.replaces_zero { "; a zero value in a file also means the default" } else { "" };
        let identifies = if self.per_node {
            "; it identifies a node, so the plugin manages it only if a reference sets it"
        } else {
            ""
        };
        let versions = match self.path.field().is_some_and(|field| field.since > Version::NEWEST) {
            true => format!("{} and later", self.since),
            false => {
                format!("{} to {} (the newest version that this plugin knows)", self.since, Version::NEWEST)
            }
        };
        let mut rows = vec![
            ("Field:", escape(&self.path.to_string())),
            ("Description:", self.description.to_owned()),
            ("Type:", format!("{}{identifies}", self.r#type)),
            ("Default:", format!("{}{note}{zero}", self.default())),
            (
                "Flag:",
                self.flag
                    .as_ref()
                    .map_or("none".to_owned(), |flag| format!("{flag}, which overrides the field")),
            ),
            ("Versions:", versions),
            ("Risk:", format!("{}: a change {}", self.risk, self.consequence)),
        ];
        let gates = self.gates.iter().map(|Possible { gate, when }| format!("{gate}, {when}"));
        let gates =
            gates.chain(self.gates.is_empty().then(|| "only those that apply to every restart".to_owned()));
        rows.extend(std::iter::once("Safety gates:").chain(std::iter::repeat("")).zip(gates));
        table(
            "",
            &[],
            &Vec::from_iter(
                rows.into_iter().map(|(name, text)| vec![name.to_owned(), text.replace('`', "")]),
            ),
        )
    }

    fn default(&self) -> String {
        self.default.as_ref().map_or("none".to_owned(), |text| text.replace('"', ""))
    }
}

pub fn finding(Description { code, severity, needs, meaning, .. }: Description) -> String {
    let (facts, commands) = needs.words();
    let rows = [
        ("Finding:", code.to_string()),
        ("Meaning:", meaning.to_owned()),
        ("Severity:", format!("{}. {}", severity.name(), severity.meaning())),
        ("Checked by:", format!("{commands}. It is found in {facts}.")),
        (
            "To accept it:",
            format!("add an entry with code: {code} and a reason under accept in kubeletcfg.yaml"),
        ),
    ];
    table("", &[], &rows.map(|(name, text)| vec![name.to_owned(), text.replace('`', "")]))
}

pub fn overview(fields: &[Explained]) -> String {
    let row = |it: &Explained| vec![it.path.to_string(), it.risk.to_owned(), it.default()];
    table("", &["FIELD", "RISK", "DEFAULT"], &Vec::from_iter(fields.iter().map(row)))
}
