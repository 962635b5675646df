//! The page that shows runs. It is one program, in `page/`, which reads JSON documents: from `server`, or from its own file
//! when it is saved.

mod api;
mod files;
mod markdown;
mod server;
mod trial;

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
/// The most bytes that the trials of a saved page take together.
const SAVED_BYTES: usize = 48 << 20;

/// The only script that may run is the page's own. A frame inherits this policy.
fn policy() -> String {
    let hash = STANDARD.encode(Sha256::digest(SCRIPT));
    format!(
        "default-src 'none'; script-src 'sha256-{hash}'; style-src 'unsafe-inline'; img-src data:; font-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'"
    )
}

/// `before` and `after` surround the script, which draws the first screen without waiting for `after` to load.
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

/// An element from which the page's script reads an encoded document.
fn embed(id: &str, document: &str) -> String {
    format!("<script type=\"application/json\" id=\"{id}\">{document}</script>\n")
}

/// The page with one run in it, which needs nothing else.
pub fn saved_page(report: &Report) -> Result<String, Error> {
    // A trial that did not pass is likelier to be read, so it gets more room. Room that is left goes to later trials.
    let shares = |has_passed| if has_passed { 1 } else { 3 };
    let mut shares_left: usize = report.attempts().map(|(_, has_passed)| shares(has_passed)).sum();
    let (run, reviews) = (Dir::open(&report.run_dir)?, Reviews::read(&report.run_dir)?);
    let (mut room, mut trials) = (SAVED_BYTES, Vec::new());
    for (root, has_passed) in report.attempts() {
        let (key, own_room) = (trial_key(root), room / shares_left * shares(has_passed));
        let document = encode(trial::document(&trial::open(&run, &key)?, &reviews, own_room)?);
        room = room.saturating_sub(document.len());
        shares_left -= shares(has_passed);
        trials.push(format!("{}:{document}", encode(key.into())));
    }
    trials.sort();
    let trials = format!("{{{}}}", trials.join(",\n"));
    Ok(page(&embed("run", &encode(report.overview())), &embed("trials", &trials)))
}
