//! `skills.json`: the text of a run's skills, so that two runs can show how a skill differed, committed or not.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use testbay_base::error::Error;
use testbay_base::fs::stored::{self, Stored};
use testbay_tasks::skill::Skill;

const FILE_NAME: &str = "skills.json";
const MAX_FILE_BYTES: usize = 256 << 10;
const MAX_TOTAL_BYTES: usize = 8 << 20;

#[derive(Serialize, Deserialize)]
pub struct SkillTexts {
    version: u32,
    /// By the skill's name and the path in it. A checksum stands for a file that is large, or is not text.
    files: BTreeMap<String, String>,
}

impl Stored for SkillTexts {
    const VERSION: u32 = 1;
    const MAX_BYTES: u64 = 256 << 20;
    const REMEDY: &'static str = "remove it";

    fn version(&self) -> u32 {
        self.version
    }
}

impl SkillTexts {
    pub fn save<'a>(skills: impl Iterator<Item = &'a Skill>, run: &Path) -> Result<(), Error> {
        let (mut files, mut room, mut seen) = (BTreeMap::new(), MAX_TOTAL_BYTES, BTreeSet::new());
        for skill in skills.filter(|skill| seen.insert(&skill.name)) {
            for (path, file) in skill.files.tree().iter() {
                let text = (room > 0).then(|| skill.files.read_text(path)).flatten();
                let text = text.filter(|text| text.len() <= MAX_FILE_BYTES && !text.contains('\0'));
                let text = text.unwrap_or_else(|| {
                    format!("{}\n", testbay_base::tree::Checksum::of(&file.digest))
                });
                room = room.saturating_sub(text.len());
                files.insert(format!("{}/{path}", skill.name), text);
            }
        }
        if files.is_empty() {
            return Ok(());
        }
        Ok(testbay_base::fs::write_atomic(
            &run.join(FILE_NAME),
            &stored::encode(run, &Self { version: Self::VERSION, files })?,
        )?)
    }

    /// The path and the diff of each file that differs, in the skills that both runs have. `None` if one has no record of them.
    pub fn differences(runs: [&Path; 2]) -> Result<Option<Vec<(String, String)>>, Error> {
        let [earlier, later] = runs.map(|run| stored::read::<Self>(&run.join(FILE_NAME)));
        let Some((earlier, later)) = earlier?.zip(later?) else { return Ok(None) };
        let difference = |path: &String| {
            let skill = format!("{}/{}", path.split('/').next()?, testbay_tasks::skill::SKILL_FILE);
            let [old, new] = [&earlier, &later].map(|run| {
                run.files
                    .contains_key(&skill)
                    .then(|| run.files.get(path).map_or("", String::as_str))
            });
            let (old, new) = old.zip(new).filter(|(old, new)| old != new)?;
            Some((path.clone(), similar::TextDiff::from_lines(old, new).unified_diff().to_string()))
        };
        Ok(Some(
            BTreeSet::from_iter(earlier.files.keys().chain(later.files.keys()))
                .into_iter()
                .filter_map(difference)
                .collect(),
        ))
    }
}
