//! Lowering tree-sitter's statements to `ast`.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use tree_sitter::Node;

use super::ast::{
    Assignment, Branch, Command, Kind, Link, Modifier, Piece, Redirect, Statement, Word,
};
use crate::syntax::{self, Child, Language, MAX_DEPTH, Masked, Snippet, TooComplex, children};

const PART_BYTES: usize = 64 << 10;

/// Only so many snippets, of up to this size, are remembered on each thread.
const REMEMBERED: usize = 256;
const REMEMBERED_BYTES: usize = 16 << 10;

thread_local! {
    static PARSED: RefCell<HashMap<(String, bool), Rc<Statement>>> = RefCell::default();
}

/// Several readers ask for one snippet, and generated skills repeat their fences, so recent trees are kept.
pub fn parse(snippet: &Snippet<'_>) -> Result<Rc<Statement>, TooComplex> {
    if snippet.text.len() > REMEMBERED_BYTES {
        return parse_anew(snippet).map(Rc::new);
    }
    let key = (snippet.text.to_string(), snippet.has_placeholders);
    if let Some(script) = PARSED.with_borrow(|parsed| parsed.get(&key).cloned()) {
        return Ok(script);
    }
    let script = Rc::new(parse_anew(snippet)?);
    PARSED.with_borrow_mut(|parsed| {
        if parsed.len() == REMEMBERED {
            parsed.clear();
        }
        parsed.insert(key, Rc::clone(&script));
    });
    Ok(script)
}

fn parse_anew(snippet: &Snippet<'_>) -> Result<Statement, TooComplex> {
    let Masked { text: mut source, placeholders } = if snippet.has_placeholders {
        syntax::mask(&snippet.text)
    } else {
        Masked { text: snippet.text.to_string(), placeholders: Vec::new() }
    };
    // The grammar trips over some last lines that have no line end.
    source.push('\n');
    let mut lowering = Lowering {
        text: &snippet.text,
        placeholders,
        offset: 0,
        depth: Cell::new(0),
        too_deep: Cell::new(false),
    };
    // A syntax tree takes over a hundred times the size of its text, so a long script is parsed in parts.
    let (starts, mut statements, mut part_bytes) =
        (top_level_starts(&source), Vec::new(), PART_BYTES);
    while lowering.offset < source.len() {
        let next = starts.partition_point(|start| *start < lowering.offset + part_bytes);
        let end = starts.get(next).copied().unwrap_or(source.len());
        let tree = syntax::parse(Language::Shell, &source[lowering.offset..end])?;
        // The part may have ended inside a statement.
        if tree.root_node().has_error() && end < source.len() {
            part_bytes *= 4;
            continue;
        }
        let nodes = children(tree.root_node()).into_iter().map(|child| child.node);
        if let Kind::Sequence(part) = lowering.sequence(0..0, nodes).kind {
            statements.extend(part);
        }
        (lowering.offset, part_bytes) = (end, PART_BYTES);
    }
    let script = Statement::new(0..snippet.text.len(), Kind::Sequence(statements));
    if lowering.too_deep.get() { Err(TooComplex::Nesting) } else { Ok(script) }
}

/// The offsets of the unindented lines that are in no string, bracket or here-document.
fn top_level_starts(source: &str) -> Vec<usize> {
    if source.len() <= PART_BYTES {
        return Vec::new();
    }
    let starts = syntax::logical_lines(Language::Shell, source)
        .into_iter()
        .flatten()
        .map(|line| line.range.start);
    let is_closer = |rest: &str| {
        matches!(
            rest.split(|c: char| !c.is_alphanumeric()).next(),
            Some("fi" | "done" | "esac" | "elif" | "else" | "then" | "do")
        )
    };
    starts
        .filter(|start| {
            source[*start..].starts_with(|c: char| c.is_alphabetic() || c == '#')
                && !is_closer(&source[*start..])
        })
        .collect()
}

pub(super) struct Lowering<'a> {
    pub text: &'a str,
    pub placeholders: Vec<Range<usize>>,
    /// Where in `text` the tree that is being lowered starts.
    offset: usize,
    depth: Cell<usize>,
    too_deep: Cell<bool>,
}

impl Lowering<'_> {
    pub fn range(&self, node: Node<'_>) -> Range<usize> {
        self.text.floor_char_boundary(self.offset + node.start_byte())
            ..self.text.ceil_char_boundary(self.offset + node.end_byte())
    }

    pub fn source(&self, node: Node<'_>) -> &str {
        &self.text[self.range(node)]
    }

    /// Runs `lower` one level deeper, unless that is too deep.
    pub fn nested<T>(&self, lower: impl FnOnce() -> T) -> Option<T> {
        if self.depth.get() >= MAX_DEPTH {
            self.too_deep.set(true);
            return None;
        }
        self.depth.update(|depth| depth + 1);
        let lowered = lower();
        self.depth.update(|depth| depth - 1);
        Some(lowered)
    }

    pub fn sequence<'t>(
        &self,
        range: Range<usize>,
        nodes: impl IntoIterator<Item = Node<'t>>,
    ) -> Statement {
        let nodes = nodes.into_iter().filter(|node| node.is_named() && node.kind() != "comment");
        Statement::new(range, Kind::Sequence(nodes.map(|node| self.statement(node)).collect()))
    }

    /// The statements directly inside `node`.
    pub fn body(&self, node: Node<'_>) -> Statement {
        self.sequence(self.range(node), children(node).into_iter().map(|child| child.node))
    }

    fn statement(&self, node: Node<'_>) -> Statement {
        let lowered = self.nested(|| match node.kind() {
            "redirected_statement" => self.redirected(node),
            "command"
            | "declaration_command"
            | "variable_assignment"
            | "variable_assignments"
            | "test_command"
            | "unset_command" => (!node.has_error()).then(|| self.command(node)),
            _ => self.compound(node).map(|kind| Statement::new(self.range(node), kind)),
        });
        lowered.flatten().unwrap_or_else(|| Statement::new(self.range(node), Kind::Unparsed))
    }

    fn compound(&self, node: Node<'_>) -> Option<Kind> {
        let field = |name: &str| node.child_by_field_name(name);
        let in_field = |name: &'static str| {
            children(node).into_iter().filter(move |c| c.field == Some(name)).map(|c| c.node)
        };
        let is_broken = || {
            children(node).iter().any(|child| {
                child.node.is_error() || (child.node.is_missing() && child.node.kind() != ";")
            })
        };
        if node.has_error()
            && !matches!(node.kind(), "compound_statement" | "do_group")
            && is_broken()
        {
            return None;
        }
        Some(match node.kind() {
            "list" => self.chain(node)?,
            "compound_statement" if self.source(node).starts_with("((") => {
                Kind::Command(self.opaque(node))
            }
            "compound_statement" | "do_group" => self.body(node).kind,
            "subshell" => Kind::Subshell(Box::new(self.body(node))),
            "negated_command" => Kind::Not(Box::new(self.statement(node.named_child(0)?))),
            "pipeline" => match self.body(node).kind {
                Kind::Sequence(stages) => Kind::Pipeline(stages),
                _ => return None,
            },
            "if_statement" => self.conditional(node),
            "while_statement" => Kind::While {
                condition: Box::new(self.sequence(self.range(node), in_field("condition"))),
                until: self.source(node).starts_with("until"),
                body: Box::new(self.statement(field("body")?)),
            },
            "for_statement" | "c_style_for_statement" => Kind::For {
                variable: field("variable").map_or("", |name| self.source(name)).to_owned(),
                items: in_field("value").map(|item| self.word(item)).collect(),
                body: Box::new(self.statement(field("body")?)),
            },
            "case_statement" => self.case(node)?,
            "function_definition" => Kind::Function {
                name: self.source(field("name")?).to_owned(),
                body: Box::new(self.statement(field("body")?)),
            },
            _ => return None,
        })
    }

    /// The grammar nests a chain to the left, so a long one is unwound in a loop.
    fn chain(&self, mut node: Node<'_>) -> Option<Kind> {
        let mut links = Vec::new();
        while node.kind() == "list" {
            let parts = children(node);
            let is_and = parts.iter().any(|part| part.node.kind() == "&&");
            links.push(Link { is_and, statement: self.statement(parts.last()?.node) });
            node = parts.first()?.node;
        }
        links.reverse();
        Some(splice(self.statement(node), links))
    }

    fn conditional(&self, node: Node<'_>) -> Kind {
        let (mut branches, mut otherwise) = (Vec::new(), None);
        let is_clause = |node: &Node<'_>| matches!(node.kind(), "elif_clause" | "else_clause");
        for clause in
            [node].into_iter().chain(children(node).into_iter().map(|c| c.node).filter(is_clause))
        {
            let parts: Vec<Node<'_>> =
                children(clause).into_iter().map(|c| c.node).filter(|c| !is_clause(c)).collect();
            let sequence =
                |nodes: &[Node<'_>]| self.sequence(self.range(clause), nodes.iter().copied());
            match parts.iter().position(|part| part.kind() == "then") {
                Some(then) => branches.push(Branch {
                    condition: sequence(&parts[..then]),
                    body: sequence(&parts[then..]),
                }),
                None => otherwise = Some(Box::new(sequence(&parts))),
            }
        }
        Kind::If(branches, otherwise)
    }

    fn case(&self, node: Node<'_>) -> Option<Kind> {
        let (mut arms, mut has_default) = (Vec::new(), false);
        for Child { node: item, .. } in
            children(node).into_iter().filter(|child| child.node.kind() == "case_item")
        {
            let (patterns, body): (Vec<_>, Vec<_>) =
                children(item).into_iter().partition(|c| c.field == Some("value"));
            has_default |= patterns.iter().any(|pattern| self.source(pattern.node) == "*");
            arms.push(self.sequence(self.range(item), body.into_iter().map(|child| child.node)));
        }
        Some(Kind::Case { value: self.word(node.child_by_field_name("value")?), arms, has_default })
    }

    fn redirected(&self, node: Node<'_>) -> Option<Statement> {
        let mut statement = match node.child_by_field_name("body") {
            Some(body) => self.statement(body),
            None => Statement::new(self.range(node), Kind::Command(Command::default())),
        };
        let mut trailing = Trailing::default();
        for Child { field, node: child } in children(node) {
            if child.has_error() && field != Some("body") && child.kind() != "heredoc_redirect" {
                return None;
            } else if field != Some("body") {
                self.redirect(child, &mut trailing);
            }
        }
        // In `a && b > f`, the grammar attaches the redirection to the chain, but the shell applies
        // it to `b`.
        let last = last_simple(&mut statement);
        last.redirects.append(&mut trailing.redirects);
        // With nothing before it, `> word word` is a chat prompt, not a redirection.
        if let Kind::Command(command) = &mut last.kind
            && !command.words.is_empty()
        {
            command.words.append(&mut trailing.words);
        }
        statement.range = self.range(node);
        if let Some(stage) = trailing.piped {
            statement = Statement::new(self.range(node), Kind::Pipeline(vec![statement, stage]));
        }
        Some(match trailing.chained {
            Some(link) => Statement::new(self.range(node), splice(statement, vec![link])),
            None => statement,
        })
    }

    fn redirect(&self, node: Node<'_>, trailing: &mut Trailing) {
        let parts = children(node);
        let has = |operator: &str| parts.iter().any(|part| part.node.kind() == operator);
        match node.kind() {
            "file_redirect" => {
                let mut words = parts
                    .iter()
                    .filter(|part| part.field == Some("destination"))
                    .map(|part| self.word(part.node));
                trailing.redirects.extend(words.next().and_then(|target| match target.literal() {
                    Some("2") if has(">&") => Some(Redirect::ToStderr),
                    Some("/dev/stderr") => Some(Redirect::ToStderr),
                    Some("1" | "-" | "/dev/null") => None,
                    _ if has("<") || has("<&") => Some(Redirect::Input(target)),
                    _ => Some(Redirect::Output(target)),
                }));
                trailing.words.extend(words);
            }
            "heredoc_redirect" => {
                for Child { field, node: part } in &parts {
                    match (*field, part.kind()) {
                        (_, "heredoc_body") => {
                            trailing.redirects.push(Redirect::Heredoc(self.range(*part)))
                        }
                        (_, "file_redirect") => self.redirect(*part, trailing),
                        (Some("right"), _) => {
                            trailing.chained =
                                Some(Link { is_and: has("&&"), statement: self.statement(*part) })
                        }
                        (Some("argument"), _) => trailing.words.push(self.word(*part)),
                        (_, "pipeline") => trailing.piped = Some(self.body(*part)),
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }

    fn command(&self, node: Node<'_>) -> Statement {
        let mut command = Command { range: self.range(node), ..Command::default() };
        let mut trailing = Trailing::default();
        let parts = if node.kind() == "variable_assignment" {
            vec![Child { field: None, node }]
        } else {
            children(node)
        };
        match node.kind() {
            "test_command" => command.words = self.test_words(node),
            "unset_command" => command = self.opaque(node),
            _ => {
                for Child { node: part, .. } in parts {
                    match part.kind() {
                        "variable_assignment" => command.assignments.extend(
                            self.assignment(part).into_iter().chain(self.array_items(part)),
                        ),
                        "file_redirect" | "herestring_redirect" => {
                            self.redirect(part, &mut trailing)
                        }
                        _ if command.declaration.is_some() => {
                            command.declared.push(self.source(part).to_owned())
                        }
                        keyword if node.kind() == "declaration_command" => {
                            command.declaration = Some(keyword.to_owned())
                        }
                        _ => command.words.push(self.word(part)),
                    }
                }
            }
        }
        if !self.source(node).starts_with("> ") {
            command.words.append(&mut trailing.words);
        }
        Statement {
            range: self.range(node),
            kind: Kind::Command(command),
            redirects: trailing.redirects,
        }
    }

    /// A command of which nothing is known.
    fn opaque(&self, node: Node<'_>) -> Command {
        let word = Word { range: self.range(node), pieces: vec![Piece::Opaque(String::new())] };
        Command { range: self.range(node), words: vec![word], ..Command::default() }
    }

    /// Each item of `name=(a b)`, as an assignment to `name[]`: arrays mostly hold a command's arguments.
    fn array_items(&self, node: Node<'_>) -> Vec<Assignment> {
        let Some(array) = node.child_by_field_name("value").filter(|value| value.kind() == "array")
        else {
            return Vec::new();
        };
        let name = node.child_by_field_name("name").map_or("", |name| self.source(name));
        let is_command_line = ["args", "cmd", "opts", "flags", "command"]
            .iter()
            .any(|word| name.to_ascii_lowercase().contains(word));
        let items = children(array)
            .into_iter()
            .map(|child| child.node)
            .filter(|item| is_command_line && item.is_named() && item.kind() != "comment");
        items
            .map(|item| Assignment {
                range: self.range(item),
                name: format!("{name}[]"),
                value: self.word(item),
            })
            .collect()
    }

    fn assignment(&self, node: Node<'_>) -> Option<Assignment> {
        let range = self.range(node);
        let mut value =
            node.child_by_field_name("value").map(|value| self.word(value)).unwrap_or_default();
        let name = self.source(node.child_by_field_name("name")?).to_owned();
        if children(node).iter().any(|part| part.node.kind() == "+=") {
            value
                .pieces
                .insert(0, Piece::Variable { name: name.clone(), modifier: Modifier::None });
        }
        Some(Assignment { range, name, value })
    }
}

/// The parts that the grammar nests inside a redirection although they belong to the command or
/// follow it.
#[derive(Default)]
struct Trailing {
    redirects: Vec<Redirect>,
    words: Vec<Word>,
    piped: Option<Statement>,
    chained: Option<Link>,
}

/// One flat chain, even where a redirection made the grammar group a part of it.
fn splice(first: Statement, links: Vec<Link>) -> Kind {
    let (first, mut flat) = match first.kind {
        Kind::Chain(inner, rest) => (inner, rest),
        _ => (Box::new(first), Vec::new()),
    };
    for link in links {
        match link.statement.kind {
            Kind::Chain(inner, rest) => flat
                .extend([Link { is_and: link.is_and, statement: *inner }].into_iter().chain(rest)),
            _ => flat.push(link),
        }
    }
    Kind::Chain(first, flat)
}

fn last_simple(statement: &mut Statement) -> &mut Statement {
    let descends = match &statement.kind {
        Kind::Chain(_, links) => !links.is_empty(),
        Kind::Pipeline(stages) => !stages.is_empty(),
        kind => matches!(kind, Kind::Not(_)),
    };
    if !descends {
        return statement;
    }
    last_simple(match &mut statement.kind {
        Kind::Chain(first, links) => links.last_mut().map_or(first, |link| &mut link.statement),
        Kind::Pipeline(stages) => stages.last_mut().expect("checked just above"),
        Kind::Not(inner) => inner,
        _ => unreachable!("only these three descend"),
    })
}
