//! Reading a file for what `testbay lint` checks beyond temp files.
//!
//! Each reader first searches the raw text, and most files end there. Only when something looks wrong is the
//! document's structure parsed, to see whether that is an instruction or only an example.

mod arguments;
mod certainty;
mod constructs;
mod context;
mod expected_files;
mod front_matter;
mod home_folders;
mod place;
mod portability;
mod references;
mod script_calls;
mod unguarded;

pub use constructs::CONSTRUCTS;
pub(super) use place::Places;

use testbay_base::text::Decoded;

use self::context::SourceFile;
use self::place::Package;
use super::discover::Input;
use super::facts::Facts;
use super::options::SuiteFault;
use super::skill_facts::Fault;
use super::syntax::{Dialect, Language};
use super::violation::Violation;

/// These hold data for a skill's tests, which is often faulty on purpose.
const DATA_FOLDERS: [&str; 4] = ["evals", "eval", "evaluations", "fixtures"];

pub(super) fn facts(
    input: &Input,
    (text, decoded): (&str, &Decoded<'_>),
    dialect: Dialect,
    places: &Places,
) -> Facts {
    let mut facts = Facts::default();
    let mut walked = input.absolute.iter().rev().take(input.depth).skip(1);
    if walked.any(|folder| DATA_FOLDERS.iter().any(|data| folder == *data)) {
        return facts;
    }
    let place = places.of(input.absolute.parent().unwrap_or(&input.absolute));
    // A skill that is kept as another's template or sample is not meant to load.
    let is_sample = |skill: &Package| {
        let holder = skill.root.parent().map(|parent| places.of(parent));
        let outer = holder.as_ref().and_then(|holder| holder.skill.as_ref());
        let inside = outer.and_then(|outer| skill.root.strip_prefix(&outer.root).ok());
        inside.is_some_and(references::is_copied_elsewhere)
    };
    if input.depth > 0 && place.skill.as_deref().is_some_and(is_sample) {
        return facts;
    }
    let file = SourceFile::new(&input.absolute, text, dialect, &place);
    if dialect.language == Language::Markdown {
        facts.skill.front_matter = front_matter::read(&file);
    }
    if facts.skill.front_matter.is_some() {
        facts.skill.file_faults = front_matter::file_faults(&file, decoded);
        facts.skill.dollar_digits = arguments::read(&file);
        if text.contains("=$(") || text.contains("=\"$(") {
            facts.skill.lost_variables =
                crate::markdown::lost_results(&file.snippet(), file.outline());
        }
    }
    facts.skill.references = references::read(&file);
    facts.skill.references.extend(references::in_plugin_manifest(&file));
    facts.skill.home_folders = home_folders::read(&file);
    facts.skill.unportable = portability::read(&file);
    facts
}

/// Makes a warning of each violation whose place in `input` keeps it from being sure to break a skill.
pub(super) fn soften(
    input: &Input,
    text: &str,
    dialect: Dialect,
    places: &Places,
    violations: &mut [Violation],
) {
    let place = places.of(input.absolute.parent().unwrap_or(&input.absolute));
    certainty::soften(&SourceFile::new(&input.absolute, text, dialect, &place), violations);
}

/// Places each fault at the text that it is about, or at the line that its message names.
pub(super) fn suite_facts(faults: Vec<SuiteFault>, text: &str) -> Facts {
    let mut facts = Facts::default();
    let mut searched_to = 0;
    for SuiteFault { message, subject } in faults {
        let (span, help) = match subject {
            Some(subject) => {
                // Faults come in the file's order, and two cases may name the same input.
                // A prompt often names the input too, so the whole string comes first.
                let rest = &text[searched_to..];
                let at = rest
                    .find(&format!("\"{subject}\""))
                    .map(|at| at + 1)
                    .or_else(|| rest.find(&subject));
                let start = at.map(|at| searched_to + at);
                searched_to = start.map_or(searched_to, |start| start + subject.len());
                (
                    start.map_or(0..0, |start| start..searched_to),
                    "add the file, or correct the path",
                )
            }
            None => (
                context::line_named_in(&message, text, 0),
                "correct it; `testbay run --dry-run` shows what is then read",
            ),
        };
        facts.skill.suite_faults.push(Fault { span, message, help });
    }
    facts
}
