//! Building with buildah, and pulling from a registry on loopback.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};

use serde_json::json;

use super::layout::{with_base, write_layout};
use crate::support::{Project, has_tool, wait_until};
use crate::trials::*;

/// Runs buildah in a user namespace of one uid, so that it needs no range of ids, with its files beside the project.
const BUILDAH: &str = r#"#!/bin/sh
own=$(dirname "$0")/..
echo "$1" >> "$own/engine.log"
export PATH="${PATH#*:}" BUILDAH_ISOLATION=rootless BUILDAH_RUNTIME=runc XDG_RUNTIME_DIR="$own/tmp" _CONTAINERS_USERNS_CONFIGURED=done _CONTAINERS_ROOTLESS_UID="$(id -u)"
exec unshare --user --map-root-user --mount buildah --root "$own/storage" --runroot "$own/tmp/run" --storage-driver vfs --storage-opt vfs.ignore_chown_errors=true "$@"
"#;
/// Put before a command of `Project::sh` that may use the engine.
pub const WITH_ENGINE: &str = "export PATH=$PWD/../bin:$PATH TESTBAY_ENGINE=buildah;";

/// A project whose engine has the image `localhost/base`.
pub fn with_engine(manifest: &str, files: &[(&str, &str)]) -> Option<Project> {
    let project =
        with_base(manifest).filter(|_| ["buildah", "runc", "unshare"].into_iter().all(has_tool))?;
    write_layout(&project, "../layout", &["base"], json!({}));
    project.write("../bin/buildah", BUILDAH);
    project.chmod("../bin/buildah", 0o755);
    files.iter().for_each(|(name, content)| project.write(name, content));
    let project = project.for_ordinary_user();
    project.sh(&format!(
        "{WITH_ENGINE} cd ..; buildah tag $(buildah pull -q oci:layout) localhost/base"
    ));
    Some(project)
}

pub fn run_with_engine(project: &Project, arguments: &str) -> Run {
    Run(project
        .sh(&format!("{WITH_ENGINE} $TESTBAY run --format json {arguments} || true"))
        .parse()
        .unwrap())
}

struct Registry(Child);

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn start_registry(project: &Project) -> (Registry, String) {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let storage = project.path("../tmp/registry");
    project.write("../registry.yml", json!({ "version": "0.1", "storage": { "filesystem": { "rootdirectory": storage } }, "http": { "addr": address } }).to_string());
    let child = project
        .program("docker-registry")
        .args(["serve", "../registry.yml"])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let registry = Registry(child);
    wait_until(|| TcpStream::connect(&address).is_ok());
    (registry, address)
}

const DOCKERFILE: &str =
    "FROM localhost/base\nWORKDIR /app\nCOPY word /\nRUN cat /word /word > /built\n";

#[test]
fn an_image_is_built_pushed_pinned_pulled_and_then_needs_no_engine() {
    let manifest = task_with("dockerfile = 'env/Dockerfile'")
        + &agent("a", "tr -d 4 < /built > answer; echo 4$(head -c1 answer) > answer");
    let Some(project) =
        with_engine(&manifest, &[("env/Dockerfile", DOCKERFILE), ("env/word", "2")])
            .filter(|_| has_tool("docker-registry"))
    else {
        return;
    };
    project.run("pin").success();
    let built = run_with_engine(&project, "--agent a --agent nop");
    assert_eq!(built.verdicts(), ["a passed", "nop failed"], "{}", built.0);
    assert_eq!(Run::of(&project, "", 0).verdicts(), ["a passed"]);

    let (_registry, address) = start_registry(&project);
    let push = |word: &str| {
        project.sh(&format!("{WITH_ENGINE} echo {word} > env/word; buildah build -q -t mine env; buildah push -q --tls-verify=false mine {address}/task:1; buildah rmi mine"))
    };
    push("2");
    project.write(
        "testbay.toml",
        manifest.replace("dockerfile = 'env/Dockerfile'", &format!("image = '{address}/task:1'")),
    );
    project.sh(&format!("{WITH_ENGINE} $TESTBAY pin; buildah rmi {address}/task:1"));
    push("3");

    let pulled = run_with_engine(&project, "");
    assert_eq!(
        pulled.verdicts(),
        ["a passed"],
        "the tag has moved, and the lock has not: {}",
        pulled.0
    );
    assert_eq!(Run::of(&project, "", 0).verdicts(), ["a passed"]);
    project.sh(&format!("{WITH_ENGINE} $TESTBAY pin --task t"));
    assert_eq!(run_with_engine(&project, "").verdicts(), ["a failed"]);
}

#[test]
fn a_pack_is_built_only_after_its_review_and_a_failed_build_names_its_cause() {
    let check = "command = 'true'\nnetwork = ['example.invalid']\nenv = ['GRADER_KEY']";
    let pack = format!(
        "[pack]\nname = 'p'\nversion = '1.0.0'\ndescription = 'd'\n[[task]]\nid = 'b'\nprompt_text = 'Go'\ndockerfile = 'env/Dockerfile'\n[[task.check]]\n{check}"
    );
    let files = [
        ("../p/testbay.toml", &*pack),
        ("../p/env/Dockerfile", "FROM localhost/base\nRUN echo no-$((1 + 1))-compiler; false\n"),
    ];
    let Some(project) = with_engine("", &files) else { return };
    project.sh("cd ../p; git init -q; git add .; git commit -qm one; $TESTBAY pack add .; : > ../engine.log");

    let review = run_with_engine(&project, "--task p:b --agent nop").0.to_string();
    ["RUN echo no-", "example.invalid", "GRADER_KEY"]
        .iter()
        .for_each(|part| assert_contains(&review, part));
    assert_eq!(project.read("../engine.log"), "");

    let run = run_with_engine(&project, "--task p:b --agent nop --yes");
    assert_eq!(run.verdicts(), ["nop error"]);
    assert_contains(run.reason("nop"), "no-2-compiler");
}
