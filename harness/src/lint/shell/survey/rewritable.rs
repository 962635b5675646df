//! The two commands that `--fix` can rewrite, and when that is safe.

use std::ops::Range;

use super::Survey;
use crate::lint::facts::{InstallDir, Mktemp};
use crate::lint::read::Snippet;
use crate::lint::shell::ast::{Command, Word};
use crate::lint::shell::expand::expand;
use crate::lint::shell::mktemp;
use crate::lint::shell::programs::{FolderArguments, is_private_mode};

impl Survey<'_> {
    pub(super) fn mktemp(&mut self, code: &Snippet<'_>, command: &Command, arguments: &[Word]) {
        let Some(mut call) = mktemp::understand(arguments, &self.variables, &code.text) else {
            return;
        };
        if self.has_tried_tmpdir && call.ignores_tmpdir.take().is_some() {
            call.rewrite = None;
        }
        // A TMPDIR set for this one command is not yet in force where the template is expanded, and
        // a prefix that recurs may be matched against later.
        let prefix =
            arguments.last().map_or("", |template| template.prefix().trim_end_matches('X'));
        let recurs = || {
            code.text.len() < 1 << 18
                && code
                    .text
                    .match_indices(prefix)
                    .any(|(at, _)| !code.text[at + prefix.len()..].starts_with('X'))
        };
        let is_depended_on = !command.assignments.is_empty()
            || (prefix.len() > "/tmp/".len() && prefix.starts_with('/') && recurs());
        let name = &command.words[command.words.len() - arguments.len() - 1];
        let range = name.range.start..arguments.last().unwrap_or(name).range.end;
        let is_plain = &code.text[name.range.clone()] == "mktemp" && range.end <= command.range.end;
        let rewrite =
            call.rewrite.filter(|_| is_plain && !is_depended_on && can_rewrite(code, &range));
        self.reader.facts.mktemps.push(Mktemp { span: code.span(range), rewrite, ..call });
    }

    pub(super) fn install(
        &mut self,
        code: &Snippet<'_>,
        command: &Command,
        arguments: &FolderArguments<'_>,
    ) {
        let is_guard = |word: &&Word| {
            let value = expand(word, &self.variables);
            value.temp().is_some() || self.guarded.contains(&value.to_string())
        };
        if !arguments.operands.iter().any(is_guard) {
            return;
        }
        let operands: Vec<&str> =
            arguments.operands.iter().map(|word| &code.text[word.range.clone()]).collect();
        let operands = operands.join(" ");
        // The operands are written twice, so they must expand the same both times.
        let is_repeatable =
            !operands.replace("$(id -u)", "").contains(['(', '`']) && !operands.contains("RANDOM");
        let is_plain = code.text[command.range.clone()].starts_with("install")
            && command.words.last().is_some_and(|last| last.range.end <= command.range.end)
            && arguments.flags == "d"
            && arguments.mode.is_some_and(is_private_mode);
        // `((` would start arithmetic.
        let gap = if code.text[..command.range.start].ends_with('(') { " " } else { "" };
        let rewrite = (is_plain && is_repeatable && can_rewrite(code, &command.range))
            .then(|| format!("{gap}(umask 077; mkdir -p {operands} && chmod 700 {operands}){gap}"));
        self.reader
            .facts
            .installs
            .push(InstallDir { span: code.span(command.range.clone()), rewrite });
    }
}

fn can_rewrite(code: &Snippet<'_>, range: &Range<usize>) -> bool {
    // Where the grammar has cut a command short, something other than its end comes next.
    let next = code.text[range.end..].trim_start_matches([' ', '\t']);
    let is_whole = next.is_empty()
        || next.starts_with(['\n', ';', '|', '&', ')', '`', '#', '<', '>'])
        || next.starts_with("2>");
    is_whole && code.is_editable(range) && !code.text[range.clone()].contains(['\n', '\r'])
}
