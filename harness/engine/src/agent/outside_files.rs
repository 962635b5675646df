//! Keeping the files in an agent's temp or home folder that its replies or edits name. They are evidence, like its workspace.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use testbay_base::fs::{Dir, optional};
use testbay_runs::journal::Event;
use testbay_runs::transcript::{Entry, Transcript};

use super::AgentContext;
use crate::attempt::AttemptError;

/// The attempt's folder for them, which holds `tmp/` and `home/`.
pub(crate) const OUTSIDE: &str = "outside";
const MAX_FILES: usize = 200;
const MAX_BYTES: u64 = 50 << 20;

/// Only files that were written since `started` count, as the others are its settings and its plugins.
pub(super) fn keep(context: AgentContext<'_>, started: SystemTime) -> Result<(), AttemptError> {
    let AgentContext { agent, folders, environment, recorder, .. } = context;
    let Ok(transcript) = Transcript::read(folders.root, agent.has_events()) else { return Ok(()) };
    let said = transcript.entries.iter().filter_map(|entry| match entry {
        Entry::Agent(text) | Entry::Other(Event::Edit { path: text }) => Some(text),
        _ => None,
    });
    let words = said.chain([&transcript.answer]).flat_map(|text| {
        let words = text.split(|c: char| c.is_whitespace() || "`'\"()[]<>*,;:，。：".contains(c));
        // A path with a space in it is in quotes, or ends its line.
        let quoted = text.split(['`', '\'', '"', '(', ')', '*', '\n']);
        words.chain(quoted.filter_map(|span| Some(span[span.find(['/', '~', '$'])?..].trim_end())))
    });
    let named: BTreeSet<&str> = words
        .map(|word| word.trim_end_matches(['.', '!', '?']))
        .filter(|word| word.contains('/'))
        .collect();
    let (mut bytes_left, mut files_left) = (MAX_BYTES, MAX_FILES);
    for (inside, real) in environment.agent_folders.take() {
        let is_home = real == folders.home_path();
        let (label, short) =
            if is_home { ("home", ["~", "$HOME"]) } else { ("tmp", ["/tmp", "$TMPDIR"]) };
        let starts = [inside.as_path(), short[0].as_ref(), short[1].as_ref()];
        let paths = named.iter().filter_map(|word| {
            starts.iter().find_map(|start| Path::new(word).strip_prefix(start).ok())
        });
        let is_plain =
            |path: &&Path| path.iter().next().is_some() && path.iter().all(|name| name != "..");
        let mut pending: Vec<PathBuf> =
            paths.filter(is_plain).take(MAX_FILES).map(Path::to_owned).collect();
        let Ok(top) = Dir::open(&real) else { continue };
        while files_left > 0
            && let Some(path) = pending.pop()
        {
            if let Ok(entries) = top.descend(&path).and_then(|folder| folder.entries()) {
                // A program's own state is in hidden folders, and only a file that is named there is the agent's work.
                let is_state = path.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
                pending.extend(
                    entries.into_iter().filter(|_| !is_state).map(|(name, _)| path.join(name)),
                );
                continue;
            }
            let is_new = real
                .join(&path)
                .symlink_metadata()
                .and_then(|file| file.modified())
                .is_ok_and(|time| time >= started);
            let Some(Ok(Some(bytes))) = is_new.then(|| optional(top.read(&path, bytes_left)))
            else {
                continue;
            };
            (bytes_left, files_left) = (bytes_left - bytes.len() as u64, files_left - 1);
            let kept = Path::new(OUTSIDE).join(label).join(&path);
            let (parent, name) = folders.root.clear_path(&kept)?;
            parent.write_plain(name, &recorder.secrets().redact(bytes), false)?;
        }
    }
    Ok(())
}
