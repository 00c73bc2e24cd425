//! Opens a snapshot in place of a cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;

use super::arguments::NodeArgs;
use crate::error::{Error, Result};
use crate::record::node::Snapshot;
use crate::reference::folder::Settings;

/// The snapshot at `path`, or on stdin for `-`, with only the chosen nodes: at least one.
pub fn open(path: &Path, choice: &NodeArgs, settings: &Settings) -> Result<Snapshot> {
    let failure =
        |cause: String| Error::new(cause).hint("record one with: kubectl kubeletcfg snapshot > FILE");
    let bytes = read(path).map_err(|cause| failure(format!("could not read {}: {cause}", path.display())))?;
    let mut snapshot =
        Snapshot::parse(&bytes).map_err(|cause| failure(format!("{} {cause}", path.display())))?;
    settings.check_cluster(&snapshot.context, &snapshot.cluster_names)?;

    let mut nodes = snapshot.nodes;
    if !choice.names.is_empty() {
        let present: BTreeSet<&String> = nodes.iter().map(|node| &node.info.name).collect();
        if let Some(name) = choice.names.iter().find(|name| !present.contains(name)) {
            return Err(Error::new(format!("there is no node {name} in {}", path.display()))
                .hint("leave out the names to see the nodes that it has"));
        }
        nodes.retain(|node| choice.names.contains(&node.info.name));
    }
    if let Some(selector) = &choice.selector {
        let requirements = requirements(selector).ok_or_else(|| {
            Error::new(format!("the selector {selector:?} is not valid"))
                .hint("write it as for kubectl: -l KEY=VALUE,OTHER!=VALUE")
        })?;
        nodes.retain(|node| requirements.iter().all(|requirement| requirement.holds(&node.info.labels)));
    }
    snapshot.nodes = choice.of_classes(nodes, settings, |node| &node.info)?;
    Ok(snapshot)
}

fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    if path != "-" {
        return std::fs::read(path);
    }
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes).map(|_| bytes)
}

/// One part of a label selector, which only the API server would otherwise evaluate.
struct Requirement<'a> {
    key: &'a str,
    /// `None` asks only whether the label is there.
    values: Option<Vec<&'a str>>,
    negated: bool,
}

impl Requirement<'_> {
    fn holds(&self, labels: &BTreeMap<String, String>) -> bool {
        let fits =
            |value: &String| self.values.as_ref().is_none_or(|values| values.contains(&value.as_str()));
        labels.get(self.key).is_some_and(fits) != self.negated
    }
}

fn requirements(selector: &str) -> Option<Vec<Requirement<'_>>> {
    let mut in_list = false;
    let parts = selector.split(|character| {
        in_list = (in_list || character == '(') && character != ')';
        character == ',' && !in_list
    });
    parts.map(|part| requirement(part.trim())).collect()
}

fn requirement(text: &str) -> Option<Requirement<'_>> {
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
    is_valid.then_some(Requirement { key, values, negated })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_mean_what_they_do_to_the_api_server() {
        let labels = BTreeMap::from([("a/b".to_owned(), "1".to_owned())]);
        let holds = |selector| requirements(selector).map(|all| all.iter().all(|it| it.holds(&labels)));
        for selector in ["a/b", "a/b=1", "a/b == 1", "c!=1", "!c", "a/b in (2, 1),c notin (1)"] {
            assert_eq!(holds(selector), Some(true), "{selector}");
        }
        for selector in ["c", "c=", "a/b!=1", "!a/b", "a/b notin (1,2)", "a/b,c in (1)"] {
            assert_eq!(holds(selector), Some(false), "{selector}");
        }
        for selector in ["=1", "a/b,", "a/b in (1", "a b", "a/b on (1)", "a=1=2"] {
            assert_eq!(holds(selector), None, "{selector}");
        }
    }
}
