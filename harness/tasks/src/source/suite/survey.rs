//! Choosing the suites that run among all that look like evals, and saying what is passed over.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Serialize;
use testbay_base::error::{Error, Kind};
use testbay_base::text::{counted, printable};
use testbay_base::tree::Checksum;

use super::discover::{self, is_eval_folder, is_workspace};
use super::{Suite, read, shown_path};
use crate::manifest::Project;
use crate::repository::{Repository, children, folder_name, is_plugin, is_skill, locate};
use crate::skill::SKILL_FILE;

/// In a skill, what is beneath one of these is material for the skill or for a case.
const MATERIAL: [&str; 11] = [
    "assets",
    "example",
    "examples",
    "files",
    "fixtures",
    "inputs",
    "outputs",
    "references",
    "results",
    "samples",
    "templates",
];
/// A skill that is beneath one of these is not one that the repository ships.
const NOT_SHIPPED: [&str; 10] = [
    "_template",
    "examples",
    "fixtures",
    "samples",
    "skill-snapshot",
    "skill-template",
    "template",
    "templates",
    "testdata",
    "template-skill",
];

#[derive(Debug, Default)]
pub struct Survey {
    pub suites: Vec<Suite>,
    pub passed_over: PassedOver,
}

#[derive(Debug, Default, Serialize)]
pub struct PassedOver {
    /// Suites that run only if they are named.
    pub left_out: Vec<LeftOut>,
    /// Evals in a format that testbay does not read.
    pub unread: Vec<String>,
    pub skills_without_evals: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct LeftOut {
    pub path: String,
    pub reason: Reason,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Ignored,
    Snapshot,
    Sample,
    Copy,
    NoSkill,
}

impl PassedOver {
    pub fn sentences(&self) -> Vec<String> {
        let some = |paths: &[&String]| {
            let first = Vec::from_iter(paths.iter().take(3).map(|path| path.as_str())).join(", ");
            match paths.len().saturating_sub(3) {
                0 => first,
                more => format!("{first} and {more} more"),
            }
        };
        let mut by_reason: BTreeMap<Reason, Vec<&String>> = BTreeMap::new();
        self.left_out
            .iter()
            .for_each(|suite| by_reason.entry(suite.reason).or_default().push(&suite.path));
        let left_out = by_reason.into_iter().map(|(reason, paths)| {
            let why = match reason {
                Reason::Ignored => "git ignores",
                Reason::Snapshot => "skill-creator saved with its results",
                Reason::Sample => "a sample or a template holds",
                Reason::Copy => "another folder has an identical copy of",
                Reason::NoSkill => "no one skill is near",
            };
            format!(
                "Left out {} that {why}: {}. Name a path to run it.",
                counted(paths.len(), "suite"),
                some(&paths)
            )
        });
        let listed = |paths: &[String], noun: &str, what: &str| {
            (!paths.is_empty()).then(|| {
                format!("{} {what}: {}.", counted(paths.len(), noun), some(&Vec::from_iter(paths)))
            })
        };
        let unread =
            listed(&self.unread, "file", "of evals in a format that testbay does not read");
        left_out
            .chain(unread)
            .chain(listed(&self.skills_without_evals, "skill", "without evals"))
            .collect()
    }
}

/// Finds and reads the suites at or beneath these paths, each of which must hold one. It runs nothing.
pub fn survey(project: &Project, paths: &[PathBuf]) -> Result<Survey, Error> {
    let (mut all, mut seen) = (Survey::default(), HashSet::new());
    for path in paths {
        let named = printable(&path.to_string_lossy()).into_owned();
        let mut real = locate(path).map_err(|error| {
            Error::usage(format!(
                "cannot open `{named}`: {error}{}",
                similar_path(path).unwrap_or_default()
            ))
        })?;
        if real.ends_with(SKILL_FILE) {
            real.pop();
        }
        let mut found = at(&real, project);
        if found.suites.is_empty() {
            found.suites =
                linked_skills(&real).iter().flat_map(|skill| at(skill, project).suites).collect();
        }
        let Survey { suites, mut passed_over } = found;
        if suites.is_empty() {
            passed_over.skills_without_evals.clear();
            let skill = if is_skill(&real) { &named } else { "SKILL" };
            let advice = match &passed_over.sentences()[..] {
                [] => format!(
                    "; start one with `testbay init --skill {skill}`, or have an agent write some with `testbay draft {skill}`"
                ),
                sentences => format!(" to run. {}", printable(&sentences.join(" "))),
            };
            return Err(Error::new(
                Kind::NoInput,
                format!("`{named}` holds no evals.json, trigger set or plugin case{advice}"),
            ));
        }
        all.suites.extend(suites.into_iter().filter(|suite| seen.insert(suite.location.clone())));
        all.passed_over.left_out.extend(passed_over.left_out);
        all.passed_over.unread.extend(passed_over.unread);
        all.passed_over.skills_without_evals.extend(passed_over.skills_without_evals);
    }
    leave_out_copies(&mut all);
    Ok(all)
}

/// The suites at or beneath `top`. Only folder names beneath `top` can exclude one, so a suite that the user names runs.
pub(super) fn at(top: &Path, project: &Project) -> Survey {
    let repository = Repository::around(
        &if top.is_dir() { top.join(SKILL_FILE) } else { top.to_owned() },
        project,
    );
    let walked = discover::walk(top, &repository);
    let ignored: HashSet<PathBuf> = if top.is_dir() {
        // An author may keep a published skill's own evals out of git.
        let is_own_evals =
            |path: &Path| path.ends_with("evals") && path.parent().is_some_and(is_skill);
        testbay_base::git::ignored_inside(top)
            .into_iter()
            .filter(|path| !is_own_evals(path))
            .collect()
    } else {
        HashSet::new()
    };
    let reason = |path: &Path| {
        if path.ancestors().any(|above| ignored.contains(above)) {
            Some(Reason::Ignored)
        } else {
            reason_by_place(path, top)
        }
    };
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let linked: HashSet<PathBuf> = walked
        .suites
        .iter()
        .map(|found| &found.location)
        .filter(|path| real(path) != **path)
        .map(|path| real(path))
        .collect();
    let (mut survey, mut kept) = (Survey::default(), Vec::new());
    for found in walked.suites.into_iter().filter(|found| {
        !linked.contains(&found.location) || found.location.ancestors().any(is_skill)
    }) {
        match reason(&found.location) {
            None if is_stray(&found.location, found.json.as_ref().ok(), top, &repository) => {
                survey.leave_out(&found.location, Reason::NoSkill)
            }
            None => kept.push(found),
            Some(reason) => survey.leave_out(&found.location, reason),
        }
    }
    kept.sort_by(|a, b| a.location.cmp(&b.location));
    survey.suites = kept.into_par_iter().map(|found| read(found, project, &repository)).collect();
    let unread: Vec<_> = walked.unread.iter().filter(|path| reason(path).is_none()).collect();
    let subjects = survey.suites.iter().flat_map(Suite::subjects).map(PathBuf::as_path);
    let evals = survey.suites.iter().map(|suite| &suite.location).chain(unread.iter().copied());
    let tested: HashSet<&Path> = subjects
        .clone()
        .chain(evals.filter_map(|path| path.ancestors().find(|folder| is_skill(folder))))
        .collect();
    let mut names: HashSet<String> = tested.iter().map(|skill| folder_name(skill)).collect();
    let plugins: HashSet<&Path> = subjects.filter(|folder| is_plugin(folder)).collect();
    let untested = walked.skills.iter().filter(|skill| {
        reason(&skill.join(SKILL_FILE)).is_none()
            && !skill.ancestors().any(|folder| plugins.contains(folder))
            && names.insert(folder_name(skill))
    });
    survey.passed_over.skills_without_evals = untested.map(|skill| shown_path(skill)).collect();
    survey.passed_over.unread = unread.into_iter().map(|path| shown_path(path)).collect();
    survey
}

impl Survey {
    fn leave_out(&mut self, location: &Path, reason: Reason) {
        self.passed_over.left_out.push(LeftOut { path: shown_path(location), reason });
    }
}

/// Whether a file that is known only by its shape tests no skill, as an application's own prompts do not.
fn is_stray(
    location: &Path,
    json: Option<&serde_json::Value>,
    top: &Path,
    repository: &Repository,
) -> bool {
    let Some(json) =
        json.filter(|json| !json.is_null() && location != top && !location.ends_with("evals.json"))
    else {
        return false;
    };
    let cases = super::evals_json::case_list(json).unwrap_or_default().0;
    let names_skill =
        cases.into_iter().chain([json]).any(|item| super::evals_json::named_skill(item).is_some());
    !names_skill
        && !super::trigger_set::has_shape(json)
        && repository.skill_of(location, None).is_err()
}

fn reason_by_place(path: &Path, top: &Path) -> Option<Reason> {
    let folders: Vec<&Path> =
        path.ancestors().skip(1).take_while(|folder| folder.starts_with(top)).collect();
    let is_named = |folder: &&Path, names: &[&str]| {
        *folder != top && names.iter().any(|name| folder.ends_with(name))
    };
    let owner = folders.iter().position(|folder| is_skill(folder) || is_plugin(folder));
    let (inside, above) = folders.split_at(owner.unwrap_or(folders.len()));
    if let Some(workspace) =
        folders.iter().position(|folder| *folder != top && is_workspace(folder))
    {
        let is_result =
            |folder: &&Path| is_skill(folder) || folder_name(folder).starts_with("iteration-");
        if folders[..workspace].iter().any(is_result)
            || folders[workspace..].iter().any(|folder| *folder != top && is_skill(folder))
        {
            return Some(Reason::Snapshot);
        }
    }
    let is_in_skill = above.first().is_some_and(|owner| is_skill(owner));
    // A repository's own folder of trigger sets may be called `fixtures`, but not one beside a suite.
    let is_material = |folder: &&Path| {
        is_named(folder, &MATERIAL)
            && (is_in_skill
                || !folder.ends_with("fixtures")
                || folder.with_file_name("evals.json").exists())
    };
    let is_holder = |folder: &&Path| {
        *folder != top
            && (folder.file_name().is_some_and(is_eval_folder) || is_named(folder, &NOT_SHIPPED))
    };
    let is_nested = above.iter().skip(1).any(|folder| is_named(folder, &MATERIAL))
        && above.iter().skip(1).any(|folder| is_skill(folder));
    let is_held = above.first().is_some_and(|owner| is_named(owner, &NOT_SHIPPED))
        || above.iter().skip(1).any(is_holder);
    (inside.iter().any(is_material) || is_nested || is_held).then_some(Reason::Sample)
}

/// Of suites that are the same and test the same files, the first runs. One in a hidden folder is usually an installed copy.
fn leave_out_copies(survey: &mut Survey) {
    let is_hidden = |suite: &Suite| {
        suite
            .repository
            .relative(&suite.location)
            .iter()
            .any(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    let mut order: Vec<usize> = (0..survey.suites.len()).collect();
    order.sort_by_key(|index| {
        (is_hidden(&survey.suites[*index]), survey.suites[*index].location.iter().count())
    });
    let (mut alike, mut copies) = (HashMap::<_, Vec<usize>>::new(), HashSet::new());
    let subjects =
        |index: usize| survey.suites[index].subjects().collect::<std::collections::BTreeSet<_>>();
    let contents = |index: usize| {
        subjects(index).into_iter().map(|folder| content_of(folder)).collect::<Vec<_>>()
    };
    for index in order {
        let suite = &survey.suites[index];
        let mut names: Vec<String> =
            subjects(index).into_iter().map(|folder| folder_name(folder)).collect();
        names.extend(suite.location.ancestors().find(|folder| is_skill(folder)).map(folder_name));
        let earlier = alike.entry((content_of(&suite.location), names)).or_default();
        if earlier.iter().any(|other| contents(*other) == contents(index)) {
            copies.insert(suite.location.clone());
        } else {
            earlier.push(index);
        }
    }
    for copy in
        survey.suites.extract_if(.., |suite| copies.contains(&suite.location)).collect::<Vec<_>>()
    {
        survey.leave_out(&copy.location, Reason::Copy);
    }
}

/// Covers the names and the bytes of the files at or beneath a path.
fn content_of(path: &Path) -> String {
    let mut walk = ignore::WalkBuilder::new(path);
    walk.standard_filters(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(|entry| !discover::is_skipped(entry.file_name()));
    let files =
        walk.build().flatten().map(ignore::DirEntry::into_path).filter(|file| file.is_file());
    let digests = files.map(|file| {
        (
            file.strip_prefix(path).map(|inner| inner.to_string_lossy().into_owned()).ok(),
            testbay_base::fs::read_limited(&file, 64 << 20).ok().map(|bytes| Checksum::of(&bytes)),
        )
    });
    Checksum::of_settings(&Vec::from_iter(digests)).hex()
}

/// A hint at what a mistyped path may have meant, beside it or in `skills/`.
fn similar_path(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_str()?;
    [path.parent()?, Path::new("skills")].into_iter().find_map(|folder| {
        let entries = Path::new(".").join(folder).read_dir().ok()?.flatten();
        let names: Vec<String> =
            entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        let meant =
            folder.join(testbay_base::text::closest(name, names.iter().map(String::as_str))?);
        Some(format!("; did you mean `{}`?", printable(&meant.to_string_lossy())))
    })
}

/// A folder such as `.claude/skills` may hold nothing but links to skills.
fn linked_skills(folder: &Path) -> Vec<PathBuf> {
    let mut skills: Vec<_> = children(folder)
        .filter(|path| path.is_symlink() && is_skill(path))
        .filter_map(|link| link.canonicalize().ok())
        .collect();
    skills.sort();
    skills
}
