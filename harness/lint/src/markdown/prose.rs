//! Finding the temp paths and commands in a paragraph of prose.

use std::ops::Range;

use super::examples::DocumentContext;
use super::sentence::{CODE_MARKER, CONTEXT_BYTES, Sentence};
use crate::reader::Reader;
use crate::shell;
use crate::syntax::{Language, Snippet, TooComplex, mentions_temp, temp_words};

/// The inline content of one block.
#[derive(Default)]
pub(super) struct Paragraph {
    words: String,
    candidates: Vec<Candidate>,
}

struct Candidate {
    /// Its place in `words`.
    position: Range<usize>,
    /// Its place in the document.
    range: Range<usize>,
    is_code: bool,
}

impl Paragraph {
    pub fn words(&self) -> &str {
        &self.words
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    pub fn clear(&mut self) {
        self.words.clear();
        self.candidates.clear();
    }

    pub fn push_break(&mut self) {
        self.words.push('\n');
    }

    pub fn push_text(&mut self, document: &Snippet<'_>, range: Range<usize>) {
        let text = &document.text[range.clone()];
        for start in temp_words(text).filter(|start| text[*start..].starts_with("/tmp/")) {
            // The parser splits text at `<name>` and `_`, so take the whole word from the document.
            let length = word_length(&document.text[range.start + start..]);
            let (position, start) = (self.words.len() + start, range.start + start);
            self.candidates.push(Candidate {
                position: position..position,
                range: start..start + length,
                is_code: false,
            });
        }
        self.words.push_str(text);
    }

    pub fn push_code(&mut self, document: &Snippet<'_>, range: Range<usize>) {
        let span = &document.text[range.clone()];
        let start = self.words.len();
        self.words.push(CODE_MARKER);
        if mentions_temp(span) {
            let code = span.trim_start_matches('`').trim_start();
            let from = range.end - code.len();
            let range = from..from + code.trim_end_matches('`').trim_end().len();
            self.candidates.push(Candidate {
                position: start..self.words.len(),
                range,
                is_code: true,
            });
        }
    }

    pub fn read(
        &self,
        reader: &mut Reader,
        document: &Snippet<'_>,
        context: &DocumentContext,
    ) -> Result<(), TooComplex> {
        for candidate in &self.candidates {
            let mut code = document.slice(candidate.range.clone());
            if matches!(&*code.text, "/tmp" | "/tmp/" | "mktemp" | "TMPDIR" | "$TMPDIR") {
                continue;
            }
            let mut sentence = Sentence::around(&self.words, &candidate.position);
            // An item of a list carries on the sentence that introduced the list.
            if let Some(intro) = context.list_intro().filter(|_| sentence.before.len() < 24) {
                sentence.before = format!(
                    "{} {}",
                    Sentence::around(intro, &(intro.len()..intro.len())).before,
                    sentence.before
                );
            }
            // A bare command in prose is not rewritten, because the same text may appear elsewhere,
            // such as in a list of allowed tools.
            code.is_rewritable &= code.text.contains("$(");
            // The agent's harness runs !`command` itself, whatever the words around it say.
            if candidate.is_code && self.words[..candidate.position.start].ends_with('!') {
                reader.read(Language::Shell, &code)?;
            } else if sentence.warns() || context.in_bad_section() {
                continue;
            } else if let Some(path) = shell::single_path(&code)? {
                let usage = sentence.usage_of(&path, candidate.is_code, context.is_in_table());
                reader.facts.record_use(path, code.span(0..code.text.len()), usage);
            } else if candidate.is_code && sentence.presents_as_command(&code.text) {
                reader.read(Language::Shell, &code)?;
            } else if candidate.is_code && !context.is_in_table() {
                // A text that the agent is to pass on may cite a folder of the skill's, as `/tmp/tool/<run>/`.
                for start in
                    temp_words(&code.text).filter(|start| code.text[*start..].starts_with("/tmp/"))
                {
                    let word = code.slice(start..start + word_length(&code.text[start..]));
                    if let Some(path) =
                        shell::single_path(&word)?.filter(|_| word.text.ends_with(">/"))
                    {
                        let usage = sentence.usage_of(&path, true, false);
                        reader.facts.record_use(path, word.span(0..word.text.len()), usage);
                    }
                }
            }
        }
        Ok(())
    }
}

/// How much of `text` is its first word, without the sentence's punctuation.
fn word_length(text: &str) -> usize {
    let word = text[..text.floor_char_boundary(CONTEXT_BYTES)].split(char::is_whitespace).next();
    word.unwrap_or_default().trim_end_matches(['.', ',', ';', ':', ')', '"', '\'', '*']).len()
}
