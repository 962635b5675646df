//! Reading Python, JavaScript and TypeScript, whose syntax trees are alike enough for one reader.
//!
//! Each expression is visited once and evaluates to a `Value`. Its parent node then records how
//! that value is used.

mod calls;
mod evaluator;
mod format_string;
mod guard_analysis;
mod names;
mod nodes;
mod strings;

use self::evaluator::Evaluator;
use super::reader::Reader;
use super::syntax::{self, Language, Snippet, TooComplex};

pub fn read(reader: &mut Reader, language: Language, code: &Snippet<'_>) -> Result<(), TooComplex> {
    let tree = syntax::parse(language, &code.text)?;
    if tree.root_node().has_error() {
        reader.note_syntax_error();
    }
    let first_path = reader.facts.paths.len();
    let mut evaluator = Evaluator::new(reader, code);
    evaluator.visit(tree.root_node())?;
    let made_folders = evaluator.made_folders;
    guard_analysis::analyse(&mut reader.facts, code, tree.root_node(), first_path, &made_folders);
    Ok(())
}
