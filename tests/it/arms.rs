//! Two arms differ in the skill and in nothing else.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use crate::backends::{Ability, sandbox_has};
use crate::trials::*;

const COMMIT: &str =
    "git add -A && git -c user.name=a -c user.email=a@example.com commit -qm work --allow-empty";
const ACTIONS: [&str; 6] = [
    "echo 42 > answer",
    "rm -f a.txt",
    "mkdir -p .agents; echo x > .agents/notes",
    "mkdir empty",
    "git init -q",
    COMMIT,
];
/// What the agent can see without looking for its skill. The session id is released, and names the agent.
const LOOK: &str = "pwd -P; env | grep -v ^TESTBAY_SESSION_ID= | sort; git status --porcelain --untracked-files=all; git ls-files";
const GRADED_TREE: &str = "pwd -P; find . -name .git -prune -o -print | sort; git status --porcelain; git ls-files; false";

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 12,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 20,
        ..ProptestConfig::default()
    })]

    #[test]
    fn an_agent_that_ignores_its_skill_cannot_tell_the_arms_apart(
        task_keys in select(vec![String::new(), "git = true".to_owned(), format!("setup = 'git init -q && echo b.txt >> .git/info/exclude && {COMMIT}'")]),
        skills_dir in select(vec![".agents/skills", ".claude/skills", "sub/deep/skills", "~/skills"]),
        own_file in select(vec!["start/c.txt", "start/.agents/settings", "start/.claude/skills/other/SKILL.md"]),
        actions in subsequence(ACTIONS.to_vec(), 0..=ACTIONS.len()),
    ) {
        if !sandbox_has(Ability::FixedPaths) {
            return Ok(());
        }
        let work = agent("a", &format!("{}\n{LOOK}", actions.join("\n")));
        let manifest = task_with(&task_keys).replace("sh tests/run.sh", GRADED_TREE) + &work + &format!("skills = ['tidy']\nskills_dir = '{skills_dir}'");
        let project = project(&manifest).unwrap().file("tidy/SKILL.md", "Be neat.").file(own_file, "x").pinned();

        let run = Run::of(&project, "--ablate", 0);

        for record in ["logs/agent.stdout", "changes.patch", "logs/check-1.log"] {
            prop_assert_eq!(run.read("a", record), run.read("a-no-skills", record), "{}", record);
        }
    }
}

#[test]
fn no_back_end_shows_an_arms_name_in_a_path() {
    let look = "pwd -P; echo $HOME $TESTBAY_SKILLS_DIR $TESTBAY_PROMPT_FILE; cat $TESTBAY_PROMPT_FILE; echo 42 > answer";
    let Some(project) = project(&(TASK.to_owned() + &agent("a", look) + "skills = ['tidy']"))
    else {
        return;
    };
    let project = project.file("tidy/SKILL.md", "Be neat.").pinned();
    let backends = crate::backends::backends().iter().map(|backend| format!("--backend {backend}"));
    for flag in backends.chain(["--no-sandbox".to_owned()]) {
        let run = Run::of(&project, &format!("--ablate {flag}"), 0);
        let seen = run.stdout("a-no-skills");
        assert!(seen.contains("Write the answer") && !seen.contains("no-skills"), "{seen}");
        assert_eq!(
            (run.verdicts(), run.read("a", "workspace/answer")),
            (vec!["a-no-skills passed".to_owned(), "a passed".to_owned()], "42\n".to_owned())
        );
        project.run(&format!("grade {} {flag}", run.root("a"))).success();
    }
}

#[test]
fn a_skill_never_brings_the_answers() {
    let search = "cd \"$TESTBAY_SKILLS_DIR\"/* && find . -type f | sort";
    let Some(project) = project(&(TASK.to_owned() + &agent("a", search) + "skills = ['.']")) else {
        return;
    };
    let project = ["SKILL.md", "EVAL.md", "evaluations/a.json", "scripts/eval.md"]
        .iter()
        .fold(project, |project, name| project.file(name, name));

    let project = project.file("examples/answer", "42\n").pinned();

    let run = Run::of(&project, "", 0);

    let installed = "./SKILL.md ./examples/answer ./prompt.md ./scripts/eval.md ./start/a.txt ./start/answer ./start/sub/b.txt";
    assert_eq!(run.stdout("a").split_whitespace().collect::<Vec<_>>().join(" "), installed);
    let warnings = run.0["report"]["warnings"].to_string();
    assert_contains(&warnings, "EVAL.md, evaluations, hidden, solution, testbay.toml");
    assert_contains(&warnings, "`examples/answer`, a copy of the hidden `answer`");
}

#[test]
fn reading_a_project_of_many_tasks_hides_them_without_a_mount_for_each() {
    for folder in ["tasks/", ""] {
        let task = |n| {
            format!(
                "[[task]]\nid = 't{n}'\nprompt_text = 'p'\nsolution = [{{ source = '{folder}t{n}/solution' }}]\ncheck = [{{ command = 'true' }}]\n"
            )
        };
        let look =
            "cd \"$TESTBAY_PROJECT_ROOT\"; cat lib/own tasks/t2/solution/key t2/solution/key";
        let Some(project) = project(
            &((1..=1500).map(task).collect::<String>() + &agent("a", look) + "read = ['.']"),
        ) else {
            return;
        };
        let project = (1..=1500).fold(project, |project, n| {
            project
                .file(&format!("{folder}t{n}/solution/key"), "SECRET")
                .file(&format!("{folder}t{n}/README"), "")
        });
        project.write("lib/own", "OWN");
        project.run("pin --task t1").success();
        assert_eq!(Run::of(&project, "--task t1", 0).stdout("a"), "OWN");
    }
}
