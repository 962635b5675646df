//! Projects in which the commands fill their optional fields and arrays. Each gives `None` if it skips.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use super::Outputs;
use crate::backends::{Ability, sandbox_has};
use crate::evals::{SKILL, streaming_agent};
use crate::packs::HEADER;
use crate::support::{Project, RUN, has_tool, wait_until};
use crate::trials::{SOLVE, TASK, agent, project, task_with};

const LABELS: &str = "title = 'A task'\ntype = 'bugfix'\ndifficulty = 'easy'\nlanguages = ['sh']\ntags = ['sample']\n";
const COMMIT: &str = "git init -q; git add -A; git commit -qm change";

/// The files of [`TASK`] and a skill, in a folder of the project.
fn with_task_files(project: Project, folder: &str) -> Project {
    project
        .file(&format!("{folder}prompt.md"), "Write the answer.")
        .file(&format!("{folder}start/answer"), "0\n")
        .file(&format!("{folder}solution/answer"), "42\n")
        .file(&format!("{folder}hidden/run.sh"), "grep 42 answer\n")
        .file(&format!("{folder}tidy/SKILL.md"), "---\nname: tidy\n---\n")
}

pub fn workspaces() -> Option<Outputs> {
    let manifest = task_with(LABELS) + &agent("a", SOLVE) + "skills = ['tidy']";
    let mut outputs = Outputs::new(with_task_files(Project::new(&manifest), ""));
    outputs.run("prepare # not pinned", 1);
    outputs.run("pin", 0);
    outputs.run("verify", 0);
    outputs.run(&format!("prepare --run-id {RUN}"), 0);
    outputs.run("verify .testbay/run-*/cells/*/*/*", 0);
    outputs.run("show t", 0);
    outputs.run("list --tag sample", 0);

    outputs.project.sh("echo 1 > start/answer; rm start/a.txt; touch start/new tidy/new");
    outputs.run("verify # changed", 1);
    outputs.run("pin # changed", 0);

    outputs.project.sh("$TESTBAY prepare; $TESTBAY prepare; mkdir .testbay/.stage-0123456789ab");
    let in_use = std::fs::File::open(outputs.project.path(&format!(".testbay/{RUN}"))).unwrap();
    in_use.lock().unwrap();
    outputs.run("clean --keep 1", 0);
    outputs.run("prepare --no-such-flag", 2);

    outputs.project.write("testbay.toml", format!("testbed = '.'\n{manifest}"));
    outputs.project.sh(COMMIT);
    outputs.run("prepare # with a testbed", 0);
    Some(outputs)
}

pub fn packs() -> Option<Outputs> {
    let keys = "setup = { command = 'true', network = ['example.com'], env = ['TOKEN'] }\n\
        variables = { MODE = 'sample' }\nneeds = ['a database']\nrecipes = ['Dockerfile']";
    let tasks = |ids: [&str; 2]| {
        let task = |id| task_with(&format!("{LABELS}{keys}")).replace("\"t\"", &format!("'{id}'"));
        HEADER.to_owned() + &ids.map(task).concat()
    };
    let project = with_task_files(Project::empty(), "../demo/")
        .file("../demo/testbay.toml", tasks(["t", "old"]) + &agent("unused", SOLVE))
        .file("../demo/Dockerfile", "FROM scratch\n")
        .file("testbay.toml", "tasks = ['demo:t']");
    project.sh(&format!("cd ../demo; {COMMIT}; git branch -M main"));
    let mut outputs = Outputs::new(project);
    outputs.run("pack add ../demo --ref main", 0);
    outputs.run("pin", 0);
    outputs.run("verify", 0);
    outputs.run("prepare --yes", 0);
    outputs.run("show demo:t", 0);

    outputs.project.write("../demo/testbay.toml", tasks(["t", "new"]) + &agent("unused", SOLVE));
    outputs.project.sh(&format!("cd ../demo; echo more >> prompt.md; {COMMIT}"));
    outputs.run("pack update demo", 0);
    outputs.project.sh("$TESTBAY pin");
    outputs.run("prepare # without consent", 4);
    outputs.run("pack list", 0);
    outputs.run("list --tag sample", 0);

    outputs.project.sh(
        "for file in ~/.local/share/testbay/packs/demo@*/prompt.md; do chmod u+w $file; echo > $file; done",
    );
    outputs.run("pack list # damaged", 0);
    outputs.run("list # damaged", 0);
    outputs.run("pack remove demo", 0);
    Some(outputs)
}

pub fn imports() -> Option<Outputs> {
    let config = r#"{"files": {"solution": ["one.py"], "test": ["one_test.py"], "example": [".meta/example.py"]}}"#;
    let challenge = "spec_version: '0.1'\nid: fix\ntitle: Fix\ntype: debug\nlanguages: [sh]\n\
        environment: {dockerfile: Dockerfile, test_command: 'true'}\nchecks: {hidden: hidden}\n";
    let exercise = |name: &str| format!("track/python/exercises/practice/one/{name}");
    let project = Project::empty()
        .file(&exercise(".meta/config.json"), config)
        .file(&exercise(".meta/example.py"), "one = 1")
        .file(&exercise(".docs/instructions.md"), "Return one.")
        .file(&exercise("one.py"), "")
        .file(&exercise("one_test.py"), "import one")
        .file("track/other/exercises/practice/two/.meta/config.json", config.replace(".py", ".xyz"))
        .file("harbor/incomplete/task.toml", "")
        .file("harbor/one/task.toml", "")
        .file("harbor/one/instruction.md", "Shout.")
        .file("harbor/one/environment/Dockerfile", "FROM ubuntu:24.04\nRUN install-a-tool\n")
        .file("harbor/one/tests/test.sh", "true")
        .file(
            "pg/pack.yaml",
            "spec_version: '0.1'\nname: pg\nversion: 0.1.0\ndescription: Demo\nchallenges: [fix]\n",
        )
        .file("pg/fix/challenge.yaml", challenge)
        .file("pg/fix/TICKET.md", "Fix it.")
        .file("pg/fix/Dockerfile", "FROM scratch\n")
        .file("pg/fix/workspace/answer", "0\n")
        .file("pg/fix/hidden/run.sh", "true")
        .file("branches/lib.py", "x = 0\n");
    project.sh(&format!(
        "cd branches; {COMMIT}; git branch fix_baseline; git branch lone_baseline
        git checkout -qb fix_test; echo 'import lib' > test_lib.py; {COMMIT}
        git checkout -qb fix_golden fix_baseline; echo 'x = 1' > lib.py; {COMMIT}"
    ));
    let mut outputs = Outputs::new(project);
    outputs.run("import exercism track --into one", 0);
    outputs.run("import harbor harbor --into two", 0);
    outputs.run("import patchground pg --into three", 0);
    outputs.run("import three-branch branches --into four", 0);
    Some(outputs)
}

fn too_deep_to_lint() -> String {
    format!("{}mktemp{}\n", "echo $(".repeat(1000), ")".repeat(1000))
}

pub fn lint() -> Option<Outputs> {
    let project = Project::empty()
        .file("a.sh", "file=$(mktemp -u)\nfolder=$(mktemp -d)\n")
        .file("deep.sh", too_deep_to_lint());
    let mut outputs = Outputs::new(project);
    outputs.run("lint-scratch a.sh deep.sh", 3);
    outputs.run("lint-scratch a.sh --diff", 1);
    outputs.run("lint-scratch --explain shared-root", 0);
    outputs.run("lint a.sh deep.sh", 3);
    Some(outputs)
}

pub fn tools() -> Option<Outputs> {
    let mut outputs = Outputs::new(Project::empty());
    outputs.run("init", 0);
    outputs.run("completions bash", 0);
    // What is below its top level describes the manifest, whose keys are in `tests/surface.txt`.
    for value in outputs.run("schema", 0).as_object_mut().unwrap().values_mut() {
        if let Some(table) = value.as_object_mut() {
            table.clear();
        }
    }
    outputs.run("scratch root demo", 0);
    outputs.run("scratch dir demo a/b", 0);
    outputs.run("scratch find demo a/b", 0);
    outputs.run("scratch snippet demo", 0);
    outputs.run("sandbox allow fixtures", 0);
    outputs.run("sandbox check write .git/config", 1);
    outputs.run("sandbox explain --backend landlock --network none", 0);
    Some(outputs)
}

pub fn guards() -> Option<Outputs> {
    if !sandbox_has(Ability::Namespaces) || !has_tool("bash") {
        return None;
    }
    let guard = "```bash\nroot=/tmp/demo-$(id -u)\nmkdir -p \"$root\"\n[ -O \"$root\" ] || exit 1\necho \"$root\"\n```\n";
    let project = Project::empty()
        .file("SKILL.md", guard)
        .file("deep.sh", too_deep_to_lint())
        .file("testbay.toml", "[[guard.probe]]\ncommand = 'echo refused >&2; false'");
    let mut outputs = Outputs::new(project);
    outputs.run("check-guard SKILL.md deep.sh", 1);
    Some(outputs)
}

pub fn trials() -> Option<Outputs> {
    let check = r#"grep -q 42 answer || failure='<failure message="not 42"/>'; echo checked
        echo "<s><testcase name='new'>$failure</testcase><testcase name='old'/></s>" > $TESTBAY_RESULTS/r.xml"#;
    let events = r#"echo '{"type":"tool_started","id":"1","name":"Skill","input":{"skill":"tidy"}}'
        echo '{"type":"usage","input_tokens":7,"cached_tokens":1,"output_tokens":2,"cost_usd":0.5,"turns":1}'"#;
    let loads = r#"echo '{"type":"system","subtype":"init","skills":["tidy"]}'"#;
    let manifest = [
        format!("repetitions = 2\n{TASK}junit = 'r.xml'"),
        agent("idle", &format!("{loads}; touch pytest.ini; exit 1")),
        "stream = 'claude'\nskills = ['tidy']".to_owned(),
        agent("able", &format!("{events}; {SOLVE}")),
        "stream = 'testbay'\nskills = ['tidy']".to_owned(),
        agent("broken", "no-such-agent"),
    ];
    let project = with_task_files(project(&manifest.concat())?, "").file("hidden/run.sh", check);
    let mut outputs = Outputs::new(project.pinned());
    outputs.run("validate", 0);
    outputs.run("run --baseline idle --min-pass-rate 1", 3);
    outputs.run("report --baseline idle --min-pass-rate 1", 1);
    outputs.run("grade .testbay/run-*/cells/t--able/*1/*1", 0);
    outputs.run("grade .testbay/run-*/cells/t--idle/*1/*1", 1);
    outputs.run("run --agent able --against latest", 0);
    outputs.run("report --against $(ls -d .testbay/run-*/cells/t--idle)/../..", 0);

    outputs.project.write("testbay.toml", manifest.concat().replace("prompt =", "# prompt ="));
    outputs.project.sh("$TESTBAY pin");
    outputs.run("validate # without a prompt", 0);

    outputs.project.sh("echo no-such-runner > hidden/run.sh; $TESTBAY pin");
    outputs.run("validate # broken", 1);
    outputs.run("grade $($TESTBAY prepare --agent able --repetition 1)", 3);
    outputs.project.write("../home/.config/testbay/sandbox.json", "{");
    outputs.run("doctor", 3);
    Some(outputs)
}

pub fn suites() -> Option<Outputs> {
    let cases = r#"[{"prompt": "See tidy/other.md and ~/notes.md", "assertions": ["a b"], "should_trigger": true, "files": ["notes.md"]},
        {"prompt": "p", "should_trigger": false}, {"assertions": ["a b"]}]"#;
    let verdict = r#"{"better": "a", "results": [{"passed": true, "evidence": "e"}], "usage": {"input_tokens": 7, "output_tokens": 2, "cost_usd": 0.5}}"#;
    let manifest = streaming_agent(
        r#"echo '{"type":"hidden_calls"}'; call Skill '{"skill":"tidy"}'; say done"#,
    ) + &format!("[judge]\ncommand = \"\"\"echo '{verdict}'\"\"\"");
    let project = project(&manifest)?
        .file("tidy/SKILL.md", SKILL)
        .file("tidy/notes.md", "")
        .file("tidy/other.md", "")
        .file("tidy/evals/evals.json", cases)
        .file("new/SKILL.md", SKILL);
    let mut outputs = Outputs::new(project);
    outputs.run("init --skill new", 0);
    outputs.run("run tidy --dry-run", 1);
    outputs.run("list tidy", 0);
    outputs.run("show tidy", 0);
    outputs.run("validate tidy", 1);
    outputs.run("run tidy --repetitions 1", 1);
    outputs.run("show .testbay/run-*/cells/*1*--a/*1/*1", 0);
    outputs.run("compare", 0);
    outputs.run("runs", 0);
    let served = crate::evals::view::Served::start(&outputs.project);
    outputs.add("view", serde_json::json!({ "url": served.url }).to_string().as_bytes());
    outputs.run("report --notes", 0);
    outputs.run("grade latest --write-labels labels.csv", 0);
    outputs.project.write("labels.csv", outputs.project.read("labels.csv").replace(",,", ",no,"));
    outputs.run("grade latest --labels labels.csv", 0);
    outputs.project.sh("echo other | tee .testbay/run-*/cells/*no-skills/*1/*1/prompt.md");
    outputs.run("grade latest", 3);
    Some(outputs)
}

pub fn editing() -> Option<Outputs> {
    let cases: Vec<_> = (0..6)
        .map(|id| serde_json::json!({ "prompt": format!("p{id}"), "must_contain": "sorted" }))
        .collect();
    let editor = r#"echo sorted >> SKILL.md; mkdir -p evals; echo '[{"prompt": "p0", "git": true}, {"prompt": "q", "must_contain": "x"}]' > evals/evals.json
        echo '{"findings": [{"kind": "duplicate", "case": "c", "message": "m"}]}'"#;
    let project = project(&(agent("a", "cat .agents/skills/*/SKILL.md") + &agent("e", editor)))?;
    let mut outputs = Outputs::new(
        project
            .file("tidy/SKILL.md", SKILL)
            .file("tidy/evals/evals.json", serde_json::json!(cases).to_string()),
    );
    outputs.run("improve tidy --editor e --dry-run", 0);
    outputs.run("improve tidy --editor e", 0);
    outputs.run("draft tidy --editor e", 0);
    outputs.run("validate tidy --review --editor e", 0);
    Some(outputs)
}

pub fn shards() -> Option<Outputs> {
    let manifest = format!("repetitions = 2\n{TASK}{}", agent("a", "false"));
    let mut outputs = Outputs::new(project(&manifest)?.pinned());
    outputs.run("run --shard 1/2", 0);
    outputs.run("merge .testbay/run-* --into whole", 1);
    outputs.run("merge .testbay/run-* --into part --partial", 0);
    Some(outputs)
}

/// Only a back end that cannot enforce everything has `gaps` to report.
pub fn gaps() -> Option<Outputs> {
    let manifest = task_with("setup = { command = 'true', network = ['localhost:1'] }");
    let mut outputs = Outputs::new(project(&manifest)?.pinned());
    outputs.run("grade $($TESTBAY prepare) --no-sandbox", 1);
    Some(outputs)
}

pub fn serving() -> Option<Outputs> {
    let project = project(TASK)?.pinned();
    let served = crate::serve::Served::start(&project, &project.sh("$TESTBAY prepare"));
    let mut outputs = Outputs::new(project);
    outputs.add("serve ATTEMPT", served.endpoint.to_string().as_bytes());
    Some(outputs)
}

pub fn interruption() -> Option<Outputs> {
    let project = project(&(TASK.to_owned() + &agent("a", "touch started; sleep 60")))?.pinned();
    let child = project.command("run --format json").stdout(Stdio::piped()).spawn().unwrap();
    wait_until(|| {
        !project.sh("ls .testbay/run-*/cells/*/*/*/workspace/started || true").is_empty()
    });
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();

    let mut outputs = Outputs::new(project);
    outputs.add("run # interrupted", &child.wait_with_output().unwrap().stdout);
    Some(outputs)
}
