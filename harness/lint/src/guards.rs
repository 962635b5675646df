//! Finding the shell guards in skills, for `guard` to run.

use std::path::PathBuf;

use rayon::prelude::*;
use testbay_base::error::Error;
use testbay_base::text::Decoded;

use super::discover::{Discovered, Input, discover};
use super::facts::FoundGuard;
use super::finding::Skipped;
use super::lines::Lines;
use super::options::Options;
use super::reader::Reader;
use super::source;
use super::syntax::{Language, Snippet, mentions_temp};

#[derive(Debug)]
pub struct GuardSite {
    pub path: String,
    pub line: usize,
    pub guard: FoundGuard,
}

pub struct GuardSearch {
    pub sites: Vec<GuardSite>,
    /// The files that could not be searched.
    pub skipped: Vec<Skipped>,
}

/// The guards in the files that the lint would read, apart from those marked as bad examples.
pub fn find(paths: &[PathBuf], options: &Options) -> Result<GuardSearch, Error> {
    let Discovered { inputs, mut skipped } = discover(paths, options)?;
    let in_file = |input: &Input| {
        let Some(dialect) = input
            .dialect()
            .filter(|dialect| matches!(dialect.language, Language::Markdown | Language::Shell))
        else {
            return Ok(Vec::new());
        };
        let bytes = input.load()?;
        let decoded = Decoded::new(&bytes);
        let text = testbay_base::text::with_newlines(&decoded.text);
        if !mentions_temp(&text) {
            return Ok(Vec::new());
        }
        let mut reader = Reader::for_guards(source::read_snippet);
        reader
            .read(dialect.language, &Snippet::whole(&text, dialect.is_template))
            .map_err(|why| input.skipped(why, false))?;
        let (lines, facts) = (Lines::new(&text), reader.facts);
        let guards = facts
            .guards
            .into_iter()
            .filter(|guard| !facts.exempt.iter().any(|span| span.contains(&guard.span.start)));
        let path = input.display_path.to_string_lossy();
        Ok(guards
            .map(|guard| GuardSite {
                path: path.to_string(),
                line: lines.number(guard.span.start),
                guard,
            })
            .collect())
    };
    let mut sites = Vec::new();
    for result in inputs.par_iter().map(in_file).collect::<Vec<Result<Vec<_>, Skipped>>>() {
        match result {
            Ok(found) => sites.extend(found),
            Err(file) => skipped.push(file),
        }
    }
    Ok(GuardSearch { sites, skipped })
}
