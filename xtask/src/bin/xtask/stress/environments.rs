//! Rounds of the kill stress for snapshots, images and `serve`.

use anyhow::{Context, ensure};

use super::kills::Kill;
use crate::test_project::{TestProject, expect_verdicts};

/// Writes an OCI layout of busybox to `image`.
const WRITE_IMAGE: &str = r#"mkdir -p ../base/bin; busybox=$(command -v busybox); cp "$busybox" ../base/bin/sh
    for library in $(ldd "$busybox" 2>/dev/null | grep -o '/[^ ]*'); do cp -L --parents "$library" ../base; done
    tar -cf ../layer -C ../base .; mkdir -p image/blobs/sha256
    store() { digest=$(sha256sum < "$1" | cut -c -64); cp "$1" "image/blobs/sha256/$digest"; echo "\"sha256:$digest\""; }
    layer=$(store ../layer); architecture=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
    echo "{\"os\": \"linux\", \"architecture\": \"$architecture\", \"rootfs\": {\"diff_ids\": [$layer]}}" > ../config
    echo "{\"config\": {\"digest\": $(store ../config)}, \"layers\": [{\"digest\": $layer}]}" > ../manifest
    echo "{\"manifests\": [{\"digest\": $(store ../manifest)}]}" > image/index.json"#;

/// Adds keys to the project's task, and `top` before all of its tables.
fn extend_task(project: &TestProject, top: &str, keys: &str) -> anyhow::Result<()> {
    let manifest = std::fs::read_to_string(project.path("testbay.toml"))?;
    project.write(
        "testbay.toml",
        &format!("{top}\n{}", manifest.replace("[[task]]", &format!("[[task]]\n{keys}"))),
    )?;
    project.json("pin").map(drop)
}

/// The check is the last thing that set-up writes, so a snapshot of half a set-up would fail the right agent.
pub fn snapshot(project: &TestProject, round: usize, kill: Kill<'_>) -> anyhow::Result<()> {
    if round == 0 {
        project.write("check.sh", ". ./installed.sh")?;
        let setup =
            r#"setup = 'cp -R 0 copy; sleep 0.05; echo "grep -qx 42 answer" > installed.sh'"#;
        extend_task(project, "setup_cache_policy = 'snapshot'", setup)?;
    }
    kill("run")?;
    expect_verdicts(&project.json("run")?, 2)?;
    project.json("clean --all")?;
    ensure!(
        project.shell("find .testbay -type f")? == ".testbay/.gitignore",
        "`clean` left something"
    );
    Ok(())
}

pub fn image(project: &TestProject, round: usize, kill: Kill<'_>) -> anyhow::Result<()> {
    if round == 0 {
        project.shell(WRITE_IMAGE).context("this round needs busybox")?;
        extend_task(project, "", "image = 'oci:image'")?;
    }
    kill("run")?;
    expect_verdicts(&project.json("run")?, 2)?;
    project.json("clean --all --images")?;
    ensure!(
        project.shell(r#"find "$TESTBAY_HOME" -type f"#)?.is_empty(),
        "`clean --images` left something"
    );
    Ok(())
}

pub fn serve(project: &TestProject, _: usize, kill: Kill<'_>) -> anyhow::Result<()> {
    let attempt = project.shell("$TESTBAY prepare --agent right")?;
    kill(&format!("serve {attempt}"))?;
    project.shell(&format!("$TESTBAY exec {attempt} -- sh -c 'echo 42 > answer'"))?;
    project.json(&format!("grade {attempt}"))?;
    project.json("clean --all")?;
    let keys = project.shell("grep -rl 'PRIVATE KEY' .. || true")?;
    // The key of a killed server opens nothing, and the next one removes it.
    ensure!(keys.lines().count() <= 1, "keys pile up: {keys}");
    Ok(())
}
