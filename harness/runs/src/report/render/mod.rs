//! A report's views. Each escapes text in its own way, as all of it may be an agent's.

mod atif;
mod attempt;
mod benchmark;
mod csv;
mod junit;
mod markdown;
mod overview;
mod sheets;
mod skills;
mod transcript;
mod words;

pub use attempt::{AttemptView, ViewEntry};
pub(super) use csv::{table as csv_table, text as csv_text};
pub use overview::trial_key;
pub use sheets::Sheet;
pub(super) use words::percent;

/// Like `printable`, but lines and tabs stay, and it holds only what XML allows.
pub fn legible(text: &str) -> String {
    let line = |line: &str| {
        line.split('\t').map(testbay_base::text::printable).collect::<Vec<_>>().join("\t")
    };
    text.lines()
        .map(line)
        .collect::<Vec<_>>()
        .join("\n")
        .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
