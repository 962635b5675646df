//! A condition on a text, which the `answer` and `file` checks share.

use std::cmp::Ordering;

use testbay_tasks::model::pattern::Matcher;
use testbay_tasks::model::{AnswerCheck, Pattern};

use super::CheckContext;
use crate::attempt::AttemptError;

/// A pattern of one check. If it cannot be decided, that is an error, and never a pass.
pub(super) struct CompiledPattern<'a> {
    matcher: Matcher,
    pub written: &'a str,
    context: CheckContext<'a>,
}

impl<'a> CompiledPattern<'a> {
    pub fn new(pattern: &'a Pattern, context: CheckContext<'a>) -> Result<Self, AttemptError> {
        let matcher = Matcher::new(&pattern.regex)
            .map_err(|cause| context.broken(&format!("has an invalid pattern: {cause}")))?;
        Ok(Self { matcher, written: &pattern.written, context })
    }

    /// How often it matches, counting no further than `most`.
    pub fn count(&self, text: &str, most: usize) -> Result<usize, AttemptError> {
        self.matcher
            .count(text, most)
            .map_err(|cause| self.context.broken(&format!("gave up on its pattern: {cause}")))
    }

    pub fn is_match(&self, text: &str) -> Result<bool, AttemptError> {
        Ok(self.count(text, 1)? == 1)
    }
}

pub(super) struct TextCondition<'a> {
    keys: &'a AnswerCheck,
    pattern: Option<CompiledPattern<'a>>,
}

/// Whether a condition forbids any text. If so, it cannot pass while a part of the text is unread.
pub(super) fn forbids_text(keys: &AnswerCheck) -> bool {
    keys.is_negated() || keys.forbidden_text().is_some()
}

impl<'a> TextCondition<'a> {
    pub fn new(keys: &'a AnswerCheck, context: CheckContext<'a>) -> Result<Self, AttemptError> {
        let pattern = keys
            .matches
            .as_ref()
            .map(|pattern| CompiledPattern::new(pattern, context))
            .transpose()?;
        Ok(Self { keys, pattern })
    }

    /// What the text must have and does not, as words such as "no `42`".
    pub fn missing(&self, text: &str) -> Result<Option<String>, AttemptError> {
        if self.keys.is_negated() {
            return Ok(None);
        }
        if let Some(wanted) = self.keys.contains.as_ref().filter(|wanted| !text.contains(*wanted)) {
            return Ok(Some(format!("no `{wanted:.100}`")));
        }
        let Some(pattern) = &self.pattern else { return Ok(None) };
        let written = pattern.written;
        let Some(wanted) = self.keys.count.map(|count| count as usize) else {
            return Ok((!pattern.is_match(text)?).then(|| format!("no match of `{written:.100}`")));
        };
        let comparison = match pattern.count(text, wanted + 1)?.cmp(&wanted) {
            Ordering::Equal => return Ok(None),
            Ordering::Less => "fewer",
            Ordering::Greater => "more",
        };
        Ok(Some(format!("{comparison} than {wanted} matches of `{written:.100}`")))
    }

    /// What the text has and must not, as words such as "`TODO`".
    pub fn forbidden(&self, text: &str) -> Result<Option<String>, AttemptError> {
        let is_negated = self.keys.is_negated();
        let forbidden =
            if is_negated { self.keys.contains.as_deref() } else { self.keys.forbidden_text() };
        if let Some(forbidden) = forbidden.filter(|forbidden| text.contains(forbidden)) {
            return Ok(Some(format!("`{forbidden:.100}`")));
        }
        match &self.pattern {
            Some(pattern) if is_negated && pattern.is_match(text)? => {
                Ok(Some(format!("a match of `{:.100}`", pattern.written)))
            }
            _ => Ok(None),
        }
    }
}

#[test]
fn both_forms_of_absent_forbid_text() {
    let forbids = |keys| forbids_text(&toml::from_str::<AnswerCheck>(keys).unwrap());
    assert!(forbids("absent = 'TODO'") && forbids("contains = 'TODO'\nabsent = true"));
    assert!(!forbids("contains = 'TODO'"));
}
