//! Temp paths in a fence of settings that the reader is told to copy.

use super::words::words;
use crate::facts::Usage;
use crate::reader::Reader;
use crate::shell;
use crate::syntax::{Snippet, TooComplex};

pub(super) const LABELS: [&str; 11] =
    ["ini", "toml", "cfg", "conf", "env", "dotenv", "properties", "json", "jsonc", "yaml", "yml"];
const COPYING_VERBS: [&str; 7] = ["add", "put", "paste", "set", "configure", "append", "copy"];
/// The paths in such settings are in a container or on another machine.
const REMOTE_KEYS: [&str; 8] =
    ["apiVersion", "image", "mountPath", "volumes", "hosts:", "container", "ansible", "runs-on"];

/// `intro` is the paragraph before the fence.
pub(super) fn read(
    reader: &mut Reader,
    settings: &Snippet<'_>,
    intro: &str,
) -> Result<(), TooComplex> {
    let intro = intro.to_lowercase();
    if !words(&intro).any(|word| COPYING_VERBS.contains(&word))
        || REMOTE_KEYS.iter().any(|key| settings.text.contains(key))
    {
        return Ok(());
    }
    for (range, line) in settings.lines() {
        let Some((key, value)) =
            line.split_once(['=', ':']).filter(|(key, _)| !key.contains(['#', ';']))
        else {
            continue;
        };
        let value = value.trim_start_matches([' ', '"', '\'']);
        let start = range.end - value.len();
        let word = settings
            .slice(start..start + value.find([' ', '"', '\'', '\r', '\n']).unwrap_or(value.len()));
        if let Some(path) = shell::single_path(&word)? {
            let usage = Usage::stored_as(key.trim_end_matches([' ', '"']));
            reader.facts.record_use(path, word.span(0..word.text.len()), usage);
        }
    }
    Ok(())
}
