//! Guards that stand alone. Every step in them is needed: the tests remove each in turn.

/// The language of a snippet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SnippetLanguage {
    /// POSIX shell, as dash, bash, BusyBox and zsh run it.
    Shell,
    /// Python 3.
    Python,
}

pub(super) fn render(name: &str, language: SnippetLanguage) -> String {
    let template = match language {
        SnippetLanguage::Shell => include_str!("snippet.sh"),
        SnippetLanguage::Python => include_str!("snippet.py"),
    };
    template.replace("skill-name", name)
}
