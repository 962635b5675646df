//! The judge's agreement with a user's own verdicts.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde::Serialize;
use testbay_base::error::Error;
use testbay_base::fs::Context;
use testbay_base::text::{Decoded, printable};

use super::render::{csv_table, csv_text};
use crate::result::Status;
use crate::stored::StoredRun;

const COLUMNS: [&str; 5] = ["task", "agent", "repetition", "assertion", "passed"];
const MAX_BYTES: u64 = 64 << 20;

/// How the judge's stored verdicts compare with labels.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Agreement {
    /// How many verdicts have a label.
    pub labelled: usize,
    /// How many of those the judge agrees with.
    pub agreed: usize,
    /// Cohen's kappa: 1 is full agreement, and 0 is what chance gives. There is none if the judge and
    /// the labels both give one and the same verdict throughout.
    pub kappa: Option<f64>,
    /// The verdicts that differ from their label, which is then the opposite.
    pub differences: Vec<JudgedAssertion>,
}

/// The judge's verdict on one assertion in one trial.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct JudgedAssertion {
    pub task: String,
    pub agent: String,
    /// The repetition, from 1.
    pub repetition: u32,
    pub assertion: String,
    pub judge_passed: bool,
    pub evidence: String,
    pub attempt_root: PathBuf,
}

/// A task, an agent, a repetition and an assertion, as they survive a spreadsheet.
type Key = [String; 4];

fn key(fields: [&str; 4]) -> Key {
    fields.map(|field| {
        let field = printable(field).replace(';', ",");
        field.trim_start_matches('\'').split_whitespace().collect::<Vec<_>>().join(" ")
    })
}

fn judged_assertions(run: &StoredRun) -> Result<BTreeMap<Key, JudgedAssertion>, Error> {
    let mut all = BTreeMap::new();
    run.each_result(|root, result| {
        let agent = result.agent.map(|agent| agent.to_string()).unwrap_or_default();
        let repetition = result.identity.repetition;
        for check in result.checks.into_iter().filter(|check| {
            check.votes.is_some() && !check.unseen && result.status != Status::Error
        }) {
            all.entry(key([&result.task, &agent, &repetition.to_string(), &check.name]))
                .or_insert_with(|| JudgedAssertion {
                    task: result.task.clone(),
                    agent: agent.clone(),
                    repetition,
                    assertion: check.name,
                    judge_passed: check.passed,
                    evidence: check.evidence.unwrap_or_default(),
                    attempt_root: root.to_owned(),
                });
        }
    })?;
    if all.is_empty() {
        return Err(Error::usage(format!(
            "{} has no verdict of a judge to label; choose a run with assertions in prose",
            printable(&run.name())
        )));
    }
    Ok(all)
}

/// A CSV file with a row for each judged assertion, whose `passed` is left for the user to fill in.
/// The judge's verdicts are not in it, so that they cannot sway the user.
pub fn blank_labels(run: &StoredRun) -> Result<String, Error> {
    let row = |judged: &JudgedAssertion| {
        [
            csv_text(&judged.task),
            csv_text(&judged.agent),
            judged.repetition.to_string(),
            csv_text(&judged.assertion),
            String::new(),
            csv_text(&judged.attempt_root.to_string_lossy()),
        ]
    };
    let header = ["task", "agent", "repetition", "assertion", "passed", "attempt"];
    let table = csv_table(header, judged_assertions(run)?.values().map(row));
    // Without a byte order mark Excel reads a legacy encoding, and the assertions that it saves no longer match.
    Ok(if table.is_ascii() { table } else { format!("\u{feff}{table}") })
}

impl Agreement {
    /// Compares a run's verdicts with the labels in a CSV file such as [`blank_labels`] makes. The judge
    /// is not asked again.
    pub fn new(run: &StoredRun, labels: &Path) -> Result<Self, Error> {
        let judged = judged_assertions(run)?;
        let invalid = |cause: String| {
            Error::usage(format!("{}: {}", printable(&labels.to_string_lossy()), printable(&cause)))
        };
        if labels.metadata().context("read", labels)?.len() > MAX_BYTES {
            return Err(invalid(format!(
                "it is over {} MiB; label fewer verdicts",
                MAX_BYTES >> 20
            )));
        }
        let bytes = std::fs::read(labels).context("read", labels)?;
        let text = decode(&bytes).map_err(invalid)?;
        let (mut pairs, mut differences) = (Vec::new(), Vec::new());
        for Label { line, key, passed } in parse(&text).map_err(invalid)? {
            let verdict = judged.get(&key).ok_or_else(|| {
                let [task, agent, repetition, assertion] = &key;
                invalid(format!(
                    "line {line}: the run has no verdict on `{assertion:.80}` for {task} {agent} #{repetition}; correct the row, or empty its `passed`"
                ))
            })?;
            pairs.push((passed, verdict.judge_passed));
            if passed != verdict.judge_passed {
                differences.push(verdict.clone());
            }
        }
        Ok(Self {
            labelled: pairs.len(),
            agreed: pairs.len() - differences.len(),
            kappa: kappa(&pairs),
            differences,
        })
    }
}

struct Label {
    line: u64,
    key: Key,
    passed: bool,
}

fn decode(bytes: &[u8]) -> Result<String, String> {
    let Decoded { text, first_invalid, .. } = Decoded::new(bytes);
    // That covers a workbook, and Excel's plain CSV, which is in the system's code page.
    if first_invalid.is_some() {
        return Err("it is not UTF-8 text; in Excel, use Save As and choose CSV UTF-8".to_owned());
    }
    // The CSV parser miscounts lines that end in CRLF.
    Ok(text.replace("\r\n", "\n"))
}

fn parse(text: &str) -> Result<Vec<Label>, String> {
    // A spreadsheet saves with the list separator of its locale, and Excel lets a first line such as `sep=;` name it.
    let (delimiter, text) = match text.trim_start_matches('"').strip_prefix("sep=") {
        // The line's end stays, so that line numbers are still the file's.
        Some(rest) => (rest.bytes().next(), rest.trim_start_matches(|character| character != '\n')),
        None => (text.bytes().find(|byte| b",;\t".contains(byte)), text),
    };
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter.unwrap_or(b','))
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());
    let header = reader.headers().map_err(|error| error.to_string())?;
    let mut columns = [0; 5];
    for (column, name) in columns.iter_mut().zip(COLUMNS) {
        *column = header.iter().position(|found| found.eq_ignore_ascii_case(name)).ok_or_else(|| {
            format!("its first line has no column `{name}`; start from the file that `--write-labels` makes")
        })?;
    }
    let (mut labels, mut earlier) = (Vec::new(), HashMap::new());
    for record in reader.records() {
        let record = record.map_err(|error| error.to_string())?;
        let line = record.position().map_or(0, csv::Position::line);
        let [task, agent, repetition, assertion, passed] =
            columns.map(|column| record.get(column).unwrap_or_default());
        let passed = match passed.to_lowercase().as_str() {
            "" => continue,
            "true" | "yes" | "y" | "1" | "pass" | "passed" => true,
            "false" | "no" | "n" | "0" | "fail" | "failed" => false,
            _ => {
                return Err(format!(
                    "line {line}: `{passed:.40}` is no verdict; write yes or no, or leave it empty"
                ));
            }
        };
        let key = key([task, agent, repetition, assertion]);
        match earlier.insert(key.clone(), (line, passed)) {
            None => labels.push(Label { line, key, passed }),
            Some((_, same)) if same == passed => {}
            Some((other, _)) => {
                return Err(format!(
                    "lines {other} and {line} give one assertion opposite labels; remove one"
                ));
            }
        }
    }
    if labels.is_empty() {
        return Err("no row has a label; write yes or no in the column `passed`".to_owned());
    }
    Ok(labels)
}

pub(super) fn kappa(pairs: &[(bool, bool)]) -> Option<f64> {
    let share = |has: fn(&(bool, bool)) -> bool| {
        pairs.iter().filter(|pair| has(pair)).count() as f64 / pairs.len() as f64
    };
    let (first, second) = (share(|pair| pair.0), share(|pair| pair.1));
    let by_chance = first * second + (1.0 - first) * (1.0 - second);
    (by_chance < 1.0).then(|| (share(|pair| pair.0 == pair.1) - by_chance) / (1.0 - by_chance))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_excel_saves_is_read_or_refused_with_a_remedy() {
        let csv =
            "task,agent,repetition,assertion,passed\r\nt,a,1,café,TRUE\r\nt,a,2,café,FALSE\r\n";
        let unicode_text = format!("\u{feff}{}", csv.replace(',', "\t"));
        let files: [(Vec<u8>, u64); 3] = [
            (unicode_text.encode_utf16().flat_map(u16::to_le_bytes).collect(), 2),
            (format!("\u{feff}\"sep=,\"\r\n{csv}").into_bytes(), 3),
            (format!("sep=|\r\n{}", csv.replace(',', "|")).into_bytes(), 3),
        ];
        for (bytes, line) in files {
            let labels = parse(&decode(&bytes).unwrap()).unwrap();
            assert_eq!((labels[0].line, &*labels[0].key[3]), (line, "café"));
            assert!(labels[0].passed && !labels[1].passed);
        }
        assert!(decode(b"t,a,1,caf\xe9,yes").unwrap_err().contains("CSV UTF-8"));
    }

    #[test]
    fn kappa_matches_a_worked_table() {
        let table =
            [((true, true), 20), ((true, false), 5), ((false, true), 10), ((false, false), 15)];
        let pairs: Vec<_> = table.into_iter().flat_map(|(pair, count)| vec![pair; count]).collect();
        assert!((kappa(&pairs).unwrap() - 0.4).abs() < 1e-12);
        assert_eq!(kappa(&[(true, false), (false, true)]), Some(-1.0));
        assert_eq!(kappa(&[(true, true), (true, true)]), None);
    }
}
