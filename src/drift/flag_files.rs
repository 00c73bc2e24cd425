//! Changes a flag in its environment file, and leaves every other byte alone.
//!
//! It does not map arguments back to bytes. It tries the smallest edits that could be meant, and takes the first
//! after which the unit gives exactly the wanted command line.

use std::ops::Range;

use crate::kubelet::Rewrite;
use crate::node::unit_start;
use crate::record::node::{Content, HostState, UnitFiles};

/// How much longer than its arguments a flag's text can be, beyond an escape for each character.
const QUOTES_AND_BREAKS: usize = 32;

/// The file that holds these arguments, with its new content. `None` if they are in no environment file.
pub(super) fn edit(host: &HostState, (words, new): &Rewrite) -> Option<(String, Content)> {
    let (unit, args) = (host.unit_files()?, &host.command().args);
    let old = args.get(words.clone())?;
    let wanted = [&args[..words.start], new, &args[words.end..]].concat();
    unit.environment.iter().rev().find_map(|file| {
        let text = str::from_utf8(file.content.bytes()?).ok()?;
        let attempt = |span: &Range<usize>, with: &str| {
            let content = Content::of(&format!("{}{with}{}", &text[..span.start], &text[span.end..]));
            let is_right =
                unit_start(&holding(unit, &file.path, &content)).is_ok_and(|it| it.command.args == wanted);
            is_right.then_some(content)
        };
        let of_value = values(old, new).and_then(|(from, to)| {
            text.rmatch_indices(from).find_map(|(at, _)| attempt(&(at..at + from.len()), to))
        });
        let of_words = || {
            let new = new.join(" ");
            let (span, content) =
                spans(text, old).find_map(|span| Some((span.clone(), attempt(&span, &new)?)))?;
            let tidier =
                with_space(text, &span).filter(|_| new.is_empty()).find_map(|span| attempt(&span, ""));
            Some(tidier.unwrap_or(content))
        };
        Some((file.path.clone(), of_value.or_else(of_words)?))
    })
}

pub(super) fn holding(unit: &UnitFiles, path: &str, content: &Content) -> UnitFiles {
    let mut unit = unit.clone();
    unit.environment
        .iter_mut()
        .filter(|file| file.path == path)
        .for_each(|file| file.content = content.clone());
    unit
}

/// The old and the new value, if nothing else changes.
fn values<'a>(old: &'a [String], new: &'a [String]) -> Option<(&'a str, &'a str)> {
    match (old, new) {
        ([_, from], [_, to]) => Some((from.as_str(), to.as_str())),
        ([from], [to]) => Some((from.split_once('=')?.1, to.split_once('=')?.1)),
        _ => None,
    }
    .filter(|(from, _)| !from.is_empty())
}

/// Every stretch that may be these arguments with their quotes, the shortest of each place first.
fn spans<'a>(text: &'a str, words: &'a [String]) -> impl Iterator<Item = Range<usize>> + 'a {
    let name = words.first().and_then(|word| word.split('=').next()).unwrap_or_default();
    let longest = 2 * words.iter().map(String::len).sum::<usize>() + QUOTES_AND_BREAKS;
    text.rmatch_indices(name).flat_map(move |(at, _)| {
        let quotes = text[..at].bytes().rev().take(2).take_while(|byte| b"\"'\\".contains(byte)).count();
        let stays_on_its_line = move |end: &usize| !text[at..*end].replace("\\\n", "").contains('\n');
        let ends = (at + name.len()..=text.len().min(at + longest)).filter(|end| text.is_char_boundary(*end));
        ends.take_while(stays_on_its_line)
            .flat_map(move |end| (0..=quotes).map(move |quotes| at - quotes..end))
    })
}

/// A flag that goes takes its line along if it had one to itself, or else one space.
fn with_space(text: &str, span: &Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let (before, after) = (&text[..span.start], &text[span.end..]);
    let indent = before.trim_end_matches([' ', '\t']);
    let line_end =
        after.trim_start_matches([' ', '\t']).strip_prefix("\\\n").map(|rest| text.len() - rest.len());
    let line = line_end.filter(|_| indent.ends_with('\n')).map(|end| indent.len()..end);
    let preceding = before.ends_with(' ').then(|| span.start - 1..span.end);
    let following = after.starts_with(' ').then(|| span.start..span.end + 1);
    [line, preceding, following].into_iter().flatten()
}
