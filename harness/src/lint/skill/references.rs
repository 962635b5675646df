//! Checking the links and paths by which a skill names its own files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use memchr::{memchr_iter, memmem};

use super::context::{SourceFile, has_word};
use super::script_calls;
use crate::lint::shell::looks_like_command;
use crate::lint::skill_facts::{Reference, ReferenceFault};
use crate::lint::syntax::{Language, Span};
use crate::path::collapse;

/// The folders that skills keep their own files in.
const OWN_FOLDERS: [&str; 6] =
    ["scripts", "references", "reference", "assets", "templates", "resources"];
/// Variables and placeholders for the skill's folder, by their letters in lower case.
const SKILL_ROOTS: [&str; 9] = [
    "claudeskilldir",
    "skilldir",
    "skillroot",
    "skillpath",
    "skilldirectory",
    "skillbasedir",
    "skillfolder",
    "pathtoskill",
    "thisskilldir",
];
/// The pages in these are copied elsewhere or show someone else's project, so their paths are not the skill's.
const FOREIGN_PAGES: [&str; 7] =
    ["assets", "template", "example", "sample", "boilerplate", "scaffold", "starter"];
const PLACEHOLDER_WORDS: [&str; 18] = [
    "foo", "bar", "baz", "xxx", "your", "my", "example", "name", "path", "file", "filename",
    "topic", "some", "x", "url", "link", "nnn", "yyyy",
];
/// With one of these before it, a path need not exist.
const EXCUSES: [&str; 35] = [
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
const MAX_PATH_BYTES: usize = 300;

pub(super) fn read(file: &SourceFile<'_>) -> Vec<Reference> {
    let (skill, plugin) = (file.place.skill.as_ref(), file.place.plugin.as_ref());
    let is_hooks = file.dialect.language == Language::Hooks
        && file.path.extension().is_some_and(|end| end == "json");
    let Some(package) =
        skill.or(plugin).filter(|_| is_hooks || (file.is_markdown() && !file.dialect.is_template))
    else {
        return Vec::new();
    };
    if is_copied_elsewhere(file.path.strip_prefix(&package.root).unwrap_or(file.path)) {
        return Vec::new();
    }
    let mut reader = References { file, found: Vec::new(), checked: HashMap::new() };
    if skill.is_some() && file.is_markdown() {
        links(file.text).for_each(|span| reader.link(span));
    }
    let mut end = 0;
    for slash in memchr_iter(b'/', file.text.as_bytes()) {
        if slash >= end {
            let span = word_at(file.text, slash);
            end = span.end.max(slash + 1);
            reader.path(span);
        }
    }
    reader.found
}

/// Whether a path inside a skill is that of a template or a sample.
pub(super) fn is_copied_elsewhere(inside: &Path) -> bool {
    let inside = inside.to_string_lossy().to_lowercase();
    FOREIGN_PAGES.iter().any(|word| inside.contains(word))
}

/// The destination of each inline link and link definition.
fn links(text: &str) -> impl Iterator<Item = Span> {
    let definitions = memmem::find_iter(text.as_bytes(), b"]: ").filter(|at| {
        let line = text[text.ceil_char_boundary(at.saturating_sub(100))..*at]
            .rsplit('\n')
            .next()
            .unwrap_or_default();
        line.starts_with('[') && !line.starts_with("[^")
    });
    let starts = memmem::find_iter(text.as_bytes(), b"](")
        .map(|at| at + 2)
        .chain(definitions.map(|at| at + 3));
    starts.filter_map(|start| {
        let rest = &text[start..text.floor_char_boundary(start + MAX_PATH_BYTES)];
        match rest.strip_prefix('<') {
            Some(inside) => Some(
                start + 1
                    ..start + 1 + inside.find(">)").filter(|end| inside[..*end].contains(' '))?,
            ),
            None => Some(start..start + rest.find([')', ' ', '\r', '\n']).unwrap_or(rest.len()))
                .filter(|span| {
                    !text[span.clone()].contains('(')
                        && (!text[span.end..].starts_with(' ')
                            || text[span.end..].starts_with(" \""))
                }),
        }
    })
}

/// The word around a slash, without the quotes and punctuation at its ends.
fn word_at(text: &str, slash: usize) -> Span {
    let is_part = |byte: &&u8| {
        byte.is_ascii_alphanumeric() || b"/._-${}<>*~@+%".contains(byte) || !byte.is_ascii()
    };
    let start = slash - text.as_bytes()[..slash].iter().rev().take_while(is_part).count();
    let word = &text[start..slash + text.as_bytes()[slash..].iter().take_while(is_part).count()];
    let inner = word.trim_start_matches(['*', '@']);
    let start = start + word.len() - inner.len();
    start
        ..start
            + inner
                .trim_end_matches('.')
                .strip_suffix("**")
                .unwrap_or(inner.trim_end_matches('.'))
                .len()
}

struct References<'a> {
    file: &'a SourceFile<'a>,
    found: Vec<Reference>,
    /// Where each path leads, if anywhere. Pages name the same files many times.
    checked: HashMap<&'a str, Option<PathBuf>>,
}

impl<'a> References<'a> {
    fn link(&mut self, span: Span) {
        let file = self.file;
        let written = file.text[span.clone()].split(['#', '?']).next().unwrap_or_default();
        let target = percent_encoding::percent_decode_str(written).decode_utf8_lossy();
        let is_local = !written
            .contains([':', '$', '{', '<', '*', '[', '\\', '…', '"', '\'', '`', '|'])
            && !written.starts_with(['/', '~', '@'])
            && !written.contains("...");
        // Without an extension it may be a page of the site that the text was taken from.
        if !is_local
            || !(has_extension(written) || written.ends_with('/'))
            || self.find(&target).is_some()
        {
            return;
        }
        let around = file.around(&span);
        let is_code = around.is_in_code_span() || file.fence_at(&span).is_some();
        let is_host = written.split('/').next().is_some_and(|first| {
            [".com", ".org", ".io", ".dev", ".net"].iter().any(|end| first.ends_with(end))
        });
        if !is_code
            && !is_host
            && !is_placeholder(written)
            && !file.outline().is_ignored(span.start)
        {
            self.add_missing(span, &target, ReferenceFault::BrokenLink);
        }
    }

    fn path(&mut self, span: Span) {
        let file = self.file;
        let written = &file.text[span.clone()];
        let Some((first, rest)) =
            written.split_once('/').filter(|_| written.len() < MAX_PATH_BYTES)
        else {
            return;
        };
        let letters = || {
            first.chars().filter(char::is_ascii_alphabetic).collect::<String>().to_ascii_lowercase()
        };
        let root = match first {
            _ if !first.starts_with(['$', '{', '<']) && !first.starts_with("SKILL_") => None,
            _ if letters() == "claudepluginroot" => Some(&file.place.plugin),
            _ if first == "{baseDir}" || SKILL_ROOTS.contains(&&*letters()) => {
                Some(&file.place.skill)
            }
            _ => return,
        };
        let target = if root.is_some() || first == "." { rest } else { written };
        let folder = target.split('/').next().unwrap_or_default();
        let is_candidate = root.is_some()
            || (file.place.skill.is_some() && (first == "." || OWN_FOLDERS.contains(&folder)));
        if !is_candidate
            || target.contains(['$', '{', '<', '>', '*', '%'])
            || target.contains("...")
            || !target.is_ascii()
            || file.text[..span.start].ends_with("](")
        {
            return;
        }
        let found = match (self.checked.get(written), root) {
            (Some(found), _) => found.clone(),
            (None, Some(None)) => return,
            // The harness fills in its own variables. An agent that fills in a placeholder looks around.
            (None, Some(Some(package))) if first.contains("CLAUDE_") => {
                existing(&package.root.join(target))
            }
            (None, Some(Some(_))) => self.find(target),
            (None, None) => self.find(target),
        };
        self.checked.insert(written, found.clone());
        match found {
            Some(real) => {
                if let Some(fault) = script_calls::fault_of(file, &span, &real) {
                    self.found.push(Reference {
                        span,
                        target: target.to_owned(),
                        fault,
                        similar: None,
                    });
                }
            }
            None if has_extension(target)
                && !is_placeholder(target)
                && self.is_expected_to_exist(&span, target, root.is_some()) =>
            {
                self.add_missing(span, target, ReferenceFault::Missing)
            }
            None => {}
        }
    }

    /// Authors write paths from the page, the skill, the plugin or the checkout, and an agent tries each.
    fn find(&self, target: &str) -> Option<PathBuf> {
        let place = self.file.place;
        let packages =
            [&place.skill, &place.plugin].into_iter().flatten().map(|package| &*package.root);
        self.file
            .path
            .parent()
            .into_iter()
            .chain(packages)
            .chain(place.checkout.as_deref())
            .find_map(|base| existing(&base.join(target)))
    }

    /// Whether the text takes this missing file for one that comes with the skill.
    fn is_expected_to_exist(&self, span: &Span, target: &str, is_anchored: bool) -> bool {
        let file = self.file;
        let (around, outline, fence) = (file.around(span), file.outline(), file.fence_at(span));
        let lead = around.before.to_lowercase().replace("e.g. ", "e.g ");
        let sentence = lead.rsplit(". ").next().unwrap_or_default();
        let is_pointed_to = sentence
            .trim_end_matches([' ', '`', '*', '(', ':', '['])
            .rsplit([' ', '(', '*'])
            .next()
            .is_some_and(|word| matches!(word, "see" | "read" | "load" | "consult"));
        let is_output = [">", "-o", "--output", "--out", "tee"]
            .iter()
            .any(|sign| around.before.trim_end_matches([' ', '"', '=']).ends_with(sign));
        let is_excused = outline.is_ignored(span.start)
            || is_output
            || (fence.is_none() && has_word(sentence, &EXCUSES))
            || has_word(
                &around.after.to_lowercase(),
                &["if it exists", "if present", "if exists", "optional", "generated", "created", "removed"],
            )
            || fence.is_some_and(|fence| {
                fence.language() != Some(Language::Shell)
                    && !(fence.label.is_empty() && looks_like_command(around.before.trim()))
            })
            // A skill about writing skills or plugins is full of made-up files.
            || (!is_pointed_to && file.place.skill.as_ref().is_some_and(|skill| {
                let name = skill.root.file_name().unwrap_or_default().to_string_lossy();
                file.place.checkout.as_ref() != Some(&skill.root)
                    && has_word(&name, &["skill", "skills", "plugin", "plugins", "hook", "hooks"])
            }));
        let Some(skill) = file.place.skill.as_ref().filter(|_| !is_anchored) else {
            // A reference page may be teaching how to write a plugin.
            let is_instructions = file.path.ends_with("SKILL.md") || file.place.skill.is_none();
            return !is_excused
                && is_instructions
                && !file.path.ends_with("README.md")
                && !has_word(outline.headings_at(span.start), &["example", "examples"]);
        };
        // It may be in a sub-folder that the text has changed to, or in another skill that the text names.
        let name = Path::new(target).file_name().unwrap_or_default();
        let is_elsewhere = || {
            skill.files_named(name).iter().any(|path| path.ends_with(target))
                || skill
                    .root
                    .parent()
                    .and_then(|all| all.read_dir().ok())
                    .into_iter()
                    .flatten()
                    .flatten()
                    .any(|other| {
                        other.path().join(target).exists()
                            && file.text.contains(&*other.file_name().to_string_lossy())
                    })
        };
        let folder = target.split('/').next().unwrap_or_default();
        let is_main_page = file.path.ends_with("SKILL.md");
        // Projects have `scripts/` and `assets/` of their own, and few have `references/`.
        let is_own = match folder {
            // The skill has no such sub-folder, so the path is of another tree.
            _ if Path::new(target).parent().is_some_and(|parent| {
                parent != Path::new(folder) && !skill.root.join(parent).is_dir()
            }) =>
            {
                is_pointed_to && folder != "scripts" && is_main_page
            }
            "references" | "reference" => {
                is_main_page || (is_pointed_to && skill.root.join(folder).is_dir())
            }
            "scripts" => {
                is_main_page && (skill.root.join(folder).is_dir() || !file.is_about_a_project())
            }
            _ => is_main_page && OWN_FOLDERS.contains(&folder) && skill.root.join(folder).is_dir(),
        };
        is_own
            && !is_excused
            && !fence.is_some_and(|fence| has_word(&fence.intro, &["e.g", "create", "your"]))
            && !is_elsewhere()
    }

    fn add_missing(&mut self, span: Span, target: &str, fault: ReferenceFault) {
        const MAX_SUGGESTIONS: usize = 100;
        let skill = self.file.place.skill.as_ref().filter(|_| self.found.len() < MAX_SUGGESTIONS);
        let similar = skill.and_then(|skill| {
            let name = Path::new(target).file_name()?;
            let in_other_case = || {
                let mut siblings =
                    self.find(Path::new(target).parent()?.to_str()?)?.read_dir().ok()?.flatten();
                siblings
                    .find(|entry| entry.file_name().eq_ignore_ascii_case(name))
                    .map(|entry| entry.path())
            };
            let path = in_other_case().or_else(|| skill.files_named(name).first().cloned())?;
            Some(collapse(&path).strip_prefix(&skill.root).ok()?.to_string_lossy().into_owned())
        });
        self.found.push(Reference { span, target: target.to_owned(), fault, similar });
    }
}

fn has_extension(path: &str) -> bool {
    let extension = Path::new(path).extension().and_then(|end| end.to_str());
    extension.is_some_and(|end| {
        end.len() <= 6
            && end.starts_with(|c: char| c.is_ascii_alphabetic())
            && end.chars().all(|c| c.is_ascii_alphanumeric())
    })
}

/// Whether the name stands for any file, as `scripts/my_script.py` does.
fn is_placeholder(path: &str) -> bool {
    let stem = Path::new(path).file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let first_word = stem.split(['-', '_']).next().unwrap_or_default();
    path.contains("path/to")
        || PLACEHOLDER_WORDS.contains(&&*stem)
        || matches!(first_word, "my" | "your" | "some" | "foo" | "xxx" | "yyyy" | "nnn")
}

/// The path, if something is there under exactly that name.
fn existing(path: &Path) -> Option<PathBuf> {
    let path = collapse(path);
    // macOS finds a name in any case, and then the skill fails on Linux.
    let is_in_other_case = || {
        path.canonicalize()
            .is_ok_and(|real| real != path && real.as_os_str().eq_ignore_ascii_case(&path))
    };
    let is_there =
        path.symlink_metadata().is_ok() && !(cfg!(target_os = "macos") && is_in_other_case());
    Some(path).filter(|_| is_there)
}
