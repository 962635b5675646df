//! Reading an OCI image layout. Each document is held to the digest that names it.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use testbay_base::fs::read_limited;
use testbay_base::text::printable;
use testbay_base::tree::Checksum;

use super::ImageError;

const MAX_DOCUMENT_BYTES: u64 = 4 << 20;
const TAG_ANNOTATION: &str = "org.opencontainers.image.ref.name";

pub struct Layout {
    folder: PathBuf,
    /// What its index names: a manifest, or an index with one for each platform.
    pub digest: Checksum,
}

/// What an image is made of. Unlike its manifest, this does not change when the layers are compressed again.
#[derive(Serialize)]
pub struct Contents {
    #[serde(skip)]
    pub blobs: Vec<Checksum>,
    /// The digest of each layer without compression.
    pub diff_ids: Vec<Checksum>,
    pub settings: Settings,
}

/// The variables, working folder and user that the image's commands start with.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Settings {
    pub env: Option<Vec<String>>,
    pub working_dir: Option<String>,
    user: Option<String>,
}

impl Settings {
    pub fn runs_as_root(&self) -> bool {
        matches!(
            self.user.as_deref().and_then(|user| user.split(':').next()),
            None | Some("" | "0" | "root")
        )
    }
}

/// An index or a manifest.
#[derive(Deserialize)]
struct Document {
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
struct Descriptor {
    digest: Checksum,
    platform: Option<Platform>,
    #[serde(default)]
    annotations: std::collections::HashMap<String, String>,
}

#[derive(Deserialize)]
struct Platform {
    architecture: Option<String>,
    os: Option<String>,
}

#[derive(Deserialize)]
struct Configuration {
    #[serde(flatten)]
    platform: Platform,
    config: Option<Settings>,
    rootfs: RootFs,
}

#[derive(Deserialize)]
struct RootFs {
    diff_ids: Option<Vec<Checksum>>,
}

impl Platform {
    fn runs_here(&self) -> bool {
        let own = match std::env::consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        self.architecture.as_ref().is_none_or(|name| name == own)
            && self.os.as_ref().is_none_or(|name| name == "linux")
    }
}

impl Descriptor {
    fn runs_here(&self) -> bool {
        self.platform.as_ref().is_none_or(Platform::runs_here)
    }
}

impl Layout {
    /// `path` starts at `project`, and may end in `:TAG`.
    pub fn at(project: &Path, path: &str) -> Result<Self, ImageError> {
        let (folder, tag) = match path.split_once(':') {
            Some((folder, tag)) if !project.join(path).exists() => {
                (project.join(folder), Some(tag))
            }
            _ => (project.join(path), None),
        };
        let index = folder.join("index.json");
        if !index.is_file() {
            return Err(invalid(
                &folder,
                "is not an OCI layout, as it has no index.json; `skopeo copy IMAGE oci:PATH` makes one",
            ));
        }
        let listed = parse::<Document>(&index, &read_limited(&index, MAX_DOCUMENT_BYTES)?)?
            .manifests
            .unwrap_or_default();
        let has_tag = |image: &&Descriptor| {
            tag.is_none_or(|tag| {
                image.annotations.get(TAG_ANNOTATION).is_some_and(|own| own == tag)
            })
        };
        let usable = listed.iter().filter(has_tag).filter(|image| image.runs_here());
        let mut digests: Vec<Checksum> = usable.map(|image| image.digest).collect();
        digests.dedup();
        match digests[..] {
            [digest] => Ok(Self { folder, digest }),
            [] => Err(invalid(
                &folder,
                "has no such image for this machine's processor; check the tag",
            )),
            _ => Err(invalid(&folder, "holds several images; name one as `oci:PATH:TAG`")),
        }
    }

    pub fn contents(&self) -> Result<Contents, ImageError> {
        let mut manifest: Document = self.read(self.digest)?;
        while let Some(images) = &manifest.manifests {
            let own = images.iter().find(|image| image.runs_here());
            let missing = || invalid(&self.folder, "has no image for this machine's processor");
            manifest = self.read(own.ok_or_else(missing)?.digest)?;
        }
        let named = manifest
            .config
            .ok_or_else(|| invalid(&self.folder, "has a manifest with no `config`"))?;
        let configuration: Configuration = self.read(named.digest)?;
        if !configuration.platform.runs_here() {
            let Platform { os, architecture } = configuration.platform;
            let platform =
                format!("{}/{}", os.unwrap_or_default(), architecture.unwrap_or_default());
            return Err(ImageError::Invalid(format!(
                "it is for {}, which this machine is not",
                printable(&platform)
            )));
        }
        let blobs: Vec<Checksum> =
            manifest.layers.iter().flatten().map(|layer| layer.digest).collect();
        let diff_ids = configuration.rootfs.diff_ids.unwrap_or_default();
        if blobs.len() != diff_ids.len() {
            return Err(invalid(
                &self.folder,
                "has a manifest and a configuration that list different layers",
            ));
        }
        Ok(Contents { blobs, diff_ids, settings: configuration.config.unwrap_or_default() })
    }

    pub fn blob_path(&self, digest: Checksum) -> PathBuf {
        self.folder.join("blobs/sha256").join(digest.hex())
    }

    fn read<T: DeserializeOwned>(&self, digest: Checksum) -> Result<T, ImageError> {
        let path = self.blob_path(digest);
        let bytes = read_limited(&path, MAX_DOCUMENT_BYTES)
            .map_err(|error| ImageError::Invalid(error.to_string()))?;
        if Checksum::of(&bytes) != digest {
            return Err(damaged(&path));
        }
        parse(&path, &bytes)
    }
}

pub fn damaged(blob: &Path) -> ImageError {
    invalid(blob, "does not match its digest; copy the image again")
}

fn parse<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T, ImageError> {
    serde_json::from_slice(bytes).map_err(|error| invalid(path, &format!("is not valid: {error}")))
}

fn invalid(path: &Path, problem: &str) -> ImageError {
    ImageError::Invalid(printable(&format!("{} {problem}", path.display())).into_owned())
}
