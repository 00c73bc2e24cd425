//! Pieces that every text report shares.

use std::io::Write;

use tabwriter::TabWriter;

/// Makes text from a node or a file safe for one line of a terminal.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() || reorders_text(character) {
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

fn reorders_text(character: char) -> bool {
    matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A table as kubectl prints it. Cells may be coloured, and must be escaped already.
pub fn table(indent: &str, header: &[&str], rows: &[Vec<String>]) -> String {
    let mut writer = TabWriter::new(Vec::new()).padding(3).minwidth(3).ansi(true);
    let lines = std::iter::once(header.join("\t")).chain(rows.iter().map(|row| row.join("\t")));
    for line in lines.filter(|line| !line.is_empty()) {
        // Writing to memory cannot fail.
        let _ = writeln!(writer, "{line}");
    }
    let aligned = writer.into_inner().unwrap_or_default();
    indented(indent, &String::from_utf8_lossy(&aligned))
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
    let shown: Vec<_> = names.iter().take(SHOWN).map(|name| escape(name.as_ref())).collect();
    match names.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// One word for a shell, on one line, with no control character in its spelling.
pub fn quote(text: &str) -> String {
    if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte)) {
        text.to_owned()
    } else if escape(text) == text {
        format!("'{}'", text.replace('\'', r"'\''"))
    } else {
        format!("\"$(printf '{}')\"", text.bytes().map(|byte| format!("\\{byte:03o}")).collect::<String>())
    }
}

/// The plugin with these arguments, fit to paste, and without a token.
pub fn command_line(args: impl Iterator<Item = String>) -> String {
    let (mut line, mut follows_token) = ("kubectl kubeletcfg".to_owned(), false);
    for word in args {
        line += &match word.split_once('=') {
            _ if follows_token => " TOKEN".to_owned(),
            Some(("--token", _)) => " --token=TOKEN".to_owned(),
            Some((flag, value)) if flag.starts_with("--") => format!(" {}={}", quote(flag), quote(value)),
            _ => format!(" {}", quote(&word)),
        };
        follows_token = word == "--token";
    }
    line
}

#[cfg(unix)]
#[test]
fn a_quoted_word_is_only_ever_text() {
    for text in ["/plain/a-1.yaml", "a b", "it's $(exit 9) `x` \\ \"*\"", "line\nbreak \x1b[2J %s é", "-n"] {
        let word = quote(text);
        assert_eq!(escape(&word), word);
        let echoed =
            std::process::Command::new("sh").args(["-c", &format!("printf %s {word}")]).output().unwrap();
        assert_eq!(String::from_utf8(echoed.stdout).unwrap(), text);
    }
}

#[test]
fn a_repeated_command_keeps_its_words_apart_and_its_token_back() {
    let args = ["resume", "--token", "abc", "--token=abc", "--verify-command=a b", "it's"];
    assert_eq!(
        command_line(args.into_iter().map(str::to_owned)),
        r"kubectl kubeletcfg resume --token TOKEN --token=TOKEN --verify-command='a b' 'it'\''s'"
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_visible() {
        assert_eq!(escape("a\x1b[2J\n\u{202e}é"), "a\\u{1b}[2J\\n\\u{202e}é");
        assert_eq!(escape_lines("a\r\nb"), "a\\r\nb");
    }

    #[test]
    fn columns_align() {
        let rows = [vec!["node-10".to_owned(), "yes".to_owned()]];
        assert_eq!(table("  ", &["NODE", "READY"], &rows), "  NODE      READY\n  node-10   yes\n");
    }
}
