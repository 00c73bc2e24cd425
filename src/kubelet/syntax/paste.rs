//! Names what came along when a file was pasted or merged, where the parser only sees a later symptom.

use super::SyntaxError;

/// How a line starts, what that is, and the mend.
const STRAY_LINES: [(&str, &str, &str); 4] = [
    ("```", "invalid YAML: this is a Markdown fence", "remove it and its partner"),
    ("//", "invalid YAML: `//` does not start a comment", "YAML has `#`, and JSON has no comments"),
    ("<<<<<<<", "invalid YAML: this is an unresolved merge conflict", "resolve it"),
    ("{{", "invalid YAML: this is a template", "render it first"),
];

/// Looks at the line of `at` and the few before it.
pub(super) fn likely_cause(text: &str, at: usize) -> Option<SyntaxError> {
    let mut start = text[at..].find('\n').map_or(text.len(), |length| at + length + 1);
    text[..start].split_inclusive('\n').rev().take(3).find_map(|line| {
        start -= line.len();
        let code = line.split('#').next().unwrap_or_default();
        if let Some((offset, space)) = code.char_indices().find(|(_, c)| c.is_whitespace() && !c.is_ascii()) {
            let message = format!("invalid YAML: {} looks like a space, but is none", space.escape_default());
            let span = start + offset..start + offset + space.len_utf8();
            return Some(SyntaxError::new(span, message).mend("type a plain space in its place"));
        }
        if line.starts_with('\t') && !text.trim_start().starts_with('{') {
            let error = SyntaxError::new(start..start + 1, "invalid YAML: a tab cannot indent a line");
            return Some(error.mend("replace it with spaces"));
        }
        let (_, message, mend) =
            STRAY_LINES.iter().find(|(opening, ..)| line.trim_start().starts_with(opening))?;
        Some(SyntaxError::new(start..start + line.trim_end().len(), *message).mend(mend))
    })
}
