use crate::support::{Project, has_tool, stdout};

const SCRIPT: &str = r#"set -eu
name=job
a=$(mktemp)
b=`mktemp -d`
c="$(mktemp -dt job)"
d=$(mktemp -q -t "$name-XXX" 2>/dev/null)
e=$(mktemp /tmp/job.XXXXXX)
f=$(sh -c 'mktemp -d')
g=$(mktemp "$TMPDIR/g.XXXX")
root="${TMPDIR:-/tmp}/job-$(id -u)"
[ ! -L "$root" ] && (install -d -m 700 "$root") && [ ! -L "$root" ] && [ -O "$root" ] || exit 1
for file in "$a" "$d" "$e" "$g"; do [ -f "$file" ]; done
for folder in "$b" "$c" "$f" "$root"; do ls -ld "$folder" | grep -q '^drwx------'; done
"#;

#[test]
fn fixed_shell_works_in_every_shell_and_stays_under_tmpdir() {
    let project = Project::empty().file("a.sh", SCRIPT);
    project.run("lint-scratch --fix").success();

    for shell in ["dash", "bash", "busybox"].into_iter().filter(|shell| has_tool(shell)) {
        // BusyBox's own mktemp and mkdir are the strict ones.
        let run = if shell == "busybox" {
            "mkdir ../bin; busybox --install -s ../bin; PATH=$PWD/../bin sh"
        } else {
            shell
        };
        project
            .sh(&format!("export TMPDIR=\"$PWD/../{shell} tmp\"; mkdir \"$TMPDIR\"; {run} a.sh"));
        assert_eq!(project.list(&format!("../{shell} tmp")).len(), 8, "{shell}");
    }
}

#[test]
fn a_fix_keeps_the_mode_settles_and_equals_the_diff() {
    let text = format!("{SCRIPT}date > /tmp/stamp").replace('\n', "\r\n");
    let project = Project::empty().file("a.sh", &text);
    project.chmod("a.sh", 0o750);

    project.write("../patch", stdout(&project.run("lint-scratch --diff").code(1)));
    assert_eq!(project.read("a.sh"), text);
    assert_eq!(project.json("lint-scratch --fix", 1)["fixed"], 9);

    assert_eq!(project.json("lint-scratch --fix", 1)["fixed"], 0);
    assert_eq!(project.mode("a.sh"), 0o750);
    assert_eq!(project.list(""), ["a.sh"]);
    project.sh("git apply --reverse ../patch");
    assert_eq!(project.read("a.sh"), text);
}

#[test]
fn a_path_that_another_file_names_is_not_moved() {
    let start = "job=$(mktemp -d /tmp/queue-XXXXXX)\nlog=$(mktemp /tmp/journal-XXXXXX)\n";
    let project = Project::empty()
        .file("skill/SKILL.md", "")
        .file("skill/scripts/start.sh", start)
        .file("skill/scripts/latest.sh", "ls -dt /tmp/queue-* | head -1\n");

    // Only one file is named, as pre-commit would do.
    project.run("lint-scratch --fix skill/scripts/start.sh").code(1);

    let expected = start.replace("/tmp/journal-XXXXXX", "\"${TMPDIR:-/tmp}/journal-XXXXXX\"");
    assert_eq!(project.read("skill/scripts/start.sh"), expected);
}
