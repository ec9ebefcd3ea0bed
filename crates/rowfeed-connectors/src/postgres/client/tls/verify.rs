//! Decides whether a server's certificate is to be trusted.
//!
//! rustls judges ordinary chains. PostgreSQL's manual also has people make three kinds of
//! certificate that it refuses: self-signed ones that serve as their own root, X.509 v1 ones, and
//! ones that name the host only in their common name. Those are judged here.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints};
use x509_cert::{Certificate, Version};

use super::certificate::{self, check_dates, has_issued, parse};

const MAX_INTERMEDIATES: u8 = 6;

#[derive(Debug)]
pub struct Verifier {
    /// `None` trusts any certificate, though the server must still hold its key.
    pub roots: Option<Vec<CertificateDer<'static>>>,
    /// The name that the certificate must bear, if any.
    pub host: Option<String>,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let leaf = parse(der)?;
        let body = leaf.tbs_certificate();
        if roots.iter().any(|root| root == der) {
            check_dates(&leaf, now)?;
        } else if body.subject() == body.issuer() && is_authority(&leaf, 0) {
            return Err(CertificateError::UnknownIssuer.into());
        } else if body.version() == Version::V1 {
            self.check_v1_chain(&leaf, &parse_all(intermediates), &parse_all(roots), now)?;
        } else {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(roots.iter().cloned());
            let (leaf, all) = (ParsedCertificate::try_from(der)?, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&leaf, &store, intermediates, now, all)?;
        }

        if let Some(host) = &self.host {
            // Nothing has held the common name to an authority's name constraints.
            let unconstrained = |der: &CertificateDer<'_>| {
                parse(der).is_ok_and(|authority| !has::<NameConstraints>(&authority))
            };
            let with_common_name = roots.iter().chain(intermediates).all(unconstrained);
            let presented = certificate::names(&leaf, host, with_common_name)?;
            if !presented.iter().any(|name| certificate::covers(name, host)) {
                let expected = name.to_owned();
                return Err(CertificateError::NotValidForNameContext { expected, presented }.into());
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if ParsedCertificate::try_from(der).is_ok() {
            return crypto::verify_tls12_signature(message, der, signed, &self.algorithms);
        }
        let schemes = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let algorithms = schemes.flat_map(|(_, algorithms)| *algorithms);
        if certificate::has_signed(&parse(der)?, message, signed.signature(), algorithms) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = match ParsedCertificate::try_from(der) {
            Ok(parsed) => parsed.subject_public_key_info(),
            Err(_) => certificate::public_key(der)?,
        };
        crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl Verifier {
    /// Follows signatures from a v1 certificate up to a root, through plain authorities only.
    fn check_v1_chain(
        &self,
        leaf: &Certificate,
        intermediates: &[Certificate],
        roots: &[Certificate],
        now: UnixTime,
    ) -> Result<(), CertificateError> {
        check_dates(leaf, now)?;
        let mut subject = leaf;
        for below in 0..=MAX_INTERMEDIATES {
            let vouches = |issuer: &Certificate| {
                check_dates(issuer, now).is_ok() && has_issued(issuer, subject, self.algorithms.all)
            };
            // A v1 certificate cannot say that it is an authority: being a root says it.
            let may_sign = |root: &&Certificate| {
                root.tbs_certificate().version() == Version::V1 || is_authority(root, below)
            };
            if roots.iter().filter(may_sign).any(vouches) {
                return Ok(());
            }
            let issuer = intermediates.iter().find(|it| is_authority(it, below) && vouches(it));
            subject = issuer.ok_or(CertificateError::UnknownIssuer)?;
        }
        Err(CertificateError::UnknownIssuer)
    }
}

/// Whether `certificate` may sign for any server, with `below` authorities under it. One with
/// restrictions that we would have to enforce may not.
fn is_authority(certificate: &Certificate, below: u8) -> bool {
    let body = certificate.tbs_certificate();
    let Ok(Some((_, basic))) = body.get_extension::<BasicConstraints>() else { return false };
    let Ok(usage) = body.get_extension::<KeyUsage>() else { return false };
    let mut critical = body.extensions().into_iter().flatten().filter(|it| it.critical);
    basic.ca
        && basic.path_len_constraint.is_none_or(|limit| below <= limit)
        && usage.is_none_or(|(_, usage)| usage.key_cert_sign())
        && critical.all(|it| [BasicConstraints::OID, KeyUsage::OID].contains(&it.extn_id))
        && !has::<NameConstraints>(certificate)
        && !has::<ExtendedKeyUsage>(certificate)
}

fn has<Extension: AssociatedOid>(certificate: &Certificate) -> bool {
    let mut extensions = certificate.tbs_certificate().extensions().into_iter().flatten();
    extensions.any(|extension| extension.extn_id == Extension::OID)
}

fn parse_all(certificates: &[CertificateDer<'_>]) -> Vec<Certificate> {
    certificates.iter().filter_map(|der| parse(der).ok()).collect()
}
