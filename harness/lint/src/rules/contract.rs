use crate::rule::Rule;
use crate::settings::Contract;
use crate::violation::Violation;

manual! {
    /// Text that the project requires in, or bans from, its files.
    ///
    /// Each `[[lint.contract]]` names `files` by globs from the project root, and any of three lists of
    /// exact text. A contract that matches no file is a finding too, since it could never fail.
    ///
    /// ```toml
    /// [[lint.contract]]
    /// files = ["skills/*/SKILL.md"]
    /// each_contains = ["umask 077"]       # every one of the files
    /// some_contains = ["scratch snippet"] # at least one of them
    /// none_contains = ["/tmp/tool/"]      # none of them
    /// reason = "state lives under the guarded root"
    /// ```
}

fn violation(
    contract: &Contract,
    span: std::ops::Range<usize>,
    message: String,
    help: &str,
) -> Violation {
    let help = contract
        .reason
        .as_ref()
        .map_or_else(|| help.to_owned(), |reason| format!("{help}: {reason}"));
    Violation::new(Rule::Contract, &span, message, help)
}

/// Where `wanted` is in `text`, whichever line ends the file has.
fn occurrences<'a>(
    text: &'a str,
    wanted: &str,
) -> impl Iterator<Item = std::ops::Range<usize>> + 'a {
    let wanted = if text.contains("\r\n") {
        wanted.replace("\r\n", "\n").replace('\n', "\r\n")
    } else {
        wanted.to_owned()
    };
    let starts: Vec<usize> = text.match_indices(&wanted).map(|(start, _)| start).collect();
    starts.into_iter().map(move |start| start..start + wanted.len())
}

pub fn contains(text: &str, wanted: &str) -> bool {
    occurrences(text, wanted).next().is_some()
}

/// The parts of a contract that each matching file must meet by itself.
pub(crate) fn check_file(contract: &Contract, text: &str, found: &mut Vec<Violation>) {
    for wanted in contract.each_contains.iter().filter(|wanted| !contains(text, wanted)) {
        found.push(violation(
            contract,
            0..0,
            format!("this file must contain `{wanted}`"),
            "add it",
        ));
    }
    for banned in &contract.none_contains {
        let message = format!("`{banned}` is not allowed here");
        found.extend(occurrences(text, banned).map(|span| Violation {
            cause: Some(banned.clone()),
            ..violation(contract, span, message.clone(), "remove it")
        }));
    }
}

/// The parts of a contract that apply to all its files together. `unmet` is the required text that
/// none of them contains.
pub(crate) fn check_project(
    contract: &Contract,
    matching_files: usize,
    unmet: &[&String],
) -> Vec<Violation> {
    let files = contract.files.patterns().join("`, `");
    if matching_files == 0 {
        return vec![violation(
            contract,
            0..0,
            format!("no file matches `{files}`"),
            "correct the contract's `files`",
        )];
    }
    let missing = |wanted: &&String| {
        violation(
            contract,
            0..0,
            format!("no file matching `{files}` contains `{wanted}`"),
            "add it to one",
        )
    };
    unmet.iter().map(missing).collect()
}
