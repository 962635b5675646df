//! Running tree-sitter within limits.

use std::cell::RefCell;
use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, Parser, Tree};

use super::language::Language;

/// The readers recurse over the syntax tree, so its depth bounds their stack.
pub const MAX_DEPTH: usize = 200;

/// Why a file is skipped although it is small enough.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum TooComplex {
    #[error("it nests deeper than the limit of {MAX_DEPTH} levels, or of 6 embedded languages")]
    Nesting,
    #[error("reading it takes more steps than the limit for its size")]
    StepLimit,
}

thread_local! {
    static PARSER: RefCell<Parser> = RefCell::new(Parser::new());
}

pub fn parse(language: Language, text: &str) -> Result<Tree, TooComplex> {
    let grammar = match language {
        Language::Python => tree_sitter_python::LANGUAGE,
        Language::JavaScript => tree_sitter_javascript::LANGUAGE,
        Language::TypeScript => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
        Language::Tsx => tree_sitter_typescript::LANGUAGE_TSX,
        _ => tree_sitter_bash::LANGUAGE,
    };
    // Error recovery can go over the same text again and again. Counting the parser's steps and the
    // bytes that it asks for, not seconds, gives the same answer on every machine.
    const CHUNK_BYTES: usize = 1024;
    let mut steps_left = 200 + text.len() / 8;
    let chunks_left = std::cell::Cell::new(4096 + text.len() / 4);
    let mut keep_going = |_: &tree_sitter::ParseState| {
        steps_left = steps_left.saturating_sub(1);
        if steps_left == 0 || chunks_left.get() == 0 {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    let mut read = |offset: usize, _| {
        chunks_left.set(chunks_left.get().saturating_sub(1));
        let end = text.ceil_char_boundary(offset.saturating_add(CHUNK_BYTES));
        text.as_bytes().get(offset..end).filter(|_| chunks_left.get() > 0).unwrap_or_default()
    };
    let tree = PARSER.with_borrow_mut(|parser| {
        parser.reset();
        parser.set_language(&grammar.into()).ok()?;
        parser.parse_with_options(
            &mut read,
            None,
            Some(ParseOptions::new().progress_callback(&mut keep_going)),
        )
    });
    tree.filter(|_| chunks_left.get() > 0).ok_or(TooComplex::StepLimit)
}

#[derive(Clone, Copy)]
pub struct Child<'t> {
    /// The name of the parent's field that holds it, such as `body`.
    pub field: Option<&'t str>,
    pub node: Node<'t>,
}

pub fn children<'t>(node: Node<'t>) -> Vec<Child<'t>> {
    let mut cursor = node.walk();
    let mut children = Vec::with_capacity(node.child_count() as usize);
    let mut more = cursor.goto_first_child();
    while more {
        children.push(Child { field: cursor.field_name(), node: cursor.node() });
        more = cursor.goto_next_sibling();
    }
    children
}
