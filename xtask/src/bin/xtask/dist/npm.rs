//! The npm packages: a launcher, and one for each platform's binary. npm installs only the one that fits, so no
//! install script is needed.

use std::path::Path;

use serde_json::{Map, Value, json};
use xshell::Shell;

use super::{PLATFORMS, Platform, VERSION, copy_with_documents, pack};

const LAUNCHER: &str = "xtask/npm/testbay.js";

pub fn write(
    shell: &Shell,
    platform: &Platform,
    binary: &Path,
    work: &Path,
    into: &Path,
) -> anyhow::Result<()> {
    let binaries: Map<String, Value> =
        PLATFORMS.iter().map(|platform| (name_of(platform), VERSION.into())).collect();
    let launcher = json!({ "bin": { "testbay": "testbay.js" }, "engines": { "node": ">=18" }, "optionalDependencies": binaries });
    // Yarn would otherwise leave the binary inside a zip file.
    let mut of_binary =
        json!({ "os": [platform.os], "cpu": [platform.cpu], "preferUnplugged": true });
    if platform.os == "linux" {
        of_binary["libc"] = json!(["glibc"]);
    }
    for (name, program, mut manifest) in [
        ("testbay".to_owned(), Path::new(LAUNCHER), launcher),
        (name_of(platform), binary, of_binary),
    ] {
        for (key, value) in [
            ("name", &*name),
            ("version", VERSION),
            ("description", env!("CARGO_PKG_DESCRIPTION")),
            ("license", env!("CARGO_PKG_LICENSE")),
        ] {
            manifest[key] = value.into();
        }
        let folder = work.join(&name).join("package");
        copy_with_documents(shell, program, &folder)?;
        shell.write_file(folder.join("package.json"), format!("{manifest:#}\n"))?;
        pack(shell, &folder, &into.join(format!("{name}-{VERSION}.tgz")))?;
    }
    Ok(())
}

fn name_of(platform: &Platform) -> String {
    format!("testbay-{}-{}", platform.os, platform.cpu)
}
