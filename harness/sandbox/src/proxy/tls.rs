//! Both ends of the gateway's TLS: an authority that exists only in this process, and the caller's trust in services.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme};
use testbay_base::fs::random_hex;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::upstream::Connection;
use crate::{Host, TRUST_STORES};

const SYSTEM_STORE: &str = "/etc/ssl/certs";

pub struct Tls {
    issuer: Issuer<'static, KeyPair>,
    /// The authority's certificate and all that the caller trusts, for a variable that replaces a program's trust.
    pub whole_bundle: String,
    /// The authority's certificate and the caller's own additions, for a variable that adds to a program's trust.
    pub extra_bundle: String,
    connector: TlsConnector,
}

impl Tls {
    pub fn new(host: &Host) -> io::Result<Self> {
        let mut params = parameters(&format!("testbay {}", random_hex(8)), Vec::new())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        let key = KeyPair::generate().map_err(io::Error::other)?;
        let own = params.self_signed(&key).map_err(io::Error::other)?.pem();

        let named_by = |names: &[&str]| -> BTreeSet<PathBuf> {
            host.variables_named(names.iter().copied())
                .iter()
                .flat_map(|(_, list)| std::env::split_paths(list))
                .collect()
        };
        // Each store takes milliseconds to read, and a machine's variables often name the same one.
        let read = |paths: BTreeSet<PathBuf>| -> Vec<_> {
            let is_in_another = |path: &Path| {
                path.is_file() && path.parent().is_some_and(|folder| paths.contains(folder))
            };
            paths
                .iter()
                .filter(|path| !is_in_another(path))
                .flat_map(|path| certificates_at(path))
                .collect()
        };
        let (mut stores, mut trusted) = (named_by(TRUST_STORES), Vec::new());
        let replacing = named_by(&["SSL_CERT_FILE", "SSL_CERT_DIR"]);
        if replacing.is_empty() {
            trusted = rustls_native_certs::load_native_certs().certs;
        } else {
            // With those variables the library reads nothing else, while the agents keep their built-in roots.
            stores.extend(replacing.into_iter().chain([SYSTEM_STORE.into()]));
        }
        trusted.extend(read(stores));
        trusted.sort_by(|a, b| a.as_ref().cmp(b.as_ref()));
        trusted.dedup();
        Ok(Self {
            issuer: Issuer::new(params, key),
            whole_bundle: own.clone() + &to_pem(&trusted),
            extra_bundle: own + &to_pem(&read(named_by(&["NODE_EXTRA_CA_CERTS"]))),
            connector: connector(trusted).map_err(io::Error::other)?,
        })
    }

    /// Answers a client's handshake as the server with these names.
    pub(super) fn acceptor(&self, names: Vec<String>) -> io::Result<TlsAcceptor> {
        let mut params = parameters("testbay gateway", names)?;
        params.use_authority_key_identifier_extension = true;
        params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
        let key = KeyPair::generate().map_err(io::Error::other)?;
        let certificate = params.signed_by(&key, &self.issuer).map_err(io::Error::other)?;
        let mut config = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .and_then(|config| {
                config.with_no_client_auth().with_single_cert(vec![certificate.into()], key.into())
            })
            .map_err(io::Error::other)?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }

    pub(super) async fn connect(
        &self,
        host: &str,
        server: Box<dyn Connection>,
    ) -> io::Result<Box<dyn Connection>> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        Ok(Box::new(self.connector.connect(name, server).await?))
    }
}

pub fn crypto_provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "the other provider needs CMake and a long C build")]
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Apple's clients refuse a certificate that is valid for much over two years.
fn parameters(common_name: &str, names: Vec<String>) -> io::Result<CertificateParams> {
    const DAY: std::time::Duration = std::time::Duration::from_secs(24 * 60 * 60);
    let mut params = CertificateParams::new(names).map_err(io::Error::other)?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.key_usages.push(KeyUsagePurpose::DigitalSignature);
    let now = std::time::SystemTime::now();
    (params.not_before, params.not_after) = ((now - DAY).into(), (now + 90 * DAY).into());
    Ok(params)
}

fn certificates_at(path: &Path) -> Vec<CertificateDer<'static>> {
    let (file, folder) = if path.is_dir() { (None, Some(path)) } else { (Some(path), None) };
    rustls_native_certs::load_certs_from_paths(file, folder).certs
}

fn to_pem(certificates: &[CertificateDer<'_>]) -> String {
    let encode =
        |der: &CertificateDer<'_>| pem::encode(&pem::Pem::new("CERTIFICATE", der.to_vec()));
    certificates.iter().map(encode).collect()
}

fn connector(
    trusted: Vec<CertificateDer<'static>>,
) -> Result<TlsConnector, Box<dyn std::error::Error + Send + Sync>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), crypto_provider())
        .build()
        .map_err(|_| "this machine trusts no certificate; install ca-certificates")?;
    let config = ClientConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { usual, trusted }))
        .with_no_client_auth();
    Ok(Arc::new(config).into())
}

/// Also accepts a server whose own certificate the caller trusts. `openssl req -x509` marks a self-signed
/// certificate as an authority, which Node and curl accept from a server and webpki does not.
#[derive(Debug)]
struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    trusted: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.usual.verify_server_cert(own, intermediates, name, ocsp, now) {
            // An expired certificate has an error of its own, and stays refused.
            Err(rustls::Error::InvalidCertificate(rustls::CertificateError::Other(_)))
                if self.trusted.contains(own) =>
            {
                rustls::client::verify_server_name(&own.try_into()?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verified => verified,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
