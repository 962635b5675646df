//! What the `skill` module finds in a file, for the rules that are not about temp files.

use unicode_normalization::UnicodeNormalization;

use super::syntax::Span;

#[derive(Debug, Default)]
pub struct SkillFacts {
    /// `None` unless the file is a `SKILL.md`.
    pub front_matter: Option<Result<FrontMatter, Fault>>,
    /// Only the references that have a fault.
    pub references: Vec<Reference>,
    pub home_folders: Vec<Named>,
    pub unportable: Vec<(Span, &'static Construct)>,
    pub suite_faults: Vec<Fault>,
    /// What is wrong with the name or the encoding of a `SKILL.md`.
    pub file_faults: Vec<Fault>,
    /// Each `$1` and the like that is not meant as the skill's argument.
    pub dollar_digits: Vec<Named>,
    /// Variables that a later fence reads, other than those for temp files.
    pub lost_variables: Vec<Named>,
}

/// A place, and the name of what is there.
#[derive(Debug)]
pub struct Named {
    pub span: Span,
    pub name: String,
}

/// Why a file cannot be used.
#[derive(Debug)]
pub struct Fault {
    pub span: Span,
    pub message: String,
    pub help: &'static str,
}

#[derive(Debug)]
pub struct FrontMatter {
    pub name: Field,
    pub description: Field,
    pub compatibility: Field,
    /// The line of `metadata`, if its value is not a mapping.
    pub odd_metadata: Option<Span>,
    /// Why the YAML is not valid, if agents read it all the same.
    pub tolerated: Option<Fault>,
    /// The folder's name in NFKC, unless the skill's author does not choose it.
    pub folder: Option<String>,
}

#[derive(Debug)]
pub struct Field {
    /// The key's line. For a missing key, the first line of the front matter.
    pub span: Span,
    pub is_present: bool,
    /// Whether a comment follows a value without quotes.
    pub is_cut_short: bool,
    /// `None` if the key is missing, or its value is a list or a mapping.
    pub text: Option<String>,
}

impl FrontMatter {
    /// The name as the specification's validator compares it. `None` if it is blank.
    pub fn normalised_name(&self) -> Option<String> {
        Some(self.name.text.as_ref()?.trim().nfkc().collect())
            .filter(|name: &String| !name.is_empty())
    }
}

/// A path that names one of the skill's own files.
#[derive(Debug)]
pub struct Reference {
    pub span: Span,
    /// Without the variable that it may start with.
    pub target: String,
    pub fault: ReferenceFault,
    /// A name in the target's folder that is close to a missing one.
    pub similar: Option<String>,
}

impl Reference {
    pub fn new(span: Span, target: &str, fault: ReferenceFault) -> Self {
        Self { span, target: target.to_owned(), fault, similar: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReferenceFault {
    BrokenLink,
    Missing,
    /// Its path starts with no variable, so it may be a file of the user's project.
    LikelyMissing,
    /// It is there, but not where an installed skill would look.
    Outside,
    /// A missing script, which may be one of the user's project.
    MaybeMissing,
    NotExecutable,
    Crlf,
}

/// A command, an option or a piece of syntax that only some shells and systems have.
#[derive(Debug)]
pub struct Construct {
    pub name: &'static str,
    /// Where it works.
    pub platform: Platform,
    /// What works everywhere.
    pub instead: &'static str,
    /// What shows that the other platform lacks it.
    pub source: &'static str,
    pub pattern: Pattern,
}

impl Construct {
    /// The first word of its name.
    pub(crate) fn program(&self) -> &'static str {
        self.name.split(' ').next().unwrap_or_default()
    }
}

/// Where a [`Construct`] works.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Platform {
    /// With GNU's tools, as on Linux.
    Gnu,
    /// With the BSD tools of macOS.
    Bsd,
    /// In bash 4 or later.
    Bash4,
}

/// How a [`Construct`] is recognised.
#[derive(Debug, Clone, Copy)]
pub enum Pattern {
    /// One of these programs, with any arguments.
    Program(&'static [&'static str]),
    /// One of these programs, with one of these options. A letter may be among others, as in `-oP`.
    Flag(&'static [&'static str], &'static [&'static str]),
    /// This program, if the test holds for its arguments. An argument that is not literal is `$`.
    Arguments(&'static str, fn(&[&str]) -> bool),
    /// A `${...}` that ends in one of these.
    Expansion(&'static [&'static str]),
    /// This operator, between spaces.
    Operator(&'static str),
}
