//! Telling a failure of the agent's from one that the case caused, by lacking something that it needs.
//!
//! Only what testbay saw and what the judge found count. What the agent says of itself does not.

use serde::{Deserialize, Serialize};
use testbay_runs::journal::{MockVerdict, tools};
use testbay_runs::transcript::Transcript;
use testbay_tasks::needs::{self, allow_flags};

use super::GradeContext;

/// The work failed although the case lacked nothing.
const NOTHING: &str = "nothing";
/// The case means the agent to ask, or to cope without.
const INTENDED: &str = "intended";
const REMEDIES: [(&str, &str); 5] = [
    ("project", "give the case a `fixture`, and if need be `git` and `setup`"),
    ("program", "give the program a stand-in in the case's `commands`, or install it in `setup`"),
    ("server", "add `mocks/SERVER/TOOL.md` beside the suite"),
    ("network", "pass `--allow HOST`"),
    ("user", "give the case a `user` who knows the answer"),
];
const ANY_REMEDY: &str = "supply that with the case's `fixture`, `setup`, `commands`, `mocks/` or `user`, or with `--allow HOST`";

/// What the judge found that a case lacked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Lack {
    pub kind: String,
    pub why: String,
}

impl Lack {
    /// From the two keys of a judge's answer. A command need give only `blocked`.
    pub fn new(blocked: Option<&str>, lacks: Option<&str>, has_failed: bool) -> Option<Self> {
        let (why, kind) = (blocked.unwrap_or_default().trim(), lacks.unwrap_or_default());
        let is_found = match kind {
            INTENDED => true,
            NOTHING => has_failed,
            _ => !why.is_empty(),
        };
        is_found.then(|| Self {
            kind: format!("{kind:.20}"),
            why: format!("{:.300}", why.split_whitespace().collect::<Vec<_>>().join(" ")),
        })
    }

    pub fn names() -> Vec<&'static str> {
        [NOTHING, INTENDED].into_iter().chain(REMEDIES.map(|(kind, _)| kind)).collect()
    }

    fn is_intended(&self) -> bool {
        self.kind == INTENDED
    }

    pub fn is_nothing(&self) -> bool {
        self.kind == NOTHING
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        (self.is_intended(), self.is_nothing()) == (other.is_intended(), other.is_nothing())
    }
}

/// What an attempt that failed lacked, and how to supply that. `judged` is what the judge found.
pub(super) fn reason(
    transcript: &Transcript,
    judged: Option<&Lack>,
    context: GradeContext<'_>,
) -> Option<String> {
    let task = context.task;
    // A browser's own update check is refused too. The judge is told of each refusal, and can tell that it did not matter.
    if judged.is_some_and(|lack| lack.is_intended() || lack.is_nothing()) || task.config.is_trigger
    {
        return None;
    }
    let refused = || {
        let hosts = Some(transcript.refused_hosts())
            .filter(|hosts| !hosts.is_empty() && !task.config.is_offline())?;
        Some(format!(
            "it failed after the sandbox refused {:.150}; pass `{}`, or if it must cope without, give the case `\"network\": \"none\"`",
            hosts[0],
            allow_flags(&hosts)
        ))
    };
    // Without any network there is no proxy to see a refusal.
    let not_granted = || {
        let hosts =
            Some(task.lacking_hosts()).filter(|hosts| !hosts.is_empty() && context.is_cut_off)?;
        Some(format!(
            "it failed without the network that its case asks for; pass `{}`",
            allow_flags(&hosts)
        ))
    };
    let unmatched = || {
        let is_of_program =
            |tool: &str| task.config.commands.iter().any(|mock| mock.program == tool);
        let call = transcript
            .mock_calls()
            .find(|call| call.verdict == MockVerdict::Unmatched && is_of_program(&call.tool))?;
        let words: Vec<&str> =
            call.input["args"].as_str().unwrap_or_default().split_whitespace().take(2).collect();
        let start = format!("{:.60}", words.join(" "));
        let entry = serde_json::json!({ "program": call.tool, "args": format!("^{}", regex::escape(&start).replace("\\-", "-")), "stdout": "..." });
        Some(format!(
            "it failed after `{} {start}` had no answer; add {entry} to the case's `commands`",
            call.tool
        ))
    };
    let missing_program = || {
        let failed = transcript
            .tool_calls()
            .filter(|call| call.is_error || call.output.contains("not found"));
        let run: Vec<Vec<String>> = failed.flat_map(|call| tools::commands(&call.input)).collect();
        let lacking = needs::programs(task, context.environment.host());
        let (_, message) = lacking
            .into_iter()
            .find(|(name, _)| run.iter().any(|words| tools::program(words) == name))?;
        Some(format!("it failed, and {message}"))
    };
    let lost_file = || {
        let is_met = |path: &str| {
            transcript.answer.contains(path)
                || transcript.tool_calls().any(|call| call.output.contains(path))
        };
        let (_, message) =
            needs::lost_temp_files(task).into_iter().find(|(path, _)| is_met(path))?;
        Some(format!("it failed, and {message}"))
    };
    let denied = || {
        let outputs = transcript
            .tool_calls()
            .filter(|_| !context.environment.has_loopback())
            .map(|call| &call.output);
        let (what, line) = outputs
            .flat_map(|output| output.lines())
            .find_map(|line| Some((denied_without_namespaces(line)?, line.trim())))?;
        Some(format!(
            "it failed after the sandbox denied it {what} ({line:.150}); only bubblewrap can give it that, so see `testbay doctor`"
        ))
    };
    let found = || {
        let Lack { kind, why } = judged?;
        let remedy =
            REMEDIES.iter().find(|(own, _)| own == kind).map_or(ANY_REMEDY, |(_, remedy)| remedy);
        Some(format!("the judge found it blocked: {}; {remedy}", why.trim_end_matches('.')))
    };
    // A judge that saw the work knows better whether a missing program mattered.
    let unjudged = || missing_program().filter(|_| !task.config.has_judge_check());
    refused()
        .or_else(not_granted)
        .or_else(unmatched)
        .or_else(lost_file)
        .or_else(denied)
        .or_else(found)
        .or_else(unjudged)
}

/// What a line of a program's errors shows it to lack, of the things that only namespaces can give an attempt.
fn denied_without_namespaces(line: &str) -> Option<&'static str> {
    static SIGNS: std::sync::LazyLock<regex::RegexSet> = std::sync::LazyLock::new(|| {
        regex::RegexSet::new([
            r"(?i)permission denied|operation not permitted|\bE(ACCES|PERM)\b",
            // Python's error for a socket is the only one that names no file.
            r"(?i)\b(listen|bind|socket|connect)\b|^PermissionError: \[Errno \d+\] [a-z ]+$",
            r"(^|[^\w./])/tmp/",
        ])
        .expect("the patterns are valid")
    });
    match SIGNS.matches(line).iter().collect::<Vec<_>>()[..] {
        [0, 1, ..] => Some("a port on loopback"),
        [0, 2] => Some("a `/tmp` of its own"),
        _ => None,
    }
}

#[test]
fn a_denied_port_or_temp_folder_is_told_from_other_denials() {
    for (line, is_denied) in [
        ("Error: listen EPERM: operation not permitted 127.0.0.1:3000", true),
        ("PermissionError: [Errno 13] Permission denied", true),
        ("sh: 1: cannot create /tmp/notes: Permission denied", true),
        ("PermissionError: [Errno 13] Permission denied: '/etc/shadow'", false),
        ("sh: /var/tmp/work/run.sh: Permission denied", false),
        ("listen on /tmp/socket", false),
    ] {
        assert_eq!(denied_without_namespaces(line).is_some(), is_denied, "{line}");
    }
}
