//! What a rule returns.

use super::facts::Span;
use super::rule::Rule;

/// A rule's result, before it is given a line, a severity and a file.
#[derive(Debug, Clone)]
pub(super) struct Violation {
    pub rule: Rule,
    pub span: Span,
    pub message: String,
    pub help: String,
    /// Violations on one line with the same cause become one finding, and a terminal shows those of one
    /// file together. With `None`, only exact duplicates are merged.
    pub cause: Option<String>,
    /// Text to put in place of `span`. Only a rewrite known to be safe is given.
    pub fix: Option<String>,
    /// The start of the names that `fix` would move out of `/tmp`. It is safe only if nothing looks for them there.
    pub moved_name: Option<String>,
    /// The fault is only likely, or the skill works in spite of it. By default it is then a warning.
    pub is_advice: bool,
}

impl Violation {
    pub fn new(
        rule: Rule,
        span: &Span,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Self {
        Self {
            rule,
            span: span.clone(),
            message: message.into(),
            help: help.into(),
            cause: None,
            fix: None,
            moved_name: None,
            is_advice: false,
        }
    }

    pub fn advice_if(self, is_advice: bool) -> Self {
        Self { is_advice, ..self }
    }
}
