//! The two output streams. Results go to stdout, the rest to stderr.
//!
//! Colour is dropped off a terminal and under `NO_COLOR`. A closed stream is never an error: it
//! must not cut short a change that is under way.

use std::io::Write;
use std::sync::LazyLock;

use anstream::{AutoStream, ColorChoice};
use indicatif::{MultiProgress, ProgressDrawTarget};
use owo_colors::OwoColorize;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt;
use tracing_subscriber::layer::SubscriberExt;

use crate::error::{Error, Result};
use crate::report::document::{Document, Format};
use crate::report::fit;
use crate::report::text::escape_lines;

/// Every line that is redrawn. Off a terminal it is hidden.
pub static PROGRESS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Nothing is redrawn over what a credential plugin asks.
pub fn lend_terminal(is_lent: bool) {
    if is_lent {
        let _ = PROGRESS.clear();
    }
    PROGRESS.set_draw_target(if is_lent {
        ProgressDrawTarget::hidden()
    } else {
        ProgressDrawTarget::stderr()
    });
}

/// Prints a result. `text` brings its own line ends.
pub fn result(text: &str) {
    let _ = AutoStream::new(std::io::stdout().lock(), colour()).write_all(text.as_bytes());
}

/// Prints a result for people, fitted to the terminal.
pub fn report(text: &str) {
    result(&fit::fitted(text));
}

/// Prints a report in the form that was asked for.
pub fn present(format: Option<Format>, document: Document<'_>, text: impl FnOnce() -> String) -> Result<()> {
    match format {
        Some(format) => result(&format.document(document)?),
        None => report(&text()),
    }
    Ok(())
}

pub fn width() -> usize {
    let stated = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok()).filter(|it| *it > 0);
    let measured = || terminal_size::terminal_size_of(std::io::stdout()).map(|(width, _)| width.0.into());
    stated.or_else(measured).unwrap_or(fit::WITHOUT_A_TERMINAL)
}

/// Prints progress or advice, fitted to the terminal.
pub fn note(text: &str) {
    note_as_it_is(&fit::fitted(text));
}

/// For commands and excerpts of files. It ends the last line.
pub fn note_as_it_is(text: &str) {
    let mut stderr = AutoStream::new(std::io::stderr().lock(), colour());
    let _ = writeln!(stderr, "{}", text.trim_end_matches('\n'));
}

/// Leaves the cursor behind it.
pub fn question(text: &str) {
    let _ = write!(std::io::stderr(), "{text}: ");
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

/// The keyboard, whatever stdin is.
pub fn terminal() -> std::io::Result<std::fs::File> {
    std::fs::File::open(if cfg!(windows) { "CONIN$" } else { "/dev/tty" })
}

/// For `-v`. Only our own lines: those of a dependency could hold a credential.
pub fn trace() {
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), tracing::Level::DEBUG);
    let lines = fmt::layer()
        .with_writer(std::io::stderr)
        .with_timer(fmt::time::uptime())
        .with_target(false)
        .with_level(false);
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(ours));
}

/// As in kubectl, even an empty `NO_COLOR` counts.
fn colour() -> ColorChoice {
    match std::env::var_os("NO_COLOR") {
        Some(_) => ColorChoice::Never,
        None => ColorChoice::Auto,
    }
}
