//! What a Dockerfile's last stage says that can be honoured without building it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use parse_dockerfile::Instruction;
use testbay_base::path::collapse;

const MAX_VALUE_BYTES: usize = 64 << 10;
/// Each may hold a copy of the one before, so this bounds the memory taken.
const MAX_STAGES: usize = 50;
/// The parser requires `FROM` before other instructions, so this line is put before its input.
const PLACEHOLDER_STAGE: &str = "FROM scratch\n";
/// Each restart of the parser copies the rest of the file, so this bounds the time taken.
const MAX_RESTARTS: usize = 1000;

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Dockerfile {
    pub image: Option<String>,
    pub workdir: Option<PathBuf>,
    pub variables: BTreeMap<String, String>,
    pub copies: Vec<CopyStep>,
    /// The instructions that only a build would carry out.
    pub unbuilt: Vec<String>,
    /// The first parse error in any stage.
    pub parse_error: Option<String>,
    /// Whether it starts a program of its own when it becomes a container.
    pub has_entry_point: bool,
    arguments: BTreeMap<String, String>,
    /// The name of this stage, in lower case.
    name: Option<String>,
    /// The earlier stages that have names.
    stages: BTreeMap<String, Dockerfile>,
}

#[derive(Debug, Clone, PartialEq)]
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
        let (mut rest, mut first_line) = (text, 1);
        for _ in 0..=MAX_RESTARTS {
            let (consumed, unread) = rest.split_at(file.read_until_restart(rest, first_line));
            if unread.is_empty() {
                return file;
            }
            first_line += consumed.matches('\n').count();
            rest = unread;
        }
        file.parse_error = Some(format!(
            "line {first_line}: it follows more than {MAX_RESTARTS} here-documents or errors"
        ));
        file
    }

    /// Applies instructions up to the first here-document or parse error, and returns the offset
    /// in `text` at which parsing must restart.
    ///
    /// The parser stops at its first error. It also misses a here-document that follows a command,
    /// as in `RUN cat <<EOF`, and would read the body as instructions.
    fn read_until_restart(&mut self, text: &str, first_line: usize) -> usize {
        let source = format!("{PLACEHOLDER_STAGE}{text}");
        let instructions = match parse_dockerfile::parse_iter(&source) {
            Ok(instructions) => instructions,
            Err(error) => return self.record_error(&error, text, first_line),
        };
        for instruction in instructions.skip(1) {
            let instruction = match instruction {
                Ok(instruction) => instruction,
                Err(error) => return self.record_error(&error, text, first_line),
            };
            let keyword = match &instruction {
                Instruction::Add(add) => &add.add,
                Instruction::Arg(arg) => &arg.arg,
                Instruction::Copy(copy) => &copy.copy,
                Instruction::Entrypoint(entrypoint) => &entrypoint.entrypoint,
                Instruction::Env(env) => &env.env,
                Instruction::From(from) => &from.from,
                Instruction::Onbuild(onbuild) => &onbuild.onbuild,
                Instruction::Run(run) => &run.run,
                Instruction::Workdir(workdir) => &workdir.workdir,
                // The others, such as `LABEL` and `CMD`, change nothing that a task could notice.
                _ => continue,
            };
            let mut rest = &source[keyword.span.start..];
            let line = take_logical_line(&mut rest);
            if self.apply(&instruction, &line).is_none() {
                self.record_unbuilt(&line);
            }
            if skip_here_documents(&line, &mut rest) {
                return text.len() - rest.len();
            }
        }
        text.len()
    }

    /// Records the error and its line, and returns the offset in `text` of the next instruction.
    fn record_error(
        &mut self,
        error: &parse_dockerfile::Error,
        text: &str,
        first_line: usize,
    ) -> usize {
        // The parser counts from 1, and its first line is `PLACEHOLDER_STAGE`.
        let index = error.line().saturating_sub(2);
        self.parse_error.get_or_insert_with(|| format!("line {}: {error:#}", first_line + index));
        let start: usize = text.split_inclusive('\n').take(index).map(str::len).sum();
        let mut rest = &text[start..];
        let line = take_logical_line(&mut rest);
        if !line.is_empty() {
            self.record_unbuilt(&line);
        }
        skip_here_documents(&line, &mut rest);
        text.len() - rest.len()
    }

    fn record_unbuilt(&mut self, line: &str) {
        let words: Vec<&str> = line.split_whitespace().collect();
        self.unbuilt.push(format!("`{:.300}`", words.join(" ")));
    }

    /// Returns `None` for an instruction that cannot be honoured. `line` is its source text.
    fn apply(&mut self, instruction: &Instruction<'_>, line: &str) -> Option<()> {
        match instruction {
            Instruction::From(from) => {
                let image = self.words(&from.image.value)?.into_iter().next();
                let mut earlier = std::mem::take(self);
                let (arguments, parse_error, mut stages) = (
                    std::mem::take(&mut earlier.arguments),
                    earlier.parse_error.take(),
                    std::mem::take(&mut earlier.stages),
                );
                if let Some(name) = earlier.name.take().filter(|_| stages.len() < MAX_STAGES) {
                    stages.insert(name, earlier);
                }
                let inherited =
                    image.as_ref().and_then(|image| stages.get(&image.to_lowercase())).cloned();
                let name = from.as_.as_ref().map(|(_, name)| name.value.to_lowercase());
                *self = Self {
                    arguments,
                    parse_error,
                    stages,
                    name,
                    ..inherited.unwrap_or(Self { image, ..Self::default() })
                };
            }
            Instruction::Entrypoint(_) => self.has_entry_point = true,
            Instruction::Workdir(workdir) => {
                self.workdir =
                    Some(self.absolute(&self.words(&workdir.arguments.value)?.join(" ")));
            }
            Instruction::Arg(arg) => {
                self.arguments.extend(pairs(self.words(&arg.arguments.value)?))
            }
            Instruction::Env(env) => {
                let words = self.words(&env.arguments.value)?;
                match words.split_first()? {
                    (name, value) if !name.contains('=') => {
                        self.variables.insert(name.clone(), value.join(" "));
                    }
                    _ => self.variables.extend(pairs(words)),
                }
            }
            Instruction::Copy(_) | Instruction::Add(_) => {
                // The parser splits paths at spaces even inside quotes, so the source text is used.
                let (_, arguments) = line.split_once(char::is_whitespace)?;
                let unpacks_archives = matches!(instruction, Instruction::Add(_));
                let step = self.copy_step(arguments.trim(), unpacks_archives)?;
                self.copies.push(step);
            }
            _ => return None,
        }
        Some(())
    }

    fn copy_step(&self, mut rest: &str, unpacks_archives: bool) -> Option<CopyStep> {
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
            source.starts_with("<<") || source.contains("://") || (unpacks_archives && is_archive)
        };
        let is_into_folder =
            destination.ends_with('/') || destination.ends_with('.') || sources.len() > 1;
        if sources.is_empty() || sources.iter().any(is_special) {
            return None;
        }
        Some(CopyStep { destination: self.absolute(&destination), sources, is_into_folder })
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
                    if quote.is_some() && !"\"$\\".contains(escaped) {
                        word.push('\\');
                    }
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
        if quote.is_some() {
            return None;
        }
        Some(words.into_iter().flatten().collect())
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

fn take_line<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let line = rest.split_inclusive('\n').next()?;
    *rest = &rest[line.len()..];
    Some(line)
}

/// Takes one line off the front of `rest`, with its continuations joined and comments left out.
/// The parser does not keep an instruction's whole text, which `needs` quotes.
fn take_logical_line(rest: &mut &str) -> String {
    let mut joined = String::new();
    while let Some(line) = take_line(rest).map(str::trim_end) {
        if line.is_empty() || line.trim_start().starts_with('#') {
            continue;
        }
        let continued = line.strip_suffix('\\');
        joined += continued.unwrap_or(line);
        if continued.is_none() {
            break;
        }
    }
    joined
}

/// Takes the body of each here-document that `line` opens off the front of `rest`. Returns whether
/// there were any.
fn skip_here_documents(line: &str, rest: &mut &str) -> bool {
    let delimiters: Vec<&str> = line
        .split_whitespace()
        .filter_map(|word| word.strip_prefix("<<"))
        .map(|delimiter| delimiter.trim_matches(['-', '"', '\'']))
        .filter(|delimiter| delimiter.starts_with(char::is_alphabetic))
        .collect();
    for delimiter in &delimiters {
        while take_line(rest).is_some_and(|body_line| body_line.trim() != *delimiter) {}
    }
    !delimiters.is_empty()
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
    fn a_here_document_after_a_command_is_not_read_as_instructions() {
        let file = Dockerfile::parse(
            "FROM a\nRUN cat <<'EOF' > x\nENV A=1\nimport os\nEOF\nWORKDIR /app\n",
        );
        assert_eq!(file.unbuilt, ["`RUN cat <<'EOF' > x`"]);
        assert_eq!((file.workdir, file.parse_error), (Some("/app".into()), None));
        assert!(file.variables.is_empty());
    }

    #[test]
    fn a_parse_error_is_a_need_and_the_rest_is_still_read() {
        let file =
            Dockerfile::parse("FROM a\nRUN <<EOF\nEOF\nCPY a b\nFROM b\nWORKDIR /app\nCOPY a\n");
        assert_eq!(
            crate::import::image::needs(&file, false),
            [
                "the image `b`",
                "`COPY a`",
                "a Dockerfile that can be parsed (line 4: unknown instruction 'CPY')"
            ]
        );
        assert_eq!(file.workdir, Some("/app".into()));
    }

    #[test]
    fn a_stage_inherits_the_one_that_it_starts_from() {
        let file = Dockerfile::parse(
            "FROM debian AS Base\nWORKDIR /srv\nENV A=1\nRUN make\nFROM golang\nENV B=2\nFROM base\nWORKDIR app\n",
        );
        assert_eq!(
            (file.image.as_deref(), file.workdir),
            (Some("debian"), Some("/srv/app".into()))
        );
        assert_eq!(
            (Vec::from_iter(file.variables.into_keys()), file.unbuilt),
            (vec!["A".to_owned()], vec!["`RUN make`".to_owned()])
        );
    }

    #[test]
    fn an_empty_file_needs_nothing() {
        assert_eq!(Dockerfile::parse(""), Dockerfile::default());
    }

    #[test]
    fn restarts_are_bounded() {
        let file = Dockerfile::parse(&"RUN a <<E\nE\n".repeat(2 * MAX_RESTARTS));
        assert!(file.parse_error.is_some_and(|error| error.contains("more than 1000")));
    }

    #[test]
    fn a_value_cannot_double_without_end() {
        let file = Dockerfile::parse(&format!("ENV A=x\n{}", "ENV A=$A$A\n".repeat(100)));
        assert!(file.variables["A"].len() <= MAX_VALUE_BYTES);
    }

    proptest! {
        #![proptest_config(testbay_base::testkit::seeded(500))]

        #[test]
        fn destinations_are_absolute_and_plain(text in testbay_base::testkit::mutated(SAMPLE)) {
            let file = Dockerfile::parse(&text);
            for path in file.copies.iter().map(|copy| &copy.destination).chain(&file.workdir) {
                prop_assert!(path.is_absolute() && path.iter().all(|name| name != ".."));
            }
        }
    }
}
