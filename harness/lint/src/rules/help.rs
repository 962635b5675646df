//! Phrases that several rules use in their messages.

use crate::facts::GuardSteps;
use crate::skill_facts::Reference;
use crate::syntax::Language;

/// The right way to call mktemp, for a `help:` line.
pub(super) fn good_mktemp(makes_folder: bool) -> String {
    format!("mktemp{} \"${{TMPDIR:-/tmp}}/name.XXXXXX\"", if makes_folder { " -d" } else { "" })
}

/// The call that makes a private folder, in the language of the code that needs one.
pub(super) fn private_folder(language: Language, name: &str) -> String {
    match language {
        Language::Python => format!("tempfile.mkdtemp(prefix=\"{name}-\")"),
        Language::JavaScript | Language::TypeScript | Language::Tsx => {
            format!("fs.mkdtempSync(path.join(os.tmpdir(), \"{name}-\"))")
        }
        Language::PowerShell => {
            "New-Item -ItemType Directory (Join-Path ([IO.Path]::GetTempPath()) (New-Guid))"
                .to_owned()
        }
        _ => format!("mktemp -d \"${{TMPDIR:-/tmp}}/{name}.XXXXXX\""),
    }
}

pub(super) fn for_missing_path(reference: &Reference) -> String {
    match &reference.similar {
        Some(similar) => format!("did you mean `{similar}`?"),
        None => "add the file to the skill, or correct the path".to_owned(),
    }
}

pub(super) fn snippet_hint(name: &str) -> String {
    format!("`testbay scratch snippet {name}` prints a whole guard")
}

/// The names of these steps, in the order that a guard takes them.
pub(super) fn step_names(steps: GuardSteps) -> String {
    let all = [
        (GuardSteps::NOT_SYMLINK, "the symlink test"),
        (GuardSteps::PRIVATE_CREATION, "creation under `umask 077`"),
        (GuardSteps::OWNED, "the owner test"),
        (GuardSteps::MODE_700, "`chmod 700`"),
    ];
    let names: Vec<&str> =
        all.into_iter().filter(|(step, _)| steps.has(*step)).map(|(_, name)| name).collect();
    match names.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => names.concat(),
    }
}
