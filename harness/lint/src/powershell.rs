//! Temp paths in PowerShell, read a line at a time: its scripts spell them in only a few ways.

use std::collections::HashMap;

use super::facts::Usage;
use super::reader::Reader;
use super::syntax::{Snippet, TooComplex, variables_read};
use super::value::{Part, Value};

/// All of these are in lower case, as is the text that they are looked for in.
const TEMP_FOLDERS: [&str; 7] = [
    "$env:tmpdir",
    "$env:temp",
    "$env:tmp",
    "${env:temp}",
    "${env:tmp}",
    "::gettemppath()",
    "\"/tmp",
];
const UNIQUE: [&str; 4] = ["guid", "getrandomfilename", "gettempfilename", "new-temporaryfile"];
const PRINTING: [&str; 6] =
    ["write-host", "write-output", "write-warning", "write-error", "write-verbose", "throw"];
const PROBING: [&str; 8] = [
    "remove-item",
    "get-content",
    "get-childitem",
    "get-item",
    "test-path",
    "set-location",
    "import-",
    "select-string",
];
const MAX_LINE_BYTES: usize = 2000;

pub(super) fn read(reader: &mut Reader, script: &Snippet<'_>) -> Result<(), TooComplex> {
    let mut variables: HashMap<String, Part> = HashMap::new();
    let mut is_in_comment = false;
    for (range, written) in script.lines() {
        let line = written.to_ascii_lowercase();
        let code = line.split(" #").next().unwrap_or_default().trim_end();
        let was_in_comment = is_in_comment || code.trim_start().starts_with("<#");
        is_in_comment = was_in_comment && !line.contains("#>");
        if was_in_comment || code.trim_start().starts_with('#') || code.len() > MAX_LINE_BYTES {
            continue;
        }
        let is_held = |name: &str, part: Part| variables.get(name) == Some(&part);
        let is_unique = UNIQUE.iter().any(|word| code.contains(word))
            || variables_read(code).any(|(_, name)| is_held(name, Part::Unique));
        let assignment = code.trim_start().strip_prefix('$').and_then(|rest| rest.split_once('='));
        let assigned = assignment.map(|(name, _)| name.trim()).filter(|name| !name.contains(' '));
        let value_start = assignment
            .filter(|_| assigned.is_some())
            .map_or(0, |(_, value)| code.len() - value.len());

        let spelled = TEMP_FOLDERS.iter().filter_map(|folder| {
            code[value_start..]
                .find(folder)
                .map(|at| value_start + at..value_start + at + folder.len())
        });
        let by_variable = variables_read(code)
            .filter(|(at, name)| *at > value_start && is_held(name, Part::Tmpdir));
        let folder = spelled
            .chain(by_variable.map(|(at, name)| at - 1..at + name.len()))
            .min_by_key(|found| found.start);
        let name = folder.as_ref().and_then(|folder| name_after(code, folder.end));

        if let (Some(folder), Some(name), false) = (&folder, &name, is_unique) {
            let mut path = Value::from(Part::Tmpdir);
            path.join(Value::text(&written[name.clone()].replace('\\', "/")));
            let mentions = |commands: &[&str]| {
                commands.iter().any(|command| code[..folder.start].contains(command))
            };
            let is_redirected = code[..folder.start].contains(['>', '|']);
            let usage = match assigned {
                _ if !is_redirected && (mentions(&PRINTING) || mentions(&PROBING)) => {
                    Usage::Mention
                }
                Some(variable) => Usage::stored_as(variable),
                None => Usage::Write,
            };
            reader.facts.record_use(
                path,
                script.span(range.start + folder.start..range.start + name.end),
                usage,
            );
        }
        match assigned.map(str::to_owned) {
            Some(variable) if is_unique => drop(variables.insert(variable, Part::Unique)),
            Some(variable) if folder.is_some() && name.is_none() => {
                drop(variables.insert(variable, Part::Tmpdir))
            }
            Some(variable) => drop(variables.remove(&variable)),
            None => {}
        }
    }
    Ok(())
}

/// The name that is joined to the folder which ends at `start`: by a slash, `+`, `Join-Path` or `Combine`.
fn name_after(code: &str, start: usize) -> Option<std::ops::Range<usize>> {
    let rest = code[start..].trim_start_matches([')', '"']);
    let is_joined = ["join-path", "::combine("].iter().any(|call| code[..start].contains(call));
    let name = if rest.starts_with(['\\', '/']) {
        rest
    } else if is_joined || rest.trim_start().starts_with('+') {
        let next = rest.strip_prefix([' ', ',', '+'])?.trim_start_matches([' ', '+']);
        next.trim_start_matches("-childpath ").trim_start_matches(['(', '"', '\''])
    } else {
        return None;
    };
    let name = name.trim_start_matches(['\\', '/']);
    let length = name.find([' ', '"', '\'', ')', ';', ',', '|']).unwrap_or(name.len());
    let start = code.len() - name.len();
    Some(start..start + length).filter(|_| length > 0 && !name.starts_with('-'))
}
