//! Evaluating expressions and statements. Calls and strings are in files of their own.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use tree_sitter::Node;

use super::nodes::{is_function, operands, parameters, text, words};
use super::{format_string, names};
use crate::facts::Usage;
use crate::reader::Reader;
use crate::syntax::{Child, MAX_DEPTH, Snippet, TooComplex, children, mentions_temp};
use crate::value::{Part, Value};

pub(super) struct Evaluator<'a, 't> {
    pub reader: &'a mut Reader,
    pub code: &'a Snippet<'a>,
    /// Variables, and as `name()`, what functions return.
    pub names: HashMap<String, Value>,
    /// The last word of each name that has held a temp path. A function with none of them is skipped.
    path_names: HashSet<&'a str>,
    /// The calls that make a folder below a per-user root.
    pub made_folders: Vec<Node<'t>>,
    /// Whether a bare `mktemp`, or one on an alias, is the standard library's.
    pub imports_tempfile: bool,
    depth: usize,
}

pub(super) type Evaluated = Result<Value, TooComplex>;

impl<'a, 't> Evaluator<'a, 't> {
    pub fn new(reader: &'a mut Reader, code: &'a Snippet<'a>) -> Self {
        let imports_tempfile = ["from tempfile import", "tempfile as "]
            .iter()
            .any(|import| code.text.contains(import));
        Self {
            reader,
            code,
            names: HashMap::new(),
            path_names: HashSet::new(),
            made_folders: Vec::new(),
            imports_tempfile,
            depth: 0,
        }
    }

    pub fn text(&self, node: Node<'_>) -> &'a str {
        text(self.code, node)
    }

    pub fn record_use(&mut self, value: Value, range: Range<usize>, usage: Usage) -> Value {
        self.reader.facts.record_use(value, self.code.span(range), usage)
    }

    /// Visits `node` and notes that its value is used in this way.
    pub fn consume(&mut self, node: Node<'t>, usage: Usage) -> Evaluated {
        let value = self.visit(node)?;
        Ok(self.record_use(value, node.byte_range(), usage))
    }

    pub fn visit(&mut self, node: Node<'t>) -> Evaluated {
        if self.depth >= MAX_DEPTH {
            // A long `else if` or method chain is also deep. It can be ignored if it mentions no
            // temp path.
            return if mentions_temp(self.text(node)) {
                Err(TooComplex::Nesting)
            } else {
                Ok(self.unknown(node))
            };
        }
        self.depth += 1;
        let value = self.evaluate(node);
        self.depth -= 1;
        value
    }

    fn evaluate(&mut self, node: Node<'t>) -> Evaluated {
        let field = |name: &str| node.child_by_field_name(name);
        let target = || field("left").or(field("name")).or(field("pattern")).or(field("property"));
        match node.kind() {
            "comment"
            | "regex"
            | "assert_statement"
            | "import_statement"
            | "import_from_statement" => {}
            "string" | "template_string" | "concatenated_string" => return self.string(node),
            "identifier"
            | "attribute"
            | "member_expression"
            | "subscript"
            | "subscript_expression" => return self.name(node),
            "call" | "call_expression" | "new_expression" => return self.call(node),
            "parenthesized_expression"
            | "await"
            | "await_expression"
            | "as_expression"
            | "non_null_expression" => {
                if let Some(inner) = node.named_child(0) {
                    return self.visit(inner);
                }
            }
            "binary_operator" | "binary_expression" | "boolean_operator" => {
                return self.binary(node);
            }
            "conditional_expression" | "ternary_expression" => {
                let mut branches = operands(node);
                let condition = if node.kind() == "ternary_expression" { 0 } else { 1 };
                if condition < branches.len() {
                    self.consume(branches.remove(condition), Usage::Mention)?;
                }
                return self.either(node, &branches);
            }
            "assignment"
            | "assignment_expression"
            | "variable_declarator"
            | "default_parameter"
            | "assignment_pattern"
            | "object_assignment_pattern"
            | "typed_default_parameter"
            | "required_parameter"
            | "public_field_definition"
            | "field_definition" => {
                if let Some((target, value)) = target().zip(field("right").or(field("value"))) {
                    return self.assign(target, value);
                }
            }
            "pair" => {
                if let Some((key, value)) = field("key").zip(field("value")) {
                    let key = self.text(key).trim_matches(['"', '\'']);
                    self.consume(value, names::usage_by_key(key).unwrap_or(Usage::Mention))?;
                }
            }
            "if_statement" => {
                // On Windows the temp folder is the user's own.
                let on_windows = field("condition")
                    .is_some_and(|condition| is_windows_test(self.text(condition)));
                self.reader.facts.exempt.extend(
                    field("consequence")
                        .filter(|_| on_windows)
                        .map(|body| self.code.span(body.byte_range())),
                );
                self.mention_all(node)?;
            }
            "return_statement" => {
                for returned in operands(node) {
                    let value = self.consume(returned, Usage::Stored { as_folder: false })?;
                    if value.temp().is_some() {
                        self.names.entry("return".to_owned()).or_insert(value);
                    }
                }
            }
            _ if is_function(node) => self.function(node)?,
            _ => self.mention_all(node)?,
        }
        Ok(self.unknown(node))
    }

    pub fn mention_all(&mut self, node: Node<'t>) -> Result<(), TooComplex> {
        operands(node)
            .into_iter()
            .try_for_each(|child| self.consume(child, Usage::Mention).map(drop))
    }

    pub fn unknown(&self, node: Node<'_>) -> Value {
        let text = self.text(node);
        Part::Other(format!("{{{}}}", if text.len() <= 32 { text } else { "…" })).into()
    }

    fn name(&mut self, node: Node<'t>) -> Evaluated {
        let text = self.text(node);
        if let Some(known) = self.names.get(text) {
            return Ok(known.clone());
        }
        let object = node.child_by_field_name("object").or(node.child_by_field_name("value"));
        let owner = object.map(|object| self.visit(object)).transpose()?.unwrap_or_default();
        let last =
            text.trim_end_matches([']', '"', '\'']).rsplit(['.', '"', '\'']).next().unwrap_or(text);
        Ok(match last {
            _ if owner.parts() == [Part::Unique] || owner.parts() == [Part::User] => owner,
            "TMPDIR" if object.is_some() => Part::Tmpdir.into(),
            "sep" => Value::text("/"),
            "parent" => owner.parent().unwrap_or_else(|| self.unknown(node)),
            _ if text.len() > 32 => Value::named(last, "{…}"),
            _ => Value::named(last, &format!("{{{text}}}")),
        })
    }

    fn assign(&mut self, target: Node<'t>, value: Node<'t>) -> Evaluated {
        if target.kind().ends_with("_pattern") && target.named_child_count() > 0 {
            // A destructuring may have defaults of its own.
            self.mention_all(target)?;
        }
        let name = self.text(target);
        let lower = name.to_ascii_lowercase();
        if ["cmd", "command", "args", "argv"].iter().any(|word| lower.ends_with(word))
            && matches!(value.kind(), "list" | "array" | "string" | "template_string")
        {
            self.stored_command(value)?;
        }
        let outer_return = self.names.remove("return");
        let value = self.consume(value, Usage::stored_as(name))?;

        if value.temp().is_some() || self.names.contains_key("()") {
            self.path_names.extend(name.rsplit('.').next());
        }
        // `const root = () => ...`
        if let Some(returned) = self.names.remove("()") {
            self.names.insert(format!("{name}()"), returned);
        }
        self.names.extend(outer_return.map(|value| ("return".to_owned(), value)));
        match value.parts() {
            // `root = None` in one branch must not erase the value from another branch.
            [Part::Other(text)] if matches!(text.as_str(), "{None}" | "{null}" | "{undefined}") => {
            }
            [Part::Other(_)] => drop(self.names.remove(name)),
            _ => drop(self.names.insert(name.to_owned(), value.clone())),
        }
        Ok(value)
    }

    /// Parameters hide outer variables of the same name, and what is returned is remembered.
    fn function(&mut self, node: Node<'t>) -> Result<(), TooComplex> {
        let text = self.text(node);
        if !mentions_temp(text) && !words(text).any(|word| self.path_names.contains(word)) {
            return Ok(());
        }
        let parameters = parameters(self.code, node);
        let hidden: Vec<_> = parameters
            .into_iter()
            .chain(["return"])
            .map(|name| (name, self.names.remove(name)))
            .collect();
        let mut returned = None;
        for Child { field, node: child } in
            children(node).into_iter().filter(|child| child.node.is_named())
        {
            let is_result = field == Some("body") && !child.kind().ends_with("block");
            let usage = if is_result { Usage::Stored { as_folder: false } } else { Usage::Mention };
            returned = Some(self.consume(child, usage)?)
                .filter(|value| is_result && value.temp().is_some());
        }
        let name = node.child_by_field_name("name").map_or("", |name| self.text(name));
        if let Some(returned) = returned.or(self.names.remove("return")) {
            self.path_names.insert(name);
            self.names.insert(format!("{name}()"), returned);
        }
        for (name, outer) in hidden {
            self.names.remove(name);
            self.names.extend(outer.map(|value| (name.to_owned(), value)));
        }
        Ok(())
    }

    fn binary(&mut self, node: Node<'t>) -> Evaluated {
        let field = |name: &str| node.child_by_field_name(name);
        let (Some(left), Some(operator), Some(right)) =
            (field("left"), field("operator"), field("right"))
        else {
            return self.mention_all(node).map(|()| self.unknown(node));
        };
        match operator.kind() {
            "or" | "||" | "??" => self.either(node, &[left, right]),
            operator @ ("+" | "/" | "%") => {
                let mut value = self.visit(left)?;
                match operator {
                    "+" => value.append(self.visit(right)?),
                    "/" => value.join(self.visit(right)?),
                    _ => {
                        let items =
                            if right.kind() == "tuple" { operands(right) } else { vec![right] };
                        value = format_string::fill(&value, '%', self.visit_all(&items)?);
                    }
                }
                Ok(value)
            }
            _ => self.mention_all(node).map(|()| self.unknown(node)),
        }
    }

    pub fn visit_all(&mut self, nodes: &[Node<'t>]) -> Result<Vec<Value>, TooComplex> {
        nodes.iter().map(|node| self.visit(*node)).collect()
    }

    /// One of several values: the one that is in the temp folder, if any is.
    fn either(&mut self, node: Node<'t>, branches: &[Node<'t>]) -> Evaluated {
        // Each branch is recorded, so that a finding is where its path is spelled out.
        let values = branches
            .iter()
            .map(|branch| self.consume(*branch, Usage::Mention))
            .collect::<Result<_, _>>()?;
        Ok(choose(values).unwrap_or_else(|| self.unknown(node)))
    }
}

fn is_windows_test(condition: &str) -> bool {
    let condition = condition[..condition.floor_char_boundary(120)].to_ascii_lowercase();
    ["windows", "win32", "\"nt\"", "'nt'"].iter().any(|name| condition.contains(name))
        && !["!", "not ", " or ", "||"].iter().any(|operator| condition.contains(operator))
}

pub(super) fn choose(values: Vec<Value>) -> Option<Value> {
    // `HOME || '/tmp'` is not treated as a temp path, because HOME is almost always set.
    let is_home = |value: &Value| {
        ["HOME", "homedir", "USERPROFILE"].iter().any(|name| value.to_string().contains(name))
    };
    let prefers_home = values.first().is_some_and(is_home);
    let chosen = values
        .into_iter()
        .rev()
        .find(|value| value.temp().is_some() || value.parts() == [Part::User])?;
    if !chosen.is_temp_folder() {
        Some(chosen)
    } else if prefers_home {
        None
    } else {
        Some(Part::Tmpdir.into())
    }
}
