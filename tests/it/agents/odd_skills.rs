//! Which odd skills the vendors' own programs refuse. The lint has an error for exactly those.

use serde_json::json;

use super::{run, task};
use crate::backends::{Ability, sandbox_has};
use crate::mock_model::{self, KEY, script};
use crate::support::{Project, has_tool, stdout};

/// Each program, its folder of skills, and its variables.
const PROGRAMS: [(&str, &str, [&str; 2]); 4] = [
    ("claude", ".claude", ["ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"]),
    ("codex", ".agents", ["OPENAI_API_KEY", "OPENAI_BASE_URL"]),
    ("gemini", ".agents", ["GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"]),
    ("opencode", ".agents", ["OPENAI_API_KEY", "OPENAI_BASE_URL"]),
];
const PAGE: &str = "---\nname: NAME\ndescription: ABOUT\n---\nThe sum is $1 in all.\n";

/// A skill's folder, a replacement in [`PAGE`], and the programs that then offer no such description.
const SKILLS: [(&str, &str, &str, &str); 18] = [
    ("plain", "", "", ""),
    ("crlf", "\n", "\r\n", ""),
    ("colon", "ABOUT", "ABOUT When: now.", ""),
    ("other", "NAME", "another", ""),
    ("capitals", "NAME", "In Capitals", ""),
    ("compatible", "ABOUT", "ABOUT\ncompatibility: [a]", ""),
    ("lower", "", "", "claude codex gemini opencode"),
    ("marked", "", "", "codex"),
    ("wide", "", "", "claude codex opencode"),
    ("latin", "", "", "codex"),
    ("late", "---\nname", "\n---\nname", "claude codex gemini opencode"),
    ("nameless", "name: NAME\n", "", "gemini opencode"),
    ("silent", "description: ABOUT\n", "", "claude codex gemini opencode"),
    ("invalid", "ABOUT", "ABOUT\nargument-hint: [a] [b]", "opencode"),
    ("twice", "ABOUT", "ABOUT\ndescription: ABOUT", "codex opencode"),
    ("list", "ABOUT", "[ABOUT]", "claude codex opencode"),
    ("metadata", "ABOUT", "ABOUT\nmetadata: text", "codex"),
    (
        "long",
        "NAME",
        "a-name-that-goes-on-and-on-until-it-has-more-than-sixty-four-letters",
        "codex",
    ),
];

fn with_skills(project: Project, folder: &str) -> Project {
    for (name, old, new, _) in SKILLS {
        let page =
            PAGE.replace(old, new).replace("NAME", name).replace("ABOUT", &format!("Is {name}!"));
        let bytes = match name {
            "marked" => format!("\u{feff}{page}").into_bytes(),
            "wide" => format!("\u{feff}{page}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            "latin" => [page.as_bytes(), b"caf\xe9"].concat(),
            _ => page.into_bytes(),
        };
        project.write(
            &format!("{folder}/{name}/{}", if name == "lower" { "skill.md" } else { "SKILL.md" }),
            bytes,
        );
    }
    project
}

#[test]
fn the_lint_has_an_error_for_each_skill_that_an_agent_refuses() {
    let findings = stdout(&with_skills(Project::empty(), "skills").run("lint --format concise"));
    for (name, _, _, refusing) in SKILLS {
        let has_error = findings
            .lines()
            .any(|line| line.starts_with(&format!("skills/{name}/")) && line.contains(" error["));
        assert_eq!(has_error, !refusing.is_empty(), "{name}: {findings}");
    }
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "a name's case makes no difference there")]
fn each_agent_refuses_what_the_manual_says() {
    for (program, folder, [key, url]) in PROGRAMS {
        if !sandbox_has(Ability::NetworkAllowList) || !has_tool(program) || !has_tool("rg") {
            continue;
        }
        let call =
            json!({ "tool": "Skill", "input": { "skill": "plain", "args": "first second" } });
        let prompt = if program == "claude" {
            script(json!([call, { "say": "Done." }]))
        } else {
            "Go.".to_owned()
        };
        let assets =
            format!("assets = [{{ source = 'skills', workspace_path = '{folder}/skills' }}]");
        let manifest = task(&prompt, &assets, "Done.")
            + &format!("[[agent]]\nid = 'a'\npreset = '{program}'\nmodel = 'mock-model'");
        let (project, server) =
            (with_skills(Project::new(&manifest), "skills"), mock_model::start());

        run(&project, "", &[(key, KEY), (url, &format!("http://127.0.0.1:{}", server.port))], 0);

        let requests = server.requests().join("\n");
        for (name, _, _, refusing) in SKILLS {
            // For a model that it does not know, Codex has room only for the skills' paths.
            let shown = if program == "codex" {
                format!("/{name}/SKILL.md")
            } else {
                format!("Is {name}!")
            };
            assert_eq!(!requests.contains(&shown), refusing.contains(program), "{program}, {name}");
        }
        assert_eq!(requests.contains("The sum is second in all."), program == "claude");
    }
}
