//! A label selector that is evaluated locally, without the API server.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

pub type Labels = BTreeMap<String, String>;

/// Stands for the node's name. It is not a valid label, so no node and no written selector has it.
const NAME: &str = "(name)";

/// The default selector selects every node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector {
    written: String,
    requirements: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Requirement {
    key: String,
    /// `None` checks only whether the label exists.
    values: Option<Vec<String>>,
    negated: bool,
}

impl Selector {
    /// Selects nodes by name. It needs the labels that [`Self::with_name`] gives.
    pub fn of_names(names: Vec<String>) -> Self {
        let written = names.join(", ");
        Self {
            written,
            requirements: vec![Requirement { key: NAME.to_owned(), values: Some(names), negated: false }],
        }
    }

    pub fn needs_name(&self) -> bool {
        self.requirements.iter().any(|requirement| requirement.key == NAME)
    }

    pub fn with_name(labels: &Labels, name: &str) -> Labels {
        labels.clone().into_iter().chain([(NAME.to_owned(), name.to_owned())]).collect()
    }

    /// Selects the nodes that both select.
    #[must_use]
    pub fn and(mut self, other: Self) -> Self {
        self.written = format!("{},{}", self.written, other.written);
        self.requirements.extend(other.requirements);
        self
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.requirements.iter().all(|Requirement { key, values, negated }| {
            let fits = |value: &String| values.as_ref().is_none_or(|values| values.contains(value));
            labels.get(key).is_some_and(fits) != *negated
        })
    }

    /// Returns a set of labels that this selector matches.
    pub fn example(&self) -> Labels {
        let wanted = self.requirements.iter().filter(|requirement| !requirement.negated);
        let value = |it: &Requirement| it.values.iter().flatten().next().cloned().unwrap_or_default();
        wanted.map(|requirement| (requirement.key.clone(), value(requirement))).collect()
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(selector: &str) -> Result<Self, String> {
        let mut in_list = false;
        let parts = selector.split(|character| {
            in_list = (in_list || character == '(') && character != ')';
            character == ',' && !in_list
        });
        match parts.map(|part| requirement(part.trim())).collect() {
            Some(requirements) => Ok(Self { written: selector.to_owned(), requirements }),
            None => Err(format!("the selector {selector:?} is not valid")),
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.written)
    }
}

fn requirement(text: &str) -> Option<Requirement> {
    let (key, values, negated) = if let Some((head, list)) = text.split_once('(') {
        let (key, operator) = head.trim().rsplit_once(' ').filter(|(_, it)| matches!(*it, "in" | "notin"))?;
        (key, Some(list.strip_suffix(')')?.split(',').map(str::trim).collect()), operator == "notin")
    } else if let Some((key, value)) = text.split_once("!=") {
        (key, Some(vec![value.trim()]), true)
    } else if let Some((key, value)) = text.split_once("==").or(text.split_once('=')) {
        (key, Some(vec![value.trim()]), false)
    } else {
        (text.trim_start_matches('!'), None, text.starts_with('!'))
    };
    let key = key.trim();
    let is_word = |word: &&str| word.chars().all(|it| it.is_ascii_alphanumeric() || "-_./".contains(it));
    let is_valid = !key.is_empty() && values.iter().flatten().chain([&key]).all(is_word);
    let values = values.map(|values| values.into_iter().map(str::to_owned).collect());
    is_valid.then(|| Requirement { key: key.to_owned(), values, negated })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_match_as_they_do_in_the_api_server() {
        let labels = BTreeMap::from([("a/b".to_owned(), "1".to_owned())]);
        let matches = |selector: &str| selector.parse().ok().map(|it: Selector| it.matches(&labels));
        for selector in ["a/b", "a/b=1", "a/b == 1", "c!=1", "!c", "a/b in (2, 1),c notin (1)"] {
            assert_eq!(matches(selector), Some(true), "{selector}");
        }
        for selector in ["c", "c=", "a/b!=1", "!a/b", "a/b notin (1,2)", "a/b,c in (1)"] {
            assert_eq!(matches(selector), Some(false), "{selector}");
        }
        for selector in ["=1", "a/b,", "a/b in (1", "a b", "a/b on (1)", "a=1=2"] {
            assert_eq!(matches(selector), None, "{selector}");
        }
    }
}
