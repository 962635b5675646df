//! One machine's share of a run.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use testbay_base::error::Error;
use testbay_base::text::printable;

const MAX_COUNT: u32 = 100_000;

/// Share `index` of `count`. Any machine works its share out alone, and gets the same one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Shard {
    /// From 1.
    pub index: u32,
    pub count: u32,
    /// What names the job that it is part of. A shard that is started again under it resumes.
    pub job: Option<String>,
}

#[derive(Deserialize)]
struct Unchecked {
    index: u32,
    count: u32,
    job: Option<String>,
}

impl TryFrom<Unchecked> for Shard {
    type Error = Error;

    fn try_from(Unchecked { index, count, job }: Unchecked) -> Result<Self, Error> {
        let shard = Self { index, count, job };
        shard.check().map(|()| shard)
    }
}

impl Shard {
    /// This task's share of a Slurm job array or a Kubernetes Indexed Job, from its `variable`s.
    pub fn of_scheduler(variable: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        let refuse = |message: String| Error::usage(format!("--shard auto: {message}"));
        let number = |name: &str| {
            let parse = |text: String| {
                text.trim().parse::<u32>().map_err(|_| {
                    refuse(format!("{name} is `{}`, which is not a number", printable(&text)))
                })
            };
            variable(name).map(parse).transpose()
        };
        let (position, count, job) = if let Some(id) = number("SLURM_ARRAY_TASK_ID")? {
            let required = |name| {
                number(name)?.ok_or_else(|| refuse(format!("{name} is not set; pass --shard I/N")))
            };
            let (first, last, count) = (
                required("SLURM_ARRAY_TASK_MIN")?,
                required("SLURM_ARRAY_TASK_MAX")?,
                required("SLURM_ARRAY_TASK_COUNT")?,
            );
            let step = number("SLURM_ARRAY_TASK_STEP")?.unwrap_or(1).max(1);
            // In a list such as 1,2,7 a task cannot tell its own rank.
            let is_even = u64::from(first) + u64::from(count.saturating_sub(1)) * u64::from(step)
                == u64::from(last);
            let offset = id.checked_sub(first).filter(|offset| is_even && offset % step == 0);
            let offset = offset.ok_or_else(|| {
                refuse(
                    "the array's ids are not evenly spaced; use a range such as --array=1-8"
                        .to_owned(),
                )
            })?;
            (offset / step, count, variable("SLURM_ARRAY_JOB_ID"))
        } else if let Some(index) = number("JOB_COMPLETION_INDEX")? {
            let missing = || {
                refuse("Kubernetes does not tell a pod how many there are; set TESTBAY_SHARD_COUNT to the Job's `completions`".to_owned())
            };
            (index, number("TESTBAY_SHARD_COUNT")?.ok_or_else(missing)?, None)
        } else {
            return Err(refuse(
                "neither SLURM_ARRAY_TASK_ID nor JOB_COMPLETION_INDEX is set; pass --shard I/N"
                    .to_owned(),
            ));
        };
        Unchecked { index: position.saturating_add(1), count, job }.try_into()
    }

    pub fn check(&self) -> Result<(), Error> {
        if (1..=self.count).contains(&self.index) && self.count <= MAX_COUNT {
            return Ok(());
        }
        Err(Error::usage(format!(
            "there is no shard {self}; count from 1, up to at most {MAX_COUNT}"
        )))
    }

    /// Units go to the shards round-robin. So shards differ in size by at most one, and a slow task's
    /// repetitions are spread over them.
    pub fn takes(&self, unit: usize) -> bool {
        unit % self.count as usize + 1 == self.index as usize
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parts = text
            .split_once('/')
            .and_then(|(index, count)| index.trim().parse().ok().zip(count.trim().parse().ok()));
        let malformed = || {
            Error::usage(format!(
                "`{}` is not a shard; write I/N, such as 1/4, or `auto`",
                printable(text)
            ))
        };
        let (index, count) = parts.ok_or_else(malformed)?;
        Unchecked { index, count, job: None }.try_into()
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

#[test]
fn a_scheduler_says_which_shard_this_is() {
    let shard = |variables: &str| {
        let variable = |name: &str| {
            variables.split(' ').find_map(|pair| {
                Some(
                    pair.strip_prefix(name.trim_start_matches("SLURM_ARRAY_"))?
                        .strip_prefix('=')?
                        .to_owned(),
                )
            })
        };
        Shard::of_scheduler(variable).map_or_else(
            |error| error.to_string(),
            |shard| format!("{shard} {}", shard.job.as_deref().unwrap_or("-")),
        )
    };
    assert_eq!(shard("TASK_ID=0 TASK_MIN=0 TASK_MAX=3 TASK_COUNT=4 JOB_ID=9"), "1/4 9");
    assert_eq!(shard("TASK_ID=7 TASK_MIN=1 TASK_MAX=7 TASK_COUNT=4 TASK_STEP=2"), "4/4 -");
    assert_eq!(shard("JOB_COMPLETION_INDEX=2 TESTBAY_SHARD_COUNT=3 "), "3/3 -");
    assert!(shard("TASK_ID=2 TASK_MIN=1 TASK_MAX=7 TASK_COUNT=3").contains("evenly spaced"));
    assert!(shard("JOB_COMPLETION_INDEX=2").contains("TESTBAY_SHARD_COUNT"));
    assert!(shard("JOB_COMPLETION_INDEX=3 TESTBAY_SHARD_COUNT=3").contains("no shard 4/3"));
    assert!(shard("").contains("neither"));
}
