//! Lowering tree-sitter's words to `ast`.

use std::ops::Range;

use tree_sitter::Node;

use super::ast::{Modifier, Piece, Word};
use super::lower::Lowering;
use crate::syntax::{Child, children};

impl Lowering<'_> {
    pub fn word(&self, node: Node<'_>) -> Word {
        let mut word = Word { range: self.range(node), pieces: Vec::new() };
        self.add_pieces(node, &mut word);
        word
    }

    /// The operands and operators of `[ ... ]`, in order. The grammar's own grouping of them does
    /// not follow `test`'s precedence.
    pub fn test_words(&self, node: Node<'_>) -> Vec<Word> {
        let mut words =
            vec![Word { range: self.range(node), pieces: vec![Piece::Text("test".to_owned())] }];
        let mut pending = vec![node];
        while let Some(node) = pending.pop() {
            if node.kind().ends_with("_expression") || node.kind() == "test_command" {
                pending.extend(children(node).into_iter().rev().map(|child| child.node));
            } else if !matches!(node.kind(), "[" | "]" | "[[" | "]]" | "comment") {
                words.push(self.word(node));
            }
        }
        words
    }

    fn add_pieces(&self, node: Node<'_>, word: &mut Word) {
        let range = self.range(node);
        self.nested(|| match node.kind() {
            "raw_string" => self.add_text(range.start + 1..range.end.saturating_sub(1), word),
            "string" => self.add_mixed(node, range.start + 1..range.end.saturating_sub(1), word),
            "concatenation" | "command_name" | "translated_string" => {
                self.add_mixed(node, range, word)
            }
            "simple_expansion" => {
                // Inside a string, the grammar counts the blanks before `$` as part of the expansion.
                let (blanks, name) = self.source(node).split_once('$').unwrap_or_default();
                word.push(Piece::Text(blanks.to_owned()));
                word.push(Piece::Variable { name: name.to_owned(), modifier: Modifier::None });
            }
            "expansion" => word.push(self.expansion(node)),
            "command_substitution" | "process_substitution" => {
                let blanks = self.source(node).len() - self.source(node).trim_start().len();
                word.push(Piece::Text(self.source(node)[..blanks].to_owned()));
                word.push(Piece::Substitution(Box::new(self.body(node)), self.abridged(node)));
            }
            "arithmetic_expansion" | "array" | "ansi_c_string" | "brace_expression" => {
                word.push(Piece::Opaque(self.abridged(node)));
            }
            _ => self.add_text(range, word),
        });
    }

    /// A node's named children, with the text between them.
    fn add_mixed(&self, node: Node<'_>, range: Range<usize>, word: &mut Word) {
        let mut position = range.start;
        for Child { node: child, .. } in children(node) {
            let inner = self.range(child);
            let is_text = matches!(child.kind(), "word" | "string_content" | "number");
            if child.is_named() && !is_text && inner.start >= position && inner.end <= range.end {
                self.add_text(position..inner.start, word);
                self.add_pieces(child, word);
                position = inner.end;
            }
        }
        self.add_text(position..range.end, word);
    }

    fn add_text(&self, range: Range<usize>, word: &mut Word) {
        let mut position = range.start;
        let first =
            self.placeholders.partition_point(|placeholder| placeholder.start < range.start);
        for placeholder in self.placeholders[first..].iter().take_while(|p| p.end <= range.end) {
            self.add_plain(position..placeholder.start, word);
            word.push(Piece::Placeholder(self.text[placeholder.clone()].to_owned()));
            position = placeholder.end;
        }
        self.add_plain(position..range.end, word);
    }

    /// The grammar leaves a `$$` at the end of a word as text.
    fn add_plain(&self, range: Range<usize>, word: &mut Word) {
        for (index, text) in self.text.get(range).unwrap_or_default().split("$$").enumerate() {
            if index > 0 {
                word.push(Piece::Opaque("$$".to_owned()));
            }
            word.push(Piece::Text(text.to_owned()));
        }
    }

    fn expansion(&self, node: Node<'_>) -> Piece {
        let parts = children(node);
        let [_, Child { node: name, .. }, rest @ .., Child { node: close, .. }] = &parts[..] else {
            return Piece::Opaque(self.abridged(node));
        };
        let modifier = match rest
            .first()
            .map(|operator| (operator.node.kind(), self.range(operator.node).end))
        {
            _ if !name.kind().ends_with("variable_name") => {
                return Piece::Opaque(self.abridged(node));
            }
            None => Modifier::None,
            Some((operator @ (":-" | "-" | ":=" | "="), start)) => {
                let mut word =
                    Word { range: start..self.range(*close).start.max(start), pieces: Vec::new() };
                self.add_mixed(node, word.range.clone(), &mut word);
                Modifier::Default { word, assigns: operator.ends_with('=') }
            }
            Some((":?" | "?", _)) => Modifier::Required,
            // Dropping a trailing slash leaves the same folder.
            Some(_) if self.source(node).ends_with("%/}") => Modifier::None,
            Some(_) => return Piece::Opaque(self.abridged(node)),
        };
        Piece::Variable { name: self.source(*name).to_owned(), modifier }
    }

    /// The node's text, short enough for a message.
    fn abridged(&self, node: Node<'_>) -> String {
        let text = self.source(node).trim_start();
        if text.len() <= 40 {
            text.to_owned()
        } else {
            format!("{}…", &text[..text.floor_char_boundary(36)])
        }
    }
}
