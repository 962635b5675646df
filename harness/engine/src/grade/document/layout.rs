//! Laying out a web page or an Office file with the machine's own browser or LibreOffice, offline in the sandbox.

use std::path::Path;
use std::time::Duration;

use testbay_base::fs::{Dir, optional};
use testbay_base::process::Streams;
use testbay_sandbox::Job;

use super::{Format, MAX_FILE_BYTES, Pictures};
use crate::agent::{grant_installation, installation_of};
use crate::attempt::AttemptError;
use crate::environment::default_limits;
use crate::grade::GradeContext;

const MAX_TIME: Duration = Duration::from_secs(60);
const BROWSERS: &[&str] = &["chromium", "chromium-browser", "google-chrome"];
const OFFICES: &[&str] = &["soffice", "libreoffice"];
/// Only this much of a long page is seen.
const WINDOW: &str = "1280,1568";

pub(in crate::grade) struct Renderer<'a> {
    program: &'static str,
    installation: Vec<std::path::PathBuf>,
    format: Format,
    context: GradeContext<'a>,
}

impl<'a> Renderer<'a> {
    /// `None` if no program for this format is installed.
    pub fn new(format: Format, context: GradeContext<'a>) -> Option<Self> {
        let programs = match format {
            Format::Html => BROWSERS,
            Format::Office | Format::Spreadsheet => OFFICES,
            _ => return None,
        };
        programs.iter().find_map(|program| {
            let installation =
                installation_of(program, context.task.project_root(), context.environment.host());
            (!installation.is_empty()).then_some(Self { program, installation, format, context })
        })
    }

    /// `path` is in `folder`, which is a copy that the program may change. The inner error says why there are no pictures.
    pub fn render(
        &self,
        folder: &Dir,
        path: &Path,
        most: usize,
    ) -> Result<Result<Pictures, String>, AttemptError> {
        let GradeContext { folders, environment, task, .. } = self.context;
        let home = folders.temp_dir()?;
        let mut command = environment.command_apart(folder.path(), home.path())?;
        if !command.is_confined() {
            return Ok(Err("there is no sandbox to open it in".to_owned()));
        }
        grant_installation(&mut command, &self.installation, &task.secret_paths)?;
        // Debian keeps most of LibreOffice's own settings there.
        command.allow_read(&["/etc/libreoffice".into(), "/etc/fonts".into()]);
        command.limits = default_limits(MAX_TIME);
        let (file, out) = (folder.path().join(path).display().to_string(), home.path().display());
        let (arguments, made) = if self.format == Format::Html {
            // The browser's own sandbox cannot start inside ours.
            let options = [
                "--headless",
                "--no-sandbox",
                "--disable-gpu",
                "--hide-scrollbars",
                "--virtual-time-budget=3000",
            ];
            let own =
                [format!("--window-size={WINDOW}"), format!("--screenshot={out}/page.png"), file];
            ([&options.map(str::to_owned)[..], &own].concat(), "page.png".into())
        } else {
            let options =
                ["--headless", "--convert-to", "pdf", "--outdir", &out.to_string(), &file];
            (
                options.map(str::to_owned).into(),
                Path::new(path.file_name().unwrap_or_default()).with_extension("pdf"),
            )
        };
        let job = Job::new([self.program.to_owned()].into_iter().chain(arguments));
        command.run(job, Streams::Capture { stdin: None, sink: &mut |_, _| {} })?;
        Ok(match optional(home.read(made, MAX_FILE_BYTES)) {
            Ok(Some(bytes)) if self.format == Format::Html => Pictures::of_image(&bytes, most),
            Ok(Some(bytes)) => Pictures::of_pdf(&bytes, most),
            _ => Err(format!("{} could not lay it out", self.program)),
        })
    }
}
