//! Testing the best edit once on the held-out cases, and handing it over as a patch or in place.

use std::path::Path;

use testbay_base::error::{Error, Kind};
use testbay_base::fs::{Context, optional};
use testbay_base::text::{counted, split_front_matter};
use testbay_base::tree::Checksum;
use testbay_runs::record::Variant;
use testbay_runs::report::{Report, SkillSummary, Verdict};
use testbay_runs::stored::StoredRun;
use testbay_tasks::skill::{Edit, SKILL_FILE};
use testbay_tasks::workspace::{ResolvedTask, TaskSet};

use super::improve::{Improved, Outcome};
use super::search::{Search, prompt_of};
use super::{Session, write_file};
use crate::run::Options;

impl Search<'_, '_> {
    /// The held-out cases with their repetitions, and the other tasks that `is_added` picks.
    pub fn confirming_tasks(
        &self,
        is_added: impl Fn(&ResolvedTask) -> bool,
    ) -> Result<TaskSet, Error> {
        let mut tasks = self.tasks(|task| self.held_out.contains(&task.name) || is_added(task))?;
        for task in tasks.tasks.iter_mut().filter(|task| self.held_out.contains(&task.name)) {
            task.config.repetitions = Some(self.split.confirming_repetitions());
        }
        Ok(tasks)
    }

    pub fn confirm(&mut self, edit: &Edit, improved: &mut Improved) -> Result<(), Error> {
        let session = &*self.session;
        let before = |path: &str| std::fs::read(session.folder.join(path)).ok();
        let patch = String::from_iter(edit.iter().map(|(path, text)| {
            let kind = session.skill.files.kind_after_edit(path, text.as_deref());
            session.patch(path, before(path).as_deref(), text.as_deref().map(str::as_bytes), kind)
        }));
        // An agent chooses a skill by its front matter alone.
        let front_matter =
            |page: &str| split_front_matter(page).map(|(front_matter, _)| front_matter.to_owned());
        let may_trigger_otherwise = edit
            .get(SKILL_FILE)
            .into_iter()
            .flatten()
            .any(|page| front_matter(page) != front_matter(&session.skill.text));
        let tasks = self.confirming_tasks(|task| {
            task.config.is_trigger && may_trigger_otherwise && !self.options.only_description
        })?;
        let held_out = tasks.tasks.iter().filter(|task| self.held_out.contains(&task.name));
        let looked_at =
            Vec::from_iter(held_out.map(|task| Checksum::of(prompt_of(task).as_bytes()).hex()));

        let options = Options {
            edited: Some(Variant::Edited {
                skill: session.skill.name.clone(),
                edit: edit.clone(),
                patch: patch.clone(),
            }),
            earlier_looks: self.history.looks_at(&looked_at),
            ..self.agent_options()
        };
        if options.earlier_looks > 0 && self.history.last("confirm").is_none() {
            session.warn(&format!(
                "the held-out cases were in {} already, so it takes a larger gain to be confirmed",
                counted(options.earlier_looks as usize, "confirmation")
            ));
        }
        let read = |run: &Path| Report::new(&StoredRun::open(run)?, &Default::default());
        let run = self.history.step("confirm", &looked_at, |resume, on_start| {
            let mut options = Options { resume, ..options };
            loop {
                let run = self.session.run(&tasks, options.clone(), on_start)?.run_dir;
                // Trigger queries are repeated while they look worse. Repeating held-out cases would inflate the gain.
                options.one_more_of = read(&run)?
                    .tasks_to_repeat()
                    .into_iter()
                    .filter(|task| !self.held_out.contains(task))
                    .collect();
                if options.one_more_of.is_empty() {
                    return Ok(run);
                }
                options.resume = Some(run);
            }
        })?;
        let report = read(&run)?;
        let (rows, guards) = if self.options.only_description {
            (&report.triggering, &[][..])
        } else {
            (&report.skills, &report.triggering[..])
        };
        let row = rows.iter().find(|row| row.baseline.is_some()).ok_or_else(|| {
            Error::new(Kind::Attempt, format!("{} compared nothing", report.run_id))
        })?;
        let may_be_worse =
            |row: &SkillSummary| row.verdict <= Verdict::Blocked || !row.too_few.is_empty();
        improved.reason = format!("On the held-out cases, {}.", row.figures());
        match row.verdict {
            Verdict::Better if guards.iter().any(may_be_worse) => {
                improved.reason += " But the skill triggers worse, or may."
            }
            Verdict::Better => {
                improved.outcome = Outcome::Confirmed;
                improved.patch_file = Some(self.session.save_patch("improve", &patch)?);
                improved.patch = Some(patch);
                self.history.forget_looks_at(&looked_at)?;
            }
            Verdict::Blocked => {
                improved.reason += &format!(
                    " Too many have no score: {}.",
                    row.unscored_because.as_deref().unwrap_or_default()
                )
            }
            Verdict::Worse | Verdict::Inconclusive => {}
        }
        (improved.confirmation, improved.run_id) =
            (Some(row.pass_rate), Some(report.run_id.clone()));
        Ok(())
    }
}

impl Session<'_> {
    pub(super) fn apply(&self, edit: &Edit) -> Result<(), Error> {
        self.skill.files.verify(self.monitor)?;
        for (path, text) in edit {
            let (file, kind) =
                (self.folder.join(path), self.skill.files.kind_after_edit(path, text.as_deref()));
            match text {
                Some(text) => write_file(&file, text.as_bytes(), kind)?,
                None => drop(optional(std::fs::remove_file(&file).context("remove", &file))?),
            }
        }
        Ok(())
    }
}
