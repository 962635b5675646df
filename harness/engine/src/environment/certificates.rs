//! Giving a command the certificates that the caller trusts, such as a company's own, where the sandbox
//! hides the files that hold them.

use std::path::{Path, PathBuf};

use testbay_base::fs::{Dir, IoError, read_limited};

const MAX_BYTES: u64 = 16 << 20;
const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

/// Copies the trust store at `list`, a file or a list of folders, to `name` in `into`. False if it holds no
/// certificate.
pub(super) fn copy_store(list: &std::ffi::OsStr, into: &Dir, name: &str) -> Result<bool, IoError> {
    if let Some(certificates) = certificates_in(Path::new(list)) {
        return into.write_new(name, certificates.as_bytes()).map(|_| true);
    }
    let entries = std::env::split_paths(list).flat_map(std::fs::read_dir).flatten().flatten();
    let files: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    let (folder, mut has_any) = (into.subfolder(name)?, false);
    for file in files {
        // OpenSSL finds a certificate in a folder by its file name.
        let Some(name) = file.file_name().and_then(|name| name.to_str()) else { continue };
        if let (Some(certificates), None) = (certificates_in(&file), folder.file_type(name)?) {
            folder.write_new(name, certificates.as_bytes())?;
            has_any = true;
        }
    }
    Ok(has_any)
}

/// Nothing else is copied, because a PEM file may hold a private key too.
fn certificates_in(file: &Path) -> Option<String> {
    let bytes = read_limited(file, MAX_BYTES).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let blocks = text.split(BEGIN).skip(1).filter_map(|block| Some(block.split_once(END)?.0));
    let certificates: String = blocks.map(|body| format!("{BEGIN}{body}{END}\n")).collect();
    Some(certificates).filter(|certificates| !certificates.is_empty())
}
