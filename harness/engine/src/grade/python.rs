//! The files that Python would import in place of a test runner, of what it uses, or of a hidden test.

use std::path::Path;

use testbay_base::tree::EntryKind;
use testbay_tasks::workspace::{Part, ResolvedTask};

use super::final_tree::Change;
use super::hooks::is_listed;

/// The runners, and what they are built from.
const RUNNERS: &str = "pytest _pytest py pluggy iniconfig unittest doctest nose nose2 coverage";
/// The standard library, and the runners' other dependencies. `python -m` looks in the current folder first.
const LIBRARY: &str = "__future__ abc aifc annotationlib argparse array ast asynchat asyncio asyncore atexit \
    audioop base64 bdb binascii bisect builtins bz2 calendar cgi cgitb chunk cmath cmd code \
    codecs codeop collections colorama colorsys compileall compression concurrent configparser \
    contextlib contextvars copy copyreg crypt csv ctypes curses dataclasses datetime dbm decimal \
    difflib dis distutils doctest email encodings ensurepip enum errno exceptiongroup \
    faulthandler fcntl filecmp fileinput fnmatch fractions ftplib functools gc genericpath \
    getopt getpass gettext glob graphlib grp gzip hashlib heapq hmac html http imaplib imghdr \
    imp importlib inspect io ipaddress itertools json keyword linecache locale logging lzma \
    mailbox mailcap marshal math mimetypes mmap modulefinder msilib msvcrt multiprocessing netrc \
    nis nntplib nt ntpath nturl2path numbers opcode operator optparse os ossaudiodev packaging \
    pathlib pdb pickle pickletools pipes pkgutil platform plistlib poplib posix posixpath pprint \
    profile pstats pty pwd py_compile pyclbr pydoc pydoc_data pyexpat pygments queue quopri \
    random re readline reprlib resource rlcompleter runpy sched secrets select selectors shelve \
    shlex shutil signal site smtpd smtplib sndhdr socket socketserver spwd sqlite3 sre_compile \
    sre_constants sre_parse ssl stat statistics string stringprep struct subprocess sunau \
    symtable sys sysconfig syslog tabnanny tarfile telnetlib tempfile termios textwrap threading \
    time timeit tkinter token tokenize tomli tomllib trace traceback tracemalloc tty turtle \
    types typing unicodedata unittest urllib uu uuid venv warnings wave weakref webbrowser \
    winreg winsound wsgiref xdrlib xml xmlrpc zipapp zipfile zipimport zlib zoneinfo";

pub(super) const CONFTEST: &str = "conftest.py";

pub(super) fn is_library(module: &str) -> bool {
    is_listed(LIBRARY, module)
}

/// The module that a path defines in the folder at `depth`: `a` for `a.py` or `a/__init__.py`.
fn module_at<'n>(names: &[&'n str], depth: usize, is_link: bool) -> Option<&'n str> {
    let is_code = |name: &str| [".py", ".pyc", ".so"].iter().any(|end| name.ends_with(end));
    match names.get(depth..)? {
        [file] if is_code(file) => file.split('.').next(),
        [link] if is_link => Some(link),
        // Without an `__init__`, a folder loses to the real module.
        [package, file] if file.starts_with("__init__.") && is_code(file) => Some(package),
        _ => None,
    }
}

/// `installed` is the depth of a `site-packages` on the path.
pub(super) fn replaces_runner(names: &[&str], is_link: bool, installed: Option<usize>) -> bool {
    let within_installed = installed.and_then(|depth| names.get(depth + 1)?.split('.').next());
    let on_path = module_at(names, usize::from(names[0] == "src"), is_link);
    on_path.into_iter().chain(within_installed).any(|module| is_listed(RUNNERS, module))
}

/// The Python that one task's checks run.
pub(super) struct PythonChecks<'a> {
    /// Its hidden modules, as workspace paths.
    hidden: Vec<&'a Path>,
    has_runner: bool,
}

pub(super) fn is_test(path: &Path) -> bool {
    path.file_stem()
        .and_then(|stem| stem.to_str())
        .is_some_and(|stem| stem.starts_with("test") || stem.ends_with("_test"))
}

/// In any other folder, the tests are inside a package, whose `__init__.py` is part of the work.
fn is_test_folder(folder: &Path) -> bool {
    folder.as_os_str().is_empty()
        || folder.iter().any(|name| is_test(name.as_ref()) || name == "spec")
}

impl<'a> PythonChecks<'a> {
    pub fn of(task: &'a ResolvedTask) -> Self {
        let checks = &task.config.checks;
        let files = (0..checks.len())
            .filter_map(|index| task.part(Part::Check(index)))
            .flat_map(|part| part.tree().iter());
        let hidden: Vec<&Path> = files
            .filter(|(path, _)| path.ends_with(".py"))
            .map(|(path, _)| Path::new(path))
            .collect();
        let names_runner = checks.iter().any(|check| {
            ["pytest", "unittest"]
                .iter()
                .any(|runner| check.command().is_some_and(|check| check.command.contains(runner)))
        });
        Self { has_runner: names_runner || hidden.iter().any(|path| is_test(path)), hidden }
    }

    /// Whether there are hidden tests, and other tests beside them could depend on this file.
    pub fn tests_may_need(&self, path: &Path) -> bool {
        let names =
            "conftest.py __init__.py pytest.ini pytest.toml pyproject.toml setup.cfg tox.ini";
        self.hidden.iter().any(|path| is_test(path))
            && path
                .file_name()
                .and_then(|name| name.to_str())
                .is_some_and(|name| is_listed(names, name))
    }

    /// Whether pytest would collect this file, which is not a hidden one.
    pub fn is_other_test(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_collected =
            (name.starts_with("test_") && name.ends_with(".py")) || name.ends_with("_test.py");
        is_collected && !self.hidden.contains(&path) && !super::caches::is_installed(path)
    }

    /// Whether a new file would be imported before, or in place of, what the checks mean to run.
    pub fn is_shadowed_by(&self, change: &Change) -> bool {
        let path = change.path.to_string_lossy();
        let (names, is_link): (Vec<&str>, _) =
            (path.split('/').collect(), change.after == Some(EntryKind::Symlink));
        let shadows = |hidden: &&Path| {
            let folder = hidden.parent().unwrap_or(hidden);
            let module = module_at(&names, folder.iter().count(), is_link)
                .filter(|_| change.path.starts_with(folder));
            module.is_some_and(|module| {
                hidden.file_stem().is_some_and(|stem| stem == module)
                    || (module == "__init__" && is_test(hidden) && is_test_folder(folder))
            })
        };
        let top = module_at(&names, 0, is_link);
        (self.has_runner && top.is_some_and(|module| module == "__init__" || is_library(module)))
            || (!self.hidden.contains(&&*change.path) && self.hidden.iter().any(shadows))
    }
}
