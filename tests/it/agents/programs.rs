//! The vendors' own programs against a mock model service. The slow cases run only with `--ignored`.

use serde_json::{Value, json};

use super::{project, run, task};
use crate::backends::{Ability, sandbox_has};
use crate::mock_model::{self, KEY, script, shell_step};
use crate::server::Server;
use crate::support::{Project, has_tool};
use crate::trials::{Run, assert_contains, text};

const ALL: [&str; 7] = ["claude", "codex", "gemini", "opencode", "copilot", "qwen", "pi"];
const SPEAK_ACP: [&str; 4] = ["gemini", "opencode", "copilot", "qwen"];

#[derive(Clone, Copy)]
struct Program {
    name: &'static str,
    over_acp: bool,
}

impl Program {
    fn preset(name: &'static str) -> Self {
        Self { name, over_acp: false }
    }

    fn over_acp(name: &'static str) -> Self {
        Self { name, over_acp: true }
    }

    fn every() -> impl Iterator<Item = Self> {
        let only = std::env::var("TESTBAY_TEST_PROGRAM").ok();
        let all = ALL.map(Self::preset).into_iter().chain(SPEAK_ACP.map(Self::over_acp));
        all.filter(move |program| only.as_ref().is_none_or(|name| name == program.name))
    }

    /// A project in which this program is the agent `a`, with these further keys.
    fn project(self, task: &str, keys: &str) -> Option<Project> {
        let name = self.name;
        if !sandbox_has(Ability::NetworkAllowList)
            || !has_tool(name)
            || (name == "opencode" && !has_tool("rg"))
        {
            return None;
        }
        let mut manifest = task.to_owned();
        if self.over_acp {
            let arguments = match name {
                "opencode" => "'acp'",
                "gemini" => "'--acp', '--skip-trust'",
                "qwen" => "'--acp', '--yolo'",
                _ => "'--acp'",
            };
            manifest += &format!(
                "[[preset]]\nid = 'acp'\nextends = '{name}'\nacp = ['{name}', {arguments}]\n"
            );
        }
        let preset = if self.over_acp { "acp" } else { name };
        project(&format!(
            "{manifest}[[agent]]\nid = 'a'\npreset = '{preset}'\nmodel = 'mock-model'\nskills = ['tidy']\n{keys}"
        ))
    }

    #[track_caller]
    fn run(self, project: &Project, server: &Server, status: i32) -> Run {
        let (key, url) = match self.name {
            "claude" => ("CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_BASE_URL"),
            "gemini" => ("GOOGLE_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
            "copilot" => ("COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BASE_URL"),
            _ => ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
        };
        eprintln!("{}{}", self.name, if self.over_acp { " over ACP" } else { "" });
        run(project, "", &[(key, KEY), (url, &format!("http://127.0.0.1:{}", server.port))], status)
    }

    fn use_skill(self) -> Value {
        match self.name {
            "claude" => json!({ "tool": "Skill", "input": { "skill": "tidy" } }),
            "codex" => shell_step("codex", "cat .agents/skills/tidy/SKILL.md"),
            "gemini" => json!({ "tool": "activate_skill", "input": { "name": "tidy" } }),
            "opencode" => json!({ "tool": "skill", "input": { "name": "tidy" } }),
            "pi" => json!({ "tool": "read", "input": { "path": ".agents/skills/tidy/SKILL.md" } }),
            _ => json!({ "tool": "skill", "input": { "skill": "tidy" } }),
        }
    }

    fn uses_a_skill_and_has_a_second_turn(self, more_checks: &str) {
        let first = script(
            json!([self.use_skill(), shell_step(self.name, "touch made"), { "say": "first" }]),
        );
        let second = json!(script(json!([{ "say": "turns={prompts}" }])));
        let checks = "[[task.check]]\nskill = { name = 'tidy', used = true }\n\
                      [[task.check]]\ntool = { name = 'shell', input = 'touch made' }\n\
                      [[task.check]]\ncommand = 'test -e made'\n";
        let task =
            task(&first, &format!("follow_ups = [{second}]"), "turns=2") + checks + more_checks;
        let Some(project) = self.project(&task, "timeout = '3m'") else { return };
        let server = mock_model::start();

        let run = self.run(&project, &server, 0);

        let (result, journal) = (run.result("a"), run.read("a", "events.jsonl"));
        assert_eq!(
            [&result["status"], &result["changed_files"]],
            [&json!("passed"), &json!(1)],
            "{journal}"
        );
        assert!(!journal.contains("network_refused"), "telemetry or updates are on: {journal}");
        let requests = server.requests().join("\n");
        [KEY, "mock-model", "Be neat.", "The secret rule."]
            .iter()
            .for_each(|part| assert_contains(&requests, part));
        let used = |name: &str| {
            ["agent_run", "judge_run"]
                .iter()
                .filter_map(|run| result[run]["usage"][name].as_u64())
                .sum::<u64>()
        };
        let is_call = |request: &&String| mock_model::answer(request).1.contains("\"usage");
        let calls = server.requests().iter().filter(is_call).count() as u64;
        assert_eq!([used("input_tokens"), used("output_tokens")], [100 * calls, 10 * calls]);
    }

    /// The result when the service answers once, and then only with this error.
    #[track_caller]
    fn refused_after_answering(
        self,
        error: (u16, &'static str, &'static str),
        keys: &str,
        status: i32,
    ) -> Option<Value> {
        let prompt = script(json!([shell_step(self.name, "echo went-''well"), { "say": "Done." }]));
        let project = self.project(&task(&prompt, "", "Done."), keys)?;
        let has_answered = std::sync::atomic::AtomicBool::new(false);
        let server = Server::start(move |request| {
            let is_agents_turn = request.starts_with("POST") && request.contains("went-''well");
            if is_agents_turn && has_answered.swap(true, std::sync::atomic::Ordering::Relaxed) {
                return refusal(error);
            }
            mock_model::answer(request)
        });
        Some(self.run(&project, &server, status).result("a"))
    }

    fn has_its_key_refused(self) {
        let Some(project) = self.project(&task("Go.", "", "Done."), "timeout = '40s'") else {
            return;
        };
        let server = Server::start(|request| {
            if request.starts_with("POST") { refusal(BAD_KEY) } else { mock_model::answer(request) }
        });
        let result = self.run(&project, &server, 3).result("a");
        assert_eq!(result["error"]["cause"], "login", "{result}");
    }
}

const BAD_KEY: (u16, &str, &str) = (401, "authentication_error", "invalid API key");
const RATE_LIMIT: (u16, &str, &str) = (429, "rate_limit_error", "Rate limit exceeded.");
const TOO_LARGE: (u16, &str, &str) =
    (413, "request_too_large", "Request exceeds the maximum allowed number of bytes.");

fn refusal((status, kind, message): (u16, &str, &str)) -> (u16, String) {
    (
        status,
        json!({ "type": "error", "error": { "type": kind, "code": status, "message": message } })
            .to_string(),
    )
}

const JUDGED: &str = "[[task.check]]\njudge = ['It shows turns=2']\n";

#[test]
fn opencode() {
    Program::preset("opencode").uses_a_skill_and_has_a_second_turn("");
}

#[test]
fn copilot_cli() {
    Program::preset("copilot").uses_a_skill_and_has_a_second_turn("");
}

#[test]
fn qwen_code() {
    Program::preset("qwen").uses_a_skill_and_has_a_second_turn("");
}

#[test]
fn pi() {
    Program::preset("pi").uses_a_skill_and_has_a_second_turn(JUDGED);
    Program::preset("pi").has_its_key_refused();
}

#[test]
fn gemini_cli_over_acp() {
    Program::over_acp("gemini").uses_a_skill_and_has_a_second_turn("");
}

#[test]
fn claude_code_says_that_it_ran_out_of_turns_and_when_its_quota_resets() {
    let claude = Program::preset("claude");
    let endless = task(&script(json!([shell_step("claude", "true")])), "", "Done.");
    let Some(project) = claude.project(&endless, "args = ['--max-turns=1']") else { return };

    assert_contains(
        claude.run(&project, &mock_model::start(), 0).reason("a"),
        "the agent ran out of turns",
    );

    let headers = "anthropic-ratelimit-unified-status: rejected\r\nanthropic-ratelimit-unified-reset: 4102444800\r\n\
                   anthropic-ratelimit-unified-representative-claim: five_hour\r\n";
    let run =
        claude.run(&project, &Server::with_headers(headers.to_owned(), |_| refusal(RATE_LIMIT)), 3);
    assert_eq!([&run.0["stopped"], &run.0["quota_resets_at"]], ["quota", "2100-01-01T00:00:00Z"]);
}

#[test]
fn codex_finds_its_helper_through_a_link_and_is_an_error_without_it() {
    if !sandbox_has(Ability::NetworkAllowList) || !has_tool("codex") {
        return;
    }
    let manifest = task("Go.", "", "Done.") + "[[agent]]\nid = 'a'\npreset = 'codex'";
    let Some(project) = project(&manifest) else { return };
    // The layout of its standalone installer, made from the npm package's programs.
    let links = project.sh(
        r#"mkdir -p ../apps/codex/1.0/bin ../links; ln -s 1.0 ../apps/codex/current
        for file in $(find "$(dirname "$(realpath "$(command -v codex)")")/../.." -path '*/vendor/*/bin/codex*'); do
          ln "$file" ../apps/codex/1.0/bin 2>/dev/null || cp "$file" ../apps/codex/1.0/bin
        done
        ln -s ../apps/codex/current/bin/codex ../links/codex; realpath ../links"#,
    );
    let server = mock_model::start();
    let (path, url) =
        (format!("{}:/usr/bin:/bin", links.trim()), format!("http://127.0.0.1:{}", server.port));
    let variables = [("PATH", &*path), ("OPENAI_API_KEY", KEY), ("OPENAI_BASE_URL", &url)];

    assert_eq!(run(&project, "", &variables, 0).verdicts(), ["a passed"]);

    project.sh("rm ../apps/codex/1.0/bin/codex-code-mode-host");
    assert_eq!(run(&project, "", &variables, 3).result("a")["error"]["cause"], "agent_start");
}

#[test]
#[ignore = "slow"]
fn every_program_works_as_agent_and_as_judge() {
    Program::every().for_each(|program| program.uses_a_skill_and_has_a_second_turn(JUDGED));
}

#[test]
#[ignore = "slow"]
fn every_program_reports_a_refused_key() {
    Program::every().for_each(Program::has_its_key_refused);
}

#[test]
#[ignore = "slow"]
fn a_rate_limit_that_outlasts_the_time_limit_is_an_error_for_every_program() {
    for program in Program::every() {
        let Some(result) = program.refused_after_answering(RATE_LIMIT, "timeout = '25s'", 3) else {
            continue;
        };
        assert_eq!(result["agent_run"]["tool_calls"], 1, "{result}");
        assert_eq!(result["error"]["cause"], "rate_limit", "{result}");
        eprintln!("  {}", result["error"]);
    }
}

#[test]
#[ignore = "slow"]
fn too_large_a_request_is_graded_for_every_program() {
    for program in Program::every() {
        let Some(result) = program.refused_after_answering(TOO_LARGE, "timeout = '60s'", 0) else {
            continue;
        };
        // Some programs shorten the conversation and go on.
        if result["status"] != "passed" {
            assert_contains(text(&result["reason"]), "too large");
        }
    }
}

#[test]
#[ignore = "slow"]
fn bedrock_and_vertex_get_their_own_credentials() {
    let bearer = ("AWS_BEARER_TOKEN_BEDROCK", KEY);
    let key_file = ("GOOGLE_APPLICATION_CREDENTIALS", "key.json");
    let signing = [("AWS_ACCESS_KEY_ID", KEY), ("AWS_SECRET_ACCESS_KEY", "mock-secret")];
    for (name, provider, url_variable, variables) in [
        ("claude", "amazon-bedrock", "ANTHROPIC_BEDROCK_BASE_URL", &[bearer][..]),
        ("claude", "amazon-bedrock", "ANTHROPIC_BEDROCK_BASE_URL", &signing),
        (
            "claude",
            "google-vertex",
            "ANTHROPIC_VERTEX_BASE_URL",
            // It takes a key file's token only from Google's own service, so this is its mode for a gateway.
            &[("CLAUDE_CODE_SKIP_VERTEX_AUTH", "1"), ("ANTHROPIC_VERTEX_PROJECT_ID", KEY)],
        ),
        ("codex", "amazon-bedrock", "AWS_ENDPOINT_URL_BEDROCK_MANTLE", &[bearer]),
        ("gemini", "google-vertex", "GOOGLE_VERTEX_BASE_URL", &[("GOOGLE_API_KEY", KEY)]),
        (
            "gemini",
            "google-vertex",
            "GOOGLE_VERTEX_BASE_URL",
            &[key_file, ("GOOGLE_CLOUD_PROJECT", "p"), ("GOOGLE_CLOUD_LOCATION", "global")],
        ),
    ] {
        let server = Server::start(|request| match request.split(' ').nth(1) {
            Some("/subject") => (200, "subject".to_owned()),
            Some("/token") => (200, json!({ "access_token": KEY, "expires_in": 3600 }).to_string()),
            // Bedrock's stream is binary. Without it, Claude Code asks for the whole reply.
            Some(path) if path.ends_with("-with-response-stream") => (404, "{}".to_owned()),
            _ => mock_model::answer(request),
        });
        let address = format!("127.0.0.1:{}", server.port);
        let keys = format!("provider = '{provider}'\nnetwork = ['{address}']\ntimeout = '1m'");
        let Some(project) = Program::preset(name).project(&task("Go.", "", "Done."), &keys) else {
            continue;
        };
        let credentials = json!({
            "type": "external_account",
            "audience": "mock",
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": format!("http://{address}/token"),
            "credential_source": { "url": format!("http://{address}/subject") },
        });
        project.write("key.json", credentials.to_string());
        eprintln!("{name} {provider} {}", variables[0].0);

        let run = run(
            &project,
            "",
            &[variables, &[(url_variable, &format!("http://{address}"))]].concat(),
            0,
        );

        assert_eq!(run.verdicts(), ["a passed"]);
        assert!(
            server
                .requests()
                .iter()
                .any(|request| request.contains("Go.") && request.contains(KEY))
        );
    }
}

#[test]
fn doctor_starts_each_installed_agent_and_says_why_one_cannot() {
    if !sandbox_has(Ability::NetworkAllowList) || !has_tool("curl") {
        return;
    }
    let project = Project::empty();
    super::install(&project, "claude", r#"curl -d '{}' "$ANTHROPIC_BASE_URL/v1/messages""#);
    let path = super::install(&project, "codex", "echo 'no preferences' >&2; exit 1");
    let path = format!("{}:/usr/bin:/bin", path.split(':').next().unwrap());

    let report = project.command("doctor --format json").env("PATH", path).output().unwrap().stdout;

    let starts = &serde_json::from_slice::<Value>(&report).unwrap()["starts"];
    assert_eq!(starts[0]["ok"], true, "{starts}");
    assert_contains(text(&starts[1]["problem"]), "no preferences");
}
