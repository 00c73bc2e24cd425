//! The two output streams. Results go to stdout, the rest to stderr.
//!
//! Colour is dropped off a terminal and under `NO_COLOR`. A closed stream is never an error: it
//! must not cut short a change that is under way.

use std::io::Write;

use anstream::{AutoStream, ColorChoice};
use owo_colors::OwoColorize;

use crate::error::Error;
use crate::report::text::escape_lines;

/// Prints a result. `text` brings its own line ends.
pub fn result(text: &str) {
    let _ = AutoStream::new(std::io::stdout().lock(), colour()).write_all(text.as_bytes());
}

/// Prints progress or advice, as whole lines.
pub fn note(text: &str) {
    let mut stderr = AutoStream::new(std::io::stderr().lock(), colour());
    let _ = writeln!(stderr, "{}", text.trim_end_matches('\n'));
}

pub fn warning(text: &str) {
    note(&format!("{} {}", "warning:".yellow().bold(), escape_lines(text)));
}

pub fn error(error: &Error) {
    note(&format!("{} {}", "error:".red().bold(), escape_lines(&error.cause)));
    for hint in &error.hints {
        note(&format!("{} {}", "hint:".cyan().bold(), escape_lines(hint)));
    }
}

/// As in kubectl, even an empty `NO_COLOR` counts.
fn colour() -> ColorChoice {
    match std::env::var_os("NO_COLOR") {
        Some(_) => ColorChoice::Never,
        None => ColorChoice::Auto,
    }
}
