use std::time::Duration;

use super::*;

fn load(name: &str, content: impl AsRef<[u8]>) -> Result<Project, String> {
    let temp = tempfile::tempdir().unwrap();
    std::fs::write(temp.path().join(name), content).unwrap();
    let prefix = format!("{}/", temp.path().display());
    Project::load(temp.path()).map_err(|error| error.to_string().replace(&prefix, ""))
}

#[test]
fn errors_name_the_file_the_line_and_the_key() {
    let task = |rest: &str| format!("[[task]]\nid = \"a\"\n{rest}");
    let asset =
        |keys: &str| task(&format!("assets = [\n  {{ source = \"ok\" }},\n  {{ {keys} }},\n]"));
    let toml = [
        "\nrepetitons = 3".to_owned(),
        "repetitions = 0".to_owned(),
        "repetitions = \"3\"".to_owned(),
        "output_root = \"./\"".to_owned(),
        "output_root = \"../out\"".to_owned(),
        "session_policy = \"reuse\"".to_owned(),
        "setup_cache_policy = \"Isolated\"".to_owned(),
        "[[tasks]]\nid = \"a\"".to_owned(),
        "[task]\nid = \"a\"".to_owned(),
        "[[task]]\nid = \"a\\n\"".to_owned(),
        "[[task]]\nid = \"É\"".to_owned(),
        "\n[[task]]\nprompt = \"p\"".to_owned(),
        "[[tasks]]\nid = \"a\"\n[[task.check]]\ncommand = \"x\"".to_owned(),
        task("[[check]]\ncommand = \"x\""),
        task("[task.check]\ncommand = \"x\""),
        task("output_root = \"a\""),
        task("[[task.check]]\ncommand = \"x\"\nprompt = \"p\""),
        task("exclude = []"),
        task("title = “a”"),
        task("title =\u{a0}\"a\""),
        task("[[agent]]\nid = \"x\"\nenv = { A = \"b\" }"),
        task("[[task]]\nid = \"a\""),
        task("prompt = \"dir\\prompt.md\""),
        task("assets = [\"a\"]"),
        task("[[agent]]\nid = \"x\"\ntimeout = 600"),
        task("[[task]]\nid = \"a--b\"\n[[agent]]\nid = \"b--c\"\n[[agent]]\nid = \"c\""),
        asset("source = \"a\", workspace_pth = \".\""),
        asset("source = \"a\", workspace_path = \"../x\""),
        asset("source = 'a\\b'"),
        asset("source = \"a\", exclude = [\"[a\"]"),
        asset("git = \"r\""),
        asset("source = \"a\", git = \"r\", rev = \"v1\""),
    ];
    let json = [
        "{\n\"task\": [\n{\"id\": \"a\",\n\"asets\": []}]}",
        "{\"task\": [\n{\"id\": \"a\"},\n{\"id\": \"a\"}]}",
        "{\n\"task\": [],\n}",
    ];
    let errors: Vec<String> = (toml.iter().map(|text| load("testbay.toml", text)))
        .chain(json.iter().map(|text| load("testbay.json", text)))
        .chain([load("testbay.toml", b"\n# caf\xe9\n")])
        .map(Result::unwrap_err)
        .collect();
    insta::assert_snapshot!(errors.join("\n"));
}

#[test]
fn reads_a_manifest_however_it_was_saved() {
    let text = "[[task]]\r\nid = \"a\"\r\nprompt = \"./my tâsk/p.md\"\r\n[[agent]]\r\nid = \"b\"\r\ntimeout = \"10 min\"\r\n";
    let utf16: Vec<u8> =
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into(), format!("\u{feff}{text}").into_bytes(), utf16] {
        let project = load("testbay.toml", bytes).unwrap();
        assert_eq!(project.task("a").unwrap().prompt_file().unwrap().as_str(), "my tâsk/p.md");
        assert_eq!(project.agent("b").unwrap().timeout, Some(Duration::from_secs(600)));
    }
}

#[test]
fn long_cell_ids_are_shortened_and_stay_distinct() {
    let task = Id::new(&"t".repeat(60)).unwrap();
    let [first, second] = ["agent-1", "agent-2"].map(|a| Id::joined(&task, &Id::new(a).unwrap()));
    assert_eq!(first.as_str().len(), 64);
    assert_ne!(first, second);
}

proptest::proptest! {
    #![proptest_config(testbay_base::testkit::seeded(500))]

    #[test]
    fn a_damaged_manifest_is_read_or_its_file_is_named(text in testbay_base::testkit::mutated(EVERY_SORT_OF_VALUE)) {
        let document = testbay_base::text::located::Document::new("testbay.toml".as_ref(), text.as_bytes());
        if let Err(error) = document.map_err(Error::from).and_then(|document| Project::parse("/".into(), document)) {
            proptest::prop_assert!(error.to_string().starts_with("testbay.toml"), "{error}");
        }
    }
}

const EVERY_SORT_OF_VALUE: &str = r#"tasks = ["a:*"]
[[task]]
id = "t"
assets = [{ source = "a/b", workspace_path = "./c/", exclude = ["*.o", "!x"] }]
setup = { command = "x", network = ["*.a.test:1", "[::1]:2"], timeout = "1h 30m" }
workdir = "/usr/src/app"
allow_hooks = ["[a-c]/**"]
check = [{ command = "y", junit = "r.xml", weight = 1.5, require = ["a"] }]
[[agent]]
id = "a"
memory = "1.5 GiB"
"#;

#[test]
fn a_misnamed_or_misplaced_manifest_is_pointed_out() {
    let hint = |name: &str| {
        let temp = tempfile::tempdir().unwrap();
        std::fs::create_dir(temp.path().join("evals")).unwrap();
        std::fs::write(temp.path().join(name), "").unwrap();
        hints::for_missing(temp.path())
    };
    for name in ["TestBay.TOML", "testbay.yml", "testbay.toml.txt", ".testbay.toml", "Testbay.json"]
    {
        assert!(hint(name).starts_with(&format!("`{name}` is not read")), "{name}");
    }
    for name in ["testbay.lock", "testbay.schema.json", "testbay.html", "testbay.xml", ".testbay"] {
        assert!(hint(name).contains("`testbay init`"), "{name}");
    }
    assert!(hint("evals/testbay.toml").contains("in `evals`"));
}
