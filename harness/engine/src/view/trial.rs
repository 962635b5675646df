//! One trial, as the page shows it.

use serde_json::{Value, json};
use testbay_base::error::Error;
use testbay_base::fs::Dir;
use testbay_runs::report::{AttemptView, ViewEntry};
use testbay_runs::result::{AttemptResult, CheckResult};
use testbay_runs::reviews::{Reviews, WorkId};
use testbay_tasks::workspace::CELLS;

use super::{files, markdown};
use crate::work::Work;

const MAX_TRANSCRIPT_BYTES: usize = 4 << 20;

pub(super) struct Attempt {
    pub folder: Dir,
    pub result: AttemptResult,
}

/// `key` may come from a request, so any path but that of one of this run's attempts is refused.
pub(super) fn open(run: &Dir, key: &str) -> Result<Attempt, Error> {
    let names = Vec::from_iter(key.split('/'));
    let missing = || Error::usage("the run has no such trial");
    if names.len() != 3 || names.iter().any(|name| matches!(*name, "" | "." | "..")) {
        return Err(missing());
    }
    let folder = run.child(CELLS)?.descend(key).map_err(|_| missing())?;
    let result = AttemptResult::open(folder.path())?.ok_or_else(missing)?;
    Ok(Attempt { folder, result })
}

/// The trial as the page reads it, in about `room` bytes.
pub(super) fn document(
    Attempt { folder, result }: &Attempt,
    reviews: &Reviews,
    room: usize,
) -> Result<Value, Error> {
    let view =
        AttemptView::with_reviews(folder.path(), reviews, (room / 2).min(MAX_TRANSCRIPT_BYTES))?;
    let (id, reviewed) = (WorkId::of(result), view.result.as_ref().unwrap_or(result));
    let check = |(check, entry): (&CheckResult, &ViewEntry)| {
        let judge = check.votes.map(|_| match (check.unseen, check.passed) {
            (true, _) => "unseen",
            (_, true) => "passed",
            _ => "failed",
        });
        json!({ "label": entry.label, "text": entry.text, "passed": check.passed, "unseen": check.unseen, "judge": judge, "person": reviews.verdict(&id, check) })
    };
    let entry = |entry: &ViewEntry| match &*entry.label {
        "Agent" => json!({ "label": entry.label, "markdown": markdown::tokens(&entry.text) }),
        _ => json!(entry),
    };
    let mut document = work_document(&Work::read(folder, result)?, folder, room / 3 * 2);
    let is_ungraded = reviewed.error.is_some() && !reviewed.is_error();
    document["status"] = if is_ungraded { json!("ungraded") } else { json!(reviewed.status) };
    document["reason"] = json!(
        reviewed.reason.as_ref().filter(|_| reviewed.error.is_some() || reviewed.checks.is_empty())
    );
    document["facts"] = view.facts().into();
    document["checks"] = result.checks.iter().zip(&view.checks).map(check).collect();
    document["transcript"] = view.transcript.iter().map(entry).collect();
    document["note"] = reviews.note(&id).into();
    Ok(document)
}

/// Only what the agent made, which is all that blind review shows.
pub(super) fn work_document(work: &Work, attempt: &Dir, room: usize) -> Value {
    let most = (room / 4 / work.messages.len().max(1)).clamp(400, MAX_TRANSCRIPT_BYTES);
    let shortened = |text: &String| {
        if text.len() > most {
            format!("{} [cut short]", &text[..text.floor_char_boundary(most)])
        } else {
            text.clone()
        }
    };
    let messages = work.messages.iter().map(|text| markdown::tokens(&shortened(text)));
    json!({ "prompt": shortened(&work.prompt), "messages": Vec::from_iter(messages), "files": files::documents(&work.files, attempt, room) })
}
