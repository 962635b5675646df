//! The programs that a command finds: an agent's own inside an image that lacks it, and stand-ins in place of real ones.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use testbay_base::fs::Context;
use testbay_base::text::shell_word;
use testbay_sandbox::is_system;

use super::SandboxCommand;
use crate::attempt::AttemptError;

/// The machine's system folders are shown beneath this, so that they hide nothing of the image's.
const HOST_FOLDER: &str = "/testbay/host";
const LAUNCHERS: &str = "/testbay/bin";
/// Where distributions keep the certificates that they trust.
const CERTIFICATE_BUNDLES: [&str; 2] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"];

/// A program that an agent starts by name.
pub(crate) struct HostProgram {
    pub name: String,
    /// Real paths: its interpreter if it needs one of the machine's, and then itself.
    pub words: Vec<PathBuf>,
}

impl SandboxCommand<'_> {
    pub fn put_first_on_path(&mut self, folder: &Path) {
        let mut path = folder.as_os_str().to_owned();
        path.extend([":".as_ref(), self.search_path().as_os_str()]);
        self.env("PATH", path);
    }

    /// Keeps the command from a real program even by its full path. Where paths can be remapped, it finds `script` there.
    pub fn replace_program(&mut self, name: &str, script: &Path) -> Result<(), AttemptError> {
        let environment = self.environment;
        let folders: Vec<PathBuf> = std::env::split_paths(&self.search_path())
            .chain(["/usr/local/bin", "/usr/bin", "/bin"].map(PathBuf::from))
            .collect();
        let resolve = |folder: &PathBuf| match environment.chosen_root.image() {
            Some(image) => image
                .resolve(&folder.join(name))
                .filter(|inside| image.root().join(inside).is_file())
                .map(|inside| Path::new("/").join(inside)),
            None => folder.join(name).canonicalize().ok().filter(|real| real.is_file()),
        };
        // One file may be many programs, and the stand-ins need some of those.
        let is_single = |real: &PathBuf| {
            !["busybox", "coreutils", "toybox"].iter().any(|all| real.ends_with(all))
        };
        let absolute = folders.iter().filter(|folder| folder.is_absolute());
        for real in BTreeSet::from_iter(absolute.filter_map(resolve).filter(is_single)) {
            if self.remaps_paths() && (self.is_on_image() || is_system(&real)) {
                let copy = environment.folders.temp_dir()?.path().join(name);
                std::fs::copy(script, &copy).context("copy", script)?;
                self.mount_read_only(&copy, &real);
            } else {
                self.deny_read(&[real]);
            }
        }
        Ok(())
    }

    /// Shows `paths`, and puts a launcher for each program first on PATH.
    pub fn add_host_programs(
        &mut self,
        paths: &[PathBuf],
        programs: &[HostProgram],
    ) -> Result<(), AttemptError> {
        let environment = self.environment;
        let mut shown: BTreeSet<PathBuf> =
            paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
        shown.extend(programs.iter().flat_map(|program| program.words.iter().cloned()));
        let inside = |real: &Path| match real.strip_prefix("/") {
            Ok(relative) if is_system(real) => Path::new(HOST_FOLDER).join(relative),
            _ => real.to_owned(),
        };
        for real in &shown {
            self.allow_read(std::slice::from_ref(real));
            self.remap(real, &inside(real));
        }
        let launchers = environment.folders.temp_dir()?;
        for HostProgram { name, words } in programs {
            if launchers.file_type(name)?.is_none() {
                let words: Vec<String> =
                    words.iter().map(|word| shell_word(&inside(word).to_string_lossy())).collect();
                let script = format!("#!/bin/sh\nexec {} \"$@\"\n", words.join(" "));
                launchers.write_plain(name.as_ref(), script.as_bytes(), true)?;
            }
            for library in libraries(&words[0]) {
                if !environment.root.exists(&library)
                    && let Ok(real) = library.canonicalize()
                {
                    self.mount_read_only(&real, &library);
                }
            }
        }
        self.mount_read_only(launchers.path(), Path::new(LAUNCHERS));
        self.put_first_on_path(Path::new(LAUNCHERS));
        self.launchers.extend(programs.iter().map(|program| program.name.clone()));

        let bundles = || CERTIFICATE_BUNDLES.iter().map(Path::new);
        let has_own = bundles().any(|bundle| environment.root.exists(bundle))
            || environment.sandbox.host.text_variable("SSL_CERT_FILE").is_some();
        if let Some(bundle) = bundles()
            .find_map(|bundle| bundle.canonicalize().ok())
            .filter(|_| !has_own && !programs.is_empty())
        {
            let inside = self.mount_read_only(&bundle, &inside(&bundle));
            self.env("SSL_CERT_FILE", inside);
        }
        Ok(())
    }
}

/// The shared libraries that a program loads. None for a static program or a script.
fn libraries(program: &Path) -> Vec<PathBuf> {
    let printed =
        Command::new("ldd").arg(program).output().map(|output| output.stdout).unwrap_or_default();
    let printed = String::from_utf8_lossy(&printed);
    printed
        .lines()
        .filter_map(|line| line.split_once(" => ")?.1.split(" (").next())
        .filter(|path| path.starts_with('/'))
        .map(PathBuf::from)
        .collect()
}
