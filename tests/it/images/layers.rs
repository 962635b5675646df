//! Unpacking layers: whiteouts, damage, and layers that try to get out.

use serde_json::json;

use super::layout::{with_base, write_layout};
use crate::support::{Project, has_tool};
use crate::trials::*;

/// Writes `../<name>.tar`. Each entry is `(path, type, content or target)`, with the type letters of the tar format.
fn write_layer(project: &Project, name: &str, entries: &[(&str, char, &str)]) {
    let mut tar = Vec::new();
    for (path, kind, text) in entries {
        let content = if *kind == '0' { text.as_bytes() } else { &[] };
        let mut header = [0; 512];
        let mut put =
            |at: usize, field: &str| header[at..at + field.len()].copy_from_slice(field.as_bytes());
        put(0, path);
        put(100, "0004755");
        put(124, &format!("{:011o}", content.len()));
        put(148, "        ");
        put(156, &kind.to_string());
        put(157, if *kind == '0' { "" } else { text });
        if *path == "huge" {
            put(124, "777777777777");
        }
        let sum: u32 = header.iter().copied().map(u32::from).sum();
        header[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
        tar.extend(header.iter().chain(content));
        tar.resize(tar.len().next_multiple_of(512), 0);
    }
    tar.extend([0; 1024]);
    project.write(&format!("../{name}.tar"), tar);
}

fn listing_project() -> Option<Project> {
    with_base(
        &(task_with("image = 'oci:image'")
            + &agent("a", "cd /data; find . ! -type d | sort | xargs")),
    )
}

#[test]
fn whiteouts_remove_only_what_earlier_layers_had() {
    let Some(project) = listing_project() else { return };
    write_layer(
        &project,
        "one",
        &[
            ("data/gone", '0', ""),
            ("data/kept", '0', ""),
            ("data/opaque/old", '0', ""),
            ("data/opaque/sub/old", '0', ""),
            ("data/folder/old", '0', ""),
            ("link", '2', "/data"),
        ],
    );
    write_layer(
        &project,
        "two",
        &[
            ("data/.wh.gone", '0', ""),
            ("data/opaque/sub/new", '0', ""),
            ("data/opaque/.wh..wh..opq", '0', ""),
            ("data/folder", '0', ""),
            ("link/through", '0', ""),
            ("data/hard", '1', "link/kept"),
        ],
    );
    write_layout(&project, "image", &["base", "one", "two"], json!({}));

    let run = Run::of(&project, "--unlocked", 0);

    assert_eq!(run.stdout("a"), "./folder ./hard ./kept ./opaque/sub/new ./through\n");
    assert_eq!(project.sh("find ../home -perm -4000 ! -type l"), "");
}

#[test]
fn a_hostile_layer_touches_nothing_outside_its_folder() {
    let Some(project) = listing_project() else { return };
    project.write("../outside/victim", "safe");
    let outside = project.path("../outside").display().to_string();
    let (up, victim) = ("../".repeat(12) + &outside[1..], format!("{outside}/victim"));
    let climbing = format!("{up}/victim");
    for (entries, refusal) in [
        (vec![("out", '2', &*outside), ("out/victim", '0', "x"), ("out/.wh.victim", '0', "")], ""),
        (vec![("out", '2', &*up), ("out/victim", '0', "x"), ("out/.wh..wh..opq", '0', "")], ""),
        (
            vec![
                ("file", '2', &*victim),
                ("file", '0', "x"),
                (&*victim, '0', "x"),
                ("null", '3', ""),
            ],
            "",
        ),
        (vec![(&*climbing, '0', "x")], "leads out"),
        (vec![("hard", '1', &*victim), ("hard", '0', "x")], "hard link to nothing"),
        (vec![(".wh...", '0', "")], "removes no file"),
        (vec![("a", '2', "b"), ("b", '2', "a"), ("a/x", '0', "")], "loop"),
        (vec![("huge", '0', "")], "64 GiB"),
    ] {
        write_layer(&project, "bad", &entries);
        write_layout(&project, "image", &["base", "bad"], json!({}));

        let run =
            Run::of(&project, "--unlocked --retries 0", if refusal.is_empty() { 0 } else { 3 });

        assert_contains(run.reason("a"), refusal);
        assert_eq!(
            (project.list("../outside"), project.read("../outside/victim")),
            (vec!["victim".to_owned()], "safe".to_owned())
        );
    }
}

#[test]
fn a_layer_must_match_its_digest_however_it_is_compressed() {
    let Some(project) = listing_project().filter(|_| has_tool("skopeo")) else { return };
    write_layer(&project, "one", &[("data/a", '0', "MARK")]);
    write_layout(&project, "image", &["base", "one"], json!({}));
    project.sh("skopeo --insecure-policy copy -q --dest-compress-format zstd --dest-compress oci:image oci:../zstd; sed -i s/MARK/FAKE/ $(grep -l MARK image/blobs/sha256/*)");

    assert_contains(Run::of(&project, "--unlocked", 3).reason("a"), "does not match its digest");

    project.sh("rm -r image; mv ../zstd image");
    assert_eq!(Run::of(&project, "--unlocked", 0).stdout("a"), "./a\n");
}
