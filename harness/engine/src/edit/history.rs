//! What `improve` stores between commands, so that it can resume a search and count its confirmations.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use testbay_base::error::Error;
use testbay_base::fs::Dir;
use testbay_base::fs::stored::{self, Stored};
use testbay_base::sync::locked;
use testbay_base::tree::{Checksum, EntryKind};
use testbay_tasks::workspace::Output;

use super::{Session, write_file};

const FOLDER: &str = "improve";

/// The record of one skill's searches. Each change is saved at once, and `clean` leaves the file.
pub(super) struct History {
    output_root: PathBuf,
    file: PathBuf,
    record: Mutex<Record>,
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    version: u32,
    /// How many confirmations each held-out case has been in since one last succeeded, by a checksum of its prompt.
    looks: BTreeMap<String, u32>,
    /// Covers the inputs of the search that `steps` belong to. It is absent once that search has ended.
    inputs: Option<Checksum>,
    steps: Vec<Step>,
}

#[derive(Serialize, Deserialize)]
struct Step {
    name: String,
    run: String,
    is_done: bool,
}

impl Stored for Record {
    const VERSION: u32 = 1;
    const MAX_BYTES: u64 = 16 << 20;
    const REMEDY: &'static str = "remove it";

    fn version(&self) -> u32 {
        self.version
    }
}

impl History {
    /// It is empty until [`Self::load`].
    pub fn of(Session { project, folder, .. }: &Session<'_>) -> Self {
        let place = folder.strip_prefix(project.root()).unwrap_or(folder);
        let name = format!("{:.16}.json", Checksum::of(place.as_os_str().as_encoded_bytes()).hex());
        let output_root = project.output_root();
        Self { file: output_root.join(FOLDER).join(name), output_root, record: Mutex::default() }
    }

    /// Until the returned folder is dropped, no other search can begin on this skill.
    pub fn lock(&self, Session { project, folder, .. }: &Session<'_>) -> Result<Dir, Error> {
        let output = Output::create(project, &Dir::open(project.root())?)?;
        let name = self.file.file_stem().unwrap_or_default();
        let lock = output.dir().subfolder(FOLDER)?.subfolder(name)?;
        if lock.try_lock()? { Ok(lock) } else { Err(testbay_runs::stored::in_use(folder)) }
    }

    /// Forgets the stored steps if they had other inputs, or if one of their runs is gone.
    pub fn load(&mut self, inputs: Checksum) -> Result<(), Error> {
        let mut record: Record = stored::read(&self.file)?.unwrap_or_default();
        let is_gone = |step: &Step| !self.output_root.join(&step.run).exists();
        if record.inputs != Some(inputs) || record.steps.iter().any(is_gone) {
            (record.inputs, record.steps) = (Some(inputs), Vec::new());
        }
        self.record = Mutex::new(record);
        Ok(())
    }

    /// The name of each step, and the folder of its run.
    pub fn steps(&self) -> Vec<(String, PathBuf)> {
        let named = |step: &Step| (step.name.clone(), self.output_root.join(&step.run));
        locked(&self.record).steps.iter().map(named).collect()
    }

    /// The run of the last step with this name, and whether that step is done.
    pub fn last(&self, name: &str) -> Option<(PathBuf, bool)> {
        let record = locked(&self.record);
        let step = record.steps.iter().rfind(|step| step.name == name)?;
        Some((self.output_root.join(&step.run), step.is_done))
    }

    pub fn finished(&self, name: &str) -> Option<PathBuf> {
        self.last(name).filter(|(_, is_done)| *is_done).map(|(run, _)| run)
    }

    /// Does a step unless it is done, and returns its run. `work` is given the run that it began earlier, and a
    /// function to call once it has a run. Each new run counts as a look at the cases in `looked_at`.
    pub fn step(
        &self,
        name: &str,
        looked_at: &[String],
        work: impl FnOnce(Option<PathBuf>, &(dyn Fn(&Path) + Sync)) -> Result<PathBuf, Error>,
    ) -> Result<PathBuf, Error> {
        if let Some(run) = self.finished(name) {
            return Ok(run);
        }
        let on_start = |run: &Path| {
            let run = run.file_name().unwrap_or_default().to_string_lossy().into_owned();
            // If this cannot be saved, neither can the step's end, which is reported.
            let _ = self.update(|record| {
                if record.steps.iter().all(|step| step.run != run) {
                    record.steps.push(Step { name: name.to_owned(), run, is_done: false });
                    for case in looked_at {
                        *record.looks.entry(case.clone()).or_default() += 1;
                    }
                }
            });
        };
        let run = work(self.last(name).map(|(run, _)| run), &on_start)?;
        self.update(|record| {
            if let Some(step) = record.steps.last_mut() {
                step.is_done = true;
            }
        })?;
        Ok(run)
    }

    /// How many confirmations these cases have been in on average, rounded up.
    pub fn looks_at(&self, cases: &[String]) -> u32 {
        let record = locked(&self.record);
        let looks: u32 = cases.iter().filter_map(|case| record.looks.get(case)).sum();
        looks.div_ceil(cases.len().max(1) as u32)
    }

    pub fn forget_looks_at(&self, cases: &[String]) -> Result<(), Error> {
        self.update(|record| record.looks.retain(|case, _| !cases.contains(case)))
    }

    /// Makes the next command start a new search.
    pub fn end_search(&self) -> Result<(), Error> {
        self.update(|record| record.inputs = None)
    }

    fn update(&self, change: impl FnOnce(&mut Record)) -> Result<(), Error> {
        let mut record = locked(&self.record);
        change(&mut record);
        record.version = Record::VERSION;
        write_file(&self.file, &stored::encode(&self.file, &*record)?, EntryKind::File)
    }
}
