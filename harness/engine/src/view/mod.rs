//! The page that shows runs. It is one program, in `page/`, which reads JSON documents: from `server`, or from its own file
//! when it is saved.

mod api;
mod files;
mod markdown;
mod server;
mod trial;

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use sha2::{Digest, Sha256};
use testbay_base::error::Error;
use testbay_base::fs::Dir;
use testbay_runs::report::{Report, legible, trial_key};
use testbay_runs::reviews::Reviews;

pub use api::{Runs, keep_overview};
pub use server::Server;

const SCRIPT: &str = concat!(
    include_str!("page/elements.js"),
    include_str!("page/work.js"),
    include_str!("page/screens.js"),
    include_str!("page/main.js")
);
/// The trials of a saved page share this much.
const SAVED_BYTES: usize = 48 << 20;

/// The only script that may run is the page's own. A frame inherits this policy.
fn policy() -> String {
    let hash = STANDARD.encode(Sha256::digest(SCRIPT));
    format!(
        "default-src 'none'; script-src 'sha256-{hash}'; style-src 'unsafe-inline'; img-src data:; font-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'"
    )
}

/// The page draws itself before the browser has read `after`.
fn page(before: &str, after: &str) -> String {
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<meta http-equiv=\"Content-Security-Policy\" content=\"{}\">\n\
        <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<title>testbay</title>\n<style>{}</style>\n\
        <body><noscript>This page needs JavaScript. `testbay report` prints the same figures.</noscript>\n{before}<script>{SCRIPT}</script>\n{after}</html>\n",
        policy(),
        include_str!("page/page.css"),
    )
}

/// A document as text. Control and text-direction characters are spelled out, and nothing in it can end an HTML element.
fn encode(mut document: Value) -> String {
    fn spell_out(value: &mut Value) {
        match value {
            Value::String(text) if text.contains(testbay_base::text::is_unprintable) => {
                *text = legible(text) + if text.ends_with('\n') { "\n" } else { "" }
            }
            Value::Array(items) => items.iter_mut().for_each(spell_out),
            Value::Object(fields) => fields.values_mut().for_each(spell_out),
            _ => {}
        }
    }
    spell_out(&mut document);
    document.to_string().replace('<', "\\u003c")
}

/// The page with one run in it, which needs nothing else.
pub fn saved_page(report: &Report) -> Result<String, Error> {
    // A trial that did not pass is the likelier to be read. What one does not use goes to those after it.
    let shares = |has_passed| if has_passed { 1 } else { 3 };
    let (mut room, mut shares_left) =
        (SAVED_BYTES, report.attempts().map(|(_, has_passed)| shares(has_passed)).sum::<usize>());
    let (run, reviews, mut trials) =
        (Dir::open(&report.run_dir)?, Reviews::read(&report.run_dir)?, BTreeMap::new());
    for (root, has_passed) in report.attempts() {
        let key = trial_key(root);
        let document = encode(trial::document(
            &trial::open(&run, &key)?,
            &reviews,
            room / shares_left * shares(has_passed),
        )?);
        (room, shares_left) =
            (room.saturating_sub(document.len()), shares_left - shares(has_passed));
        trials.insert(encode(key.into()), document);
    }
    let element = |id: &str, json: String| {
        format!("<script type=\"application/json\" id=\"{id}\">{json}</script>\n")
    };
    let trials = Vec::from_iter(trials.iter().map(|(key, document)| format!("{key}:{document}")))
        .join(",\n");
    Ok(page(
        &element("run", encode(report.overview())),
        &element("trials", format!("{{{trials}}}")),
    ))
}
