//! The state that is shared while one file, and all the code embedded in it, is read.

use std::collections::HashSet;

use super::facts::Facts;
use super::syntax::{Language, Snippet, TooComplex};
use super::value::Variables;

/// How many times code may sit inside other code: a string in a script in a fence in a fence.
const MAX_EMBEDDING: usize = 6;

/// Reads a snippet in the given language, with the shell variables that it inherits.
///
/// Any language can embed any other. Their modules call each other through this pointer, so that
/// they need not import each other.
pub type Dispatch = fn(&mut Reader, Language, &Snippet<'_>, Variables) -> Result<(), TooComplex>;

/// Reads one file, a snippet at a time.
pub struct Reader {
    pub facts: Facts,
    /// The shell variables that hold guarded roots, for a document's later fences.
    pub root_variables: Variables,
    /// Whether the grammar rejected a part of the file itself, as opposed to code embedded in it.
    pub saw_syntax_error: bool,
    /// The label of the fence that is being read.
    pub fence_label: String,
    /// Whether the code so far has set or tested TMPDIR.
    pub knows_tmpdir: bool,
    /// The variables to which earlier fences gave a mktemp result.
    pub fence_variables: HashSet<String>,
    /// Whether to fill `Facts::guards`, which only `check-guard` needs.
    pub extracts_guards: bool,
    embedding: usize,
    dispatch: Dispatch,
}

impl Reader {
    pub fn new(dispatch: Dispatch) -> Self {
        Self {
            facts: Facts::default(),
            root_variables: Variables::new(),
            saw_syntax_error: false,
            fence_label: String::new(),
            knows_tmpdir: false,
            fence_variables: HashSet::new(),
            extracts_guards: false,
            embedding: 0,
            dispatch,
        }
    }

    pub fn for_guards(dispatch: Dispatch) -> Self {
        Self { extracts_guards: true, ..Self::new(dispatch) }
    }

    pub fn read(&mut self, language: Language, snippet: &Snippet<'_>) -> Result<(), TooComplex> {
        self.read_nested(language, snippet, Variables::new())
    }

    /// Reads a shell script that starts with `inherited` already set.
    pub fn read_shell(
        &mut self,
        snippet: &Snippet<'_>,
        inherited: Variables,
    ) -> Result<(), TooComplex> {
        self.read_nested(Language::Shell, snippet, inherited)
    }

    pub fn note_syntax_error(&mut self) {
        self.saw_syntax_error |= self.embedding == 1;
    }

    fn read_nested(
        &mut self,
        language: Language,
        snippet: &Snippet<'_>,
        inherited: Variables,
    ) -> Result<(), TooComplex> {
        if self.embedding > MAX_EMBEDDING {
            return Err(TooComplex::Nesting);
        }
        self.embedding += 1;
        let outer = self.facts.language;
        // The help for a shell command in a Python string must be written in shell.
        self.facts.language = language;
        let result = (self.dispatch)(self, language, snippet, inherited);
        self.facts.language = outer;
        self.embedding -= 1;
        result
    }
}
