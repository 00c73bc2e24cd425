//! Fits text and tables to the terminal. Nothing is cut, and a suggested command stays on one line.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};

use tabwriter::TabWriter;
use textwrap::core::{Word, display_width};
use textwrap::{Options, WordSeparator, WordSplitter};

use super::text::indented;
use crate::suggest;

pub const WITHOUT_A_TERMINAL: usize = 100;
const NARROWEST: usize = 40;
const PADDING: usize = 3;
const SLIMMEST: usize = 3;
/// Prose in a narrower column is hard to read.
const PROSE: usize = 20;

static WIDTH: AtomicUsize = AtomicUsize::new(WITHOUT_A_TERMINAL);

pub fn set_width(columns: usize) {
    WIDTH.store(columns.max(NARROWEST), Ordering::Relaxed);
}

fn width() -> usize {
    WIDTH.load(Ordering::Relaxed)
}

/// A line that is too long goes on beneath, two columns further in.
pub fn fitted(text: &str) -> String {
    fitted_to(width(), text)
}

fn fitted_to(width: usize, text: &str) -> String {
    let mut fitted = String::with_capacity(text.len());
    for line in text.lines() {
        let sign = (display_width(line) > width).then(|| sign_in_a_diff(line)).flatten();
        let (prose, command) = if sign.is_some() { (line, None) } else { suggest::split(line) };
        if prose.is_empty() || display_width(line) <= width {
            fitted.extend([line, "\n"]);
            continue;
        }
        let (indent, words) = prose.split_at(prose.len() - prose.trim_start().len());
        let further = sign.map_or(format!("{indent}  "), |sign| format!("{indent}{sign}... "));
        let lines = textwrap::wrap(words, options(width).initial_indent(indent).subsequent_indent(&further));
        fitted.extend(lines.iter().map(|line| format!("{line}\n")));
        fitted.extend(command.map(|command| format!("{further}{command}\n")));
    }
    fitted
}

/// Without it, the rest of a changed line would read as one that stays.
fn sign_in_a_diff(line: &str) -> Option<char> {
    let plain = anstream::adapter::strip_str(line).to_string();
    plain.strip_prefix("  ")?.chars().next().filter(|sign| "+-".contains(*sign))
}

/// Only our own reasons suggest a command. Any other cell may be somebody's text that looks like one.
fn split<'a>(header: &[&str], column: usize, cell: &'a str) -> (&'a str, Option<&'a str>) {
    match header.get(column) {
        None | Some(&"WHY" | &"REASON") => suggest::split(cell),
        Some(_) => (cell, None),
    }
}

/// A table as kubectl prints it. Cells may be coloured, and must be escaped already.
pub fn table(indent: &str, header: &[&str], rows: &[Vec<String>]) -> String {
    // An indented table may be indented once more.
    indented(indent, &table_of(width() - 2 * indent.len(), header, rows))
}

/// Whether every column has room, if need be by wrapping.
pub fn fits(header: &[&str], rows: &[Vec<String>]) -> bool {
    column_widths(width(), header, rows).len() == header.len()
}

/// Long cells wrap. Where even that leaves no room, the last columns go beneath their row.
fn table_of(width: usize, header: &[&str], rows: &[Vec<String>]) -> String {
    let header_row = Vec::from_iter(header.iter().map(|title| (*title).to_owned()));
    let all = || (!header.is_empty()).then_some(&header_row).into_iter().chain(rows);
    let widths = column_widths(width, header, rows);
    let (mut writer, mut beneath) =
        (TabWriter::new(Vec::new()).padding(PADDING).minwidth(SLIMMEST).ansi(true), Vec::new());
    for row in all() {
        let cells: Vec<_> =
            row.iter().enumerate().map(|(column, cell)| split(header, column, cell)).collect();
        let wrapped: Vec<_> =
            cells.iter().zip(&widths).map(|((cell, _), width)| lines_of(cell, *width)).collect();
        for number in 0..wrapped.iter().map(Vec::len).max().unwrap_or_default() {
            let line: Vec<_> =
                wrapped.iter().map(|cell| cell.get(number).map_or("", String::as_str)).collect();
            // Writing to memory cannot fail.
            let _ = writeln!(writer, "{}", line.join("\t"));
            beneath.push(String::new());
        }
        let Some(rest) = beneath.last_mut().filter(|_| !std::ptr::eq(row, &header_row)) else { continue };
        for (column, (cell, command)) in cells.iter().enumerate() {
            if column >= widths.len() && !matches!(*cell, "" | "<none>") {
                let title = header.get(column).map(|title| format!("{title}: ")).unwrap_or_default();
                *rest += &fitted_to(width, &format!("  {title}{cell}"));
            }
            rest.extend(command.map(|command| format!("  {command}\n")));
        }
    }
    let aligned = writer.into_inner().unwrap_or_default();
    String::from_utf8_lossy(&aligned)
        .lines()
        .zip(beneath)
        .map(|(line, rest)| format!("{line}\n{rest}"))
        .collect()
}

/// Of the columns that have room. The widest give way first, but none splits a word.
fn column_widths(width: usize, header: &[&str], rows: &[Vec<String>]) -> Vec<usize> {
    let titles = Vec::from_iter(header.iter().map(|title| (*title).to_owned()));
    let mut columns: Vec<(usize, usize)> = Vec::new();
    for row in rows.iter().chain([&titles]) {
        columns.resize(columns.len().max(row.len()), (SLIMMEST, SLIMMEST));
        for (column, ((least, most), cell)) in columns.iter_mut().zip(row).enumerate() {
            let cell = split(header, column, cell).0;
            let whole = display_width(cell);
            let longest = words(cell).map(|word| display_width(&word)).max().unwrap_or_default();
            (*least, *most) = ((*least).max(longest).max(whole.min(PROSE)).min(width), (*most).max(whole));
        }
    }
    let capped = |columns: &[(usize, usize)], cap: usize| {
        Vec::from_iter(columns.iter().map(|&(least, most)| most.min(cap).max(least)))
    };
    let fits = |widths: &Vec<usize>| widths.iter().map(|it| it + PADDING).sum::<usize>() <= width + PADDING;
    while !fits(&capped(&columns, 0)) {
        columns.pop();
    }
    let widest = columns.iter().map(|&(_, most)| most.min(width)).max().unwrap_or_default();
    (0..=widest).rev().map(|cap| capped(&columns, cap)).find(fits).unwrap_or_default()
}

fn lines_of(cell: &str, width: usize) -> Vec<String> {
    if display_width(cell) <= width {
        return vec![cell.to_owned()];
    }
    // A colour would run on into the other columns.
    let plain = anstream::adapter::strip_str(cell).to_string();
    textwrap::wrap(&plain, options(width)).into_iter().map(Into::into).collect()
}

fn options<'a>(width: usize) -> Options<'a> {
    Options::new(width)
        .word_separator(WordSeparator::Custom(words))
        .word_splitter(WordSplitter::NoHyphenation)
}

/// A list in JSON has no spaces, so it breaks at its commas.
fn words(line: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    let parts = line.split_inclusive(' ').flat_map(|word| {
        let is_list = word.len() > PROSE && !word.ends_with(", ");
        word.split_inclusive(move |character| is_list && character == ',')
    });
    Box::new(parts.map(Word::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows<const N: usize>(rows: &[[&str; N]]) -> Vec<Vec<String>> {
        rows.iter().map(|row| row.map(str::to_owned).into()).collect()
    }

    #[test]
    fn columns_align() {
        let rows = rows(&[["node-10", "yes"]]);
        assert_eq!(table("  ", &["NODE", "READY"], &rows), "  NODE      READY\n  node-10   yes\n");
    }

    #[test]
    fn a_reason_wraps_and_its_command_does_not() {
        let reason = "the node stays cordoned until it is verified: kubectl kubeletcfg resume node-1 --context far-away";
        let table = table_of(40, &["NODE", "WHY"], &rows(&[["node-1", reason], ["node-2", "fine"]]));
        insta::assert_snapshot!(table + &fitted_to(40, &format!("  note: {reason}")), @"
        NODE     WHY
        node-1   the node stays cordoned until
                 it is verified:
          kubectl kubeletcfg resume node-1 --context far-away
        node-2   fine
          note: the node stays cordoned until it
            is verified:
            kubectl kubeletcfg resume node-1 --context far-away
        ");
    }

    #[test]
    fn a_value_stays_a_value_and_a_changed_line_keeps_its_sign() {
        let value = "a: kubectl delete ns prod";
        assert_eq!(table_of(40, &["TO"], &rows(&[[value]])), format!("TO\n{value}\n"));
        assert_eq!(fitted_to(24, &format!("  +{value}")), "  +a: kubectl delete ns\n  +... prod\n");
    }

    #[test]
    fn at_any_width_a_table_fits_and_loses_nothing() {
        let (name, list) = ("n".repeat(253), format!("[{}]", ["\"TLS_AES_128\""; 9].join(",")));
        let rows = rows(&[["a", &list, "some words ".repeat(60).trim()], [&name, "", "漢字 漢字"]]);
        for (width, rows) in (NARROWEST..320).flat_map(|width| [(width, &rows[..1]), (width, &rows[..])]) {
            let table = table_of(width, &["A", "B", "C"], rows);
            assert!(table.lines().all(|line| display_width(line) <= width), "{width}:\n{table}");
            let sorted = |text: &str| {
                let mut kept: Vec<_> = text.chars().filter(|it| !" \nABC:".contains(*it)).collect();
                kept.sort();
                kept
            };
            assert_eq!(sorted(&table), sorted(&rows.concat().concat()), "{width}");
        }
    }
}
