//! What the modules for all languages share: snippets, the keyword filter and the parser.

mod keywords;
mod language;
mod logical_lines;
mod parser;
mod placeholders;
mod snippet;

pub(crate) use keywords::{mentions_temp, temp_words, variables_read};
pub(crate) use language::Dialect;
pub use language::Language;
pub(crate) use logical_lines::logical_lines;
pub(crate) use parser::TooComplex;
pub use parser::{Child, MAX_DEPTH, children, parse};
pub(crate) use placeholders::Masked;
pub use placeholders::mask;
pub use snippet::Snippet;
pub(crate) use snippet::Span;
