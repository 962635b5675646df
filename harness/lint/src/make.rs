//! The recipes and variables of a Makefile.

use std::ops::Range;

use super::facts::Usage;
use super::reader::Reader;
use super::shell;
use super::syntax::{Language, Snippet, TooComplex, mentions_temp};

pub(super) fn read(reader: &mut Reader, makefile: &Snippet<'_>) -> Result<(), TooComplex> {
    let mut start = None;
    for (range, line) in makefile.lines() {
        let first = *start.get_or_insert(range.start);
        if line.trim_end().ends_with('\\') {
            continue;
        }
        start = None;
        if mentions_temp(&makefile.text[first..range.end]) {
            read_line(reader, makefile, first..range.end)?;
        }
    }
    Ok(())
}

/// Each line of a recipe runs in a shell of its own.
fn read_line(
    reader: &mut Reader,
    makefile: &Snippet<'_>,
    range: Range<usize>,
) -> Result<(), TooComplex> {
    let line = &makefile.text[range.clone()];
    let from = |rest: &str| range.end - rest.len();
    if let Some(recipe) = line.strip_prefix('\t') {
        return read_shell(
            reader,
            makefile.slice(from(recipe.trim_start_matches(['@', '-', '+', ' ', '\t']))..range.end),
        );
    }
    let Some((name, value)) = line.split_once('=').filter(|(name, _)| !name.contains('#')) else {
        return Ok(());
    };
    if let Some((_, command)) = value.split_once("$(shell ") {
        let length = command.rfind(')').unwrap_or(command.len());
        return read_shell(reader, makefile.slice(from(command)..from(command) + length));
    }
    let value = value.trim_start();
    let word = makefile
        .slice(from(value)..from(value) + value.split_whitespace().next().map_or(0, str::len));
    if let Some(path) = shell::single_path(&word)? {
        let usage = Usage::stored_as(name.trim_end_matches([' ', '\t', ':', '?', '+']));
        reader.facts.record_use(path, word.span(0..word.text.len()), usage);
    }
    Ok(())
}

fn read_shell(reader: &mut Reader, command: Snippet<'_>) -> Result<(), TooComplex> {
    // make turns `$$` into `$`. A rewrite would need the reverse, so none is offered.
    reader.read(
        Language::Shell,
        &command.without_bytes(command.text.match_indices("$$").map(|(at, _)| at)),
    )
}
