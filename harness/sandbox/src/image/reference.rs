//! The ways of naming an image.

use testbay_base::tree::Checksum;

/// podman reads a name such as `dir:/path` as a place on this machine.
const TRANSPORTS: [&str; 7] = [
    "dir",
    "oci-archive",
    "docker-archive",
    "docker-daemon",
    "containers-storage",
    "tarball",
    "sif",
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reference {
    /// `oci:PATH`, or `oci:PATH:TAG`.
    Layout(String),
    /// `name` may end in a tag.
    Registry { name: String, digest: Option<Checksum> },
}

impl Reference {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        if let Some(path) = text.strip_prefix("oci:") {
            return if path.is_empty() {
                Err("`oci:` needs the path of an OCI layout")
            } else {
                Ok(Self::Layout(path.to_owned()))
            };
        }
        let (name, digest) =
            text.split_once('@').map_or((text, None), |(name, digest)| (name, Some(digest)));
        let has_transport =
            name.split_once(':').is_some_and(|(first, _)| TRANSPORTS.contains(&first))
                || name.contains(":/")
                || name.contains(":.");
        let is_valid = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:".contains(c));
        if !is_valid || has_transport {
            return Err(
                "write a registry's image, such as `debian:12`, or a local OCI layout as `oci:PATH`",
            );
        }
        let digest = digest.map(|digest| Checksum::try_from(digest.to_owned())).transpose()?;
        Ok(Self::Registry { name: name.to_owned(), digest })
    }
}

/// The name without its tag. A colon before the last slash is that of a port.
pub(super) fn repository(name: &str) -> &str {
    name.rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'))
        .map_or(name, |(repository, _)| repository)
}

pub(super) fn is_on_loopback(name: &str) -> bool {
    name.split_once('/')
        .is_some_and(|(host, _)| matches!(host.split(':').next(), Some("localhost" | "127.0.0.1")))
}

#[test]
fn only_a_registrys_names_reach_an_engine() {
    for text in [
        "",
        "-q",
        "a b",
        "dir:/etc",
        "dir:etc",
        "docker://debian",
        "docker-daemon:debian:12",
        "a@sha256:12",
        "oci:",
    ] {
        assert!(Reference::parse(text).is_err(), "{text}");
    }
    assert!(Reference::parse("localhost:5000/a/b:1.0").is_ok());
    assert_eq!(
        [repository("localhost:5000/a:1"), repository("localhost:5000/a")],
        ["localhost:5000/a"; 2]
    );
}
