//! Analysing one `mktemp` command line, and rewriting it in a portable form.

use super::ast::{Piece, Word};
use super::expand::expand;
use crate::facts::{Mktemp, TemplateProblem, TmpdirProblem};
use crate::value::{Part, Value, Variables};

/// BusyBox needs this many.
const MIN_XS: usize = 6;
const TMPDIR: &str = "${TMPDIR:-/tmp}";

#[derive(Default)]
struct Arguments<'a> {
    /// The letters of `-d`, `-q` and `-u`.
    flags: String,
    dash_t: bool,
    suffix: bool,
    /// The folder of `-p` or `--tmpdir`.
    folder: Option<Value>,
    templates: Vec<&'a Word>,
    /// An option, or an expansion that may be one, that changes the meaning in unknown ways.
    unknown: bool,
}

impl<'a> Arguments<'a> {
    fn parse(words: &'a [Word], variables: &Variables) -> Self {
        let mut parsed = Self::default();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let mut next = || words.next().map(|word| expand(word, variables));
            let Some(option) = word.prefix().strip_prefix('-') else {
                parsed.templates.push(word);
                continue;
            };
            match option.split_once('=').map_or(option, |(name, _)| name) {
                "-" => {}
                "-directory" => parsed.flags.push('d'),
                "-quiet" => parsed.flags.push('q'),
                "-dry-run" => parsed.flags.push('u'),
                "-suffix" => parsed.suffix = option.contains('=') || next().is_some(),
                "-tmpdir" if option.contains('=') => {
                    parsed.folder = Some(expand(word, variables).operand())
                }
                "-tmpdir" => parsed.folder = Some(Part::Tmpdir.into()),
                letters => {
                    let (letters, folder) =
                        letters.split_once('p').map_or((letters, None), |(a, b)| (a, Some(b)));
                    parsed.unknown |= letters.contains(|letter| !"dqut".contains(letter));
                    parsed.dash_t |= letters.contains('t');
                    parsed.flags.extend(letters.chars().filter(|letter| *letter != 't'));
                    if let Some(attached) = folder {
                        let is_separate = attached.is_empty() && word.literal().is_some();
                        parsed.folder = if is_separate {
                            next()
                        } else {
                            Some(expand(word, variables).skip(letters.len() + 2))
                        };
                    }
                }
            }
        }
        parsed
    }
}

/// `text` is the snippet that the words are in.
pub(super) fn analyse(words: &[Word], variables: &Variables, text: &str) -> Option<Mktemp> {
    let arguments = Arguments::parse(words, variables);
    if arguments.unknown {
        return None;
    }
    let template = arguments.templates.first().map(|word| expand(word, variables));
    let literal_base = |place: &Value| place.literal_base().map(TmpdirProblem::Literal);
    let ignores_tmpdir = match (&arguments.folder, &template) {
        (Some(folder), _) => literal_base(folder),
        (None, _) if arguments.dash_t => Some(TmpdirProblem::DashT),
        (None, None) => Some(TmpdirProblem::NoTemplate),
        (None, Some(template)) => literal_base(template),
    };
    let unportable = if arguments.suffix {
        Some(TemplateProblem::SuffixOption)
    } else {
        template.as_ref().and_then(template_problem)
    };
    // On macOS `-t name` gives a prefix. `-t` is already reported, so the missing Xs are not.
    let is_prefix =
        arguments.dash_t && template.as_ref().is_some_and(|t| !t.to_string().contains("XXX"));
    Some(Mktemp {
        ignores_tmpdir,
        racy: arguments.flags.contains('u'),
        makes_folder: arguments.flags.contains('d'),
        in_shell: true,
        is_relative: arguments.folder.is_none()
            && !arguments.dash_t
            && unportable.is_none()
            && template.as_ref().is_some_and(
                |template| matches!(template.parts(), [Part::Text(name)] if !name.contains('/') && name.ends_with('X')),
            ),
        rewrite: rewrite(&arguments, ignores_tmpdir, unportable, text),
        unportable: unportable.filter(|_| !is_prefix || arguments.suffix),
        ..Mktemp::default()
    })
}

fn template_problem(template: &Value) -> Option<TemplateProblem> {
    let name = template.to_string();
    let name = name.rsplit('/').next().unwrap_or_default();
    let ends_in_text = matches!(template.parts().last(), Some(Part::Text(_)));
    match name.len() - name.trim_end_matches('X').len() {
        MIN_XS.. => None,
        0 if name.contains("XXX") => Some(TemplateProblem::TextAfterXs),
        _ if ends_in_text && !name.ends_with("...") => Some(TemplateProblem::TooFewXs),
        _ => None,
    }
}

/// The portable form of the call. `None` if it has a suffix, because dropping that could break
/// whatever reads the file.
fn rewrite(
    arguments: &Arguments<'_>,
    tmpdir: Option<TmpdirProblem>,
    template: Option<TemplateProblem>,
    text: &str,
) -> Option<String> {
    if !matches!(template, None | Some(TemplateProblem::TooFewXs)) || arguments.folder.is_some() {
        return None;
    }
    let mut new_template = match arguments.templates[..] {
        [] => "tmp".to_owned(),
        [word] => double_quotable(word, text)?,
        _ => return None,
    };
    match tmpdir {
        // The fix of `tmpdir-assumed` overlaps this one and would be dropped, so it is made here too.
        None => {
            if let Some(rest) =
                ["$TMPDIR/", "${TMPDIR}/"].iter().find_map(|bare| new_template.strip_prefix(bare))
            {
                new_template = format!("{TMPDIR}/{rest}");
            }
        }
        Some(TmpdirProblem::Literal("/tmp")) => {
            new_template = format!("{TMPDIR}{}", new_template.strip_prefix("/tmp")?)
        }
        Some(TmpdirProblem::Literal(_)) => return None,
        Some(_) => new_template = format!("{TMPDIR}/{new_template}"),
    }
    // A deeper folder may not exist under TMPDIR.
    if tmpdir.is_some() && new_template[TMPDIR.len()..].matches('/').count() != 1 {
        return None;
    }
    match new_template.len() - new_template.trim_end_matches('X').len() {
        _ if template.is_none()
            && !arguments.templates.is_empty()
            && !new_template.ends_with('X') =>
        {
            return None;
        }
        0 => new_template.push_str(".XXXXXX"),
        // The Xs must not run on into a variable's name.
        _ if new_template
            .trim_end_matches(|c: char| c.is_alphanumeric() || c == '_')
            .ends_with('$') =>
        {
            return None;
        }
        present => new_template.push_str(&"X".repeat(MIN_XS.saturating_sub(present))),
    }
    let flags =
        if arguments.flags.is_empty() { String::new() } else { format!(" -{}", arguments.flags) };
    Some(format!("mktemp{flags} \"{new_template}\""))
}

/// The word's text in a form that means the same between double quotes.
fn double_quotable(word: &Word, text: &str) -> Option<String> {
    let written = &text[word.range.clone()];
    let inside = |quote: char| written.strip_prefix(quote)?.strip_suffix(quote);
    let is_plain = |text: &str| !text.contains(['"', '\'', '\\', '`', '~', '*', '?', '!', '\n']);
    let has_substitution = word.pieces.iter().any(|piece| matches!(piece, Piece::Substitution(..)));
    let bare = inside('"').or(inside('\'').filter(|text| !text.contains('$'))).unwrap_or(written);
    if is_plain(bare) && !has_substitution { Some(bare.to_owned()) } else { None }
}
