//! Which service a preset is sent to, and with what.

use predicates::str::contains;

use super::{attempt, install, project, run, task};
use crate::backends::{Ability, sandbox_has};
use crate::trials::assert_contains;

const PRINT_SETTINGS: &str = r#"env; echo "$@"; cat "$GOOGLE_APPLICATION_CREDENTIALS" ~/.gemini/settings.json 2>/dev/null; true"#;
const CLOUD: [(&str, &str); 3] = [
    ("AWS_ACCESS_KEY_ID", "account-id"),
    ("AWS_SECRET_ACCESS_KEY", "account-secret"),
    ("AWS_REGION", "eu-west-1"),
];

#[test]
fn a_preset_gets_the_credentials_and_the_host_of_one_service() {
    if !sandbox_has(Ability::NetworkAllowList) {
        return;
    }
    type Row<'a> = (&'a str, &'a str, &'a [(&'a str, &'a str)], &'a str, &'a [&'a str], &'a str);
    // The preset, its keys, the caller's variables, its host, what it gets, and what it must not get.
    let rows: [Row<'_>; 9] = [
        (
            "claude",
            "",
            &[("CLAUDE_CODE_OAUTH_TOKEN", "token")],
            "api.anthropic.com",
            &["[redacted CLAUDE_CODE_OAUTH_TOKEN]"],
            "AWS_SECRET",
        ),
        (
            "claude",
            "",
            &[("CLAUDE_CODE_USE_BEDROCK", "1"), ("ANTHROPIC_API_KEY", "other")],
            "bedrock-runtime.eu-west-1.amazonaws.com",
            &[
                "[redacted AWS_SECRET_ACCESS_KEY]",
                "AWS_REGION=eu-west-1",
                "CLAUDE_CODE_USE_BEDROCK=true",
            ],
            "ANTHROPIC_API_KEY",
        ),
        (
            "claude",
            "provider = 'google-vertex'\nvariables = { CLOUD_ML_REGION = 'europe-west4' }",
            &[("GOOGLE_APPLICATION_CREDENTIALS", "key.json")],
            "europe-west4-aiplatform.googleapis.com",
            &[r#"{"private_key": "[redacted GOOGLE_APPLICATION_CREDENTIALS]"}"#],
            "AWS_SECRET",
        ),
        (
            "codex",
            "",
            &[("AWS_BEARER_TOKEN_BEDROCK", "token")],
            "bedrock-mantle.eu-west-1.api.aws",
            &[r#"model_provider="amazon-bedrock""#],
            "AWS_SECRET",
        ),
        (
            "gemini",
            "",
            &[("GOOGLE_GENAI_USE_VERTEXAI", "true"), ("GOOGLE_API_KEY", "token")],
            "aiplatform.googleapis.com",
            &["vertex-ai"],
            "GEMINI_API_KEY",
        ),
        (
            "copilot",
            "",
            &[("COPILOT_GITHUB_TOKEN", "token"), ("GITHUB_TOKEN", "other")],
            "*.githubcopilot.com",
            &["[redacted COPILOT_GITHUB_TOKEN]"],
            "other",
        ),
        (
            "qwen",
            "model = 'm'",
            &[("OPENAI_API_KEY", "token")],
            "api.openai.com",
            &["OPENAI_BASE_URL=https://api.openai.com/v1"],
            "dashscope",
        ),
        (
            "pi",
            "model = 'openrouter/a/b'",
            &[("OPENROUTER_API_KEY", "token"), ("ANTHROPIC_API_KEY", "other")],
            "openrouter.ai",
            &["--model openrouter/a/b"],
            "ANTHROPIC_API_KEY",
        ),
        (
            "opencode",
            "model = 'amazon-bedrock/m'",
            &[],
            "bedrock-runtime.eu-west-1.amazonaws.com",
            &["[redacted AWS_ACCESS_KEY_ID]"],
            "account-",
        ),
    ];
    for (preset, keys, variables, host, wanted, unwanted) in rows {
        let manifest =
            format!("{}[[agent]]\nid = 'a'\npreset = '{preset}'\n{keys}\n", task("Go.", "", "x"));
        let Some(project) = project(&manifest) else { return };
        let project = project.file("key.json", r#"{"private_key": "PEM-text"}"#);
        install(&project, "rg", "");
        let path = install(&project, preset, PRINT_SETTINGS);
        let variables = [variables, &CLOUD, &[("PATH", &path)]].concat();

        let printed = run(&project, "", &variables, 0).stdout("a");
        wanted.iter().for_each(|part| assert_contains(&printed, part));
        assert!(!printed.contains(unwanted), "{preset} got {unwanted}: {printed}");

        project.write("testbay.toml", manifest + "network = ['pypi.org']");
        attempt(&project, "", &variables).code(2).stderr(contains(format!("leaves out {host},")));
    }
}

#[test]
fn what_a_preset_lacks_is_said_before_the_run() {
    for (keys, variables, expected) in [
        ("preset = 'pi'", &[][..], "ANTHROPIC_OAUTH_TOKEN or OPENAI_API_KEY"),
        ("preset = 'pi'\nmodel = 'groq/m'", &[], "`groq`, is not one of anthropic, "),
        ("preset = 'pi'\nprovider = 'antropic'", &[], "`anthropic`"),
        (
            "preset = 'pi'\nprovider = 'google-vertex'",
            &[("GOOGLE_APPLICATION_CREDENTIALS", "none.json")],
            "none.json",
        ),
        ("preset = 'pi'", &[("OPENAI_BASE_URL", "localhost")], "OPENAI_BASE_URL is not a URL"),
        ("preset = 'qwen'", &[("OPENAI_API_KEY", "token")], "pass --model"),
    ] {
        let Some(project) =
            project(&format!("{}[[agent]]\nid = 'a'\n{keys}", task("Go.", "", "x")))
        else {
            return;
        };
        install(&project, "qwen", "");
        let path = install(&project, "pi", "");
        attempt(&project, "--best-effort", &[variables, &[("PATH", &path)]].concat())
            .code(2)
            .stderr(contains(expected));
    }
}

#[test]
fn extra_network_keeps_the_models_host_and_an_agent_with_its_own_settings_is_only_warned() {
    if !sandbox_has(Ability::NetworkAllowList) || !crate::support::has_tool("curl") {
        return;
    }
    let [model, other] = ["model", "other"]
        .map(|name| crate::server::Server::start(move |_| (200, format!("reached-{name} "))));
    let agent = task("Go.", "", "x") + "[[agent]]\nid = 'a'\npreset = 'claude'\n";
    let Some(project) = project(&format!("{agent}extra_network = ['127.0.0.1:{}']", other.port))
    else {
        return;
    };
    let path = install(
        &project,
        "claude",
        &format!("curl -s $ANTHROPIC_BASE_URL http://127.0.0.1:{}; true", other.port),
    );
    let url = format!("http://127.0.0.1:{}", model.port);
    let variables = [("PATH", &*path), ("ANTHROPIC_BASE_URL", &url)];

    assert_contains(run(&project, "", &variables, 0).stdout("a"), "reached-model reached-other");

    project.write(
        "testbay.toml",
        format!("{agent}network = ['127.0.0.1:{}']\nargs = ['--settings=mine']", other.port),
    );
    attempt(&project, "", &variables)
        .success()
        .stderr(contains("unless its own settings name another service"));
}
