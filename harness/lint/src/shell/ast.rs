//! A shell syntax tree with only what the analyses need. Ranges are offsets in the snippet.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Debug)]
pub struct Statement {
    pub range: Range<usize>,
    pub kind: Kind,
    pub redirects: Vec<Redirect>,
}

#[derive(Debug)]
pub enum Kind {
    Command(Command),
    Not(Box<Statement>),
    /// `a && b || c`.
    Chain(Box<Statement>, Vec<Link>),
    Sequence(Vec<Statement>),
    Subshell(Box<Statement>),
    Pipeline(Vec<Statement>),
    /// Conditions with their branches, then the `else`.
    If(Vec<Branch>, Option<Box<Statement>>),
    While {
        condition: Box<Statement>,
        until: bool,
        body: Box<Statement>,
    },
    For {
        variable: String,
        items: Vec<Word>,
        body: Box<Statement>,
    },
    Case {
        value: Word,
        arms: Vec<Statement>,
        has_default: bool,
    },
    Function {
        name: String,
        body: Box<Statement>,
    },
    /// Text that the grammar did not understand.
    Unparsed,
}

/// A statement after `&&` or `||`.
#[derive(Debug)]
pub struct Link {
    pub is_and: bool,
    pub statement: Statement,
}

/// An `if` or `elif` clause.
#[derive(Debug)]
pub struct Branch {
    pub condition: Statement,
    pub body: Statement,
}

/// A simple command. `[ ... ]` and `[[ ... ]]` become `test`.
#[derive(Debug, Default)]
pub struct Command {
    /// Its own text, without redirections.
    pub range: Range<usize>,
    pub assignments: Vec<Assignment>,
    pub words: Vec<Word>,
    /// `local`, `export` and the like, whose own success hides a failed substitution.
    pub declaration: Option<String>,
    /// A declaration's options, and the names that it gives no value.
    pub declared: Vec<String>,
}

#[derive(Debug)]
pub struct Assignment {
    pub range: Range<usize>,
    pub name: String,
    pub value: Word,
}

#[derive(Debug)]
pub enum Redirect {
    Output(Word),
    Input(Word),
    /// `>&2`.
    ToStderr,
    Heredoc(Range<usize>),
}

#[derive(Debug, Default)]
pub struct Word {
    pub range: Range<usize>,
    pub pieces: Vec<Piece>,
}

#[derive(Debug)]
pub enum Piece {
    Text(String),
    Placeholder(String),
    Variable {
        name: String,
        modifier: Modifier,
    },
    Substitution(Box<Statement>, String),
    /// Arithmetic and the like, as written.
    Opaque(String),
}

#[derive(Debug)]
pub enum Modifier {
    None,
    /// `${name:-word}`, or with `assigns`, `${name:=word}`.
    Default {
        word: Word,
        assigns: bool,
    },
    /// `${name:?}`.
    Required,
}

impl Statement {
    pub fn new(range: Range<usize>, kind: Kind) -> Self {
        Self { range, kind, redirects: Vec::new() }
    }

    /// The statements directly inside this one, apart from those in command substitutions.
    pub fn children(&self) -> Vec<&Statement> {
        match &self.kind {
            Kind::Command(_) | Kind::Unparsed => Vec::new(),
            Kind::Not(inner) | Kind::Subshell(inner) => vec![inner],
            Kind::For { body, .. } | Kind::Function { body, .. } => vec![body],
            Kind::Chain(first, rest) => {
                [&**first].into_iter().chain(rest.iter().map(|link| &link.statement)).collect()
            }
            Kind::Sequence(all) | Kind::Pipeline(all) | Kind::Case { arms: all, .. } => {
                all.iter().collect()
            }
            Kind::If(branches, otherwise) => branches
                .iter()
                .flat_map(|branch| [&branch.condition, &branch.body])
                .chain(otherwise.as_deref())
                .collect(),
            Kind::While { condition, body, .. } => vec![condition, body],
        }
    }

    /// The words of this statement itself, with its assignments' values and its redirections' files.
    pub fn words(&self) -> Vec<&Word> {
        let mut words: Vec<&Word> = match &self.kind {
            Kind::Command(command) => command.values().chain(&command.words).collect(),
            Kind::For { items, .. } => items.iter().collect(),
            Kind::Case { value, .. } => vec![value],
            _ => Vec::new(),
        };
        words.extend(self.redirects.iter().filter_map(|redirect| match redirect {
            Redirect::Output(word) | Redirect::Input(word) => Some(word),
            _ => None,
        }));
        words
    }

    /// The body of each function defined here, at any depth. The last definition of a name wins.
    pub fn functions(&self) -> BTreeMap<&str, &Statement> {
        let mut functions = BTreeMap::new();
        if let Kind::Function { name, body } = &self.kind {
            functions.insert(name.as_str(), &**body);
        }
        functions.extend(self.children().into_iter().flat_map(Self::functions));
        functions
    }

    pub fn first_command(&self) -> Option<&Command> {
        match &self.kind {
            Kind::Command(command) => Some(command),
            _ => self.children().first()?.first_command(),
        }
    }
}

/// Programs that run the rest of their arguments as a command.
pub const WRAPPERS: [&str; 10] =
    ["sudo", "env", "command", "exec", "nohup", "time", "nice", "builtin", "busybox", "timeout"];

pub struct Invocation<'a> {
    /// The program's name without its folder. Empty if it is unknown.
    pub program: &'a str,
    pub arguments: &'a [Word],
}

impl Command {
    /// What the command runs, after wrappers such as `sudo` and `env` are skipped.
    pub fn invocation(&self) -> Invocation<'_> {
        let mut words = &self.words[..];
        while let [first, rest @ ..] = words {
            let name = first.program_name();
            let is_lookup = name == "command"
                && matches!(rest.first().and_then(Word::literal), Some("-v" | "-V"));
            if is_lookup {
                return Invocation { program: "which", arguments: rest };
            } else if !WRAPPERS.contains(&name) {
                return Invocation { program: name, arguments: rest };
            }
            let is_setting = |word: &&Word| {
                word.prefix().starts_with(|c: char| c == '-' || c.is_ascii_digit())
                    || word.prefix().contains('=')
            };
            words = &rest[rest.iter().take_while(is_setting).count()..];
        }
        Invocation { program: "", arguments: words }
    }

    /// The values of its assignments.
    pub fn values(&self) -> impl Iterator<Item = &Word> {
        self.assignments.iter().map(|assignment| &assignment.value)
    }

    pub fn words_and_values(&self) -> impl Iterator<Item = &Word> {
        self.words.iter().chain(self.values())
    }

    pub fn declares_locals(&self) -> bool {
        matches!(self.declaration.as_deref(), Some("local" | "declare" | "typeset"))
    }

    pub fn program(&self) -> &str {
        self.invocation().program
    }

    pub fn arguments(&self) -> &[Word] {
        self.invocation().arguments
    }
}

impl Word {
    /// The word, when it has no expansion in it.
    pub fn literal(&self) -> Option<&str> {
        match &self.pieces[..] {
            [] => Some(""),
            [Piece::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// The text before the first expansion.
    pub fn prefix(&self) -> &str {
        if let Some(Piece::Text(text)) = self.pieces.first() { text } else { "" }
    }

    pub fn program_name(&self) -> &str {
        self.literal().and_then(|name| name.rsplit('/').next()).unwrap_or_default()
    }

    /// The command substitutions in the word, those in defaults included.
    pub fn substitutions(&self) -> Vec<&Statement> {
        let mut found = Vec::new();
        for piece in &self.pieces {
            match piece {
                Piece::Substitution(statement, _) => found.push(&**statement),
                Piece::Variable { modifier: Modifier::Default { word, .. }, .. } => {
                    found.extend(word.substitutions())
                }
                _ => {}
            }
        }
        found
    }

    pub fn push(&mut self, piece: Piece) {
        match (self.pieces.last_mut(), piece) {
            (_, Piece::Text(text)) if text.is_empty() => {}
            (Some(Piece::Text(last)), Piece::Text(text)) => last.push_str(&text),
            (_, piece) => self.pieces.push(piece),
        }
    }
}
