//! Every reader refuses a file past its limit without reading it. Each file here is a sparse terabyte.

use crate::trials::*;

#[test]
fn an_endless_file_is_refused_with_its_limit() {
    let attempt = ".testbay/run-*/cells/t--oracle/*/*";
    for (file, command, limit) in [
        ("testbay.toml", "run", "16 MiB"),
        ("testbay.lock", "run", "512 MiB"),
        ("../home/.local/share/testbay/packs/registry.json", "pack list", "64 MiB"),
        (".testbay/run-*/run.json", "report", "64 MiB"),
        (&format!("{attempt}/result.json"), "report", "256 MiB"),
        (&format!("{attempt}/events.jsonl"), "report --format html", "64 MiB"),
        ("foreign/task.toml", "import harbor foreign --into out", "4 MiB"),
        ("foreign/pack.yaml", "import patchground foreign --into out", "4 MiB"),
        ("foreign/.meta/config.json", "import exercism foreign --into out", "4 MiB"),
    ] {
        let Some(project) = project(TASK) else { return };
        let setup = "$TESTBAY pin; $TESTBAY run --agent oracle; mkdir -p foreign/.meta ~/.local/share/testbay/packs";
        let said =
            project.sh(&format!("{setup}; truncate -s 1T {file}; ! $TESTBAY {command} 2>&1"));
        assert_contains(said, &format!("larger than the limit of {limit}"));
    }
}

#[test]
fn an_endless_report_fails_its_check() {
    let manifest = TASK.replace("sh tests/run.sh", "truncate -s 1T $TESTBAY_RESULTS/r.xml")
        + "junit = 'r.xml'";
    let Some(project) = project(&manifest) else { return };
    let project = project.pinned();
    assert_contains(Run::of(&project, "--agent nop", 0).reason("nop"), "limit of 32 MiB");
}

#[test]
fn yaml_that_expands_without_end_is_refused() {
    let levels: String =
        (1..30).map(|n| format!("k{n}: &k{n} [*k{0}, *k{0}, *k{0}]\n", n - 1)).collect();
    let project = crate::support::Project::empty()
        .file("pg/pack.yaml", format!("k0: &k0 [x]\n{levels}spec_version: *k29"));
    assert_eq!(project.json("import patchground pg --into out", 2)["error"]["kind"], "source");
}
