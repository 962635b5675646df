//! Harbor's tasks, as Harbor would run them.

use serde_json::json;

use super::engines::{run_with_engine, with_engine};
use crate::support::Project;
use crate::trials::*;

#[test]
fn a_task_is_graded_on_its_image_with_all_that_the_solution_did() {
    let verifier = "#!/bin/sh -e\necho '{\"reward\": false}' > /logs/verifier/reward.json
        cat /etc/outside /logs/artifacts/a /logs/agent/b built; wget -qO- http://127.0.0.1/built
        echo '{\"reward\": true}' > /logs/verifier/reward.json";
    let files = [
        ("set/a/task.toml", "[environment]\nmemory_mb = 8192"),
        ("set/a/instruction.md", "<!-- a CANARY string -->\n# canary GUID 1\n\n# Serve\n"),
        (
            "set/a/environment/Dockerfile",
            "FROM localhost/base AS first\nWORKDIR /srv\nRUN echo 1 > built\nFROM first\n",
        ),
        ("set/a/tests/test.sh", verifier),
        (
            "set/a/solution/solve.sh",
            "#!/bin/sh\ntouch /etc/outside /logs/artifacts/a /logs/agent/b; httpd -p 80",
        ),
    ];
    let Some(project) = with_engine("", &files) else { return };
    project.run("import harbor set --into out").success();

    let run = run_with_engine(&project, "--manifest out");

    assert_eq!(run.verdicts(), ["oracle passed", "nop failed"], "{}", run.0);
    assert_eq!(run.read("nop", "prompt.md"), "# Serve\n");
    assert_eq!(project.json("show a --manifest out", 0)["needs"], json!([]));
    assert_contains(project.read("out/testbay.toml"), "memory = \"8192 MiB\"");
}

#[test]
fn a_bad_task_is_left_out_with_a_warning() {
    let project = Project::empty();
    for (name, settings, dockerfile) in [
        ("good", "[environment]\ndocker_image = 'debian:12'", None),
        ("colon", "", Some("FROM a\nCOPY . /app")),
        ("copies-nothing", "", Some("FROM a\nCOPY gone /app")),
        ("not-toml", "[", None),
        ("odd-image", "[environment]\ndocker_image = '--help'", None),
        ("other/good", "", None),
    ] {
        for (file, content) in [
            ("task.toml", settings),
            ("instruction.md", "Go"),
            ("tests/test.sh", "python -m pip -q install pytest"),
            ("environment/data", ""),
        ] {
            project.write(&format!("set/{name}/{file}"), content);
        }
        dockerfile
            .inspect(|text| project.write(&format!("set/{name}/environment/Dockerfile"), text));
    }
    project.write("set/colon/environment/a:b", "");

    let imported = project.json("import harbor set --into out", 0);

    assert_eq!(
        (&imported["tasks"], project.list("out/tasks")),
        (&json!(["good"]), vec!["good".to_owned()])
    );
    ["a:b", "gone", "not-toml", "odd-image", "two tasks"]
        .iter()
        .for_each(|cause| assert_contains(imported["warnings"].to_string(), cause));
    assert_eq!(project.json("show good --manifest out", 0)["files"], json!(["data"]));
    assert_contains(project.read("out/testbay.toml"), "network = \"all\"");
}
