//! Remedies for the mistakes that people make in finding and laying out a manifest.

use std::ffi::OsString;
use std::path::Path;

use serde_json::Value;
use testbay_base::text::located::Document;
use testbay_base::text::{Complaint, printable};

use super::{FILE_NAMES, Manifest};

/// A crowded folder must not slow a command that needs no manifest.
const MOST_NAMES: usize = 2000;
const MOST_TYPOS: usize = 2;

/// Each table's name in the schema, and where its keys are written.
const PLACES: [(&str, &str); 8] = [
    ("", "at the top, before the first table"),
    ("/$defs/Task", "in a [[task]], before its checks"),
    ("/$defs/Check", "in a [[task.check]]"),
    ("/$defs/Agent", "in an [[agent]]"),
    ("/$defs/Asset", "in an asset"),
    ("/$defs/Setup", "in a task's `setup`"),
    ("/$defs/Lint", "in [lint]"),
    ("/$defs/Sandbox", "in [sandbox]"),
];

fn names(folder: &Path) -> impl Iterator<Item = OsString> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten().take(MOST_NAMES);
    entries.map(|entry| entry.file_name())
}

/// What to say of a file in a folder without a manifest that was probably meant as one.
pub fn misnamed_manifest(folder: &Path) -> Option<String> {
    let is_near = |name: &String| {
        let name = name.to_lowercase();
        let name = name.trim_start_matches('.').trim_end_matches(".txt");
        let is_report = name.ends_with(".html") || name.ends_with(".xml");
        // The lengths rule out most names at a fraction of the distance's cost.
        let is_typo = name.chars().count().abs_diff(FILE_NAMES[0].len()) <= MOST_TYPOS
            && strsim::damerau_levenshtein(name, FILE_NAMES[0]) <= MOST_TYPOS;
        name == FILE_NAMES[1] || (is_typo && !is_report)
    };
    let name = names(folder).filter_map(|name| name.into_string().ok()).filter(is_near).min()?;
    Some(format!("`{}` is not read; name it {}", printable(&name), FILE_NAMES.join(" or ")))
}

pub(super) fn for_missing(folder: &Path) -> String {
    let has_one = |name: &OsString| folder.join(name).join(FILE_NAMES[0]).is_file();
    let below = || {
        let name = names(folder).filter(has_one).min()?;
        let name = printable(&name.to_string_lossy()).into_owned();
        Some(format!("there is one in `{name}`: go there, or name it with --manifest"))
    };
    misnamed_manifest(folder)
        .or_else(below)
        .unwrap_or_else(|| "start one with `testbay init`, or name one with --manifest".to_owned())
}

/// Says where a table or a key belongs, if that is what is wrong with it.
pub(super) fn for_layout(complaint: Complaint, document: &Document) -> Complaint {
    let Ok(whole) = document.parse::<Value>() else { return complaint };
    // A [[task.check]] beneath one of these makes `task` a table, which is what the parser reports.
    for (key, meant) in [("tasks", "task"), ("agents", "agent"), ("check", "task.check")] {
        if whole[key][0].is_object() {
            return document.complain(key, format!("unknown table; did you mean [[{meant}]]?"));
        }
    }
    let name = complaint.key.rsplit('.').next().unwrap_or_default();
    let message = if complaint.message.starts_with("expected a list") {
        match name {
            "task" | "agent" => format!("write [[{name}]], with double brackets"),
            "check" | "mount" => format!("write [[task.{name}]], with double brackets"),
            "env" => "list the names of your variables, as in [\"API_KEY\"]; a task's `variables` sets values".to_owned(),
            _ => return complaint,
        }
    } else if complaint.message.starts_with("unknown key") {
        let schema = Manifest::schema();
        let has_it = |(table, _): &&(&str, &str)| {
            schema.pointer(&format!("{table}/properties/{name}")).is_some()
        };
        let places: Vec<_> = PLACES.iter().filter(has_it).map(|(_, place)| *place).collect();
        if places.is_empty() {
            return complaint;
        }
        let choices = complaint.message.split_once("; ").map_or("", |(_, choices)| choices);
        format!("`{name}` belongs {}; here, {choices}", places.join(", or "))
    } else {
        return complaint;
    };
    Complaint { message, ..complaint }
}
