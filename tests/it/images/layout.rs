//! Images that the tests make themselves, from busybox.

use serde_json::{Value, json};

use crate::backends::{Ability, sandbox_has};
use crate::support::{Project, has_tool};

/// A project with a small root file system in `../base`, or `None` where images cannot run.
pub fn with_base(manifest: &str) -> Option<Project> {
    let project = crate::trials::project(manifest)
        .filter(|_| sandbox_has(Ability::Overlay) && has_tool("busybox"))?;
    project.sh(
        r#"mkdir -p ../base/usr/bin ../base/etc ../base/tmp ../base/root; cd ../base; ln -s usr/bin bin; chmod 1777 tmp
        busybox=$(command -v busybox); cp "$busybox" usr/bin/busybox; echo root:x:0:0::/root:/bin/sh > etc/passwd
        for name in $(busybox --list); do [ -e "usr/bin/$name" ] || ln -s busybox "usr/bin/$name"; done
        for library in $(ldd "$busybox" 2>/dev/null | grep -o '/[^ ]*'); do cp -L --parents "$library" .; done
        tar -cf ../base.tar ."#,
    );
    Some(project)
}

/// Writes an OCI layout at `path`, from tar files beside the project. The first is compressed.
pub fn write_layout(project: &Project, path: &str, layers: &[&str], settings: Value) {
    let digest_of =
        |file: &str| format!("sha256:{}", &project.sh(&format!("sha256sum {file}"))[..64]);
    let store = |file: &str, media_type: &str| {
        let digest = digest_of(file);
        project.sh(&format!(
            "mkdir -p {path}/blobs/sha256; cp {file} {path}/blobs/sha256/{}",
            &digest[7..]
        ));
        json!({ "mediaType": format!("application/vnd.oci.image.{media_type}"), "digest": digest, "size": project.path(file).metadata().unwrap().len() })
    };
    let store_json = |value: Value, media_type: &str| {
        project.write("../document", value.to_string());
        store("../document", media_type)
    };
    let files: Vec<String> = layers.iter().map(|name| format!("../{name}.tar")).collect();
    project.sh(&format!("gzip -1 < {} > ../first.gz", files[0]));
    let blobs: Vec<Value> = [store("../first.gz", "layer.v1.tar+gzip")]
        .into_iter()
        .chain(files[1..].iter().map(|file| store(file, "layer.v1.tar")))
        .collect();
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let diff_ids: Vec<String> = files.iter().map(|file| digest_of(file)).collect();
    let configuration = json!({ "os": "linux", "architecture": architecture, "config": settings, "rootfs": { "type": "layers", "diff_ids": diff_ids } });
    let manifest = json!({ "schemaVersion": 2, "config": store_json(configuration, "config.v1+json"), "layers": blobs });
    let index =
        json!({ "schemaVersion": 2, "manifests": [store_json(manifest, "manifest.v1+json")] });
    project.write(&format!("{path}/index.json"), index.to_string());
    project.write(&format!("{path}/oci-layout"), r#"{"imageLayoutVersion": "1.0.0"}"#);
}
