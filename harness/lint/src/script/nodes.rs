//! Helpers for the syntax nodes that Python and JavaScript have in common.

use tree_sitter::Node;

use crate::syntax::{Snippet, children};

pub(super) fn text<'c>(code: &'c Snippet<'_>, node: Node<'_>) -> &'c str {
    code.text.get(node.byte_range()).unwrap_or_default()
}

pub(super) fn operands(node: Node<'_>) -> Vec<Node<'_>> {
    children(node)
        .into_iter()
        .map(|child| child.node)
        .filter(|child| child.is_named() && child.kind() != "comment")
        .collect()
}

pub(super) fn is_function(node: Node<'_>) -> bool {
    matches!(
        node.kind(),
        "function_definition"
            | "function_declaration"
            | "method_definition"
            | "arrow_function"
            | "function_expression"
    )
}

pub(super) fn parameters<'c>(code: &'c Snippet<'_>, function: Node<'_>) -> Vec<&'c str> {
    let list = function.child_by_field_name("parameters").map(operands);
    let list = list.or_else(|| function.child_by_field_name("parameter").map(|only| vec![only]));
    let names =
        list.unwrap_or_default().into_iter().filter_map(|node| words(text(code, node)).next());
    names.filter(|name| !matches!(*name, "self" | "cls")).collect()
}

pub(super) fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// A call, with its function's name in lower case and without `Sync`.
pub(super) struct Call<'t> {
    pub name: String,
    pub receiver: Option<Node<'t>>,
    pub arguments: Vec<Node<'t>>,
}

impl<'t> Call<'t> {
    pub fn of(node: Node<'t>, source: &str) -> Option<Self> {
        if !matches!(node.kind(), "call" | "call_expression" | "new_expression") {
            return None;
        }
        let function =
            node.child_by_field_name("function").or(node.child_by_field_name("constructor"))?;
        let name =
            function.child_by_field_name("attribute").or(function.child_by_field_name("property"));
        let text = source.get(name.unwrap_or(function).byte_range())?;
        let arguments = node.child_by_field_name("arguments").map(|list| match list.kind() {
            "arguments" | "argument_list" => operands(list),
            _ => vec![list],
        });
        Some(Self {
            name: if text.len() <= 64 {
                text.trim_end_matches("Sync").to_ascii_lowercase()
            } else {
                String::new()
            },
            receiver: function
                .child_by_field_name("object")
                .or((function.kind() != "identifier").then_some(function)),
            arguments: arguments.unwrap_or_default(),
        })
    }

    pub fn makes_folder(&self) -> bool {
        matches!(&*self.name, "mkdir" | "makedirs" | "mkdirp" | "ensuredir")
    }
}
