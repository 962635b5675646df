//! Telling a language from a file's name, a shebang or a fence's label.

use std::path::Path;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Language {
    #[default]
    Markdown,
    Shell,
    Python,
    JavaScript,
    TypeScript,
    Tsx,
    PowerShell,
    Make,
    /// JSON or YAML, of which only hook commands and `run:` steps are read.
    Hooks,
}

/// How a file is to be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Dialect {
    pub language: Language,
    /// The file is a template, such as `SKILL.md.tmpl`.
    pub is_template: bool,
}

const TEMPLATE_EXTENSIONS: [&str; 8] =
    ["tmpl", "template", "tpl", "j2", "jinja", "hbs", "mustache", "in"];

impl Language {
    /// From an extension, a fence's label or an interpreter's name.
    pub fn named(name: &str) -> Option<Self> {
        Some(
            match name
                .to_ascii_lowercase()
                .trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
            {
                "md" | "markdown" | "mdx" | "mdc" => Self::Markdown,
                "sh" | "bash" | "zsh" | "dash" | "ash" | "ksh" | "shell" | "shellscript"
                | "command" => Self::Shell,
                "py" | "python" | "pyw" => Self::Python,
                "js" | "mjs" | "cjs" | "jsx" | "javascript" | "node" | "nodejs" => Self::JavaScript,
                "ts" | "mts" | "cts" | "typescript" | "bun" | "deno" | "ts-node" => {
                    Self::TypeScript
                }
                "tsx" => Self::Tsx,
                _ => return None,
            },
        )
    }

    /// From an extension or a fence's label. It also knows the languages that are read only in those places.
    pub fn of_label(label: &str) -> Option<Self> {
        match &*label.to_ascii_lowercase() {
            "ps1" | "psm1" | "powershell" | "pwsh" => Some(Self::PowerShell),
            "mk" | "make" | "makefile" | "gnumakefile" => Some(Self::Make),
            "yml" | "yaml" => Some(Self::Hooks),
            _ => Self::named(label),
        }
    }

    pub fn of_shebang(text: &str) -> Option<Self> {
        let mut programs = text.strip_prefix("#!")?.lines().next()?.split_whitespace();
        programs.find_map(|word| match word.rsplit('/').next()? {
            "pwsh" => Some(Self::PowerShell),
            "uv" => Some(Self::Python),
            "tsx" => Some(Self::TypeScript),
            program => Self::named(program),
        })
    }
}

impl Dialect {
    /// From the file's name.
    pub fn of_path(path: &Path) -> Option<Self> {
        if ["Makefile", "makefile", "GNUmakefile"].iter().any(|name| path.ends_with(name)) {
            return Some(Self { language: Language::Make, is_template: false });
        }
        let extension = path.extension()?.to_str()?;
        if matches!(
            path.file_name()?.to_str()?,
            "hooks.json" | "settings.json" | "settings.local.json" | ".mcp.json"
        ) || path.ends_with(".claude-plugin/plugin.json")
        {
            return Some(Self { language: Language::Hooks, is_template: false });
        }
        if TEMPLATE_EXTENSIONS.contains(&extension.to_ascii_lowercase().as_str()) {
            let language = Language::of_label(Path::new(path.file_stem()?).extension()?.to_str()?)?;
            return Some(Self { language, is_template: true });
        }
        Some(Self { language: Language::of_label(extension)?, is_template: false })
    }
}
