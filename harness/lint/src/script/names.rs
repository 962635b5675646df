//! What the names of well-known functions and arguments say about a path.

use crate::facts::Usage;

pub(super) const MENTIONING: &[&str] = &[
    "print",
    "log",
    "info",
    "warn",
    "warning",
    "error",
    "debug",
    "exception",
    "critical",
    "startswith",
    "endswith",
    "includes",
    "indexof",
    "replace",
    "replaceall",
    "split",
    "match",
    "search",
    "test",
    "sub",
    "compile",
    "regexp",
    "relative",
    "relpath",
    "relative_to",
    "is_relative_to",
    "commonpath",
    "basename",
    "dirname",
    "expect",
    "tobe",
    "toequal",
    "push",
    "append",
    "add",
    "has",
    "set",
    "frozenset",
    "write",
    "write_text",
    "stringify",
    "dumps",
    "exit",
    "len",
    "fetch",
];
const PROBING: &[&str] = &[
    "exists",
    "lexists",
    "isfile",
    "isdir",
    "islink",
    "is_file",
    "is_dir",
    "is_symlink",
    "stat",
    "lstat",
    "access",
    "listdir",
    "scandir",
    "readdir",
    "walk",
    "glob",
    "rglob",
    "iterdir",
    "readfile",
    "readlink",
    "createreadstream",
    "unlink",
    "remove",
    "rm",
    "rmdir",
    "rmtree",
    "chdir",
    "getsize",
    "getmtime",
    "load",
    "loads",
    "imread",
    "require",
    "watch",
    "disk_usage",
];
pub(super) const PASSING_THROUGH: &[&str] = &[
    "str",
    "string",
    "abspath",
    "realpath",
    "normpath",
    "normalize",
    "fspath",
    "expanduser",
    "absolute",
    "as_posix",
    "tostring",
    "rstrip",
    "strip",
    "trim",
];
pub(super) const JOINING: &[&str] =
    &["join", "resolve", "path", "purepath", "posixpath", "joinpath"];
pub(super) const UNIQUE: &[&str] = &[
    "uuid",
    "uuid1",
    "uuid4",
    "uuidv4",
    "v4",
    "randomuuid",
    "randombytes",
    "random",
    "urandom",
    "token_hex",
    "token_urlsafe",
    "nanoid",
];
pub(super) const MAKING_TEMP: &[&str] = &[
    "mkdtemp",
    "mkstemp",
    "namedtemporaryfile",
    "temporaryfile",
    "temporarydirectory",
    "maketempdir",
    "maketempfile",
];
/// Objects whose paths are on another machine.
pub(super) const REMOTE: &[&str] = &["sftp", "ssh", "sandbox", "container", "remote"];
pub(super) const RACY: &[&str] = &["mktemp", "tempnam", "tmpnam", "tmpname"];
pub(super) const RUNNING: &[&str] = &[
    "system",
    "popen",
    "run",
    "call",
    "check_call",
    "check_output",
    "getoutput",
    "exec",
    "execfile",
    "spawn",
    "$",
];

/// What is done with a path given under this keyword or key, if its name says.
pub(super) fn usage_by_key(key: &str) -> Option<Usage> {
    let lower = key.to_ascii_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| lower.contains(word));
    match Usage::stored_as(key) {
        _ if has(&["input", "source", "src", "cwd"]) => Some(Usage::Probe),
        _ if has(&["help", "metavar", "description", "example", "pattern", "allow"]) => {
            Some(Usage::Mention)
        }
        Usage::Stored { as_folder: true } => Some(Usage::MakeFolder),
        _ if has(&["path", "file", "out", "log", "dest", "default", "socket", "cache"]) => {
            Some(Usage::Write)
        }
        _ => None,
    }
}

/// Guesses from its name whether a function only reads, tests or removes a path. Parts of names are
/// matched, because scripts often wrap these functions.
pub(super) fn only_inspects(name: &str) -> bool {
    name == "open"
        || name.starts_with("read")
        || PROBING.contains(&name)
        || ["unlink", "remove", "delete", "exists"].iter().any(|verb| name.contains(verb))
}
