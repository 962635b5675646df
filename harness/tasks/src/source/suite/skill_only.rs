//! Assertions that only an agent with the skill could meet, such as "Reads references/policy.md". Any skill would look
//! helpful by those, so they are left out of the comparison with no skill.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use testbay_base::fs::read_limited;

use crate::model::pattern::constant;
use crate::repository::{children, folder_name, is_skill};
use crate::skill::SKILL_FILE;

/// Whether the sentence says that the skill is triggered, or that it is not.
pub(super) fn is_about_triggering(sentence: &str) -> bool {
    static TRIGGERING: LazyLock<Regex> = LazyLock::new(|| {
        constant(
            r"(?i)^\W*(the |this )?skill (is |was |does |did |should |must )?(not )?(be )?(trigger|activat|invoked|loaded)|\b(trigger|activate|invoke|load)(s|d|ed)? (the|this) skill\b",
        )
    });
    TRIGGERING.is_match(sentence)
}

/// `given` is all that the case tells both arms: its messages, and the paths of its inputs.
pub(super) fn needs_skill(sentence: &str, skill: &Path, given: &str) -> bool {
    static CITES: LazyLock<Regex> = LazyLock::new(|| {
        constant(r"(?i)\b(from|per) (the|this) skill\b|\b(the|this) skill['’]s\b|\bSKILL\.md")
    });
    static OPENS: LazyLock<Regex> = LazyLock::new(|| {
        constant(
            r"(?i)\b(reads?|loads?|opens?|consults?|cites?|runs?|ran|calls?|executes?|follows?|(checks?|looks?) for)\b",
        )
    });
    static WORD: LazyLock<Regex> = LazyLock::new(|| constant(r"([\w./-]*\w)[`'\x22]?( skill\b)?"));
    // If the case asks the agent to work on a skill, "the skill" in an assertion means that one.
    let is_work_a_skill = given.to_lowercase().contains("skill");
    let names_part = |found: regex::Captures<'_>| {
        let word = found[1].trim_start_matches("./");
        let in_skill = word
            .rsplit_once(&format!("{}/", folder_name(skill)))
            .map_or(word, |(_, rest)| rest)
            .trim_start_matches('/');
        let is_file = |folder: &str| {
            skill.join(folder).join(in_skill).is_file()
                && !in_skill.starts_with("evals/")
                && !in_skill.contains("..")
        };
        let is_own_file = match in_skill.contains('/') {
            true => is_file(""),
            // A bare name may as well be that of a file to write.
            false => {
                in_skill != "SKILL.md"
                    && OPENS.is_match(sentence)
                    && folders_of(skill).iter().any(|folder| is_file(folder))
            }
        };
        let is_skill_name = found.get(2).is_some()
            && !word.contains(['/', '.'])
            && is_skill(&skill.with_file_name(word));
        // A page such as `brand-context.md` is the skill's own invention, unlike a `README.md`.
        let is_own_convention = || {
            word.ends_with(".md")
                && word.contains('-')
                && OPENS.is_match(sentence)
                && read_limited(&skill.join(SKILL_FILE), 4 << 20)
                    .is_ok_and(|page| memchr::memmem::find(&page, word.as_bytes()).is_some())
        };
        (is_own_file || is_skill_name || is_own_convention()) && !given.contains(in_skill)
    };
    is_about_triggering(sentence)
        || (!is_work_a_skill && CITES.is_match(sentence))
        || WORD
            .captures_iter(sentence)
            .filter(|found| found[1].contains('.') || found.get(2).is_some())
            .any(names_part)
}

/// The names in a skill's folder that hold no evals, and the empty name for that folder itself.
fn folders_of(skill: &Path) -> Vec<String> {
    children(skill)
        .map(|path| folder_name(&path))
        .filter(|name| !super::discover::is_eval_folder(name.as_ref()))
        .chain([String::new()])
        .collect()
}

#[test]
fn only_what_takes_the_skill_needs_it() {
    let folder = tempfile::tempdir().unwrap();
    for file in [
        "tidy/SKILL.md",
        "tidy/docs/policy.md",
        "tidy/README.md",
        "tidy/evals/in.txt",
        "paint/SKILL.md",
    ] {
        let path = folder.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, "Read `.agents/house-rules.md`, and write final-report.md.").unwrap();
    }
    for (sentence, given, needs) in [
        ("Reads policy.md before acting", "", true),
        ("Points at `docs/policy.md`.", "", true),
        ("Reads skills/tidy/docs/policy.md", "", true),
        ("Names the skill's own framework", "", true),
        ("Defers to the paint skill", "", true),
        ("The skill does not activate", "", true),
        ("Reads policy.md before acting", "Follow policy.md.", false),
        ("Checks for house-rules.md", "", true),
        ("Checks for house-rules.md", "notes/house-rules.md", false),
        ("Writes final-report.md", "", false),
        ("Writes a README.md", "", false),
        ("Reads in.txt", "", false),
        ("Lists the skills of the candidate", "", false),
        ("The skill identifies the query as simple", "", false),
        ("The SKILL.md has the skill's name", "Write a skill.", false),
    ] {
        assert_eq!(needs_skill(sentence, &folder.path().join("tidy"), given), needs, "{sentence}");
    }
}
