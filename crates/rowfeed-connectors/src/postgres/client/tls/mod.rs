//! TLS by libpq's rules: which roots are trusted, and which certificate we present.

mod certificate;
mod verify;

use std::fmt::Display;
use std::net::Ipv4Addr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use rowfeed_model::{Error, Result};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{CertificateError, ClientConfig, ClientConnection};

pub use certificate::end_point_hash;
use verify::Verifier;

use super::settings::{SslMode, TlsSettings};

/// A session for `host`. The files are read each time, so that renewed certificates take effect.
pub fn session(settings: &TlsSettings, host: &str) -> Result<ClientConnection> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let verifier = Verifier {
        roots: roots(settings)?,
        host: (settings.mode == SslMode::VerifyFull).then(|| host.to_owned()),
        algorithms: provider.signature_verification_algorithms,
    };
    let identity = identity(settings, &provider)?;
    let versions: &[_] = if settings.allow_tls12 { &[&TLS13, &TLS12] } else { &[&TLS13] };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(versions)
        .map_err(|error| explain(&error))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match identity {
        Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
        None => builder.with_no_client_auth(),
    };
    config.enable_sni = settings.sni;
    // This name serves only for SNI, which an address turns off.
    let name = ServerName::try_from(host.to_owned()).unwrap_or(Ipv4Addr::UNSPECIFIED.into());
    ClientConnection::new(Arc::new(config), name).map_err(|error| explain(&error))
}

/// The certificates to trust, or `None` to trust any server.
fn roots(settings: &TlsSettings) -> Result<Option<Vec<CertificateDer<'static>>>> {
    let Some(file) = &settings.roots else {
        return Ok(Some(rustls_native_certs::load_native_certs().certs));
    };
    let roots = match file.to_read() {
        Some(path) => certificates(path)?,
        None if settings.mode < SslMode::VerifyCa => return Ok(None),
        None => {
            let message =
                "this sslmode needs a root certificate, and ~/.postgresql has no root.crt";
            return Err(Error::fatal(message)
                .remedy("name the certificate with sslrootcert=FILE, or use sslrootcert=system"));
        }
    };
    match settings.revocations.to_read() {
        Some(path) => Err(Error::fatal(format!(
            "{} lists revoked certificates, which rowfeed cannot check",
            path.display()
        ))
        .remedy("move that file away, or run rowfeed as a user who has none")),
        None => Ok(Some(roots)),
    }
}

/// The client certificate and its key, if there is one.
fn identity(settings: &TlsSettings, provider: &CryptoProvider) -> Result<Option<CertifiedKey>> {
    let Some(certificate_path) = settings.certificate.to_read() else { return Ok(None) };
    let chain = certificates(certificate_path)?;
    let path = settings.key.to_read().ok_or_else(|| {
        Error::fatal(format!("{} has no key", certificate_path.display()))
            .remedy("name the key with sslkey=FILE")
    })?;
    let metadata = path.metadata().map_err(|error| unreadable(path, error))?;
    // Root may share a key with a group, as system-wide keys and mounted secrets are.
    let forbidden = if metadata.uid() == 0 { 0o037 } else { 0o077 };
    if metadata.mode() & forbidden != 0 {
        return Err(Error::fatal(format!("others can read the key {}", path.display()))
            .remedy(format!("run: chmod 600 {}", path.display())));
    }
    // The parser's own errors may quote the file.
    let key = PrivateKeyDer::from_pem_file(path).ok();
    let key = key.and_then(|key| provider.key_provider.load_private_key(key).ok());
    let key = key.ok_or_else(|| {
        Error::fatal(format!("cannot read a private key from {}", path.display()))
            .remedy("give a readable RSA, ECDSA or Ed25519 key in PEM form, without a passphrase")
    })?;
    let certified = chain.first().and_then(|leaf| certificate::public_key(leaf).ok());
    if certified.zip(key.public_key()).is_some_and(|(certified, own)| certified != own) {
        let (key, certificate) = (path.display(), certificate_path.display());
        return Err(Error::fatal(format!("{key} is not the key of {certificate}"))
            .remedy("check sslcert and sslkey"));
    }
    Ok(Some(CertifiedKey::new(chain, key)))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(unreadable(path, "it holds no PEM certificate")),
        found => found.map_err(|error| unreadable(path, error)),
    }
}

fn unreadable(path: &Path, reason: impl Display) -> Error {
    Error::fatal(format!("cannot read {}: {reason}", path.display()))
        .remedy("check sslrootcert, sslcert and sslkey")
}

/// Says why a handshake failed.
pub fn explain(error: &rustls::Error) -> Error {
    use CertificateError::{
        BadSignature, Expired, ExpiredContext, NotValidForNameContext, NotValidYet,
        NotValidYetContext, UnknownIssuer,
    };
    let (message, remedy) = match error {
        rustls::Error::InvalidCertificate(UnknownIssuer | BadSignature) => (
            "the server's certificate is not signed by a trusted root".to_owned(),
            "name the root that signed it with sslrootcert=FILE",
        ),
        rustls::Error::InvalidCertificate(NotValidForNameContext { presented, .. }) => (
            format!("the server's certificate is for {presented:?}, not for this host"),
            "connect by a name in the certificate, or use sslmode=verify-ca",
        ),
        rustls::Error::InvalidCertificate(
            Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. },
        ) => (
            "the server's certificate has expired, or is not valid yet".to_owned(),
            "renew the certificate, or correct this machine's clock",
        ),
        rustls::Error::InvalidCertificate(reason) => (
            format!("the server's certificate cannot be trusted: {reason}"),
            "check sslrootcert, or give the server an X.509 v3 certificate signed with SHA-256",
        ),
        rustls::Error::AlertReceived(alert) => (
            format!("the server refused the TLS handshake: {alert:?}"),
            "check sslcert and sslkey, and that the server speaks TLS 1.2 or later",
        ),
        error => (format!("the TLS handshake failed: {error}"), "see the server's log"),
    };
    Error::fatal(message).remedy(remedy)
}
