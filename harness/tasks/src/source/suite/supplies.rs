//! What a case is supplied with: a project, set-up, variables, hosts, stand-ins and a user.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::fields::{Fields, as_list, is_empty, text_of, texts_of};
use super::{Case, Input, InputContent, Suite, inputs, spellings as keys};
use crate::manifest::{MAX_USER_TURNS, Project, SuiteTable, WHOLE_REPOSITORY};
use crate::mocks;
use crate::model::values::{command_fault, variables_fault};
use crate::model::{CommandMock, Note, Reach, Setup};
use crate::repository::{is_plugin, is_skill};
use crate::workspace::SCAFFOLD_VARIABLE;

/// The sandbox's launcher gets a command's variables too, so those that the C library acts on could run code outside
/// the sandbox. The others would change how the agent reaches its model.
#[rustfmt::skip]
const RESERVED_VARIABLES: &[&str] = &[
    "LD_*", "DYLD_*", "MALLOC_*", "GCONV_PATH", "GETCONF_DIR", "GLIBC_TUNABLES", "HOSTALIASES", "LOCALDOMAIN", "LOCPATH",
    "NIS_PATH", "NLSPATH", "RESOLV_HOST_CONF", "RES_OPTIONS", "TZDIR", "PATH", "HOME", "TMPDIR", "TESTBAY_*",
    "ANTHROPIC_*", "CLAUDE_CODE_*", "CODEX_*", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY",
];

/// What a workspace starts with, beneath the case's `files`.
#[derive(Debug, Clone)]
pub(super) enum Fixture {
    Folder(PathBuf),
    Repository,
}

/// The manifest's tables that cover a suite, the nearest last.
pub(super) fn tables_for(location: &Path, project: &Project) -> Vec<SuiteTable> {
    let covers = |table: &&SuiteTable| {
        crate::repository::locate(&project.root().join(table.path.as_path()))
            .is_ok_and(|top| location.starts_with(top))
    };
    let mut tables: Vec<_> = project.manifest().suites.iter().filter(covers).cloned().collect();
    tables.sort_by_key(|table| {
        (!table.cases.is_empty(), table.path.as_path().iter().filter(|name| *name != ".").count())
    });
    tables
}

impl Suite {
    /// A case with what the manifest gives it, and with the mocks that are near it.
    pub(super) fn new_case(&self, id: &str) -> Case {
        let (mut case, root) = (Case::new(id), &self.repository.project_root);
        for table in self
            .tables
            .iter()
            .filter(|table| table.cases.is_empty() || table.cases.iter().any(|own| own == id))
            .cloned()
        {
            match table.fixture {
                Some(path) if path.as_str() == WHOLE_REPOSITORY => {
                    case.set_fixture(Fixture::Repository)
                }
                Some(path) => case.set_fixture(Fixture::Folder(root.join(path.as_path()))),
                None => {}
            }
            let task = &mut case.task;
            task.git = table.git.unwrap_or(task.git);
            task.invoke = table.invoke.unwrap_or(task.invoke);
            task.real_servers = table.real_servers.unwrap_or(task.real_servers);
            task.setup = table.setup.or(task.setup.take());
            task.user = table.user.or(task.user.take());
            task.user_turns = table.user_turns.or(task.user_turns);
            task.variables.extend(table.variables);
            task.network = table.network.or(task.network.take());
            case.granted = task.network.clone().unwrap_or_default();
            case.add_commands(table.commands);
            case.mocks.splice(..0, table.mocks.map(|path| root.join(path.as_path())));
        }
        case.mocks.splice(..0, self.mock_folders());
        case
    }

    /// A project may have a `mocks/` of its own, so only one beside the suite or among its evals counts.
    fn mock_folders(&self) -> Vec<PathBuf> {
        let own = if self.location.is_dir() {
            &self.location
        } else {
            self.location.parent().unwrap_or(&self.location)
        };
        let is_among_evals = |folder: &&Path| {
            !is_plugin(folder) && !is_skill(folder) && *folder != self.repository.root
        };
        let folders = [own]
            .into_iter()
            .chain(self.repository.upwards(own).take_while(is_among_evals).skip(1));
        let has_mock = |folder: &PathBuf| {
            let mut files = ignore::WalkBuilder::new(folder)
                .standard_filters(false)
                .max_depth(Some(2))
                .build()
                .flatten();
            files.any(|file| {
                file.file_name() == mocks::REPLAY
                    || (file.depth() == 2 && file.path().extension().is_some_and(|end| end == "md"))
            })
        };
        folders
            .filter_map(|folder| self.repository.resolve(&folder.join(mocks::FOLDER)).ok())
            .filter(has_mock)
            .collect()
    }
}

impl Case {
    fn set_fixture(&mut self, fixture: Fixture) {
        self.task.git |= matches!(fixture, Fixture::Repository);
        self.fixture = Some(fixture);
    }

    /// For each program in `nearer`, its answers replace those that the case had.
    fn add_commands(&mut self, nearer: Vec<CommandMock>) {
        self.task
            .commands
            .retain(|farther| nearer.iter().all(|own| own.program != farther.program));
        self.task.commands.extend(nearer);
    }
}

/// Reads the keys of a case, or those of its file's `defaults`.
pub(super) fn read(
    fields: &Fields<'_>,
    skill: &Path,
    case: &mut Case,
    suite: &Suite,
) -> Result<(), Note> {
    for (key, value) in fields.all(keys::FIXTURE) {
        let is_folder = |item| {
            read_fixture(item, skill, case, suite)
                .map_err(|note| note.within(&format!("in `{key}`")))
        };
        let folders: Vec<bool> = as_list(value).iter().map(is_folder).collect::<Result<_, _>>()?;
        if folders.into_iter().filter(|is_folder| *is_folder).count() > 1 {
            return Err(format!("`{key}` has several folders, and only one can be the workspace; list the others in `files`").into());
        }
    }
    if let Some((key, value)) = fields.get(keys::SETUP)? {
        read_setup(key, value, skill, case, suite)?;
    }
    for (key, value) in fields.all(keys::VARIABLES) {
        read_variables(key, value, case)?;
    }
    fields.ignore(&["network"]);
    if let Some(value) = fields.raw("network").filter(|value| !value.is_null()) {
        let asked = Reach::deserialize(value).map_err(|error| format!("in `network`: {error}"))?;
        case.task.network = Some(asked);
    }
    if let Some((_, value)) = fields.get(&["commands"])? {
        let commands = Vec::<CommandMock>::deserialize(value)
            .map_err(|error| format!("in `commands`: {error}"))?;
        commands.iter().find_map(CommandMock::fault).map_or(Ok(()), Err)?;
        case.add_commands(commands);
    }
    let task = &mut case.task;
    task.git = fields.flag(&["git", "git_init"])?.unwrap_or(task.git);
    task.invoke = fields.flag(&["invoke"])?.unwrap_or(task.invoke);
    task.user = fields.text(&["user"])?.or(task.user.take());
    task.user_turns = fields.number(&["user_turns"], 1..=MAX_USER_TURNS)?.or(task.user_turns);
    Ok(())
}

/// Returns whether it is the whole workspace, and not one file.
fn read_fixture(item: &Value, skill: &Path, case: &mut Case, suite: &Suite) -> Result<bool, Note> {
    let written = match item {
        Value::Object(object) => {
            let fields = Fields::new(object);
            fields.ignore(&["description", "note"]);
            let path = fields.text(&["path", "dir"])?;
            fields.require_known()?;
            path
        }
        other => other.as_str().map(str::to_owned),
    };
    let written = written.ok_or("write a folder's path")?.trim().replace('\\', "/");
    if written == WHOLE_REPOSITORY {
        case.set_fixture(Fixture::Repository);
        return Ok(true);
    }
    let by_name = ["fixtures", "../fixtures", "files"].iter().find_map(|folder| {
        suite
            .repository
            .resolve(&suite.location.with_file_name(folder).join(&written))
            .ok()
            .filter(|_| !written.contains(".."))
    });
    let real = by_name.map_or_else(|| inputs::find(&written, skill, suite), Ok)?;
    if real == suite.real_location() || real == skill {
        return Err(format!(
            "`{written:.200}` is the skill or the suite itself; name a folder of inputs"
        )
        .into());
    } else if real.is_dir() {
        case.set_fixture(Fixture::Folder(real));
        return Ok(true);
    }
    case.inputs.push(Input { at: inputs::place(&written)?, content: InputContent::Path(real) });
    Ok(false)
}

/// It is commands, or the path of a script. Either way it gets no variable of the user's, and no host of its own.
fn read_setup(
    key: &str,
    value: &Value,
    skill: &Path,
    case: &mut Case,
    suite: &Suite,
) -> Result<(), Note> {
    let table = value.as_object().filter(|table| table.len() == 1);
    let commands =
        table.and_then(|table| table.get("command").or(table.get("commands"))).unwrap_or(value);
    let commands = texts_of(commands).ok_or_else(|| {
        format!("`{key}` must be a command, or a list of commands; hosts go in `network`")
    })?;
    let mut command = commands.join("\n").replace("\r\n", "\n");
    command_fault(&command).map_or(Ok(()), |fault| Err(format!("in `{key}`: {fault}")))?;
    let path = command.trim().trim_start_matches("bash ").trim_start_matches("sh ").to_owned();
    let is_path = path.ends_with(".sh") && !path.contains(char::is_whitespace);
    let is_in_fixture =
        matches!(&case.fixture, Some(Fixture::Folder(folder)) if folder.join(&path).exists());
    case.scaffold_root = None;
    match inputs::find(&path, skill, suite) {
        Ok(script) if is_path && !is_in_fixture => {
            // A script finds the files beside it from `$0`, and must not be given the skill.
            let root = script
                .parent()
                .filter(|folder| !skill.starts_with(folder))
                .ok_or_else(|| format!("move the script of `{key}` into evals/"))?;
            let name = testbay_base::text::shell_word(&crate::repository::folder_name(&script));
            let path = format!("\"${SCAFFOLD_VARIABLE}\"/{name}");
            // bash would take a carriage return as part of each line's last word.
            let has_crlf = testbay_base::fs::read_limited(&script, 1 << 20)
                .is_ok_and(|bytes| bytes.contains(&b'\r'));
            command = if has_crlf {
                format!("bash -c \"$(tr -d '\\r' < {path})\" {path}")
            } else {
                format!("bash {path}")
            };
            case.scaffold_root = Some(root.to_owned());
        }
        Err(missing) if is_path && key == "setup_script" => return Err(missing),
        // `set -e` by itself passes over a command that fails before `&&`.
        _ if command.trim().contains('\n') => {
            command = format!("set -e\n{}", commands.join("\ntest $? = 0\n").replace("\r\n", "\n"));
        }
        _ => {}
    }
    case.task.setup = Some(Setup { command, ..Setup::default() });
    Ok(())
}

fn read_variables(key: &str, value: &Value, case: &mut Case) -> Result<(), String> {
    let table = value.as_object().ok_or_else(|| {
        format!("`{key}` must hold names and values, as a suite gets none of your variables")
    })?;
    for (name, value) in table {
        let upper = name.to_uppercase();
        let is_reserved = |pattern: &&str| {
            pattern.strip_suffix('*').map_or(upper == *pattern, |start| upper.starts_with(start))
        };
        if RESERVED_VARIABLES.iter().any(is_reserved) {
            return Err(format!(
                "a suite may not set `{name:.80}`; set it in the `variables` of a [[suite]] in testbay.toml"
            ));
        }
        let text =
            if is_empty(value) && !value.is_string() { String::new() } else { text_of(value) };
        case.task.variables.insert(name.clone(), text);
    }
    variables_fault(&case.task.variables).map_or(Ok(()), Err)
}
