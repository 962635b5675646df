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
    /// Violations on one line with the same cause become one finding. With `None`, only exact
    /// duplicates are merged.
    pub cause: Option<String>,
    /// Text to put in place of `span`. Only a rewrite known to be safe is given.
    pub fix: Option<String>,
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
        }
    }
}
