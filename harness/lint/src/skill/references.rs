//! Checking the links and paths by which a skill names its own files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use memchr::{memchr_iter, memmem};
use testbay_base::path::collapse;

use super::context::SourceFile;
use super::expected_files::{OWN_FOLDERS, is_excused_here, is_expected_to_exist};
use super::script_calls;
use crate::skill_facts::{Reference, ReferenceFault};
use crate::syntax::{Language, Span};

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

/// The components that a plugin's manifest lists by their paths, and that are not there.
pub(super) fn in_plugin_manifest(file: &SourceFile<'_>) -> Vec<Reference> {
    const COMPONENTS: [&str; 7] =
        ["skills", "commands", "agents", "hooks", "mcpServers", "lspServers", "outputStyles"];
    let Some(plugin) =
        file.place.plugin.as_ref().filter(|_| file.path.ends_with(".claude-plugin/plugin.json"))
    else {
        return Vec::new();
    };
    let manifest: serde_json::Value = file.text.parse().unwrap_or_default();
    let listed = COMPONENTS.iter().flat_map(|key| {
        manifest[key].as_array().map_or(std::slice::from_ref(&manifest[key]), Vec::as_slice)
    });
    let missing = listed.filter_map(|path| path.as_str()).filter(|path| {
        !path.contains(['$', ':', '*']) && existing(&plugin.root.join(path)).is_none()
    });
    let reference = |path: &str| {
        let start = file.text.find(&format!("\"{path}\""))? + 1;
        Some(Reference::new(start..start + path.len(), path, ReferenceFault::Missing))
    };
    missing.filter_map(reference).collect()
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
        if !is_local || !(has_extension(written) || written.ends_with('/')) {
            return;
        }
        let fault = match self.find(&target) {
            None => ReferenceFault::BrokenLink,
            Some(real) if self.is_left_behind(&real, written) => ReferenceFault::Outside,
            Some(_) => return,
        };
        let around = file.around(&span);
        let is_code = around.is_in_code_span() || file.fence_at(&span).is_some();
        let is_host = written.split('/').next().is_some_and(|first| {
            [".com", ".org", ".io", ".dev", ".net"].iter().any(|end| first.ends_with(end))
        });
        if !is_code && !is_host && !is_placeholder(written) && !file.is_ignored(span.start) {
            self.add_missing(span, &target, fault);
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
            || (file.place.skill.is_some()
                && (first == "." || first == ".." || OWN_FOLDERS.contains(&folder)));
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
            (None, _) => self.find(target),
        };
        self.checked.insert(written, found.clone());
        match found {
            Some(real)
                if !first.contains("PLUGIN_ROOT")
                    && has_extension(target)
                    && self.is_left_behind(&real, target)
                    && !is_excused_here(file, &span) =>
            {
                self.found.push(Reference::new(span, target, ReferenceFault::Outside))
            }
            _ if first == ".." => {}
            Some(real) => {
                let fault = script_calls::fault_of(file, &span, &real);
                self.found.extend(fault.map(|fault| Reference::new(span, target, fault)));
            }
            None if has_extension(target)
                && !is_placeholder(target)
                && is_expected_to_exist(file, &span, target, root.is_some()) =>
            {
                // The page may compute the variable itself, and a placeholder may stand for another skill.
                let may_be_elsewhere = || {
                    file.assigns(first.trim_matches(['$', '{', '}']))
                        || (first.starts_with('<') && !OWN_FOLDERS.contains(&folder))
                };
                let may_be_the_projects =
                    root.is_none() && folder == "scripts" && file.is_about_a_project();
                self.add_missing(
                    span,
                    target,
                    if may_be_the_projects {
                        ReferenceFault::MaybeMissing
                    } else if root.is_none() || may_be_elsewhere() {
                        ReferenceFault::LikelyMissing
                    } else {
                        ReferenceFault::Missing
                    },
                )
            }
            None => {}
        }
    }

    /// Whether the path leads to this file only in the author's repository.
    fn is_left_behind(&self, real: &Path, written: &str) -> bool {
        let place = self.file.place;
        let Some(skill) = place.skill.as_ref().filter(|skill| !real.starts_with(&skill.root))
        else {
            return false;
        };
        let holder = skill
            .root
            .parent()
            .filter(|parent| parent.ends_with("skills"))
            .and_then(|skills| skills.parent()?.file_name());
        let is_used_in_place = holder.is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let is_in_plugin = written.starts_with("../")
            && place.plugin.as_ref().is_some_and(|plugin| real.starts_with(&plugin.root));
        !is_used_in_place && !is_in_plugin && place.ships(self.file.path)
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
            if target.starts_with("../")
                && !collapse(&self.file.path.parent()?.join(target)).starts_with(&skill.root)
            {
                let in_other_skill =
                    Path::new("..").join(Path::new(target).parent()?.file_name()?).join(name);
                return existing(&skill.root.join(&in_other_skill))
                    .map(|_| in_other_skill.to_string_lossy().into_owned());
            }
            let path = in_other_case().or_else(|| skill.files_named(name).first().cloned())?;
            Some(collapse(&path).strip_prefix(&skill.root).ok()?.to_string_lossy().into_owned())
        });
        self.found.push(Reference { similar, ..Reference::new(span, target, fault) });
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
        || stem.ends_with("-name")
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
