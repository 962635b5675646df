//! Finding paths in one person's home folder.

use memchr::memmem;

use super::context::{SourceFile, has_word};
use crate::shell::looks_like_command;
use crate::skill_facts::Named;
use crate::syntax::{Language, Span};

/// Names that stand for anyone, and the accounts of containers, CI runners and hosted sandboxes.
const NOT_A_PERSON: &str = "abc admin administrator agent alice all app appuser azureuser bar bob claude codespace coder data \
    default deploy deployer dev developer docker ec2-user example foo git guest jane janedoe jdoe jenkins john johndoe jovyan jsmith \
    linuxbrew me myname myuser myusername name node nonroot oai opc person pi public root runner runneradmin sandbox shared site \
    someone somebody test testuser ubuntu user username users vagrant vscode workspace www xx xxx xxxx you";
/// In a file with one of these, a folder in `/home` is likely that of a service's account on another machine.
const SERVER_WORDS: [&str; 8] =
    ["docker", "dockerfile", "container", "kubectl", "ssh", "useradd", "systemd", "systemctl"];
/// How far back a prompt is looked for.
const SESSION_LINES: usize = 12;
const EXAMPLE_WORDS: [&str; 16] = [
    "e.g",
    "example",
    "examples",
    "such as",
    "like",
    "not",
    "never",
    "don't",
    "avoid",
    "instead",
    "hardcoded",
    "hardcode",
    "hard-coded",
    "output",
    "wrong",
    "sample",
];

pub(super) fn read(file: &SourceFile<'_>) -> Vec<Named> {
    // The rest of such files is about the machines that they run on.
    if file.dialect.language == Language::Hooks
        && file.path.extension().is_none_or(|end| end != "json")
    {
        return Vec::new();
    }
    let starts = [&b"/home/"[..], b"Users"]
        .into_iter()
        .flat_map(|word| memmem::find_iter(file.text.as_bytes(), word));
    let is_about_servers =
        std::cell::LazyCell::new(|| has_word(&file.text.to_lowercase(), &SERVER_WORDS));
    let spans = starts
        .filter_map(|at| home_at(file.text, at))
        .filter(|span| !(file.text[span.clone()].starts_with("/home/") && *is_about_servers))
        .filter(|span| is_in_use(file, span));
    spans.map(|span| Named { name: file.text[span.clone()].to_owned(), span }).collect()
}

/// The span of `/Users/NAME`, `/home/NAME` or `C:\Users\NAME`, given the offset of its keyword.
fn home_at(text: &str, at: usize) -> Option<Span> {
    let (head, rest) = text.split_at(at);
    let (start, after) = match rest.strip_prefix("Users") {
        Some(after) if head.ends_with(['/', '\\']) && after.starts_with(['/', '\\']) => {
            let before = head.trim_end_matches(['/', '\\']);
            let drive = before
                .strip_suffix(':')
                .and_then(|before| before.strip_suffix(|c: char| c.is_ascii_uppercase()));
            (drive.map_or(at - 1, str::len), after.trim_start_matches(['/', '\\']))
        }
        Some(_) => return None,
        None => (at, &rest["/home/".len()..]),
    };
    let is_inside_a_path = text[..start]
        .ends_with(|c: char| c.is_alphanumeric() || "._-~})]>*:$".contains(c))
        && !text[..start].ends_with(":-");
    let name = &after[..after.find(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c))?];
    let lower = name.to_ascii_lowercase();
    let is_placeholder = NOT_A_PERSON
        .split(' ')
        .any(|generic| generic == lower.trim_end_matches(|c: char| c.is_ascii_digit()))
        || ["your", "my", "some", "."].iter().any(|start| lower.starts_with(start))
        || ["user", "name", "example"].iter().any(|word| lower.contains(word))
        || name.len() == 1
        || !name.contains(|c: char| c.is_ascii_lowercase());
    let end = text.len() - after.len() + name.len();
    Some(start..end)
        .filter(|_| !is_inside_a_path && !is_placeholder && text[end..].starts_with(['/', '\\']))
}

/// Whether code or an instruction depends on the path, as opposed to showing it.
fn is_in_use(file: &SourceFile<'_>, span: &Span) -> bool {
    let around = file.around(span);
    let says_example = |text: &str| has_word(&text.to_lowercase(), &EXAMPLE_WORDS);
    if !file.is_markdown() {
        // A docstring's line has neither quotes nor syntax before the path.
        let is_code = around.before.contains(['"', '\'', '`', '='])
            || around.before.ends_with("#!")
            || file.dialect.language == Language::Shell;
        return is_code && !around.is_in_comment() && !says_example(around.before);
    }
    let outline = file.outline();
    if file.is_ignored(span.start) {
        return false;
    }
    let Some(fence) = file.fence_at(span) else {
        // Outside a skill, and a plugin's own prompts, prose is notes for people.
        let is_prompt = file.place.plugin.is_some()
            && file.path.iter().any(|name| name == "commands" || name == "agents");
        let is_quoted = around.before.rsplit('`').next().is_some_and(|code| {
            code.contains("\": \"") || (code.matches('"').count() % 2 == 1 && !code.ends_with('"'))
        });
        return (file.place.skill.is_some() || is_prompt || file.place.checkout.is_none())
            && !is_quoted
            && !says_example(around.before)
            && !around.before.contains(['→', '❌', '✗'])
            && !has_word(outline.headings_at(span.start), &["output", "example"]);
    };
    let is_command = || {
        around.before.trim().is_empty() && around.after.contains(" -")
            || looks_like_command(around.before.trim_start_matches([' ', '$']))
    };
    let is_code = match fence.language() {
        Some(Language::Markdown | Language::Hooks) => false,
        Some(_) => true,
        None => {
            fence.label.is_empty() && is_command()
                || ["\"command\"", "\"args\""]
                    .iter()
                    .any(|key| file.lines_before(span.start, 2).contains(key))
        }
    };
    // A fence with a prompt is a record of someone's session, and a path alone on its line is output.
    let is_session = file
        .lines_before(span.start, SESSION_LINES)
        .lines()
        .rev()
        .take_while(|line| !line.trim_start().starts_with("```"))
        .any(|line| ["$ ", "% ", "> "].iter().any(|prompt| line.trim_start().starts_with(prompt)));
    let is_output = around.before.trim().is_empty() && !around.after.contains(' ');
    is_code
        && !is_session
        && !is_output
        && !around.is_in_comment()
        && !has_word(&fence.intro, &["output", "prints", "returns"])
}
