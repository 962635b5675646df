//! Recovering commands from text that the grammar rejected.

use std::ops::Range;

use super::ast::{Kind, Statement};
use super::lower;
use crate::syntax::{Snippet, TooComplex, mentions_temp};

/// Longer lines are generated data, not commands.
const MAX_LINE_BYTES: usize = 2000;
const KEYWORDS: [&str; 9] =
    ["if ", "then ", "elif ", "else ", "while ", "until ", "do ", "{ ", "! "];

/// A line, or a part of one, that parses by itself.
pub(super) struct Recovered {
    pub snippet: Snippet<'static>,
    pub script: std::rc::Rc<Statement>,
}

/// Parses each interesting line that `range` touches by itself, or failing that, piece by piece.
pub(super) fn commands(
    snippet: &Snippet<'_>,
    range: Range<usize>,
) -> Result<Vec<Recovered>, TooComplex> {
    let mut recovered = Vec::new();
    let mut start = range.start;
    for line in snippet.text[range].split_inclusive('\n') {
        let range = start..start + line.len();
        start = range.end;
        if line.len() > MAX_LINE_BYTES || !mentions_temp(line) || line.trim_start().starts_with('#')
        {
            continue;
        }
        match parse_fully(snippet.slice(range.clone()))? {
            Some(whole) => recovered.push(whole),
            None => {
                for piece in pieces(line).filter(|piece| mentions_temp(&line[piece.clone()])) {
                    let piece = range.start + piece.start..range.start + piece.end;
                    recovered.extend(parse_fully(without_unbalanced_quotes(snippet, piece))?);
                }
            }
        }
    }
    Ok(recovered)
}

fn parse_fully(mut snippet: Snippet<'static>) -> Result<Option<Recovered>, TooComplex> {
    fn is_whole(statement: &Statement) -> bool {
        !matches!(statement.kind, Kind::Unparsed) && statement.children().into_iter().all(is_whole)
    }
    // A recovered command may be misread, so `--fix` must not rewrite it.
    snippet.is_rewritable = false;
    let script = lower::parse(&snippet)?;
    Ok(if is_whole(&script) { Some(Recovered { snippet, script }) } else { None })
}

/// The simple commands of a line, split at operators and without leading keywords.
fn pieces(line: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    line.split(" #").take(1).flat_map(|code| code.split([';', '|', '&', '(', ')', '`'])).map(
        move |piece| {
            let end = start + piece.len();
            start = end + 1;
            let mut command = piece.trim_start();
            while let Some(rest) = KEYWORDS.iter().find_map(|keyword| command.strip_prefix(keyword))
            {
                command = rest.trim_start();
            }
            end - command.len()..end
        },
    )
}

fn without_unbalanced_quotes(snippet: &Snippet<'_>, range: Range<usize>) -> Snippet<'static> {
    let text = &snippet.text[range.clone()];
    let unbalanced: Vec<char> =
        ['\'', '"'].into_iter().filter(|quote| text.matches(*quote).count() % 2 == 1).collect();
    let mut start = range.start;
    snippet.gather(text.split(&unbalanced[..]).map(|kept| {
        start += kept.len() + 1;
        start - kept.len() - 1..start - 1
    }))
}
