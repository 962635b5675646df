//! Guards are judged by what they establish, however they are spelled.

use super::{check, findings};

const ROOT: &str = "r=\"${TMPDIR:-/tmp}/tool-$(id -u)\"";
const SHELL_STEPS: [(&str, &str); 4] = [
    ("creation under `umask 077`", "(umask 077; mkdir -p \"$r\")"),
    ("the symlink test", "[ ! -L \"$r\" ]"),
    ("the owner test", "[ -O \"$r\" ]"),
    ("`chmod 700`", "chmod 700 \"$r\""),
];

fn guard() -> String {
    format!("{ROOT}\n{} || exit 1\n", SHELL_STEPS.map(|step| step.1).join(" && "))
}

#[test]
fn sound_shell_guards() {
    check(
        "a.sh",
        "",
        &[
            &guard(),
            "set -e\numask 0077\nD=${TMPDIR:-/tmp}/t-$UID\nmkdir -p -- \"$D\"\ntest ! -h \"$D\"\ntest -O \"$D\"\nchmod u=rwx,go= \"$D\"\ndate > \"$D/x\"",
            "D=\"$TMPDIR/t-$USER\"\n[[ -d $D ]] || mkdir -m 700 \"$D\" || exit\nif [[ -L $D || ! -O $D ]]; then echo \"bad $D\"; exit 1; fi\nchmod 0700 \"$D\" || die no",
            "u=$(id -u); D=\"${TMPDIR:-/tmp}/t-$u\"\nmkdir -m 700 \"$D\" 2>/dev/null\n[ ! -L \"$D\" -a \"$(stat -c %u \"$D\")\" = \"$u\" ] && chmod 700 \"$D\" || exit 1\ncd \"$D\"",
            "root() {\n for c in \"/tmp/t-$(id -u)\" \"${TMPDIR:-/tmp}/t-$(id -u)\"; do\n  (umask 077; mkdir -p \"$c\") || continue\n  [ -L \"$c\" ] && continue\n  [ -O \"$c\" ] && chmod 700 \"$c\" && { echo \"$c\"; return 0; }\n done\n return 1\n}\nR=$(root) || exit 1\ndate > \"$R/x\"",
            "A=\"${TMPDIR:-/tmp}/t-$(id -u)\"; B=$A; ok=no\nif ! (umask 077; mkdir -p \"$B\"); then :\nelif [ -L \"$B\" ] || [ ! -O \"$B\" ]; then :\nelif chmod 700 \"$B\"; then ok=yes; fi\n[ \"$ok\" = yes ] || exit 1\ntool \"$A\"",
            "ls \"/tmp/t-$(id -u)\"",
            "for b in /tmp \"${TMPDIR:-/tmp}\"; do c=\"$b/t-$(id -u)\"\nif (umask 077; mkdir -p \"$c\") && [ ! -L \"$c\" ] && [ -O \"$c\" ] && chmod 700 \"$c\"; then R=$c; break; fi\ndone\n[ -n \"$R\" ] || exit 1\ntool \"$R\"",
        ],
    );
}

#[test]
fn each_missing_or_ignored_step_is_named() {
    for (name, step) in SHELL_STEPS {
        for replacement in ["true".to_owned(), format!("{{ {step} || echo oops >&2; }}")] {
            let found = findings("a.sh", &guard().replace(step, &replacement));
            assert_eq!(found.len(), 1, "{replacement}: {found:?}");
            let named: Vec<_> = SHELL_STEPS
                .iter()
                .map(|step| step.0)
                .filter(|name| found[0].message.contains(name))
                .collect();
            assert_eq!(named, [name], "{replacement}");
        }
    }
}

#[test]
fn unsound_shell_guards() {
    check(
        "a.sh",
        "unguarded-root",
        &[
            &guard().replace("|| exit 1", "|| (exit 1)"),
            &guard().replace("|| exit 1", ""),
            &guard().replace("umask 077;", ""),
            &guard().replace("(umask 077; mkdir -p \"$r\")", "(umask 077); mkdir -p \"$r\""),
            &guard().replace("-O \"$r\"", "-O \"$other\""),
            &guard().replace("chmod 700", "chmod 755"),
            &guard().replace("-L \"$r", "-L \"$r/"),
            &guard().replacen('\n', "\ndate > \"$r/early\"\n", 1),
            &format!(
                "{ROOT}\n[ ! -L \"$r\" ] && (umask 077; mkdir -p \"$r\") && [ -O \"$r\" ] && chmod 700 \"$r\" || exit 1"
            ),
            &format!(
                "{ROOT}\n(umask 077; mkdir -p \"$r\") && chmod 700 \"$r\" && [ ! -L \"$r\" ] && [ -O \"$r\" ] || exit 1"
            ),
            &guard()
                .replace("${TMPDIR:-/tmp}", "/tmp")
                .replace("exit 1", &format!("{ROOT}\ntool \"$r\"")),
        ],
    );
    check("a.sh", "missing-fallback", &[&guard().replace("${TMPDIR:-/tmp}", "/tmp")]);
    check(
        "a.sh",
        "install-dir",
        &[&guard().replace("(umask 077; mkdir -p \"$r\")", "install -d -m 700 \"$r\"")],
    );
    check("a.sh", "", &["install -d -m 755 /usr/local/bin", "npm install -D a"]);
}

#[test]
fn sub_folders() {
    let after = |rest: &str| format!("{}d=\"$r/a/$id\"\n{rest}", guard());
    check(
        "a.sh",
        "unguarded-subdir",
        &[
            &after("mkdir -p \"$d\""),
            &after("(umask 077; mkdir -p \"$d\")"),
            &after("mkdir -p -m 700 \"$d\" && chmod 700 \"$d\""),
        ],
    );
    check(
        "a.sh",
        "",
        &[
            &after("(umask 077; mkdir -p \"$d\") || exit 1; chmod 700 \"$d\" || exit 1"),
            &after("(umask 077; mkdir \"$d\")"),
        ],
    );
    check(
        "a.md",
        "unguarded-subdir",
        &[&format!("```sh\n{}```\n\nLater:\n\n```sh\nmkdir -p \"$r/a\"\n```", guard())],
    );
}

#[test]
fn a_python_guard_may_be_spread_over_functions() {
    let script = "
def check(path):
    info = os.lstat(path)
    if not stat.S_ISDIR(info.st_mode): raise OSError(path)
    if info.st_uid != os.geteuid(): raise OSError(path)

def secure(folder):
    os.makedirs(folder, mode=0o700, exist_ok=True)
    check(folder)
    os.chmod(folder, 0o700)

ROOT = os.path.join(tempfile.gettempdir(), f'tool-{os.geteuid()}')
secure(ROOT)
";
    check("a.py", "", &[script]);
    check(
        "a.py",
        "unguarded-root",
        &[
            &script.replace("os.lstat", "os.stat"),
            &script.replace("not stat.S_ISDIR(info.st_mode)", "path.resolve().is_symlink()"),
            &script.replace("os.geteuid(): raise OSError(path)", "os.geteuid(): print(path)"),
            &script.replace("mode=0o700, ", ""),
            &script.replace("chmod(folder", "chmod(other"),
            &script.replace("    check(folder)\n", ""),
        ],
    );
    check("a.py", "missing-fallback", &[&script.replace("tempfile.gettempdir()", "'/tmp'")]);
    check(
        "a.py",
        "unguarded-subdir",
        &[&format!("{script}os.makedirs(os.path.join(ROOT, 'a'), exist_ok=True)")],
    );
}
