//! An evaluator for the part of Seatbelt's language that testbay writes, so that profiles can be tested on Linux.
//!
//! It models what other projects report of Seatbelt, and panics at anything that it does not know.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::path::Path;

use crate::Plan;

#[derive(Debug)]
enum Term {
    Atom(String),
    List(Vec<Term>),
}

/// What an operation is done to.
#[derive(Debug, Clone, Copy)]
pub enum Target<'a> {
    File(&'a Path),
    /// A terminal that the sandbox opened itself.
    OwnTerminal(&'a Path),
    Tcp(&'a str),
    /// A sysctl or a Mach service.
    Name(&'a str),
}

pub struct Model {
    rules: Vec<Vec<Term>>,
    parameters: BTreeMap<String, String>,
}

impl Model {
    pub fn of(plan: &Plan) -> Self {
        Self::parse(&plan.describe().unwrap().lines.join("\n"))
    }

    pub fn parse(profile: &str) -> Self {
        let mut model = Self { rules: Vec::new(), parameters: BTreeMap::new() };
        for line in profile.lines().filter(|line| *line != "(version 1)") {
            if let Some((name, path)) =
                line.strip_prefix("; -D ").and_then(|rest| rest.split_once('='))
            {
                model.parameters.insert(name.to_owned(), path.to_owned());
                continue;
            }
            let mut characters = line.chars().peekable();
            let Term::List(rule) = parse(&mut characters) else { panic!("{line} is not a rule") };
            assert_eq!(characters.next(), None, "{line}");
            model.rules.push(rule);
        }
        model
    }

    /// The rules for the operation itself decide first, then those for its wildcard, then the default.
    pub fn allows(&self, operation: &str, target: Target<'_>) -> bool {
        let is_exact = |name: &str| name == operation;
        let is_wildcard =
            |name: &str| name.strip_suffix('*').is_some_and(|stem| operation.starts_with(stem));
        self.last_match(target, is_exact)
            .or_else(|| self.last_match(target, is_wildcard))
            .or_else(|| self.last_match(target, |name| name == "default"))
            .expect("a profile has a default")
    }

    /// The answer if the last matching rule won, however it names the operation.
    pub fn allows_by_order_alone(&self, operation: &str, target: Target<'_>) -> bool {
        let covers = |name: &str| {
            name == operation
                || name.strip_suffix('*').is_some_and(|stem| operation.starts_with(stem))
        };
        self.last_match(target, covers).unwrap_or(false)
    }

    fn last_match(&self, target: Target<'_>, is_named: impl Fn(&str) -> bool) -> Option<bool> {
        let rule = self.rules.iter().rfind(|rule| {
            let (operations, filters): (Vec<_>, Vec<_>) =
                rule[1..].iter().partition(|term| matches!(term, Term::Atom(_)));
            operations.iter().any(|operation| is_named(self.text(operation)))
                && (filters.is_empty() || filters.iter().any(|filter| self.matches(filter, target)))
        })?;
        match self.text(&rule[0]) {
            "allow" => Some(true),
            "deny" => Some(false),
            other => panic!("unknown action {other}"),
        }
    }

    fn matches(&self, filter: &Term, target: Target<'_>) -> bool {
        let Term::List(parts) = filter else { panic!("{filter:?} is not a filter") };
        let (arguments, last) = (&parts[1..], || self.text(&parts[parts.len() - 1]));
        let path = match target {
            Target::File(path) | Target::OwnTerminal(path) => Some(path),
            _ => None,
        };
        match self.text(&parts[0]) {
            "require-all" => arguments.iter().all(|inner| self.matches(inner, target)),
            "require-any" => arguments.iter().any(|inner| self.matches(inner, target)),
            "require-not" => !self.matches(&arguments[0], target),
            "subpath" => path.is_some_and(|path| path.starts_with(last())),
            "literal" => path == Some(Path::new(last())),
            "regex" => path.is_some_and(|path| {
                regex::Regex::new(last()).unwrap().is_match(&path.to_string_lossy())
            }),
            "extension" => {
                matches!(target, Target::OwnTerminal(_)) && last() == "com.apple.sandbox.pty"
            }
            "remote" => matches!(target, Target::Tcp(address) if address == last()),
            "sysctl-name" | "global-name" => matches!(target, Target::Name(name) if name == last()),
            "global-name-regex" => {
                matches!(target, Target::Name(name) if regex::Regex::new(last()).unwrap().is_match(name))
            }
            "sysctl-name-prefix" => {
                matches!(target, Target::Name(name) if name.starts_with(last()))
            }
            other => panic!("unknown filter {other}"),
        }
    }

    fn text<'a>(&'a self, term: &'a Term) -> &'a str {
        match term {
            Term::Atom(text) => text,
            Term::List(call) if self.text(&call[0]) == "param" => {
                &self.parameters[self.text(&call[1])]
            }
            other => panic!("{other:?} is not text"),
        }
    }
}

fn parse(characters: &mut Peekable<std::str::Chars<'_>>) -> Term {
    // A regular expression is a string after a `#`.
    characters.next_if_eq(&'#');
    match characters.next().expect("a term") {
        '(' => {
            let mut terms = Vec::new();
            while characters.next_if_eq(&')').is_none() {
                terms.push(parse(characters));
                characters.next_if_eq(&' ');
            }
            Term::List(terms)
        }
        '"' => Term::Atom(characters.take_while(|c| *c != '"').collect()),
        first => {
            let rest = std::iter::from_fn(|| characters.next_if(|c| !" ()".contains(*c)));
            Term::Atom([first].into_iter().chain(rest).collect())
        }
    }
}
