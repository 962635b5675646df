use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use clap::{Subcommand, ValueEnum};
use serde_json::json;
use testbay_base::fs::IoError;
use testbay_base::scratch::{Scratch as Space, SnippetLanguage};

use crate::exit::{Error, Exit, Outcome};
use crate::ui::Ui;

/// Give a script a private temp folder that lasts between calls
///
/// A root is /tmp/NAME-UID, or the same under TMPDIR where that cannot be used. TESTBAY_SCRATCH_ROOT
/// names one in place of both.
#[derive(Debug, Subcommand)]
#[command(after_help = "Examples:\n  testbay scratch root my-skill")]
pub(crate) enum Scratch {
    /// Print the root, after making it safe
    #[command(after_help = "Examples:\n  root=$(testbay scratch root my-skill) || exit 1")]
    Root {
        /// The tool's name
        name: String,
    },
    /// Print a folder below the root: an existing one in either root, or else a new one
    #[command(
        after_help = "Examples:\n  state=$(testbay scratch dir my-skill reviews/42) || exit 1"
    )]
    Dir {
        /// The tool's name
        name: String,
        /// The folder, below the root
        #[arg(value_name = "SUB/PATH")]
        path: String,
    },
    /// Print an existing file or folder in either root; exit 1 if there is none
    #[command(after_help = "Examples:\n  testbay scratch find my-skill reviews/42/state.json")]
    Find {
        /// The tool's name
        name: String,
        /// The file or folder, below the root
        #[arg(value_name = "SUB/PATH")]
        path: String,
    },
    /// Run a command while holding the lock in a folder below the root
    #[command(
        after_help = "Examples:\n  testbay scratch lock my-skill reviews/42 -- ./update-state"
    )]
    Lock {
        /// The tool's name
        name: String,
        /// The folder, found or made as by `scratch dir`
        #[arg(value_name = "SUB/PATH")]
        path: String,
        /// The program and its arguments
        #[arg(last = true, required = true, value_name = "CMD")]
        command: Vec<OsString>,
    },
    /// Print a guard that stands alone, for pasting into a skill
    #[command(after_help = "Examples:\n  testbay scratch snippet my-skill --lang python")]
    Snippet {
        /// The tool's name
        name: String,
        /// The language
        #[arg(long, value_enum, default_value_t)]
        lang: Language,
    },
}

#[derive(Debug, Clone, Copy, Default, ValueEnum)]
pub(crate) enum Language {
    #[default]
    Sh,
    Python,
}

impl Scratch {
    pub fn run(self, ui: &Ui) -> Outcome {
        match self {
            Self::Root { name } => print_path(Some(Space::new(&name)?.root()?.path()), ui),
            Self::Dir { name, path } => print_path(Some(Space::new(&name)?.dir(&path)?.path()), ui),
            Self::Find { name, path } => print_path(Space::new(&name)?.find(&path)?.as_deref(), ui),
            Self::Lock { name, path, command } => {
                run_locked(&name, &path, &command).map_err(Error::instead_of_child)
            }
            Self::Snippet { name, lang } => {
                let snippet = Space::new(&name)?.snippet(match lang {
                    Language::Sh => SnippetLanguage::Shell,
                    Language::Python => SnippetLanguage::Python,
                });
                ui.result(&json!({ "snippet": snippet }), || snippet.clone())?;
                Ok(Exit::SUCCESS)
            }
        }
    }
}

/// Scripts read this, so the path is printed exactly as it is.
fn print_path(path: Option<&Path>, ui: &Ui) -> Outcome {
    match path {
        _ if ui.is_json() => ui.json(&json!({ "path": path.map(Path::to_string_lossy) }))?,
        Some(path) => ui.print_raw(&[path.as_os_str().as_bytes(), b"\n"].concat())?,
        None => ui.status("It is in neither root."),
    }
    Ok(Exit::check(path.is_some()))
}

fn run_locked(name: &str, path: &str, command: &[OsString]) -> Outcome {
    let _lock = Space::new(name)?.dir(path)?.lock("state")?;
    let status = std::process::Command::new(&command[0])
        .args(&command[1..])
        .status()
        .map_err(|error| IoError::new("run", &command[0], error))?;
    Ok(Exit(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or_default() as u8))
}
