//! Pieces that every text report shares.

use crate::suggest::steers_a_terminal;

/// Makes text from a node or a file safe for one line of a terminal.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if steers_a_terminal(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// As [`escape`], but line feeds stay.
pub fn escape_lines(text: &str) -> String {
    text.split('\n').map(escape).collect::<Vec<_>>().join("\n")
}

/// Every line of `text` behind `indent`, each with a line end and no trailing space.
pub fn indented(indent: &str, text: &str) -> String {
    text.lines().map(|line| format!("{indent}{line}").trim_end().to_owned() + "\n").collect()
}

/// Items that share a key, in the order in which each key first appears.
pub fn grouped<K: Clone + Eq + std::hash::Hash, T>(
    members: impl IntoIterator<Item = (K, T)>,
) -> Vec<(K, Vec<T>)> {
    let mut places = std::collections::HashMap::new();
    let mut groups: Vec<(K, Vec<T>)> = Vec::new();
    for (key, item) in members {
        let place = *places.entry(key.clone()).or_insert(groups.len());
        match groups.get_mut(place) {
            Some((_, items)) => items.push(item),
            None => groups.push((key, vec![item])),
        }
    }
    groups
}

/// "1 node", "2 nodes".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few names, and how many more there are.
pub fn some_names(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 8;
    /// A list that is cut anyway need not fill lines.
    const LONGEST_SAMPLE: usize = 60;
    if names.len() <= SHOWN {
        return all_names(names);
    }
    let fits = |shown: &usize| all_names(&names[..*shown]).len() <= LONGEST_SAMPLE;
    let shown = (1..=SHOWN).rfind(fits).unwrap_or(1);
    format!("{} and {} more", all_names(&names[..shown]), names.len() - shown)
}

pub fn all_names(names: &[impl AsRef<str>]) -> String {
    names.iter().map(|name| escape(name.as_ref())).collect::<Vec<_>>().join(", ")
}

/// Markdown. In a code span, text from a node can be no link, image, mention or HTML.
pub fn code(text: &str) -> String {
    format!("`{}`", escape(text).replace('`', "\\u{60}"))
}

/// A row of a Markdown table.
pub fn code_row(cells: impl IntoIterator<Item = String>) -> String {
    let cells: Vec<_> = cells
        .into_iter()
        .map(|cell| if cell.is_empty() { cell } else { code(&cell).replace('|', "\\|") })
        .collect();
    format!("| {} |\n", cells.join(" | "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_visible() {
        assert_eq!(escape("a\x1b[2J\n\u{202e}é"), "a\\u{1b}[2J\\n\\u{202e}é");
        assert_eq!(escape_lines("a\r\nb"), "a\\r\nb");
    }
}
