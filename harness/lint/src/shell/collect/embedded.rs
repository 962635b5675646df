//! Code that a command hands to an interpreter.

use crate::reader::Reader;
use crate::shell::ast::{Command, Redirect, Word};
use crate::syntax::{Language, Snippet, TooComplex, mentions_temp};
use crate::value::{Variables, read_by};

/// These run an argument as shell. The last two type it: in a tape of the VHS recorder, and in expect.
const TAKE_A_SCRIPT: [&str; 6] = ["eval", "trap", "tmux", "watch", "Type", "send"];

/// Reads the code in `sh -c '...'`, `python -c '...'`, `node -e '...'` or a here-document fed to one.
pub(super) fn read(
    reader: &mut Reader,
    variables: &Variables,
    code: &Snippet<'_>,
    command: &Command,
    redirects: &[Redirect],
) -> Result<(), TooComplex> {
    for redirect in redirects {
        // A here-document that starts with a shebang is a script being written out.
        if let Redirect::Heredoc(body) = redirect
            && let Some(language) = Language::of_shebang(&code.text[body.clone()])
                .filter(|_| mentions_temp(&code.text[body.clone()]))
        {
            return reader.read(language, &code.unescaped(body.clone(), "$`"));
        }
    }
    let interpreter = command.words.iter().enumerate().find_map(|(index, word)| {
        let name = word.program_name();
        let language = if name == "su" || TAKE_A_SCRIPT.contains(&name) {
            Some(Language::Shell)
        } else {
            Language::named(name)
        };
        Some((
            language.filter(|language| *language != Language::Markdown && name != "command")?,
            index,
        ))
    });
    let Some((language, index)) = interpreter else { return Ok(()) };
    let (name, arguments) = (command.words[index].program_name(), &command.words[index + 1..]);
    let letter = if matches!(language, Language::Shell | Language::Python) { 'c' } else { 'e' };
    let takes_code = |word: &Word| {
        word.literal()
            .is_some_and(|o| o.starts_with('-') && !o.starts_with("--") && o.ends_with(letter))
    };
    let argument = if TAKE_A_SCRIPT.contains(&name) {
        arguments.iter().find(|word| code.text[word.range.clone()].contains(' '))
    } else {
        arguments.iter().skip_while(|w| !takes_code(w)).nth(1)
    };
    let reads_stdin = arguments.first().is_none_or(|word| word.prefix().starts_with('-'));
    let heredoc = redirects.iter().find_map(|redirect| match redirect {
        Redirect::Heredoc(body) if reads_stdin => Some(code.unescaped(body.clone(), "")),
        _ => None,
    });
    let Some(inner) = argument.map_or(heredoc, |word| unquoted(code, word)) else {
        return Ok(());
    };
    if !mentions_temp(&inner.text) {
        return Ok(());
    }
    match language {
        Language::Shell => reader.read_shell(&inner, read_by(variables, &inner.text)),
        other => reader.read(other, &inner),
    }
}

fn unquoted(code: &Snippet<'_>, word: &Word) -> Option<Snippet<'static>> {
    let written = &code.text[word.range.clone()];
    let inside = word.range.start + 1..word.range.end.checked_sub(1)?;
    match (written.chars().next()?, written.chars().next_back()?) {
        ('\'', '\'') => Some(code.slice(inside)),
        ('"', '"') => Some(code.unescaped(inside, "\"\\$`")),
        _ => None,
    }
}
