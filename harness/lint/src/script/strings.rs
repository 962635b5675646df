//! String literals: their values, and the shell or Markdown that some of them hold.

use std::ops::Range;

use tree_sitter::Node;

use super::evaluator::{Evaluated, Evaluator};
use super::nodes::operands;
use crate::syntax::{Language, TooComplex, mentions_temp};
use crate::value::{Part, Value};

impl<'t> Evaluator<'_, 't> {
    pub(super) fn string(&mut self, node: Node<'t>) -> Evaluated {
        let mut value = Value::default();
        for part in operands(node) {
            match part.kind() {
                "string_content" | "string_fragment" | "escape_sequence" => {
                    let text = self.text(part);
                    value.push(Part::Text(text[..text.floor_char_boundary(512)].to_owned()));
                }
                "interpolation" | "template_substitution" => {
                    if let Some(inner) = part.named_child(0) {
                        value.append(self.visit(inner)?);
                    }
                }
                "string" => value.append(self.visit(part)?),
                _ => {}
            }
        }
        // A script that generates a skill holds that skill's fences in a string.
        let text = self.text(node);
        let is_docstring =
            || node.parent().is_some_and(|parent| parent.kind() == "expression_statement");
        if (text.contains("```") || text.contains("\\`\\`\\`")) && !is_docstring() {
            self.read_string_as(Language::Markdown, node)?;
        }
        Ok(value)
    }

    pub(super) fn read_string_as(
        &mut self,
        language: Language,
        node: Node<'t>,
    ) -> Result<(), TooComplex> {
        let Some(content) = content(node).filter(|_| mentions_temp(self.text(node))) else {
            return Ok(());
        };
        let mut inner = self.code.unescaped(content, "\"'`$\\");
        inner.has_placeholders = true;
        self.reader.read(language, &inner)
    }
}

/// The text between a string's quotes.
fn content(node: Node<'_>) -> Option<Range<usize>> {
    let is_string = matches!(node.kind(), "string" | "template_string") && node.child_count() >= 2;
    if !is_string {
        return None;
    }
    Some(node.child(0)?.end_byte()..node.child(node.child_count().checked_sub(1)?)?.start_byte())
}
