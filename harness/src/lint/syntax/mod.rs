//! What the modules for all languages share: snippets, the keyword filter and the parser.

mod keywords;
mod language;
mod logical_lines;
mod parser;
mod placeholders;
mod snippet;

pub(crate) use keywords::{mentions_temp, temp_words, variables_read};
pub(crate) use language::{Dialect, Language};
pub(crate) use logical_lines::logical_lines;
pub(crate) use parser::{Child, MAX_DEPTH, TooComplex, children, parse};
pub(crate) use placeholders::{Masked, mask};
pub(crate) use snippet::{Snippet, Span};
