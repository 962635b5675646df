//! The vendors' agents, inside an image that has neither them nor Node.js.

use serde_json::json;

use super::layout::{with_base, write_layout};
use crate::mock_model::{self, script, shell_step};
use crate::support::has_tool;
use crate::trials::*;

fn works_in_an_image(preset: &str) {
    let keys =
        format!("[[agent]]\nid = 'a'\npreset = '{preset}'\nmodel = 'mock-model'\ntimeout = '2m'");
    let Some(project) = with_base(&(task_with("image = 'oci:image'") + &keys))
        .filter(|_| has_tool(preset) && has_tool("bash"))
    else {
        return;
    };
    project.sh(r#"mkdir -p ../shell/usr/bin; cd ../shell; cp "$(command -v bash)" usr/bin; cp -L --parents $(ldd usr/bin/bash | grep -o '/[^ ]*') .; tar -cf ../shell.tar ."#);
    write_layout(&project, "image", &["base", "shell"], json!({}));
    let work = "test -e /usr/bin/perl || command -v node || echo 42 > answer";
    project.write("prompt.md", script(json!([shell_step(preset, work), { "say": "Done." }])));
    let model = mock_model::start();

    let output = mock_model::connect(&mut project.command("run --unlocked --format json"), &model)
        .output()
        .unwrap();

    let run = Run(serde_json::from_slice(&output.stdout).unwrap());
    assert_eq!(run.verdicts(), ["a passed"], "{}", run.result("a"));
}

#[test]
fn claude_code() {
    works_in_an_image("claude");
}

#[test]
fn codex() {
    works_in_an_image("codex");
}

#[test]
fn gemini_cli() {
    works_in_an_image("gemini");
}
