//! Whether a page takes a missing file for one of its own skill's, or for an example, an output or someone else's.

use std::path::{Path, PathBuf};

use super::context::{Around, SourceFile, has_word};
use super::place::Package;
use crate::shell::looks_like_command;
use crate::syntax::{Language, Span};

/// The folders that skills keep their own files in.
pub(super) const OWN_FOLDERS: [&str; 6] =
    ["scripts", "references", "reference", "assets", "templates", "resources"];
/// With one of these before it, a path need not exist.
const EXCUSES: [&str; 38] = [
    "pending",
    "planned",
    "todo",
    "e.g",
    "example",
    "examples",
    "such as",
    "like",
    "if",
    "when present",
    "create",
    "creates",
    "write",
    "writes",
    "save",
    "saves",
    "generate",
    "generates",
    "add",
    "move",
    "put",
    "new",
    "output",
    "produces",
    "not",
    "no",
    "never",
    "removed",
    "formerly",
    "was",
    "project's",
    "repo's",
    "your",
    "their",
    "optional",
    "touch",
    "upstream",
    "contain",
];
const LATER_EXCUSES: [&str; 8] = [
    "if it exists",
    "if present",
    "exists",
    "optional",
    "generated",
    "created",
    "removed",
    "is added",
];
const RUN_WORDS: [&str; 16] = [
    "python", "python3", "node", "bash", "sh", "bun", "tsx", "ruby", "perl", "source", "run",
    "runs", "rerun", "running", "execute", "via",
];
/// How far from a path its owner may be named.
const OWNER_REACH: usize = 40;

/// `is_anchored` says that the path starts with a variable for the skill's or the plugin's folder.
pub(super) fn is_expected_to_exist(
    file: &SourceFile<'_>,
    span: &Span,
    target: &str,
    is_anchored: bool,
) -> bool {
    let is_main_page = file.path.file_name().is_some_and(|name| name == "SKILL.md");
    let folder = target.split('/').next().unwrap_or_default();
    // Another page's `scripts/` or `assets/` is never taken for the skill's, and most paths end here.
    if file.place.skill.is_some()
        && !is_anchored
        && !is_main_page
        && !folder.starts_with("reference")
    {
        return false;
    }
    let (around, sentence) = (file.around(span), sentence_before(file, span));
    let last_word = sentence
        .trim_end_matches([' ', '`', '*', '(', ':', '[', '"'])
        .rsplit([' ', '(', '*', '`'])
        .next()
        .unwrap_or_default();
    let is_pointed_to = matches!(last_word, "see" | "read" | "load" | "consult");
    if is_excused(file, span, &sentence) || (!is_pointed_to && teaches_writing_skills(file)) {
        return false;
    }
    let Some(skill) = file.place.skill.as_ref().filter(|_| !is_anchored) else {
        // A reference page may be teaching how to write a plugin.
        return (is_main_page || file.place.skill.is_none())
            && !file.path.ends_with("README.md")
            && !has_word(file.outline().headings_at(span.start), &["example", "examples"]);
    };
    let has_folder = || skill.root.join(folder).is_dir();
    let lacks_subfolder = Path::new(target)
        .parent()
        .is_some_and(|parent| parent != Path::new(folder) && !skill.root.join(parent).is_dir());
    // Projects have `scripts/` and `assets/` of their own, and few have `references/`.
    let is_own = match folder {
        _ if lacks_subfolder => is_pointed_to && folder != "scripts" && is_main_page,
        "references" | "reference" => is_main_page || (is_pointed_to && has_folder()),
        "scripts" => {
            let is_run = RUN_WORDS.contains(&last_word)
                || around.after.starts_with(" -")
                || (file.fence_at(span).is_some() && last_word.is_empty());
            is_main_page && is_run
        }
        _ => {
            is_main_page
                && OWN_FOLDERS.contains(&folder)
                && has_folder()
                && !around.before.ends_with('\'')
        }
    };
    is_own
        && !file
            .fence_at(span)
            .is_some_and(|fence| has_word(&fence.intro, &["e.g", "create", "your"]))
        && !names_another_owner(&sentence, &around)
        && !is_elsewhere(file, skill, target)
}

/// The sentence up to the span, in lower case. In prose it may have begun on the line before.
fn sentence_before(file: &SourceFile<'_>, span: &Span) -> String {
    let own_line = file.around(span).before;
    let starts_block =
        own_line.trim_start().starts_with(|c: char| "-*|#".contains(c) || c.is_ascii_digit());
    let text = if starts_block || file.fence_at(span).is_some() {
        own_line
    } else {
        file.lines_before(span.start, 1)
    };
    let text = text
        .to_lowercase()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .replace("e.g. ", "e.g ");
    text.rsplit(". ").next().unwrap_or_default().to_owned()
}

pub(super) fn is_excused_here(file: &SourceFile<'_>, span: &Span) -> bool {
    is_excused(file, span, &sentence_before(file, span))
}

/// Whether the text says that the file need not be there.
fn is_excused(file: &SourceFile<'_>, span: &Span, sentence: &str) -> bool {
    let around = file.around(span);
    let (path, earlier) = (&file.text[span.clone()], file.lines_before(span.end, 5));
    // One of the lines before it may have written the file too.
    let is_written = earlier.match_indices(path).any(|(at, _)| {
        let before = earlier[..at].trim_end_matches([' ', '"', '=']);
        [">", "-o", "--output", "--out", "tee"].iter().any(|sign| before.ends_with(sign))
    });
    let is_output = is_written || path.ends_with(".log");
    let is_shown = match file.fence_at(span) {
        None => has_word(sentence, &EXCUSES),
        Some(fence) => {
            fence.language() != Some(Language::Shell)
                && !(fence.label.is_empty() && looks_like_command(around.before.trim()))
        }
    };
    // `broken-link` judges where a link leads, and its text may be anything.
    let is_link_text = around.after.trim_start_matches('`').starts_with("](");
    is_output
        || is_link_text
        || is_shown
        || file.is_ignored(span.start)
        || has_word(&around.after.to_lowercase(), &LATER_EXCUSES)
}

/// Such a skill is full of made-up files.
fn teaches_writing_skills(file: &SourceFile<'_>) -> bool {
    file.place.skill.as_ref().is_some_and(|skill| {
        let name = skill.root.file_name().unwrap_or_default().to_string_lossy();
        file.place.checkout.as_ref() != Some(&skill.root)
            && has_word(&name, &["skill", "skills", "plugin", "plugins", "hook", "hooks"])
    })
}

/// As in "the other tool's `references/a.md`", or "`references/a.md` in the design skill".
fn names_another_owner(sentence: &str, around: &Around<'_>) -> bool {
    let before =
        &sentence[sentence.ceil_char_boundary(sentence.len().saturating_sub(OWNER_REACH))..];
    let after = around.after[..around.after.floor_char_boundary(OWNER_REACH)].to_lowercase();
    let is_about_this_skill = |text: &str| has_word(text, &["this skill", "the skill"]);
    (before.contains("'s ") && !is_about_this_skill(before))
        || (after.trim_start_matches('`').starts_with(" in ")
            && has_word(&after, &["skill"])
            && !is_about_this_skill(&after))
}

/// Whether it is in a sub-folder that the text may have changed to, or in another skill that the text names.
fn is_elsewhere(file: &SourceFile<'_>, skill: &Package, target: &str) -> bool {
    let name = Path::new(target).file_name().unwrap_or_default();
    let children = |folder: Option<&Path>| -> Vec<PathBuf> {
        folder
            .and_then(|folder| folder.read_dir().ok())
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .collect()
    };
    let is_named_and_has_it = |other: &PathBuf| {
        other.join(target).exists()
            && file.text.contains(&*other.file_name().unwrap_or_default().to_string_lossy())
    };
    let plugins = || children(file.place.plugin.as_ref().and_then(|plugin| plugin.root.parent()));
    skill.files_named(name).iter().any(|path| path.ends_with(target))
        || children(skill.root.parent())
            .iter()
            .chain(&skill.root.parent().map(Path::to_owned))
            .any(is_named_and_has_it)
        || plugins()
            .iter()
            .any(|plugin| children(Some(&plugin.join("skills"))).iter().any(is_named_and_has_it))
}
