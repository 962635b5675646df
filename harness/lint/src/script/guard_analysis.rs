//! Analysing a guard in Python or JavaScript, where it may be spread over several functions.
//!
//! The root is followed by name through assignments, arguments and returns. A step counts when it
//! is applied to one of those names. A test counts only if its result can stop the code.

use std::collections::{HashMap, HashSet};

use tree_sitter::Node;

use super::nodes::{Call, is_function, operands, parameters, text, words};
use crate::facts::{Facts, GuardSteps, Root, Subdir};
use crate::syntax::Snippet;

/// How many assignments or calls away from its spelling the root is followed.
const MAX_HOPS: usize = 12;

pub(super) fn analyse(
    facts: &mut Facts,
    code: &Snippet<'_>,
    tree: Node<'_>,
    first_path: usize,
    subdirs: &[Node<'_>],
) {
    let paths: Vec<_> = facts.paths[first_path..]
        .iter()
        .filter(|path| path.is_root() && path.is_written_or_reserved())
        .collect();
    if paths.is_empty() {
        return;
    }
    let nodes = descendants(tree);
    let root_offsets = paths.iter().map(|path| path.span.start).collect();
    let is_deciding = |context: &&NodeContext<'_>| {
        context.node.kind() == "identifier"
            && matches!(
                context.statement.kind(),
                "if_statement" | "assert_statement" | "return_statement"
            )
    };
    let tested_variables =
        nodes.iter().filter(is_deciding).map(|context| text(code, context.node)).collect();
    let has_private_umask =
        ["umask(0o077)", "umask(0o77)", "umask(63)"].iter().any(|call| code.text.contains(call));
    let mut tracker = RootTracker {
        code,
        root_offsets,
        names: HashSet::new(),
        tested_variables,
        has_private_umask,
    };
    tracker.follow(&nodes);
    let FoundSteps { proven, attempted } = tracker.steps(&nodes);

    let roots = paths.iter().map(|path| Root {
        span: path.span.clone(),
        temp: path.temp.clone(),
        unproven: GuardSteps::ALL.without(proven),
        attempted,
        has_fallback: false,
    });
    Root::record_all(roots.collect(), facts);
    let made_private =
        if subdirs.is_empty() { HashSet::new() } else { tracker.made_private(&nodes) };
    for made in subdirs.iter().filter(|_| attempted != GuardSteps::NONE) {
        let unproven = tracker.missing_subdir_steps(*made, &made_private);
        if unproven != GuardSteps::NONE {
            facts.subdirs.push(Subdir { span: code.span(made.byte_range()), unproven });
        }
    }
}

/// A node, with the function and the statement that it is in.
#[derive(Clone, Copy)]
struct NodeContext<'t> {
    node: Node<'t>,
    function: Option<Node<'t>>,
    statement: Node<'t>,
}

fn descendants(root: Node<'_>) -> Vec<NodeContext<'_>> {
    let mut all = Vec::new();
    let mut pending = vec![NodeContext { node: root, function: None, statement: root }];
    while let Some(context) = pending.pop() {
        let function =
            if is_function(context.node) { Some(context.node) } else { context.function };
        // A string's pieces are never a step, and are most of the leaves.
        let inner = if context.node.named_child_count() == 0 || context.node.kind() == "string" {
            Vec::new()
        } else {
            operands(context.node)
        };
        pending.extend(inner.into_iter().map(|node| {
            let kind = node.kind();
            let is_statement =
                ["_statement", "_declaration", "elif_clause"].iter().any(|end| kind.ends_with(end));
            NodeContext {
                node,
                function,
                statement: if is_statement { node } else { context.statement },
            }
        }));
        all.push(context);
    }
    all
}

struct FoundSteps {
    /// The steps that take effect.
    proven: GuardSteps,
    /// The steps that are written, whether or not they take effect.
    attempted: GuardSteps,
}

/// A call, and the text of the path that it works on.
struct PathCall<'c> {
    name: String,
    path: &'c str,
}

struct RootTracker<'c> {
    code: &'c Snippet<'c>,
    /// Where in the file the roots are spelled out.
    root_offsets: Vec<usize>,
    /// The variables and functions that hold a root, or a value derived from one, such as its
    /// `lstat`.
    names: HashSet<&'c str>,
    /// The variables that some condition, assertion or result reads.
    tested_variables: HashSet<&'c str>,
    has_private_umask: bool,
}

impl<'c> RootTracker<'c> {
    fn text(&self, node: Node<'_>) -> &'c str {
        text(self.code, node)
    }

    fn holds_root(&self, node: Node<'_>) -> bool {
        let span = self.code.span(node.byte_range());
        let text = self.text(node);
        self.root_offsets.iter().any(|start| span.contains(start))
            || words(&text[..text.floor_char_boundary(1000)]).any(|word| self.names.contains(word))
    }

    fn follow(&mut self, nodes: &[NodeContext<'_>]) {
        let name_of = |function: Node<'_>| {
            let named = function
                .child_by_field_name("name")
                .or_else(|| function.parent()?.child_by_field_name("name"));
            named.map(|name| self.text(name))
        };
        let functions: HashMap<String, Vec<&str>> = (nodes
            .iter()
            .filter(|context| is_function(context.node)))
        .filter_map(|context| {
            Some((name_of(context.node)?.to_ascii_lowercase(), parameters(self.code, context.node)))
        })
        .collect();
        // Each edge says: if this expression carries the root, so does this name.
        let mut edges: Vec<(Node<'_>, &str)> = Vec::new();
        for NodeContext { node, function, .. } in nodes {
            let field = |name: &str| node.child_by_field_name(name);
            match node.kind() {
                "assignment"
                | "assignment_expression"
                | "variable_declarator"
                | "for_statement"
                | "for_in_statement"
                | "default_parameter"
                | "named_expression" => {
                    let name = field("left")
                        .or(field("name"))
                        .and_then(|target| words(self.text(target)).next_back());
                    edges.extend(field("right").or(field("value")).zip(name));
                }
                "return_statement" => {
                    edges.extend(function.and_then(name_of).map(|name| (*node, name)))
                }
                "call" | "call_expression" => {
                    let Some(call) = Call::of(*node, &self.code.text) else { continue };
                    edges.extend(
                        call.arguments
                            .into_iter()
                            .zip(functions.get(&call.name).into_iter().flatten().copied()),
                    );
                }
                _ => {}
            }
        }
        for _ in 0..MAX_HOPS {
            let before = edges.len();
            edges.retain(|(source, name)| {
                let holds_root = self.holds_root(*source);
                if holds_root {
                    self.names.insert(name);
                }
                !holds_root
            });
            if edges.len() == before {
                break;
            }
        }
    }

    fn steps(&self, nodes: &[NodeContext<'_>]) -> FoundSteps {
        let (mut proven, mut attempted) = (GuardSteps::NONE, GuardSteps::NONE);
        for context in nodes {
            let text = self.text(context.node);
            let call = Call::of(context.node, &self.code.text);
            let name = call.as_ref().map_or("", |call| call.name.as_str());
            let (step, holds) = match name {
                "chmod" | "fchmod" | "lchmod" if self.is_700(text) => (GuardSteps::MODE_700, true),
                "open" if text.contains("O_NOFOLLOW") => (GuardSteps::NOT_SYMLINK, true),
                // A resolved path is never a symlink, so this test proves nothing.
                "islink" | "is_symlink" | "issymboliclink" | "s_islnk"
                    if text.contains("resolve(") || text.contains("realpath") =>
                {
                    (GuardSteps::NOT_SYMLINK, false)
                }
                "islink" | "is_symlink" | "issymboliclink" | "s_islnk" => {
                    (GuardSteps::NOT_SYMLINK, self.can_stop(context))
                }
                // Of an `lstat`, "is a folder" also says "is not a symlink".
                "s_isdir" | "isdirectory" if self.uses_lstat(context) => {
                    (GuardSteps::NOT_SYMLINK, self.can_stop(context))
                }
                "owner" => (GuardSteps::OWNED, self.can_stop(context)),
                _ if call.as_ref().is_some_and(Call::makes_folder)
                    && (self.has_private_umask || self.is_700(text)) =>
                {
                    (GuardSteps::PRIVATE_CREATION, true)
                }
                _ if matches!(context.node.kind(), "attribute" | "member_expression")
                    && (text.ends_with(".st_uid") || text.ends_with(".uid")) =>
                {
                    (GuardSteps::OWNED, self.can_stop(context))
                }
                _ => continue,
            };
            if self.holds_root(context.node) {
                attempted |= step;
                proven |= if holds { step } else { GuardSteps::NONE };
            }
        }
        FoundSteps { proven, attempted }
    }

    fn uses_lstat(&self, context: &NodeContext<'_>) -> bool {
        let scope = context.function.map_or(&*self.code.text, |function| self.text(function));
        scope.contains("lstat") || scope.contains("follow_symlinks=False")
    }

    /// Whether a test's answer is asserted, returned, or decides a branch that leaves or switches root.
    fn can_stop(&self, context: &NodeContext<'_>) -> bool {
        let text = self.text(context.statement);
        match context.statement.kind() {
            "assert_statement" | "return_statement" => true,
            "if_statement" | "elif_clause" => {
                let leaves = [
                    "raise", "throw", "return", "continue", "break", "exit", "_exit", "die",
                    "fail", "abort",
                ];
                let span = self.code.span(context.statement.byte_range());
                words(text).any(|word| leaves.contains(&word))
                    || self.root_offsets.iter().any(|start| span.contains(start))
            }
            // The answer is stored: see whether a condition then asks for it.
            _ => {
                let stored = words(text).find(|word| !matches!(*word, "const" | "let" | "var"));
                text.contains('=')
                    && stored.is_some_and(|stored| self.tested_variables.contains(stored))
            }
        }
    }

    /// Whether the text has the mode 700, or a constant that was set to it.
    fn is_700(&self, text: &str) -> bool {
        let is_literal = |word: &str| matches!(word, "0o700" | "0700" | "448" | "S_IRWXU");
        words(text).any(|word| {
            is_literal(word)
                || (word.to_ascii_lowercase().contains("mode")
                    && self.code.text.contains(&format!("{word} = 0o700")))
        })
    }

    fn path_call(&self, node: Node<'_>) -> Option<PathCall<'c>> {
        let call = Call::of(node, &self.code.text)?;
        let on_module = call.receiver.is_none_or(|receiver| {
            matches!(self.text(receiver), "os" | "fs" | "fsp" | "fs.promises")
        });
        let path = if on_module { call.arguments.first().copied() } else { call.receiver };
        Some(PathCall { name: call.name, path: self.text(path?) })
    }

    /// The paths, as they are written, that are set to 700.
    fn made_private(&self, nodes: &[NodeContext<'_>]) -> HashSet<&'c str> {
        let calls =
            nodes.iter().filter_map(|context| Some((context.node, self.path_call(context.node)?)));
        calls
            .filter(|(node, call)| call.name == "chmod" && self.is_700(self.text(*node)))
            .map(|(_, call)| call.path)
            .collect()
    }

    fn missing_subdir_steps(&self, made: Node<'_>, made_private: &HashSet<&str>) -> GuardSteps {
        let is_chmodded = self.path_call(made).is_some_and(|call| made_private.contains(call.path));
        let has_mode = self.is_700(self.text(made));
        // A call that fails when the folder exists has made it, with the mode that it asked for.
        let is_exclusive =
            !["exist_ok", "recursive"].iter().any(|option| self.text(made).contains(option));
        let mut missing = if is_chmodded || (is_exclusive && has_mode) {
            GuardSteps::NONE
        } else {
            GuardSteps::MODE_700
        };
        if !has_mode && !self.has_private_umask {
            missing |= GuardSteps::PRIVATE_CREATION;
        }
        missing
    }
}
