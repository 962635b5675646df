//! What a case visibly needs, and lacks. The user is told before a run costs anything. No verdict rests on this alone.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;
use testbay_base::progress::Monitor;
use testbay_base::text::split_front_matter;
use testbay_sandbox::Host;

use crate::model::pattern::constant;
use crate::skill::front_matter_value;
use crate::source::suite::inputs::path_words;
use crate::workspace::ResolvedTask;

/// These are of no use without an account, which no sandbox has.
#[rustfmt::skip]
const LOGGED_IN: &[&str] = &[
    "gh", "glab", "aws", "gcloud", "gsutil", "bq", "az", "kubectl", "helm", "jira", "acli", "linear", "vercel", "netlify",
    "flyctl", "heroku", "wrangler", "supabase", "stripe", "sentry-cli", "doctl", "bw",
];
/// What a shell has by itself.
#[rustfmt::skip]
const BUILT_IN: &[&str] = &[
    "if", "then", "else", "elif", "fi", "for", "while", "until", "do", "done", "case", "esac", "function", "cd", "export", "set",
    "unset", "source", "local", "read", "exit", "return", "eval", "exec", "trap", "wait", "shift", "break", "continue", "command",
    "type", "declare", "alias", "pushd", "popd", "time", "mapfile", "shopt", "umask", "sudo", "brew", "open",
];
const MOST_OF_A_KIND: usize = 5;

#[derive(Debug, Clone, Serialize)]
pub struct Need {
    pub case: String,
    pub kind: NeedKind,
    /// What is lacking, and the key or flag that supplies it.
    pub message: String,
    /// The path, program, host or server.
    #[serde(skip)]
    pub subject: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NeedKind {
    Path,
    Git,
    Program,
    Network,
    Mcp,
}

/// The flags that grant these hosts.
pub fn allow_flags(hosts: &[String]) -> String {
    let flags = hosts
        .iter()
        .take(MOST_OF_A_KIND)
        .map(|host| format!("--allow {}", testbay_base::text::shell_word(host)));
    flags.collect::<Vec<_>>().join(" ")
}

/// What a task lacks on this host. A trigger query lacks nothing, as its agent is stopped before it does any work.
pub fn of(task: &ResolvedTask, host: &Host) -> Vec<Need> {
    let config = &task.config;
    if config.is_trigger {
        return Vec::new();
    }
    let prompt = config.user_text();
    let pages =
        task.skills.skills.iter().map(|skill| skill.text.as_str()).collect::<Vec<_>>().join("\n");
    let all = [
        (NeedKind::Path, paths(task, &prompt)),
        (NeedKind::Path, lost_temp_files(task)),
        (NeedKind::Git, git(task, &pages)),
        (NeedKind::Program, programs(task, host)),
        (NeedKind::Network, hosts(task, &prompt, &pages)),
        (NeedKind::Mcp, servers(task, &format!("{prompt}\n{pages}"))),
    ];
    let case = config.written_id.clone().unwrap_or_else(|| task.name.clone());
    let mut needs = Vec::new();
    for (kind, found) in all {
        for (subject, message) in found.into_iter().take(MOST_OF_A_KIND) {
            needs.push(Need { case: case.clone(), kind, message, subject });
        }
    }
    needs
}

/// Each thing that is lacking, with its message.
type Found = BTreeSet<(String, String)>;

fn paths(task: &ResolvedTask, prompt: &str) -> Found {
    static IN_HOME: LazyLock<Regex> = LazyLock::new(|| {
        constant(r#"(?:^|[\s`'"(@])((?:~|/Users|/home|/mnt|[A-Z]:\\Users)[/\\][^\s`'"),;]*[\w/])"#)
    });
    static MAKES: LazyLock<Regex> = LazyLock::new(|| {
        constant(r"(?i)\b(create|write|save|generate|output|add|make|new|export|scaffold)\b")
    });
    if task.config.setup.is_some() || task.config.needs_mounts() || task.config.has_image() {
        return Found::new();
    }
    let tree = task.workspace().tree();
    let is_supplied = |word: &str| {
        let mut files =
            tree.iter().chain(task.skills.all().flat_map(|skill| skill.files.tree().iter()));
        files.any(|(path, _)| path.contains(word) || word.ends_with(path))
    };
    // A file that exists nowhere may be one to make.
    let inputs = prompt.lines().flat_map(|line| line.split(". ")).flat_map(|sentence| {
        let is_file = |word: &&str| {
            Path::new(word).extension().is_some_and(|end| {
                end.len() <= 5 && end.as_encoded_bytes().iter().all(u8::is_ascii_alphabetic)
            })
        };
        let is_address =
            |word: &str| word.contains("://") || (word.contains('@') && word.contains(':'));
        let words =
            sentence.split_whitespace().filter(move |word| !is_address(word)).flat_map(path_words);
        words.filter(|word| word.contains('/') && !word.starts_with(['/', '~'])).filter(
            move |word| {
                task.project_root().join(word).exists()
                    || (is_file(word) && tree.is_empty() && !MAKES.is_match(sentence))
            },
        )
    });
    let in_home = IN_HOME.captures_iter(prompt).filter_map(|found| Some(found.get(1)?.as_str()));
    let need = |path: &str| {
        (
            path.to_owned(),
            format!(
                "its prompt names `{path:.200}`, which its sandbox lacks; supply that with `files`, `fixture` or `setup`"
            ),
        )
    };
    in_home.chain(inputs.filter(|word| !is_supplied(word))).map(need).collect()
}

/// The paths under `/tmp` that set-up uses. The agent gets only the workspace and the home folder from set-up.
pub fn lost_temp_files(task: &ResolvedTask) -> Found {
    static IN_TEMP: LazyLock<Regex> = LazyLock::new(|| constant(r"(?:^|[^\w./-])(/tmp/[\w.-]+)"));
    let setup = task.config.setup.as_ref().filter(|_| !task.config.has_image());
    let need = |path: &str| {
        (
            path.to_owned(),
            format!(
                "its set-up uses `{path:.200}`, which its agent will not have; keep what that needs in the workspace"
            ),
        )
    };
    setup
        .into_iter()
        .flat_map(|setup| IN_TEMP.captures_iter(&setup.command))
        .map(|found| need(&found[1]))
        .collect()
}

fn git(task: &ResolvedTask, pages: &str) -> Found {
    static READS: LazyLock<Regex> =
        LazyLock::new(|| constant(r"(?m)(^\s*|[`(])git (diff|status|log|commit|branch|show)\b"));
    let message = "its skill runs git, and its workspace is no repository; add `\"git\": true`, and make its changes in `setup`";
    let is_lacking = !task.config.git && task.config.setup.is_none() && READS.is_match(pages);
    Found::from_iter(is_lacking.then(|| ("git".to_owned(), message.to_owned())))
}

/// The programs that its skills declare or run, and that have no stand-in and cannot work here.
pub fn programs(task: &ResolvedTask, host: &Host) -> Found {
    let is_installed = |name: &str| {
        task.config.has_image()
            || task.config.setup.is_some()
            || host.search_path().any(|folder| folder.join(name).is_file())
    };
    let need = |name: String| {
        let message = if LOGGED_IN.contains(&name.as_str()) {
            format!(
                "its skill runs `{name}`, which needs a login; give it a stand-in in `commands`"
            )
        } else if is_installed(&name) {
            return None;
        } else {
            format!(
                "its skill runs `{name}`, which is not on PATH; install it, or give it a stand-in in `commands`"
            )
        };
        Some((name, message))
    };
    let named = task.skills.tested().flat_map(|skill| programs_in(&skill.text));
    named
        .filter(|name| task.config.commands.iter().all(|mock| mock.program != *name))
        .filter_map(need)
        .collect()
}

fn programs_in(page: &str) -> BTreeSet<String> {
    static DECLARED: LazyLock<Regex> =
        LazyLock::new(|| constant(r#"Bash\(([\w-]+)[ :)]|"?bins"?:\s*\[([^\]]*)\]"#));
    static FENCE: LazyLock<Regex> =
        LazyLock::new(|| constant(r"(?ms)^\s*```(?:bash|sh|shell|zsh)\s*$(.*?)^\s*```"));
    static COMMAND: LazyLock<Regex> =
        LazyLock::new(|| constant(r"^(?:\$ )?([a-z][a-z0-9-]+)(?: [^=]|$)"));
    static IN_PROSE: LazyLock<Regex> = LazyLock::new(|| constant(r"[`(]([a-z-]+) [a-z]"));
    let (front_matter, body) = split_front_matter(page).unwrap_or(("", page));
    let mut names: Vec<&str> = DECLARED
        .captures_iter(front_matter)
        .filter_map(|found| found.get(1).or(found.get(2)))
        .flat_map(|found| found.as_str().split(','))
        .collect();
    let required =
        front_matter_value(page, "compatibility").and_then(|text| text.split_once("equires "));
    names.extend(
        required
            .into_iter()
            .flat_map(|(_, list)| list.split([',', ';']).flat_map(|item| item.split(" and "))),
    );
    for fence in FENCE.captures_iter(body).filter_map(|found| found.get(1)) {
        // What follows a here-document, an open quote or a continued line may be data.
        let script = fence.as_str().split("<<").next().unwrap_or_default();
        let (mut is_start, mut quotes) = (true, 0);
        for line in script.lines().map(str::trim).filter(|line| !line.starts_with('#')) {
            names.extend(
                COMMAND
                    .captures(line)
                    .filter(|_| is_start)
                    .and_then(|found| found.get(1))
                    .map(|name| name.as_str()),
            );
            quotes += line.matches(['"', '\'']).count();
            is_start = !line.ends_with('\\') && quotes % 2 == 0;
        }
    }
    names.extend(
        IN_PROSE
            .captures_iter(body)
            .filter_map(|found| Some(found.get(1)?.as_str()))
            .filter(|name| LOGGED_IN.contains(name)),
    );
    let is_program = |name: &&str| {
        !name.is_empty()
            && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_'))
            && !BUILT_IN.contains(name)
    };
    names
        .into_iter()
        .map(|name| name.trim_matches([' ', '"', '\'', '`', '.']).trim_end_matches(" CLI"))
        .filter(is_program)
        .map(str::to_owned)
        .collect()
}

fn hosts(task: &ResolvedTask, prompt: &str, pages: &str) -> Found {
    static URL: LazyLock<Regex> =
        LazyLock::new(|| constant(r"https?://([a-zA-Z0-9.-]+\.[a-z]{2,})"));
    let asked = task.lacking_hosts().into_iter().map(|host| {
        let message = format!(
            "it asks for the network, which only you can grant; pass `{}`",
            allow_flags(std::slice::from_ref(&host))
        );
        (host, message)
    });
    let is_real = |host: &&str| {
        !host.split('.').any(|name| ["example", "test", "invalid", "local"].contains(&name))
    };
    let is_undeclared = task.config.network.is_none();
    let linked = URL.captures_iter(prompt).filter_map(|found| Some(found.get(1)?.as_str()));
    let linked =
        linked.filter(|host| is_undeclared && is_real(host) && !task.network.allows(host, 443));
    let linked = linked.map(|host| {
        (
            host.to_owned(),
            format!(
                "its prompt links to {host}; if the agent must read that, pass `--allow {host}`"
            ),
        )
    });
    let fetches = ["WebFetch", "WebSearch"]
        .into_iter()
        .find(|tool| is_undeclared && task.network.is_none() && pages.contains(tool));
    let fetches = fetches.map(|tool| {
        (
            tool.to_owned(),
            format!("its skill uses {tool}, and it has no network; pass `--allow HOST`"),
        )
    });
    asked.chain(linked).chain(fetches).collect()
}

fn servers(task: &ResolvedTask, text: &str) -> Found {
    static TOOL: LazyLock<Regex> = LazyLock::new(|| constant(r"\bmcp__([\w-]+?)(?:__|\b[^\w-]|$)"));
    let Ok(mocks) = task.mocks(&Monitor::default()) else { return Found::new() };
    let (mut found, mut known) = (Found::new(), Vec::from_iter(mocks.servers.keys().cloned()));
    let is_tested = |name: &String| task.skills.plugins.iter().any(|plugin| plugin.name == *name);
    for plugin in task.skills.all_plugins() {
        for server in plugin.servers() {
            let can_start = server.settings["command"].is_string();
            let is_needed = is_tested(&plugin.name)
                || text.to_lowercase().contains(&server.name.to_lowercase());
            if is_needed && server.mock(mocks).is_none() && !(can_start && task.config.real_servers)
            {
                let (name, or_start) =
                    (&server.name, if can_start { ", or pass `--allow-real-servers`" } else { "" });
                found.insert((name.clone(), format!("its plugin declares the MCP server `{name:.80}`, which has no mock; add `mocks/{name:.80}/TOOL.md`{or_start}")));
            }
            known.extend([server.name, server.full_name]);
        }
    }
    let granted =
        task.config.claude.iter().flat_map(|options| &options.allowed_tools).map(String::as_str);
    let named = granted
        .chain([text])
        .flat_map(|text| TOOL.captures_iter(text))
        .map(|found| found[1].to_owned());
    found.extend(named.filter(|name| !known.contains(name)).map(|name| {
        let message = format!("it names a tool of the MCP server `{name:.80}`, which has no mock; add `mocks/{name:.80}/TOOL.md`");
        (name, message)
    }));
    found
}

#[test]
fn a_skills_programs_are_those_that_it_declares_or_runs() {
    let page = "---\ncompatibility: Requires jq, the internet and `yq`.\nallowed-tools: Read, Bash(rg:*)\n---\n\
        Then `gh pr create`, and `take care`.\n```bash\n# isn't run\ncd a\nterraform plan \\\n  more\ngit commit -m \"one\ntwo words\"\ncat <<E\nprose here\nE\n```\n```python\nimport os\n```";
    assert_eq!(
        Vec::from_iter(programs_in(page)),
        ["cat", "gh", "git", "jq", "rg", "terraform", "yq"]
    );
}
