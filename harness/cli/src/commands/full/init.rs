use std::path::{Path, PathBuf};

use serde_json::json;
use testbay_base::text::shell_word;
use testbay_tasks::source;
use testbay_tasks::workspace::init::init;

use crate::exit::{Error, Exit, Outcome};
use crate::ui::{Ui, shown};

/// Where the example goes if the current folder is in use.
const EXAMPLE_FOLDER: &str = "testbay-example";

/// Write starter evals for a skill, or a small example project
///
/// The example works as it is: three tasks, a skill and two scripted agents. Nothing is overwritten.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  testbay init --skill skills/pdf\n  testbay init\n  testbay init evals"
)]
pub(crate) struct Init {
    /// The example's folder [default: the current one if that is empty, or else testbay-example]
    folder: Option<PathBuf>,
    /// Write evals/evals.json and evals/triggers.json into this skill, and no example
    #[arg(long, value_name = "PATH", conflicts_with = "folder")]
    skill: Option<PathBuf>,
}

impl Init {
    pub fn run(self, ui: &Ui) -> Outcome {
        if let Some(skill) = &self.skill {
            print(&source::write_starter_suite(skill)?, ui)?;
            ui.status(&format!(
                "Next, put in requests that users really make, and run `testbay run {0}`. `testbay draft {0}` has an agent write more.",
                shell_word(&shown(skill))
            ));
            return Ok(Exit::SUCCESS);
        }
        let is_beside_other_files = self.folder.is_none() && holds_other_files(Path::new("."));
        let default = if is_beside_other_files { EXAMPLE_FOLDER } else { "." };
        let folder = self.folder.unwrap_or(default.into());
        let mut files = crate::examples::starter();
        // A checkout that converted the fixtures' line ends would no longer match the lock.
        files.push(match folder.join(".gitattributes").symlink_metadata() {
            Err(_) => (".gitattributes", "fixtures/** -text\n"),
            Ok(_) => ("fixtures/.gitattributes", "* -text\n"),
        });
        print(&ui.watch(|monitor| Ok(init(&folder, &files, monitor)?))?, ui)?;
        let place = if folder.as_os_str() == "." {
            String::new()
        } else {
            format!(" in {}", folder.display())
        };
        ui.status(&format!("Next, run `testbay validate` and `testbay run`{place}."));
        if is_beside_other_files {
            ui.status(
                "That is an example. For a skill of your own, use `testbay init --skill PATH`.",
            );
        }
        Ok(Exit::SUCCESS)
    }
}

/// Hidden files such as `.git` do not count. Nor does a folder that is a project already, where `init`
/// refuses and says so.
fn holds_other_files(folder: &Path) -> bool {
    let names: Vec<_> =
        folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name()).collect();
    names.iter().any(|name| !name.as_encoded_bytes().starts_with(b"."))
        && !names.iter().any(|name| name == "testbay.toml" || name == "testbay.json")
}

fn print(files: &[PathBuf], ui: &Ui) -> Result<(), Error> {
    let paths: Vec<_> = files.iter().map(|path| path.to_string_lossy()).collect();
    ui.result(&json!({ "files": paths }), || files.iter().map(|path| shown(path) + "\n").collect())
}
