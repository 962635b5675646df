//! Faults that take more than one path to see, and files other than scripts and Markdown.

use super::{check, findings};

const MAKE: &str = "mktemp -d \"${TMPDIR:-/tmp}/job.XXXXXX\"";

#[test]
fn a_template_must_work_when_tmpdir_is_unset() {
    check(
        "a.sh",
        "tmpdir-assumed",
        &[
            "mktemp \"$TMPDIR/a.XXXXXX\"",
            "mktemp -d ${TMPDIR}/a.XXXXXX",
            "mktemp \"${TMPDIR:-/tmp}a.XXXXXX\"",
            "mktemp \"${TMPDIR:-/tmp/}a.XXXXXX\"",
        ],
    );
    check(
        "a.sh",
        "",
        &[": \"${TMPDIR:=/tmp}\"\nmktemp \"$TMPDIR/a.XXXXXX\"", "mktemp \"${TMPDIR:?}/a.XXXXXX\""],
    );
}

#[test]
fn a_suffix_after_mktemp_names_another_file() {
    check(
        "a.sh",
        "mktemp-racy",
        &[&format!("page=$({MAKE}).html"), &format!("page=\"$({MAKE})\".html")],
    );
    check("a.sh", "", &[&format!("echo \"made $({MAKE}).\"")]);
}

#[test]
fn a_trap_cannot_see_a_local_after_its_function() {
    let function = |declare: &str, trap: &str| {
        format!("build() {{\n  {declare}\n  work=$({MAKE}) || exit 1\n  trap {trap}\n}}\nbuild\n")
    };
    check("a.sh", "trap-on-local", &[&function("local work", "'rm -rf \"$work\"' EXIT")]);
    check(
        "a.sh",
        "",
        &[
            &function(":", "'rm -rf \"$work\"' EXIT"),
            &function("local work", "\"rm -rf '$work'\" EXIT"),
            &function("local work", "'rm -rf \"$work\"' RETURN"),
        ],
    );
}

#[test]
fn a_pattern_in_the_shared_folder_may_be_read_but_not_removed() {
    check("a.sh", "glob-delete", &["rm -rf /tmp/job-*", "rm -f \"${TMPDIR:-/tmp}\"/job.*.log"]);
    check(
        "a.sh",
        "",
        &["ls /tmp/job-*", &format!("work=$({MAKE}) || exit 1\nrm -f \"$work\"/*.log")],
    );
}

#[test]
fn each_fence_is_a_new_shell() {
    let page = |first: &str, second: &str| {
        format!(
            "```sh\nwork=$({MAKE}) || exit 1\n{first}\n```\n\nThen:\n\n```sh\n{second}\ndate > \"$work/a\"\n```\n"
        )
    };
    check("SKILL.md", "lost-variable", &[&page("", "")]);
    check("SKILL.md", "", &[&page("echo \"$work\"", ""), &page("", "work=$1")]);
}

#[test]
fn workflows_makefiles_and_powershell_are_read() {
    let rule = "predictable-path";
    check(
        "ci.yml",
        rule,
        &["steps:\n  - run: date > /tmp/a.txt\n", "steps:\n  - run: |\n      date > /tmp/a.txt\n"],
    );
    check(
        "ci.yml",
        "",
        &["steps:\n  - name: date > /tmp/a.txt\n    run: date > \"$RUNNER_TEMP/a.txt\"\n"],
    );
    check("Makefile", rule, &["all:\n\t@date > /tmp/a.txt\n"]);
    check("Makefile", "", &["# date > /tmp/a.txt\nall:\n\tmktemp \"$${TMPDIR:-/tmp}/a.XXXXXX\"\n"]);
    check(
        "a.ps1",
        rule,
        &["$out = Join-Path $env:TEMP 'a.txt'", "Get-Date > \"$env:TEMP\\a.txt\""],
    );
    check(
        "a.ps1",
        "",
        &["$out = Join-Path $env:TEMP (New-Guid)", "# Get-Date > \"$env:TEMP\\a.txt\""],
    );
}

#[test]
fn prose_that_only_describes_a_path_is_no_fault() {
    check(
        "a.md",
        "",
        &[
            "The indexer keeps its cache in `/tmp/indexer/cache`.",
            "It then prints \"could not write to /tmp/report.txt\" and stops.",
            "| file | holds |\n|---|---|\n| `/tmp/tool/<id>.log` | the log |",
        ],
    );
    let made_and_described =
        "```sh\nmkdir /tmp/tool\n```\n\nThe log then mentions `/tmp/tool/cache`.";
    check("a.md", "shared-root", &[made_and_described]);
}

#[test]
fn help_is_in_the_files_own_language() {
    for (name, code, expected) in [
        ("a.py", "open('/tmp/a.txt', 'w')", "tempfile."),
        ("a.js", "fs.writeFileSync('/tmp/a.txt', '')", "mkdtempSync"),
        ("a.ps1", "$out = Join-Path $env:TEMP 'a.txt'", "New-Item"),
    ] {
        let help = &findings(name, code)[0].help;
        assert!(help.contains(expected) && !help.contains("mktemp -d"), "{help}");
    }
}

#[test]
fn an_sdks_file_system_is_another_machines() {
    check("a.js", "", &["await client.browsers.fs.writeFile(id, data, { path: '/tmp/a.json' })"]);
    check(
        "a.js",
        "predictable-path",
        &["await page.screenshot({ path: '/tmp/a.png' })", "this.fs.writeFileSync('/tmp/a', '')"],
    );
}

#[test]
fn a_path_below_a_tmpdir_of_the_files_own_is_private() {
    let page =
        format!("```sh\nexport TMPDIR=$({MAKE})\n```\n\n```sh\ntouch \"$TMPDIR/a.txt\"\n```\n");
    check("a.md", "tmpdir-clobbered", &[&page]);
}
