//! Strings as far as they are known without running anything, and their meaning as temp paths.

use std::collections::BTreeMap;
use std::fmt;

use super::syntax::variables_read;

/// Keeps `a=$a$a` from growing without end.
const MAX_PARTS: usize = 48;
const MAX_BYTES: usize = 512;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Text(String),
    /// The temp folder as the environment chooses it: `${TMPDIR:-/tmp}`, `gettempdir()`.
    Tmpdir,
    /// The user's id or name.
    User,
    /// Cannot be guessed: a mktemp result, a UUID.
    Unique,
    /// Anything else, as it was written.
    Other(String),
    /// The owner of the root with this key.
    OwnerOf(String),
    /// The empty output of the mktemp call that starts at this offset.
    FailedMktemp(usize),
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Value {
    parts: Vec<Part>,
    /// The recorded temp path that this value starts with, so that one cause is reported once.
    pub origin: Option<usize>,
}

/// Shell variables by name.
pub type Variables = BTreeMap<String, Value>;

impl From<Part> for Value {
    fn from(part: Part) -> Self {
        let mut value = Self::default();
        value.push(part);
        value
    }
}

impl Value {
    pub fn text(text: &str) -> Self {
        Part::Text(text.to_owned()).into()
    }

    /// The value of a variable or placeholder that is never assigned, guessed from its name.
    pub fn named(name: &str, written: &str) -> Self {
        let name = name.to_ascii_lowercase();
        let words: Vec<&str> =
            name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty()).collect();
        let is_user = matches!(words[..], ["user" | "username" | "logname"] | [.., "uid" | "euid"]);
        let is_unique = name != "random"
            && ["uuid", "guid", "nonce", "random", "unique", "mktemp"]
                .iter()
                .any(|word| name.contains(word));
        match (is_user, is_unique) {
            (true, _) => Part::User,
            (_, true) => Part::Unique,
            _ => Part::Other(written.to_owned()),
        }
        .into()
    }

    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    pub fn push(&mut self, part: Part) {
        let size = |part: &Part| if let Part::Text(text) = part { text.len() } else { 0 };
        let room = MAX_BYTES.saturating_sub(self.parts.iter().map(size).sum());
        let has_room = room > 0 && self.parts.len() < MAX_PARTS;
        match (self.parts.last_mut(), part) {
            (_, Part::Text(text)) if text.is_empty() => {}
            _ if !has_room => {}
            (Some(Part::Text(last)), Part::Text(text)) => {
                last.push_str(&text[..text.ceil_char_boundary(room)])
            }
            (_, Part::Text(mut text)) => {
                text.truncate(text.ceil_char_boundary(room));
                self.parts.push(Part::Text(text));
            }
            (_, part) => self.parts.push(part),
        }
    }

    pub fn append(&mut self, other: Self) {
        self.origin = self.origin.or(other.origin);
        other.parts.into_iter().for_each(|part| self.push(part));
    }

    /// `self/other`, as path libraries join them.
    pub fn join(&mut self, other: Self) {
        self.push(Part::Text("/".to_owned()));
        self.append(other);
    }

    pub fn is_empty(&self) -> bool {
        matches!(self.parts[..], [] | [Part::FailedMktemp(_)])
    }

    /// Whether this is the temp folder itself, with no name below it.
    pub fn is_temp_folder(&self) -> bool {
        self.temp().is_some_and(|temp| temp.names.is_empty())
    }

    /// The literal folder, such as `/tmp`, that a mktemp template is in. `None` if the value is in a
    /// per-user root or is already recorded, because other rules report those.
    pub fn literal_base(&self) -> Option<&'static str> {
        let temp = self.temp()?;
        let is_covered = temp.naming() == Some(Naming::PerUser) || self.origin.is_some();
        match temp.base {
            Base::Fixed(base) if !is_covered => Some(base),
            _ => None,
        }
    }

    /// The value, when all of it is known.
    pub fn literal(&self) -> Option<&str> {
        match &self.parts[..] {
            [] => Some(""),
            [Part::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// The known text that the value starts with.
    pub fn prefix(&self) -> &str {
        if let Some(Part::Text(text)) = self.parts.first() { text } else { "" }
    }

    /// The value without the first `length` bytes of its prefix.
    pub fn skip(&self, length: usize) -> Self {
        let mut rest = Self { origin: self.origin, ..Self::text(&self.prefix()[length..]) };
        let start = usize::from(!self.prefix().is_empty());
        self.parts[start..].iter().for_each(|part| rest.push(part.clone()));
        rest
    }

    /// The path in `--out=PATH`, `of=PATH` or `-oPATH`; otherwise the value itself.
    pub fn operand(self) -> Self {
        let prefix = self.prefix();
        match prefix.split_once('=') {
            Some((key, _)) if !key.contains(['/', ' ']) => self.skip(key.len() + 1),
            _ if prefix.starts_with('-') && prefix.get(2..3) == Some("/") => self.skip(2),
            _ => self,
        }
    }

    /// What `dirname` gives, when the last slash is known.
    pub fn parent(&self) -> Option<Self> {
        self.parts.iter().enumerate().rev().find_map(|(index, part)| {
            let Part::Text(text) = part else { return None };
            let mut parent = Self { parts: self.parts[..index].to_vec(), origin: self.origin };
            parent.push(Part::Text(text.rsplit_once('/')?.0.to_owned()));
            Some(parent)
        })
    }

    /// The value as a place in the shared temp folder, if it is one.
    pub fn temp(&self) -> Option<TempLocation> {
        let (base, rest) = match self.parts.first()? {
            Part::Tmpdir => (Base::Tmpdir, ""),
            Part::Text(text) => {
                let (base, rest) =
                    FIXED_BASES.iter().find_map(|base| Some((*base, text.strip_prefix(base)?)))?;
                let ends_there =
                    rest.starts_with('/') || (rest.is_empty() && self.parts.len() == 1);
                if !ends_there {
                    return None;
                }
                (Base::Fixed(base), rest)
            }
            _ => return None,
        };
        let mut names = vec![Value::default()];
        for part in std::iter::once(&Part::Text(rest.to_owned())).chain(&self.parts[1..]) {
            let Part::Text(text) = part else {
                names.last_mut()?.push(part.clone());
                continue;
            };
            for (index, piece) in text.split('/').enumerate() {
                if index > 0 {
                    names.push(Value::default());
                }
                names.last_mut()?.push(Part::Text(piece.to_owned()));
            }
        }
        let ends_with_slash = names.len() > 1 && names.last()?.parts.is_empty();
        names.truncate(MAX_PARTS);
        names.retain(|name| !matches!(name.literal(), Some("" | ".")));
        Some(TempLocation { base, names, ends_with_slash })
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts.iter().try_for_each(|part| {
            f.write_str(match part {
                Part::Text(text) | Part::Other(text) => text,
                Part::Tmpdir => "${TMPDIR:-/tmp}",
                Part::User => "<uid>",
                Part::Unique => "<random>",
                Part::OwnerOf(_) => "<owner>",
                Part::FailedMktemp(_) => "",
            })
        })
    }
}

const FIXED_BASES: [&str; 4] = ["/tmp", "/var/tmp", "/private/tmp", "/private/var/tmp"];

/// Names that the X server, databases and the like own: a script cannot choose another.
const SYSTEM_NAMES: [&str; 6] =
    [".X", ".ICE-unix", ".font-unix", ".s.PGSQL", "mysql.sock", "tmux-"];

/// A path with one of these in its name was chosen because nothing is there.
const ABSENT_NAMES: [&str; 6] =
    ["nosuch", "nonexist", "notexist", "doesntexist", "neverexist", "missingfile"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Base {
    /// A literal folder, whatever TMPDIR says.
    Fixed(&'static str),
    Tmpdir,
}

/// A path in the shared temp folder.
#[derive(Debug, Clone)]
pub struct TempLocation {
    pub base: Base,
    /// The components below the temp folder.
    pub names: Vec<Value>,
    pub ends_with_slash: bool,
}

/// How predictable a temp path's first component is. The later components do not matter, because
/// whoever owns the first controls them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Naming {
    Fixed,
    /// Differs by process id, time, port or item.
    Guessable,
    PerUser,
}

impl TempLocation {
    /// `None` for the temp folder itself, an unguessable name, a pattern, a sentence, or a name that must not exist.
    pub fn naming(&self) -> Option<Naming> {
        let first = self.names.first()?;
        let mut texts = first.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.as_str()),
            _ => None,
        });
        let is_not_a_name = |text: &str| {
            text.contains(['*', '?', '|', '\\', ':', '\n', ' ', '…'])
                || text.contains("XXX")
                || text.contains("..")
        };
        let is_system = SYSTEM_NAMES.iter().any(|name| first.prefix().starts_with(name));
        let letters = first.prefix().to_ascii_lowercase().replace(['-', '_'], "");
        let is_absent = ABSENT_NAMES.iter().any(|name| letters.contains(name));
        if is_system || is_absent || first.parts.contains(&Part::Unique) || texts.any(is_not_a_name)
        {
            None
        } else if first.parts.contains(&Part::User) {
            Some(Naming::PerUser)
        } else if first.literal().is_some() {
            Some(Naming::Fixed)
        } else {
            Some(Naming::Guessable)
        }
    }

    /// Whether the first component ends like a file's name.
    pub fn has_extension(&self) -> bool {
        let Some(Part::Text(text)) = self.names.first().and_then(|name| name.parts.last()) else {
            return false;
        };
        let is_hidden_name = |stem: &str| stem.is_empty() && self.names[0].parts.len() == 1;
        text.rsplit_once('.').is_some_and(|(stem, extension)| {
            !is_hidden_name(stem)
                && extension.len() > 1
                && extension.starts_with(|c: char| c.is_ascii_alphabetic())
        })
    }

    /// The temp folder and the first `depth` components, as text.
    pub fn truncated_to(&self, depth: usize) -> String {
        let base = match self.base {
            Base::Fixed(base) => base.to_owned(),
            Base::Tmpdir => Value::from(Part::Tmpdir).to_string(),
        };
        self.names.iter().take(depth).fold(base, |path, name| format!("{path}/{name}"))
    }

    /// A name for the tool that the path belongs to, for use in advice.
    pub fn stem(&self) -> String {
        let prefix = self.names.first().map_or("", Value::prefix).trim_start_matches('.');
        let stem: String =
            prefix.chars().take_while(|c| c.is_ascii_alphanumeric() || "-_".contains(*c)).collect();
        let stem = stem.trim_matches(['-', '_']);
        if stem.is_empty() { "tool" } else { stem }.to_owned()
    }
}

/// Those of `variables` that `text` reads. Passing on only these keeps the time linear in a file with many.
pub fn read_by(variables: &Variables, text: &str) -> Variables {
    let known = variables_read(text).filter_map(|(_, name)| variables.get_key_value(name));
    known.map(|(name, value)| (name.clone(), value.clone())).collect()
}
