//! Reading shell.
//!
//! `collect` visits every command once, in order, and records paths and mktemp calls. If it finds a
//! per-user root or a captured mktemp result, `flow` then follows success and failure through the
//! script, to see which checks precede each use.

pub(super) mod ast;
mod collect;
mod expand;
mod extract_guard;
mod flow;
mod lower;
mod lower_word;
mod mktemp;
mod programs;
mod recover;
mod roots;
mod traps;

pub(super) use lower::parse;
pub(crate) use programs::{looks_like_command, writes_no_local_path};

use self::collect::{Collected, FactCollector, settles_tmpdir};
use self::roots::is_in_root;
use super::facts::FoundGuard;
use super::reader::Reader;
use super::syntax::{Snippet, TooComplex};
use super::value::{Base, Value, Variables};

/// Reads a script that starts with `inherited` already set.
pub fn read(
    reader: &mut Reader,
    snippet: &Snippet<'_>,
    inherited: Variables,
) -> Result<(), TooComplex> {
    let snippet = &*snippet.with_unix_line_ends();
    let script = lower::parse(snippet)?;
    let first_path = reader.facts.paths.len();
    reader.knows_tmpdir |= settles_tmpdir(&snippet.text);
    let mut collector = FactCollector::new(reader, inherited.clone());
    collector.script(snippet, &script)?;
    let Collected { variables, captures_mktemp } = collector.finish();

    let has_root = reader.facts.paths[first_path..].iter().any(|path| path.is_root());
    if has_root || captures_mktemp || inherited.values().any(is_in_root) {
        flow::analyse(&mut reader.facts, snippet, &script, &inherited, first_path)?;
    }
    if captures_mktemp && snippet.text.contains("trap") {
        reader.facts.traps_on_locals.extend(traps::on_locals(snippet, &script));
    }
    if reader.extracts_guards && has_root {
        record_guard(reader, snippet, &script, &variables, first_path);
    }
    variables.keys().for_each(|name| drop(reader.root_variables.remove(name)));
    reader.root_variables.extend(variables.into_iter().filter(|(_, value)| is_in_root(value)));
    Ok(())
}

fn record_guard(
    reader: &mut Reader,
    snippet: &Snippet<'_>,
    script: &ast::Statement,
    variables: &Variables,
    first_path: usize,
) {
    let mut roots = reader.facts.paths[first_path..].iter().filter(|path| path.is_root());
    let Some((first, extracted)) =
        roots.clone().next().zip(extract_guard::extract(snippet, script, variables))
    else {
        return;
    };
    let shebang = snippet.text.lines().next().filter(|line| line.starts_with("#!"));
    let interpreter =
        shebang.and_then(|line| line.split(['/', ' ']).rfind(|word| word.ends_with("sh")));
    let fixed_base = roots
        .find_map(|root| if let Base::Fixed(base) = root.temp.base { Some(base) } else { None });
    let guard = FoundGuard {
        span: first.span.clone(),
        extracted,
        shell: interpreter.unwrap_or(&reader.fence_label).to_owned(),
        fixed_base,
    };
    reader.facts.guards.push(guard);
}

/// The snippet's value, if it is nothing but one path in the temp folder.
pub(crate) fn single_path(snippet: &Snippet<'_>) -> Result<Option<Value>, TooComplex> {
    if !snippet.text.trim_start_matches('"').starts_with(['/', '$'])
        || snippet.text.starts_with("$(")
    {
        return Ok(None);
    }
    let script = lower::parse(snippet)?;
    let word = script.first_command().and_then(|command| match &command.words[..] {
        [word] if word.range.len() == snippet.text.len() => Some(word),
        _ => None,
    });
    Ok(word
        .map(|word| expand::expand(word, &Variables::new()))
        .filter(|value| value.temp().is_some()))
}
