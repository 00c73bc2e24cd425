//! Fits text and tables to the terminal. Nothing is truncated, and a suggested command stays on one line.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};

use anstream::adapter::strip_str;
use tabwriter::TabWriter;
use textwrap::core::{Word, display_width};
use textwrap::{Options, WordSeparator, WordSplitter};

use super::text::indented;

pub const WITHOUT_A_TERMINAL: usize = 100;
const MIN_WIDTH: usize = 40;
const PADDING: usize = 3;
const MIN_COLUMN_WIDTH: usize = 3;
/// Prose in a narrower column is hard to read.
const MIN_PROSE_WIDTH: usize = 20;

/// The narrowest that a column gets when its words must break. An operation's ID must stay whole, so that it can be pasted.
const MIN_BROKEN_WIDTH: usize = 20;

// Marks that a report leaves for `fitted`, which removes them. Escaped text cannot contain them.
const UNBROKEN: char = '\u{1}';
const DIFF_SIGN: char = '\u{2}';

static WIDTH: AtomicUsize = AtomicUsize::new(WITHOUT_A_TERMINAL);

pub fn set_width(columns: usize) {
    WIDTH.store(columns.max(MIN_WIDTH), Ordering::Relaxed);
}

fn width() -> usize {
    WIDTH.load(Ordering::Relaxed)
}

/// Marks the rest of a line as a command, which is never wrapped.
pub fn unbroken(command: &str) -> String {
    format!("{UNBROKEN}{command}")
}

/// Marks the lines of a diff. A wrapped line repeats its sign, or its continuation would look unchanged.
pub fn diff(lines: &str) -> String {
    lines.lines().map(|line| format!("{DIFF_SIGN}{line}\n")).collect()
}

/// For a line that is shown without being fitted.
pub fn unmarked(line: &str) -> String {
    line.replace([UNBROKEN, DIFF_SIGN], "")
}

/// Wraps long lines, and indents each continuation line by two more columns.
pub fn fitted(text: &str) -> String {
    fitted_to(width(), text)
}

fn fitted_to(width: usize, text: &str) -> String {
    let mut fitted = String::with_capacity(text.len());
    for line in text.lines() {
        let sign =
            line.split_once(DIFF_SIGN).and_then(|(_, text)| strip_str(text).to_string().chars().next());
        let line = line.replace(DIFF_SIGN, "");
        let (prose, command) =
            line.split_once(UNBROKEN).map_or((&*line, None), |(prose, it)| (prose, Some(it)));
        let whole = [prose, command.unwrap_or_default()].concat();
        if prose.trim_start_matches([' ', '-']).is_empty() || display_width(&whole) <= width {
            fitted.extend([&whole, "\n"]);
            continue;
        }
        let (indent, words) = prose.split_at(prose.len() - prose.trim_start().len());
        let hanging = match sign {
            Some(sign @ ('+' | '-')) => format!("{indent}{sign}... "),
            _ => format!("{indent}  "),
        };
        let lines = textwrap::wrap(words, options(width).initial_indent(indent).subsequent_indent(&hanging));
        fitted.extend(lines.iter().map(|line| format!("{line}\n")));
        fitted.extend(command.map(|command| format!("{hanging}{command}\n")));
    }
    fitted
}

/// A table as kubectl prints it. Cells may be coloured, and must be escaped already.
pub fn table(indent: &str, header: &[&str], rows: &[Vec<String>]) -> String {
    // An indented table may be indented once more.
    indented(indent, &table_of(width() - 2 * indent.len(), header, rows))
}

/// Whether all columns fit side by side without breaking a word.
pub fn fits(header: &[&str], rows: &[Vec<String>]) -> bool {
    shrunk(width(), &columns(header, rows), usize::MAX).is_some()
}

/// Long cells wrap. Only if the table is still too wide, the last columns are printed below their row.
fn table_of(width: usize, header: &[&str], rows: &[Vec<String>]) -> String {
    let header_row = Vec::from_iter(header.iter().map(|title| (*title).to_owned()));
    let all = || (!header.is_empty()).then_some(&header_row).into_iter().chain(rows);
    let widths = column_widths(width, header, rows);
    let mut writer = TabWriter::new(Vec::new()).padding(PADDING).minwidth(MIN_COLUMN_WIDTH).ansi(true);
    let mut below = Vec::new();
    for row in all() {
        let wrapped: Vec<_> = row.iter().zip(&widths).map(|(cell, width)| lines_of(cell, *width)).collect();
        for number in 0..wrapped.iter().map(Vec::len).max().unwrap_or_default() {
            let line: Vec<_> =
                wrapped.iter().map(|cell| cell.get(number).map_or("", String::as_str)).collect();
            // Writing to memory cannot fail.
            let _ = writeln!(writer, "{}", line.join("\t"));
            below.push(String::new());
        }
        let Some(rest) = below.last_mut().filter(|_| !std::ptr::eq(row, &header_row)) else { continue };
        for (column, cell) in row.iter().enumerate().skip(widths.len()) {
            if !matches!(cell.as_str(), "" | "<none>") {
                let title = header.get(column).map(|title| format!("{title}: ")).unwrap_or_default();
                *rest += &fitted_to(width, &format!("  {title}{cell}"));
            }
        }
    }
    let aligned = writer.into_inner().unwrap_or_default();
    String::from_utf8_lossy(&aligned)
        .lines()
        .zip(below)
        .map(|(line, rest)| format!("{line}\n{rest}"))
        .collect()
}

/// How wide the cells of a column are.
#[derive(Clone, Copy)]
struct Column {
    longest_word: usize,
    longest_cell: usize,
}

fn columns(header: &[&str], rows: &[Vec<String>]) -> Vec<Column> {
    let titles = Vec::from_iter(header.iter().map(|title| (*title).to_owned()));
    let mut columns = Vec::new();
    for row in rows.iter().chain([&titles]) {
        let empty = Column { longest_word: MIN_COLUMN_WIDTH, longest_cell: MIN_COLUMN_WIDTH };
        columns.resize(columns.len().max(row.len()), empty);
        for (column, cell) in columns.iter_mut().zip(row) {
            column.longest_word =
                words(cell).map(|word| display_width(&word)).fold(column.longest_word, usize::max);
            column.longest_cell = column.longest_cell.max(display_width(cell));
        }
    }
    columns
}

/// The widths of the columns that fit. Words break only if the table would otherwise lose a column.
fn column_widths(width: usize, header: &[&str], rows: &[Vec<String>]) -> Vec<usize> {
    let columns = columns(header, rows);
    let fit = |count: usize| {
        (MIN_BROKEN_WIDTH..=width)
            .rev()
            .find_map(|longest_word| shrunk(width, &columns[..count], longest_word))
    };
    (1..=columns.len()).rev().find_map(fit).unwrap_or_default()
}

/// Shrinks the widest columns first, but breaks no word of up to `longest_word`. `None` if they do not fit.
fn shrunk(width: usize, columns: &[Column], longest_word: usize) -> Option<Vec<usize>> {
    let capped = |cap: usize| {
        let narrowest = |it: &Column| it.longest_word.max(MIN_PROSE_WIDTH).min(longest_word);
        Vec::from_iter(columns.iter().map(|it| it.longest_cell.min(cap.max(narrowest(it)))))
    };
    let fits = |widths: &Vec<usize>| widths.iter().map(|it| it + PADDING).sum::<usize>() <= width + PADDING;
    fits(&capped(0)).then(|| (0..=width).rev().map(capped).find(fits))?
}

fn lines_of(cell: &str, width: usize) -> Vec<String> {
    if display_width(cell) <= width {
        return vec![cell.to_owned()];
    }
    // The colour of a wrapped cell would leak into the other columns.
    let plain = strip_str(cell).to_string();
    textwrap::wrap(&plain, options(width)).into_iter().map(Into::into).collect()
}

fn options<'a>(width: usize) -> Options<'a> {
    Options::new(width)
        .word_separator(WordSeparator::Custom(words))
        .word_splitter(WordSplitter::NoHyphenation)
}

/// A list in JSON has no spaces, so it breaks at its commas. An image breaks before its digest.
fn words(line: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    let parts = line.split_inclusive(' ').flat_map(|word| {
        let is_long = word.len() > MIN_PROSE_WIDTH;
        let is_list = is_long && !word.ends_with(", ");
        word.split_inclusive(move |character| is_list && character == ',' || is_long && character == '@')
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
    fn words_wrap_and_their_command_does_not() {
        let command = unbroken("kubectl kubeletcfg resume node-1 --context far-away");
        insta::assert_snapshot!(fitted_to(40, &format!("hint: the node stays cordoned until it is verified: {command}")), @"
        hint: the node stays cordoned until it
          is verified:
          kubectl kubeletcfg resume node-1 --context far-away
        ");
    }

    #[test]
    fn a_value_is_not_taken_for_a_command_and_a_wrapped_diff_line_keeps_its_sign() {
        let value = "+a: kubectl delete ns prod";
        assert_eq!(fitted_to(24, &format!("  {value}")), "  +a: kubectl delete ns\n    prod\n");
        assert_eq!(fitted_to(24, &format!("  {}", diff(value))), "  +a: kubectl delete ns\n  +... prod\n");
    }

    #[test]
    fn at_100_columns_long_words_break_before_a_column_leaves_the_table() {
        let path = "/etc/kubernetes/kubelet.conf.d/90-reservations.conf:12";
        let row = ["evictionSoftGracePeriod[imagefs.inodesFree]", "1m30s", "2m0s", "2m0s", path];
        let table = table_of(100, &["FIELD", "DESIRED", "DISK", "ACTIVE", "CAUSE"], &rows(&[row]));
        assert!(table.lines().next().unwrap().ends_with("CAUSE"), "{table}");
    }

    #[test]
    fn at_any_width_a_table_fits_and_loses_nothing() {
        let (name, list) = ("n".repeat(253), format!("[{}]", ["\"TLS_AES_128\""; 9].join(",")));
        let rows = rows(&[["a", &list, "some words ".repeat(60).trim()], [&name, "", "漢字 漢字"]]);
        let widths = (MIN_WIDTH..320).step_by(crate::sweep::stride(7));
        for (width, rows) in widths.flat_map(|width| [(width, &rows[..1]), (width, &rows[..])]) {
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
