//! The two key pairs of one `serve`.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use russh::keys::PrivateKey;
use russh::keys::ssh_key::LineEnding;
use russh::keys::ssh_key::private::Ed25519Keypair;
use testbay_base::fs::{Context, Dir, IoError};
use testbay_base::scratch::{Temporary, private_folder};

const IDENTITY: &str = "id_ed25519";
const KNOWN_HOSTS: &str = "known_hosts";

/// The seed of the host's private key, and the client's public key.
pub(super) type ServerKeys = [[u8; 32]; 2];

/// The client's files are removed when this is dropped. The host's private key is never on disk.
pub(super) struct Keys {
    pub for_server: ServerKeys,
    folder: Temporary,
}

impl Keys {
    pub fn generate(address: SocketAddr) -> Result<Self, IoError> {
        let folder = private_folder("serve")?;
        let mut seeds = [[0; 32]; 2];
        getrandom::fill(seeds.as_flattened_mut())
            .map_err(io::Error::other)
            .context("make keys in", folder.path())?;
        let [host, client] = seeds.map(|seed| Ed25519Keypair::from_seed(&seed));
        let for_server = [seeds[0], client.public.0];

        let encode = || {
            let host = PrivateKey::from(host).public_key().to_openssh()?;
            PrivateKey::from(client).to_openssh(LineEnding::LF).map(|client| (host, client))
        };
        let (host, client) =
            encode().map_err(io::Error::other).context("make keys in", folder.path())?;
        let dir = Dir::open(folder.path())?;
        dir.write_new(
            KNOWN_HOSTS,
            format!("[{}]:{} {host}\n", address.ip(), address.port()).as_bytes(),
        )?;
        // ssh refuses a key that others could read.
        dir.create_file(IDENTITY, 0o600)?
            .write_all(client.as_bytes())
            .context("write a key in", dir.path())?;
        Ok(Self { for_server, folder })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn identity_file(&self) -> PathBuf {
        self.folder().join(IDENTITY)
    }

    pub fn known_hosts_file(&self) -> PathBuf {
        self.folder().join(KNOWN_HOSTS)
    }
}
