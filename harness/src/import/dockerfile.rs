//! What a Dockerfile's last stage says that can be honoured without building it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::path::collapse;

const MAX_VALUE_BYTES: usize = 64 << 10;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Dockerfile {
    pub image: Option<String>,
    pub workdir: Option<PathBuf>,
    pub variables: BTreeMap<String, String>,
    pub copies: Vec<CopyStep>,
    /// The instructions that only a build would carry out.
    pub unbuilt: Vec<String>,
    arguments: BTreeMap<String, String>,
}

#[derive(Debug, PartialEq)]
pub(super) struct CopyStep {
    /// Paths or patterns in the build context.
    pub sources: Vec<String>,
    pub destination: PathBuf,
    /// Whether a file goes into the destination, and does not become it.
    pub is_into_folder: bool,
}

impl Dockerfile {
    pub fn parse(text: &str) -> Self {
        let mut file = Self::default();
        for line in instructions(text) {
            let (keyword, rest) = line.split_once(char::is_whitespace).unwrap_or((&line, ""));
            if file.apply(&keyword.to_ascii_uppercase(), rest.trim()).is_none() {
                file.unbuilt.push(format!(
                    "`{:.300}`",
                    line.split_whitespace().collect::<Vec<_>>().join(" ")
                ));
            }
        }
        file
    }

    /// `None` for an instruction that cannot be honoured.
    fn apply(&mut self, keyword: &str, rest: &str) -> Option<()> {
        match keyword {
            "FROM" => {
                let image = self.words(rest)?.into_iter().find(|word| !word.starts_with("--"));
                *self = Self {
                    image,
                    arguments: std::mem::take(&mut self.arguments),
                    ..Self::default()
                };
            }
            "WORKDIR" => self.workdir = Some(self.absolute(&self.words(rest)?.join(" "))),
            "ARG" => self.arguments.extend(pairs(self.words(rest)?)),
            "ENV" => {
                let words = self.words(rest)?;
                match words.split_first()? {
                    (name, value) if !name.contains('=') => {
                        drop(self.variables.insert(name.clone(), value.join(" ")))
                    }
                    _ => self.variables.extend(pairs(words)),
                }
            }
            "COPY" | "ADD" => {
                let step = self.copy_step(keyword, rest)?;
                self.copies.push(step);
            }
            // These change nothing that a task's commands could notice.
            "LABEL" | "EXPOSE" | "MAINTAINER" | "STOPSIGNAL" | "SHELL" | "CMD" | "USER"
            | "HEALTHCHECK" | "VOLUME" => {}
            _ => return None,
        }
        Some(())
    }

    fn copy_step(&self, keyword: &str, mut rest: &str) -> Option<CopyStep> {
        while rest.starts_with("--") {
            let (flag, after) = rest.split_once(char::is_whitespace)?;
            ["--chown=", "--link"].iter().find(|harmless| flag.starts_with(*harmless))?;
            rest = after.trim_start();
        }
        let listed = serde_json::from_str::<Vec<String>>(rest)
            .ok()
            .map(|words| words.iter().map(|word| self.expand(word)).collect());
        let mut sources: Vec<String> = listed.or_else(|| self.words(rest))?;
        let destination = sources.pop()?;
        let is_special = |source: &String| {
            let is_archive =
                [".tar", ".tgz", ".gz", ".xz", ".bz2"].iter().any(|end| source.ends_with(end));
            source.starts_with("<<") || source.contains("://") || (keyword == "ADD" && is_archive)
        };
        let is_into_folder =
            destination.ends_with('/') || destination.ends_with('.') || sources.len() > 1;
        (!sources.is_empty() && !sources.iter().any(is_special)).then(|| CopyStep {
            destination: self.absolute(&destination),
            sources,
            is_into_folder,
        })
    }

    fn absolute(&self, path: &str) -> PathBuf {
        collapse(&self.workdir.as_deref().unwrap_or(Path::new("/")).join(path))
    }

    /// Splits at spaces outside quotes, and expands variables outside single quotes.
    fn words(&self, text: &str) -> Option<Vec<String>> {
        let (mut words, mut quote, mut rest) = (vec![None::<String>], None, text);
        while let Some(character) = rest.chars().next() {
            rest = &rest[character.len_utf8()..];
            if character.is_whitespace() && quote.is_none() {
                words.push(None);
                continue;
            }
            let word = words.last_mut()?.get_or_insert_default();
            match character {
                '\'' | '"' if quote.is_none_or(|open| open == character) => {
                    quote = quote.xor(Some(character))
                }
                '\\' if quote != Some('\'') && !rest.is_empty() => {
                    let escaped = rest.chars().next()?;
                    word.extend((quote.is_some() && !"\"$\\".contains(escaped)).then_some('\\'));
                    word.push(escaped);
                    rest = &rest[escaped.len_utf8()..];
                }
                '$' if quote != Some('\'') => *word += &self.variable(&mut rest),
                _ => word.push(character),
            }
            // A value that doubles on every line would otherwise fill memory.
            if word.len() > MAX_VALUE_BYTES {
                return None;
            }
        }
        quote.is_none().then(|| words.into_iter().flatten().collect())
    }

    fn expand(&self, word: &str) -> String {
        self.words(&format!("\"{}\"", word.replace('"', "\\\""))).unwrap_or_default().concat()
    }

    /// Takes `NAME`, `{NAME}` or `{NAME:-default}` off the front of `rest`, and gives its value.
    fn variable(&self, rest: &mut &str) -> String {
        let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len());
        let (inner, after) = rest
            .strip_prefix('{')
            .and_then(|braced| braced.split_once('}'))
            .unwrap_or(rest.split_at(end));
        *rest = after;
        let (name, modifier) = inner.split_once(':').unwrap_or((inner, ""));
        // The image's own PATH is unknown, so the sandbox's stands in for it.
        let usual = match name {
            "PATH" => Some("$PATH"),
            "" => Some("$"),
            _ => None,
        };
        let value = self
            .variables
            .get(name)
            .or(self.arguments.get(name))
            .map(String::as_str)
            .or(usual)
            .filter(|v| !v.is_empty());
        match modifier.split_at_checked(1) {
            Some(("-", default)) => value.unwrap_or(default),
            Some(("+", other)) => value.map_or("", |_| other),
            _ => value.unwrap_or_default(),
        }
        .to_owned()
    }
}

fn pairs(words: Vec<String>) -> impl Iterator<Item = (String, String)> {
    words.into_iter().filter_map(|word| {
        word.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()))
    })
}

/// One for each instruction, with continuations joined and comments and here-documents left out.
fn instructions(text: &str) -> Vec<String> {
    let (mut all, mut current, mut lines) = (Vec::new(), String::new(), text.lines());
    while let Some(line) = lines.next() {
        if line.trim().is_empty() || line.trim_start().starts_with('#') {
            continue;
        }
        let continued = line.trim_end().strip_suffix('\\');
        current += continued.unwrap_or(line);
        if continued.is_none() {
            let markers = current.split_whitespace().filter_map(|word| word.strip_prefix("<<"));
            for marker in markers
                .map(|marker| marker.trim_matches(['-', '"', '\'']))
                .filter(|m| m.starts_with(char::is_alphabetic))
            {
                lines.find(|line| line.trim() == marker);
            }
            all.push(std::mem::take(&mut current).trim().to_owned());
        }
    }
    all.extend(Some(current.trim().to_owned()).filter(|last| !last.is_empty()));
    all
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SAMPLE: &str = r#"ARG BASE=debian
FROM golang AS build
RUN go build
from --platform=linux/amd64 ${BASE}:12
ENV ROOT=/srv GREETING="hello \
# a comment
there" RAW='$ROOT'
ENV PATH $ROOT/bin:$PATH
WORKDIR $ROOT
WORKDIR ${NAME:-app}
COPY --chown=1:1 ["a b.txt", "../data/"]
COPY --from=build /out /out
RUN <<EOF
WORKDIR /wrong
EOF
"#;

    #[test]
    fn the_last_stage_is_read_as_docker_would() {
        let file = Dockerfile::parse(SAMPLE);
        let variables: Vec<_> =
            file.variables.iter().map(|(name, value)| format!("{name}={value}")).collect();
        assert_eq!(
            (file.image.as_deref(), file.workdir),
            (Some("debian:12"), Some("/srv/app".into()))
        );
        assert_eq!(
            variables,
            ["GREETING=hello there", "PATH=/srv/bin:$PATH", "RAW=$ROOT", "ROOT=/srv"]
        );
        assert_eq!(
            file.copies,
            [CopyStep {
                sources: vec!["a b.txt".into()],
                destination: "/srv/data".into(),
                is_into_folder: true
            }]
        );
        assert_eq!(file.unbuilt, ["`COPY --from=build /out /out`", "`RUN <<EOF`"]);
    }

    #[test]
    fn a_value_cannot_double_without_end() {
        let file = Dockerfile::parse(&format!("ENV A=x\n{}", "ENV A=$A$A\n".repeat(100)));
        assert!(file.variables["A"].len() <= MAX_VALUE_BYTES);
    }

    proptest! {
        #![proptest_config(crate::testkit::seeded(500))]

        #[test]
        fn destinations_are_absolute_and_plain(text in crate::testkit::mutated(SAMPLE)) {
            let file = Dockerfile::parse(&text);
            for path in file.copies.iter().map(|copy| &copy.destination).chain(&file.workdir) {
                prop_assert!(path.is_absolute() && path.iter().all(|name| name != ".."));
            }
        }
    }
}
