//! Exercism's practice exercises, at `<language>/exercises/practice/<name>/`.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};
use testbay_base::error::Error;
use testbay_base::fs::Dir;
use testbay_base::text::suggest;

use super::project_writer::ProjectWriter;
use super::shell::pytest;
use super::source::{folders_with, read_text};
use super::source_error;

const CONFIG: &str = ".meta/config.json";
const CARGO_EXAMPLE: &str = ".meta/Cargo-example.toml";
/// These hold the instructions and the answers.
const HIDDEN_FOLDERS: [&str; 4] = [".meta", ".docs", ".approaches", ".articles"];
/// These run the tests. An agent needs them, but is graded with the originals.
const RUNNER_FILES: [&str; 6] =
    ["gradlew", "gradle", "build.gradle", "CMakeLists.txt", "test", "babel.config.js"];
const LANGUAGES: [(&str, &str); 6] = [
    ("py", "python"),
    ("rs", "rust"),
    ("go", "go"),
    ("js", "javascript"),
    ("cpp", "cpp"),
    ("java", "java"),
];

#[derive(Deserialize)]
struct Config {
    blurb: Option<String>,
    files: Files,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Files {
    solution: Vec<PathBuf>,
    test: Vec<PathBuf>,
    example: Vec<PathBuf>,
}

struct Exercise {
    path: PathBuf,
    language: &'static str,
    config: Config,
}

pub(super) fn convert(
    source: &Path,
    languages: &[String],
    writer: &mut ProjectWriter<'_>,
) -> Result<(), Error> {
    let known = LANGUAGES.map(|(_, language)| language);
    let wanted: Vec<String> = languages.iter().map(|language| language.to_lowercase()).collect();
    if let Some(unknown) = wanted.iter().find(|language| !known.contains(&language.as_str())) {
        return Err(source_error(
            source,
            format!(
                "`{unknown}` is not a language that can be imported; {}",
                suggest(unknown, &known)
            ),
        ));
    }
    let mut exercises = Vec::new();
    for path in folders_with(source, CONFIG, 4)? {
        let text = read_text(&Dir::open(&path)?, CONFIG)?.unwrap_or_default();
        // A track's concepts have such a file too, with no `files`.
        if path
            .parent()
            .is_some_and(|parent| parent.ends_with("concept") || parent.ends_with("concepts"))
        {
            continue;
        }
        let config: Config = serde_json::from_str(&text)
            .map_err(|error| source_error(&path.join(CONFIG), error.to_string()))?;
        let has = |extension: &str| {
            config
                .files
                .solution
                .iter()
                .any(|file| file.extension().is_some_and(|e| e == extension))
        };
        match LANGUAGES.iter().find(|(extension, _)| has(extension)) {
            Some((_, language))
                if wanted.is_empty() || wanted.contains(&(*language).to_owned()) =>
            {
                exercises.push(Exercise { path, language, config });
            }
            None if wanted.is_empty() => writer
                .warnings
                .push(format!("left out {}, whose language has no test command", path.display())),
            _ => {}
        }
    }
    let Some(first) = exercises.first() else {
        return Err(source_error(
            source,
            format!("it has no such exercise; each is a folder with a {CONFIG}"),
        ));
    };
    let is_mixed = exercises.iter().any(|exercise| exercise.language != first.language);
    exercises.iter().try_for_each(|exercise| exercise.convert(is_mixed, writer))
}

impl Exercise {
    fn convert(&self, is_mixed: bool, writer: &mut ProjectWriter<'_>) -> Result<(), Error> {
        let (dir, files) = (Dir::open(&self.path)?, &self.config.files);
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let prefix = if is_mixed { format!("{}-", self.language) } else { String::new() };
        let (id, folder) = writer.begin_task(&format!("{prefix}{name}"), &self.path)?;
        let [start, hidden, solution] =
            ["start", "hidden", "solution"].map(|part| folder.join(part));

        writer.copy_folder(&dir, |path| {
            let is_shown = !HIDDEN_FOLDERS.iter().any(|name| path.starts_with(name));
            is_shown.then(|| if self.is_test(path) { &hidden } else { &start }.join(path))
        })?;
        for example in &files.example {
            let to = self.workspace_path_of(example).ok_or_else(|| {
                source_error(&self.path.join(example), "no solution file is of its type")
            })?;
            writer.copy(&dir, example, &solution.join(to))?;
        }
        let cargo_example = read_text(&dir, CARGO_EXAMPLE)?;
        if let Some(manifest) = &cargo_example {
            writer.write_text(solution.join("Cargo.toml"), manifest)?;
        }

        let mut prompt = String::new();
        for page in ["introduction.md", "instructions.md", "instructions.append.md"] {
            prompt.extend(
                read_text(&dir, Path::new(".docs").join(page))?
                    .map(|text| format!("{}\n\n", text.trim_end())),
            );
        }
        let stubs: Vec<_> =
            files.solution.iter().map(|file| format!("`{}`", file.display())).collect();
        prompt += &format!(
            "Write your solution in {}. Keep the names that are there: hidden tests use them.\n",
            stubs.join(", ")
        );

        let (mut check, setup) = self.commands(&dir, cargo_example.as_deref())?;
        let mut visible = Vec::new();
        for name in RUNNER_FILES
            .iter()
            .filter(|name| self.path.join(name).exists() && !files.solution.contains(&name.into()))
        {
            writer.copy(&dir, name.as_ref(), &hidden.join(name))?;
            visible.push(format!("/{name}"));
        }
        check["visible"] = json!(visible);
        check["assets"] = writer.assets(&hidden);
        check["timeout"] = "5m".into();
        let task = json!({
            "id": id,
            "title": self.config.blurb,
            "type": "exercise",
            "languages": [self.language],
            "prompt": writer.write_text(folder.join("prompt.md"), &prompt)?,
            "assets": writer.assets(&start),
            "solution": writer.assets(&solution),
            "setup": setup.map(|command| json!({ "command": command, "network": "all" })),
            "check": [check],
        });
        writer.add_task(task);
        Ok(())
    }

    /// `files.test` leaves some out, so each language's convention counts too.
    fn is_test(&self, path: &Path) -> bool {
        let (files, name) =
            (&self.config.files, path.file_name().unwrap_or_default().to_string_lossy());
        let by_convention = path.starts_with("tests")
            || path.starts_with("src/test")
            || ["_test.py", "_test.go", "_test.cpp", ".spec.js"]
                .iter()
                .any(|end| name.ends_with(end));
        (by_convention || files.test.iter().any(|test| test == path))
            && !files.solution.iter().any(|own| own == path)
    }

    /// The workspace path that an example file stands in for.
    fn workspace_path_of(&self, example: &Path) -> Option<PathBuf> {
        let files = &self.config.files;
        let name = example.file_name()?;
        let mut stubs =
            files.solution.iter().filter(|stub| stub.extension() == example.extension());
        let first = stubs
            .clone()
            .next()
            .filter(|stub| stub.iter().all(|part| part != "..") && stub.is_relative())?;
        let is_generic =
            ["example.", "proof."].iter().any(|stem| name.to_string_lossy().starts_with(stem));
        let same_name =
            stubs.find(|stub| stub.file_name() == Some(name) && stub.parent() == first.parent());
        Some(if is_generic && same_name.is_none() {
            first.clone()
        } else {
            first.with_file_name(name)
        })
    }

    /// The check, and the set-up command if one is needed.
    fn commands(
        &self,
        dir: &Dir,
        cargo_example: Option<&str>,
    ) -> Result<(Value, Option<String>), Error> {
        let check = |command: &str| json!({ "command": command });
        Ok(match self.language {
            "python" => {
                let names: Vec<_> = dir
                    .entries()?
                    .into_iter()
                    .filter_map(|(name, _)| name.into_string().ok())
                    .collect();
                (
                    pytest(
                        names.iter().map(String::as_str).filter(|name| name.ends_with("_test.py")),
                    ),
                    None,
                )
            }
            "rust" => {
                let own = read_text(dir, "Cargo.toml")?;
                let command = "cargo test --offline --no-fail-fast --tests -- --include-ignored";
                (
                    json!({ "command": command, "libtest": true }),
                    fetch_crates([own.as_deref(), cargo_example]),
                )
            }
            "go" => (check("go test ./..."), None),
            "cpp" => {
                // The project takes its name from its folder.
                let name = super::shell::quoted([&*self
                    .path
                    .file_name()
                    .unwrap_or_default()
                    .to_string_lossy()]);
                let build =
                    "cmake -S . -B .build -DEXERCISM_RUN_ALL_TESTS=1 && cmake --build .build";
                (
                    check(&format!(
                        "cp -R . \"$TMPDIR\"/{name} && cd \"$TMPDIR\"/{name} && {build}"
                    )),
                    None,
                )
            }
            "javascript" => {
                let enable = r"perl -pi -e 's/\bx(test|it|describe)([.(])/$1$2/g' ./*.spec.js";
                (
                    check(&format!("{enable} && node_modules/.bin/jest")),
                    Some("npm install --no-audit --no-fund".to_owned()),
                )
            }
            _ => {
                let enable = r"find src/test -name '*.java' -exec perl -ni -e 'print unless /^\s*\@Disabled/' {} +";
                let setup = "sh gradlew --no-daemon dependencies".to_owned();
                (check(&format!("{enable} && sh gradlew --offline --no-daemon test")), Some(setup))
            }
        })
    }
}

/// A command that downloads the crates of these manifests, so that the checks can run offline.
fn fetch_crates(manifests: [Option<&str>; 2]) -> Option<String> {
    let fetch = |manifest: &str| {
        let mut keys: toml::Table = manifest.parse().ok()?;
        keys.retain(|key, value| {
            key.ends_with("dependencies") && value.as_table().is_some_and(|t| !t.is_empty())
        });
        let text = format!(
            "[package]\nname = \"crates\"\nedition = \"2021\"\n[lib]\npath = \"lib.rs\"\n{keys}"
        );
        let text = super::shell::quoted([text.as_str()]);
        if keys.is_empty() {
            return None;
        }
        Some(format!("printf %s {text} > Cargo.toml && cargo fetch --quiet"))
    };
    let mut steps: Vec<String> = manifests.into_iter().flatten().filter_map(fetch).collect();
    steps.dedup();
    if steps.is_empty() {
        return None;
    }
    Some(format!("cd \"$TMPDIR\" && touch lib.rs && {}", steps.join(" && ")))
}
