//! YAML inside a string, with the positions that it has in the file around it.

use crate::kubelet::syntax::{self, Data, Node, Span, Text};
use crate::kubelet::{Fault, Source};

/// How far behind one line the next may stand, beyond its own length.
const SLACK: usize = 4096;

/// The documents in `part` of `inner`, which is the value of the string at `holder`.
pub fn documents(outer: &Text, holder: &Span, inner: &str, part: Span) -> Result<Vec<Node>, Box<Fault>> {
    let lines = lines(outer.as_str(), holder, inner);
    let offset = |at: usize| {
        let at = part.start + at;
        let (own, there) = &lines[lines.partition_point(|(own, _)| own.start <= at).checked_sub(1)?];
        Some((*there)? + at.min(own.end) - own.start)
    };
    let moved = |span: &Span| Some(offset(span.start)?..offset(span.end)?);
    let otherwise = holder.start..outer.as_str().ceil_char_boundary(holder.start + 1);

    let (text, error) = Text::decode(outer.name(), inner[part.clone()].as_bytes());
    let documents = error.map_or_else(|| syntax::all_documents(&text), Err).map_err(|mut error| {
        // With nothing under the mark, since the line may be anything.
        let at = offset(error.span.start).unwrap_or(holder.start);
        error.span = at..at;
        outer.fault(error, Source::File)
    })?;
    let mut roots: Vec<_> =
        documents.into_iter().map(|it| it.root).filter(|it| it.data != Data::Null).collect();
    roots.iter_mut().for_each(|root| root.relocate(&moved, &otherwise));
    Ok(roots)
}

/// What each line of `inner` holds, and where that stands in `outer`. An escaped or encoded line stands nowhere.
fn lines(outer: &str, holder: &Span, inner: &str) -> Vec<(Span, Option<usize>)> {
    let (mut lines, mut start, mut cursor) = (Vec::new(), 0, holder.start);
    for line in inner.split_inclusive('\n') {
        let (content, from) = (line.trim(), start + line.len() - line.trim_start().len());
        start += line.len();
        if !content.is_empty() {
            let end = outer.floor_char_boundary(holder.end.min(cursor + content.len() + SLACK));
            let there = outer.get(cursor..end).and_then(|window| Some(cursor + window.find(content)?));
            cursor = there.map_or(cursor, |there| there + content.len());
            lines.push((from..from + content.len(), there));
        }
    }
    lines
}
