//! Turning what the editor did into an edit, or saying why that is not worth a trial.

use std::collections::HashSet;
use std::path::Path;

use testbay_base::error::Error;
use testbay_base::fs::Dir;
use testbay_base::path::WorkspacePath;
use testbay_base::text::split_front_matter;
use testbay_lint::Finding;
use testbay_runs::patch::Action;
use testbay_tasks::model::CheckKind;
use testbay_tasks::skill::{Edit, SKILL_FILE, Skill, is_answer_key};
use testbay_tasks::workspace::{PinnedFiles, ResolvedTask};

use super::Session;
use crate::agent::OUTSIDE;
use crate::work::Work;

/// This many words in a row count as copied.
const COPIED_WORDS: usize = 8;
/// A shorter text counts as copied if all of it is repeated and it has at least this many words.
const LEAST_WORDS: usize = 4;

impl Session<'_> {
    /// `work` was done on the skill with the edit `earlier`. The inner error says why the result is dropped.
    pub(super) fn screen(
        &self,
        work: &Work,
        earlier: &Edit,
        training: &[ResolvedTask],
        only_description: bool,
    ) -> Result<Result<Edit, String>, Error> {
        let mut edit = earlier.clone();
        let is_own = |path: &Path| {
            path.iter().next().is_some_and(|top| !is_answer_key(top) && top != OUTSIDE)
        };
        for file in work.files.iter().filter(|file| is_own(&file.path)) {
            let text = file.content.clone().and_then(|bytes| String::from_utf8(bytes).ok());
            let path = file.path.to_str().filter(|path| WorkspacePath::new(path).is_ok());
            let Some(path) = path.filter(|_| text.is_some() || file.action == Action::Removed)
            else {
                return Ok(Err(format!(
                    "{:.200} is not a text file with a portable name",
                    file.path.display().to_string()
                )));
            };
            edit.insert(path.to_owned(), text);
        }
        if only_description {
            let page = edit
                .remove(SKILL_FILE)
                .flatten()
                .and_then(|page| with_description_of(&self.skill.text, &page));
            edit = Edit::from_iter(
                page.filter(|page| *page != self.skill.text)
                    .map(|page| (SKILL_FILE.to_owned(), Some(page))),
            );
        }
        if let Some(path) = edit.keys().find(|path| !self.is_writable(path)) {
            return Ok(Err(format!(
                "{path:.200} is reached by a link, or is the name of a file that is not installed"
            )));
        }
        if edit == *earlier || edit.is_empty() {
            return Ok(Err("it changes nothing".to_owned()));
        }
        let Ok(files) = self.skill.files.edited("", &edit, self.monitor) else {
            return Ok(Err("its files cannot be installed".to_owned()));
        };
        let edited = Skill::new(self.skill.name.clone(), files);
        if edited.text.is_empty() || edited.declared_name != self.skill.declared_name {
            return Ok(Err("it removes the skill, or changes its name".to_owned()));
        }
        let before =
            String::from_iter(edit.keys().filter_map(|path| self.skill.files.read_text(path)));
        let after = Vec::from_iter(edit.values().flatten().map(String::as_str)).join("\n");
        if let Some(words) =
            training.iter().flat_map(texts_of).find_map(|text| copied(text, &before, &after))
        {
            return Ok(Err(format!("it copies \"{words}\" from a case")));
        }
        let known = self.lint(&self.skill.files)?;
        let findings = self.lint(&edited.files)?;
        let count =
            |all: &[Finding], rule| all.iter().filter(|finding| finding.rule == rule).count();
        let is_new = |finding: &&Finding| {
            count(&findings, finding.rule) > count(&known, finding.rule)
                && known
                    .iter()
                    .all(|other| other.message != finding.message || other.line != finding.line)
        };
        Ok(findings.iter().find(is_new).map_or(Ok(edit), |finding| {
            Err(format!("it fails the lint: {}; {}", finding.message, finding.help))
        }))
    }

    /// False if writing this path would go through a symlink, or replace a file that the editor was not shown.
    fn is_writable(&self, path: &str) -> bool {
        let real = self.folder.join(path);
        let is_unseen = real.exists() && self.skill.files.tree().get(path).is_none();
        !is_unseen && !real.ancestors().any(Path::is_symlink)
    }

    fn lint(&self, files: &PinnedFiles) -> Result<Vec<Finding>, Error> {
        let temp = testbay_base::scratch::private_folder("lint")?;
        let folder = Dir::open(temp.path())?.subfolder(&self.skill.name)?;
        files.copy(&folder, false, &self.monitor.silent())?;
        let options =
            testbay_lint::Options { manifest: None, baseline: None, ..self.project.lint_options() };
        Ok(testbay_lint::lint(&[folder.path().to_owned()], &options)?.findings)
    }
}

pub(super) fn assertions(task: &ResolvedTask) -> impl Iterator<Item = &String> {
    task.config.checks.iter().flat_map(|check| {
        if let CheckKind::Judge(judge) = &check.kind { &judge.assertions[..] } else { &[] }
    })
}

fn texts_of(task: &ResolvedTask) -> impl Iterator<Item = &str> {
    let config = &task.config;
    config.prompt_text().into_iter().chain(
        config
            .follow_ups
            .iter()
            .chain(&config.expected_output)
            .chain(assertions(task))
            .map(String::as_str),
    )
}

/// The words of a text, in lower case. In writing without spaces, such as Chinese, two letters count as a word.
pub(super) fn words(text: &str) -> Vec<String> {
    static WORD: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{1,2}|[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]+").expect("the pattern is valid")
    });
    WORD.find_iter(text).map(|word| word.as_str().to_lowercase()).collect()
}

/// Some words in a row that `after` has from `source`, and `before` lacks.
pub(super) fn copied(source: &str, before: &str, after: &str) -> Option<String> {
    let [source, before, after] = [source, before, after].map(words);
    let length = source.len().clamp(LEAST_WORDS, COPIED_WORDS);
    let [before, after] =
        [&before, &after].map(|words| HashSet::<&[String]>::from_iter(words.windows(length)));
    source
        .windows(length)
        .find(|stretch| after.contains(stretch) && !before.contains(stretch))
        .map(|stretch| stretch.join(" "))
}

/// The page, with the description of another in place of its own.
fn with_description_of(page: &str, other: &str) -> Option<String> {
    fn description(page: &str) -> Option<&str> {
        let (front_matter, _) = split_front_matter(page)?;
        let start = front_matter
            .match_indices("description:")
            .map(|(at, _)| at)
            .find(|at| *at == 0 || front_matter[..*at].ends_with('\n'))?;
        let lines = front_matter[start..].split_inclusive('\n').enumerate();
        let own =
            lines.take_while(|(index, line)| *index == 0 || line.starts_with(char::is_whitespace));
        Some(front_matter[start..][..own.map(|(_, line)| line.len()).sum()].trim_end())
    }
    Some(page.replacen(description(page)?, description(other)?, 1))
}

#[test]
fn only_the_description_is_taken() {
    let other = "---\nname: b\ndescription: >\n  Two\n\n  lines.\nlicense: x\n---\nOther.";
    let page = with_description_of("---\nname: a\ndescription: One.\n---\nBody.", other);
    assert_eq!(page.unwrap(), "---\nname: a\ndescription: >\n  Two\n\n  lines.\n---\nBody.");
}

#[test]
fn a_copy_is_words_in_a_row_that_the_skill_did_not_have() {
    let prompt = "Fill in the tax form for Zoë, who moved to Lyon in May.";
    assert!(copied(prompt, "", "If asked to FILL in the tax form\nfor Zoë who, say yes").is_some());
    assert_eq!(
        [
            copied(prompt, "", "Fill in the tax form."),
            copied(prompt, prompt, prompt),
            copied("Go on", "", "Go on")
        ],
        [None, None, None]
    );
}
