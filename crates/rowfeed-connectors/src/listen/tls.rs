//! A listener's side of TLS.

use std::fmt::Display;
use std::sync::Arc;

use rowfeed_model::job::ListenTls;
use rowfeed_model::{Error, Result};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};

pub fn config(tls: &ListenTls) -> Result<Arc<ServerConfig>> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let chain = certificates(&tls.certificate)?;
    // The parser's own errors may quote the file.
    let key = PrivateKeyDer::from_pem_file(&tls.key).map_err(|_| {
        unusable(&tls.key, "it is not a readable private key in PEM form, without a passphrase")
    })?;
    let verifier = match &tls.client_ca {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(path) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates(path)?);
            let builder =
                WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider));
            builder.build().map_err(|error| unusable(path, error))?
        }
    };
    ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|builder| {
            builder.with_client_cert_verifier(verifier).with_single_cert(chain, key)
        })
        .map(|mut config| {
            // A sender that never reads would close with tickets unread. That resets the
            // connection, and its last messages are lost.
            config.send_tls13_tickets = 0;
            Arc::new(config)
        })
        .map_err(|error| unusable(&format!("{} with the key {}", tls.certificate, tls.key), error))
}

fn certificates(path: &str) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(unusable(path, "it holds no PEM certificate")),
        found => found.map_err(|error| unusable(path, error)),
    }
}

fn unusable(path: &str, reason: impl Display) -> Error {
    Error::fatal(format!("cannot use {path}: {reason}")).remedy("check the files in listen.tls")
}
