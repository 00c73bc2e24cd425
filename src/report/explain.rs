//! What the field table and the gates know of a field.

use serde::Serialize;

use super::fit::table;
use super::text::escape;
use crate::kubelet::schema::Field;
use crate::kubelet::{FieldPath, Version};
use crate::plan::{Gate, possible_gates};

#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Explained {
    path: FieldPath,
    r#type: String,
    /// Of the whole field, as `/configz` shows it.
    default: Option<&'static str>,
    /// When the default is another.
    default_note: Option<&'static str>,
    /// Whether an explicit zero in a file gives the default.
    replaces_zero: bool,
    flag: Option<String>,
    /// The oldest kubelet with this field, of those that the plugin knows.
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
            r#type: field.type_name(),
            default: field.default,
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
        let zero = if self.replaces_zero { "; an explicit zero in a file also gives this" } else { "" };
        let identifies = if self.per_node {
            "; it identifies a node, so only a reference that names it governs it"
        } else {
            ""
        };
        let mut rows = vec![
            ("Field:", escape(&self.path.to_string())),
            ("Type:", format!("{}{identifies}", self.r#type)),
            ("Default:", format!("{}{note}{zero}", self.default())),
            (
                "Flag:",
                self.flag
                    .as_ref()
                    .map_or("none".to_owned(), |flag| format!("{flag}, which overrides the field")),
            ),
            (
                "Versions:",
                format!("{} to {}, the newest that this plugin knows", self.since, Version::NEWEST),
            ),
            ("Risk:", format!("{}: a change {}", self.risk, self.consequence)),
        ];
        let gates = self.gates.iter().map(|Possible { gate, when }| format!("{gate}, {when}"));
        let gates =
            gates.chain(self.gates.is_empty().then(|| "only those that any restart can trip".to_owned()));
        rows.extend(std::iter::once("Gates:").chain(std::iter::repeat("")).zip(gates));
        table(
            "",
            &[],
            &Vec::from_iter(
                rows.into_iter().map(|(name, text)| vec![name.to_owned(), text.replace('`', "")]),
            ),
        )
    }

    fn default(&self) -> String {
        self.default.map_or("none".to_owned(), |text| text.replace('"', ""))
    }
}

pub fn overview(fields: &[Explained]) -> String {
    let row = |it: &Explained| vec![it.path.to_string(), it.risk.to_owned(), it.default()];
    table("", &["FIELD", "RISK", "DEFAULT"], &Vec::from_iter(fields.iter().map(row)))
}
