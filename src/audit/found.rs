//! A finding as a rule reports it, and as the report shows it.

use std::rc::Rc;

use serde_json::Value;

use crate::drift::FutureStart;
use crate::finding::Code;
use crate::hint::Hint;
use crate::kubelet::{FieldPath, Source};

/// What a rule found on one node. The message is the same on similar nodes, so that a report can group them.
#[derive(Clone, Debug)]
pub struct Found {
    pub code: Code,
    pub message: String,
    /// A sentence about this node alone. A report shows the one with the highest number.
    pub example: Option<(i64, String)>,
    /// The values that fix it. `null` unsets a field or an entry.
    pub settings: Vec<(FieldPath, Value)>,
    /// What to do, or with settings what else to know.
    pub advice: Option<Hint>,
}

/// A finding whose fix has been checked.
#[derive(Clone, Debug)]
pub struct Finding {
    pub code: Code,
    pub message: String,
    pub example: Option<(i64, String)>,
    pub fix: Option<Hint>,
    /// Whether `-o reference` has the fix.
    pub is_in_reference: bool,
    /// The reason that the settings give for accepting it.
    pub accepted: Option<String>,
}

/// What `--files` adds for one node.
#[derive(Default)]
pub struct HostFindings {
    /// Each with the field behind it, if a value of the next start causes it.
    pub found: Vec<(Found, Option<FieldPath>)>,
    pub start: Option<Rc<FutureStart>>,
    /// The fields that a restart would change.
    pub pending_fields: Vec<FieldPath>,
    /// Whether a restart would also pick up something else, such as new flags.
    pub has_pending_input: bool,
    pub not_checked: Vec<String>,
    pub uses_client_certificate: Option<bool>,
    /// Why the files could not be read.
    pub unread: Option<String>,
}

impl HostFindings {
    /// The flag that sets this field, and so overrides the files.
    pub fn flag_of(&self, path: &FieldPath) -> Option<&str> {
        let effective = self.start.as_ref()?.effective()?;
        [path.clone(), path.whole()].iter().find_map(|path| match effective.source(path) {
            Source::Flag(flag) => Some(flag.as_str()),
            _ => None,
        })
    }
}

impl Found {
    pub fn new(code: Code, message: impl AsRef<str>) -> Self {
        let mut message = sentence(message.as_ref());
        if let Some(number) = code.row().cis {
            message = format!("{} (CIS {number}).", message.trim_end_matches('.'));
        }
        Self { code, message, example: None, settings: Vec::new(), advice: None }
    }

    pub fn set(self, field: &'static str, value: impl Into<Value>) -> Self {
        self.set_path(FieldPath::new(field), value)
    }

    pub fn set_path(mut self, path: FieldPath, value: impl Into<Value>) -> Self {
        self.settings.push((path, value.into()));
        self
    }

    pub fn advise(self, advice: impl Into<Hint>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    pub fn example(self, weight: i64, sentence: String) -> Self {
        Self { example: Some((weight, sentence)), ..self }
    }

    /// "set maxPods to 110 and remove featureGates[A]".
    pub fn settings_in_words(&self) -> Option<String> {
        let words = |(path, value): &(FieldPath, Value)| match value {
            Value::Null => format!("remove {path}"),
            value => format!("set {path} to {}", shown(value)),
        };
        self.settings.iter().map(words).reduce(|all, next| format!("{all}, and {next}"))
    }
}

pub fn shown(value: &Value) -> String {
    value.as_str().filter(|text| !text.is_empty()).map_or_else(|| value.to_string(), str::to_owned)
}

/// Adds a full stop, and a capital unless the text begins with a field or a path.
pub fn sentence(text: &str) -> String {
    let first = text.split(' ').next().unwrap_or_default();
    let is_word = first.bytes().all(|byte| byte.is_ascii_lowercase());
    let mut text = format!("{}.", text.trim_end_matches('.'));
    if let Some(initial) = text.get_mut(..1).filter(|_| is_word) {
        initial.make_ascii_uppercase();
    }
    text
}
