//! The files that are installed for one agent: its preset's settings, and its own `files`.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value;
use testbay_base::error::{Error, Kind};
use testbay_base::fs::{Context, Dir, IoError, read_limited};
use testbay_base::text::printable;
use testbay_base::tree::Checksum;
use testbay_sandbox::{Gateway, Host};
use testbay_tasks::manifest::Project;
use testbay_tasks::model::{AgentFile, Program};

use super::ResolvedPreset;

const MAX_BYTES: u64 = 64 << 20;
const HOME: &str = "~";

/// The sources are read once, so that every attempt of a run gets the same content.
#[derive(Default)]
pub(crate) struct AgentFiles {
    /// By their paths from the workspace, or from `~`.
    files: BTreeMap<PathBuf, File>,
    /// The checksum of each file that was read from a `source`.
    own: Vec<Checksum>,
    bytes: u64,
    /// The folders of the home folder that must exist, even if they are empty.
    home_folders: Vec<PathBuf>,
}

struct File {
    content: Vec<u8>,
    is_executable: bool,
}

impl AgentFiles {
    /// `key` is that of the agent's table in the manifest.
    pub fn new(
        project: &Project,
        program: &Program,
        preset: Option<&ResolvedPreset>,
        key: &str,
        host: &Host,
    ) -> Result<Self, Error> {
        let mut files = Self::default();
        if let Some(preset) = preset {
            preset.add_files(&mut files);
        }
        files.add_declared(project, program, key, host)?;
        Ok(files)
    }

    pub(super) fn add_home_folder(&mut self, path: &str) {
        self.home_folders.push(path.into());
    }

    pub(super) fn add_to_home(&mut self, path: &str, content: Vec<u8>) {
        self.add(Path::new(HOME).join(path), File { content, is_executable: false });
    }

    fn add_declared(
        &mut self,
        project: &Project,
        program: &Program,
        key: &str,
        host: &Host,
    ) -> Result<(), Error> {
        for AgentFile { path, source, content } in program.all_files() {
            let path = PathBuf::from(path.as_str());
            let Some(source) = source else {
                let content = content.clone().unwrap_or_default().into();
                self.add(path, File { content, is_executable: false });
                continue;
            };
            self.add_source(&project.root().join(host.expand_tilde(source)), &path).map_err(
                |error| {
                    let shown = printable(&source.to_string_lossy()).into_owned();
                    let message =
                        format!("cannot use `{shown}`: {error}; paths start at the project root");
                    Error::caused_by(
                        Kind::Source,
                        project.complain(&format!("{key}.files"), message),
                    )
                },
            )?;
        }
        Ok(())
    }

    fn add_source(&mut self, source: &Path, path: &Path) -> Result<(), IoError> {
        let walk = ignore::WalkBuilder::new(source)
            .standard_filters(false)
            .sort_by_file_name(Ord::cmp)
            .build();
        source.metadata().context("read", source)?;
        for entry in walk {
            let entry = entry.map_err(std::io::Error::other).context("read", source)?;
            let metadata = entry.path().metadata().context("read", entry.path())?;
            if metadata.is_dir() && (entry.depth() == 0 || !entry.path_is_symlink()) {
                continue;
            }
            let content = read_limited(entry.path(), MAX_BYTES.saturating_sub(self.bytes))?;
            self.bytes += content.len() as u64;
            let is_executable = metadata.permissions().mode() & 0o100 != 0;
            let inner = entry.path().strip_prefix(source).unwrap_or(Path::new(""));
            let path: PathBuf = path.components().chain(inner.components()).collect();
            self.own.push(Checksum::of_settings(&(
                path.to_string_lossy(),
                Checksum::of(&content),
                is_executable,
            )));
            self.add(path, File { content, is_executable });
        }
        Ok(())
    }

    /// Replacing a preset's settings would turn its telemetry back on, so two tables are merged.
    fn add(&mut self, path: PathBuf, mut file: File) {
        if let Some(merged) =
            self.files.get(&path).and_then(|earlier| merged(&path, &earlier.content, &file.content))
        {
            file.content = merged.into();
        }
        self.files.insert(path, file);
    }

    /// A file with inline `content` has none, because the manifest's checksum covers it.
    pub fn checksums(&self) -> &[Checksum] {
        &self.own
    }

    pub(super) fn workspace_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.keys().filter(|path| !path.starts_with(HOME))
    }

    pub fn install_in_home(&self, home: &Dir) -> Result<(), IoError> {
        for folder in &self.home_folders {
            home.force_folder(folder)?;
        }
        let mut in_home = self
            .files
            .iter()
            .filter_map(|(path, file)| Some((path.strip_prefix(HOME).ok()?, file)));
        in_home.try_for_each(|(path, file)| file.write(home, path))
    }

    /// Writes each file that names a model server on loopback again, with the address of the gateway's front.
    pub fn redirect(&self, gateway: &Gateway, home: &Dir, workspace: &Dir) -> Result<(), IoError> {
        for (path, file) in &self.files {
            let Ok(text) = std::str::from_utf8(&file.content) else { continue };
            let redirected = File { content: gateway.redirect(text).into(), ..*file };
            match path.strip_prefix(HOME) {
                _ if redirected.content == file.content => {}
                Ok(in_home) => redirected.write(home, in_home)?,
                Err(_) => redirected.write(workspace, path)?,
            }
        }
        Ok(())
    }

    pub(super) fn install_in_workspace(&self, workspace: &Dir) -> Result<(), IoError> {
        self.workspace_paths().try_for_each(|path| self.files[path].write(workspace, path))
    }
}

impl File {
    fn write(&self, top: &Dir, path: &Path) -> Result<(), IoError> {
        let (parent, name) = top.clear_path(path)?;
        parent.write_plain(name, &self.content, self.is_executable)
    }
}

/// Lays JSON settings over those that a file of the home folder has.
pub(super) fn add_settings(home: &Dir, path: &str, settings: &Value) -> Result<(), IoError> {
    let (under, over) = (home.read(path, MAX_BYTES).unwrap_or_default(), settings.to_string());
    let content = merged(path.as_ref(), &under, over.as_bytes()).unwrap_or(over).into();
    File { content, is_executable: false }.write(home, path.as_ref())
}

/// Adds text to a file of the home folder, which need not exist.
pub(crate) fn append_to_file(home: &Dir, path: &str, text: &str) -> Result<(), IoError> {
    let mut content = home.read(path, MAX_BYTES).unwrap_or_default();
    content.extend(text.bytes());
    File { content, is_executable: false }.write(home, path.as_ref())
}

/// `None` unless both are JSON or both are TOML.
fn merged(path: &Path, under: &[u8], over: &[u8]) -> Option<String> {
    let is_toml = path.extension()? == "toml";
    let parse = |bytes: &[u8]| -> Option<Value> {
        if is_toml { toml::from_slice(bytes).ok() } else { serde_json::from_slice(bytes).ok() }
    };
    let mut settings = parse(under)?;
    merge(&mut settings, parse(over)?);
    if is_toml { toml::to_string(&settings).ok() } else { Some(format!("{settings:#}\n")) }
}

fn merge(under: &mut Value, over: Value) {
    match (under, over) {
        (Value::Object(under), Value::Object(over)) => {
            for (key, value) in over {
                merge(under.entry(key).or_insert(Value::Null), value);
            }
        }
        (under, over) => *under = over,
    }
}

#[test]
fn settings_are_merged_and_other_files_replaced() {
    for (name, under, over, expected) in [
        ("a.json", r#"{"a":{"b":1,"c":[1]}}"#, r#"{"a":{"c":[2]}}"#, r#"{"a":{"b":1,"c":[2]}}"#),
        ("a.toml", "a.b = 1", "c = 2\n[a]\nd = 3", "c=2[a]b=1d=3"),
        ("a.json", "{}", "// comment", "//comment"),
        ("a.md", "one", "two", "two"),
    ] {
        let mut files = AgentFiles::default();
        files.add_to_home(name, under.into());
        files.add_to_home(name, over.into());
        let content = String::from_utf8_lossy(&files.files[&Path::new(HOME).join(name)].content);
        assert_eq!(content.split_whitespace().collect::<String>(), expected);
    }
}
